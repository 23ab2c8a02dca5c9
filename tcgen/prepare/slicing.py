"""Stores a CSR matrix in slices of rows. Diagonals take what is regular, and each lane gathers the rest for itself.

Each way is priced in bytes, as a product that waits on memory is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from tcgen.c.build import type_name
from tcgen.c.render import render
from tcgen.plan.layouts import Values
from tcgen.runtime.library import load
from tcgen.storage.buffers import ffi, pointer_to
from tcgen.storage.dtypes import INT32, Array, DType
from tcgen.storage.stored import Stored
from tcgen.threads import default_threads

TALL, SHORT = 32, 8  # rows in a slice, with diagonals and without
WINDOWS = (1, 64, 512, 4096, 1 << 31)  # rows that may be sorted by length among themselves
PADDING = 1.04  # slots for each entry, beyond which a wider window is worth its scattered writes
NEAR = 1 << 16  # columns that 16 bits reach
SHARES = 1024
SAMPLED_SLICES = 256
# What costs as much time as so many bytes: fetching one element by its column, the loop along one row of CSR,
# and the arithmetic of one lane.
GATHER, ROW, LANE = 3, 24, 1


class _Task(IntEnum):
    COUNT_DIAGONALS, FILL_DIAGONALS, FILL_NEAR, FILL_FAR = range(4)


class PartArrays(NamedTuple):
    """`plan.layouts.Part` says what they mean."""

    starts: Array
    columns: Array
    values: Array
    each: Values
    bits: Array | None = None
    bases: Array | None = None


@dataclass(frozen=True, eq=False)
class SlicedMatrix:
    height: int
    parts: tuple[PartArrays, ...]
    lengths: Array | None
    rows: Array | None

    @cached_property
    def cuts(self) -> Array:
        work = np.arange(len(self.parts[0].starts), dtype=float)
        for part in self.parts:
            work += part.starts * (0.25 if part.each is Values.SLOT else 1)
        return np.searchsorted(work, np.linspace(0, work[-1], SHARES + 1)).astype(INT32)

    @property
    def nbytes(self) -> int:
        arrays = [self.lengths, self.rows, *(array for part in self.parts for array in part)]
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def sliced(stored: Stored, most_bytes: int, reads_values: bool) -> SlicedMatrix | None:
    """None if slices would be no faster, or would take too much memory."""
    (rows, columns), count = stored.pattern.sizes, len(stored.values)
    if max(rows + TALL, columns, count) >= 1 << 30:
        return None
    positions, coordinates = stored.pattern.arrays
    values = stored.values if reads_values else np.zeros(count, stored.values.dtype)
    matrix = _Matrix(positions, coordinates, values, columns, _narrowest(values))
    plain = count * (coordinates.itemsize + stored.values.itemsize * reads_values + GATHER) + rows * ROW
    if _sampled_cost(matrix) < count * (2 + matrix.value_bytes + GATHER):
        found = _in_diagonals(matrix, min(most_bytes, plain))
        if found:
            return found
    arrangement = _arranged(matrix, SHORT, WINDOWS)
    is_faster = arrangement.nbytes + arrangement.slots * SHORT * GATHER < plain
    return _in_rows(matrix, arrangement) if is_faster and arrangement.nbytes <= most_bytes else None


@dataclass(frozen=True)
class _Matrix:
    positions: Array
    coordinates: Array
    values: Array
    columns: int
    narrow: DType | None  # for its values, unless one stands for all

    @property
    def rows(self) -> int:
        return len(self.positions) - 1

    @property
    def value_bytes(self) -> int:
        return 0 if self.narrow is None else self.narrow.itemsize

    @property
    def lane_type(self) -> DType:
        return self.values.dtype if self.narrow is None else self.narrow

    def run(self, task: _Task, height: int, arrays: list[Array | None], step: int = 1) -> None:
        own = [self.positions, self.coordinates, self.values]
        entry = _compiled(*(array.dtype for array in own), self.lane_type)
        pointers = [ffi.NULL if array is None else pointer_to(array) for array in (*own, *arrays)]
        entry((task, self.rows, self.columns, height, step), pointers, default_threads())


@cache
def _compiled(*dtypes: DType) -> Any:
    types = dict(zip(("position", "coordinate", "value", "narrow"), map(type_name, dtypes)))
    return load(render("slicing.c.j2", height=TALL, **types))


def _narrowest(values: Array) -> DType | None:
    """The narrowest type that gives back every bit of each value. None if they are all alike."""

    def bits(array: Array) -> Array:
        return array.view(f"u{array.itemsize}")

    def survive(some: Array, dtype: DType) -> bool:
        with np.errstate(all="ignore"):
            return bool((bits(some.astype(dtype).astype(some.dtype)) == bits(some)).all())

    pieces = [values[first : first + (1 << 15)] for first in range(0, len(values), 1 << 15)]  # each stays in the cache
    if all((bits(piece) == bits(values)[0]).all() for piece in pieces):
        return None
    narrower = [np.dtype(name) for name in ("int8", "int16", "float32") if np.dtype(name).itemsize < values.itemsize]
    return next((dtype for dtype in narrower if all(survive(piece, dtype) for piece in pieces)), values.dtype)


def _starts(counts: Array, dtype: DType = INT32) -> Array:
    starts = np.zeros(len(counts) + 1, dtype)
    np.cumsum(counts, out=starts[1:])
    return starts


def _counted(matrix: _Matrix, step: int) -> tuple[Array, Array, Array, int]:
    """For every so many slices: their diagonals of both kinds, each row's other entries, and what they all cost."""
    slices = -(-matrix.rows // TALL)
    uniform, varying, left = np.zeros(slices, INT32), np.zeros(slices, INT32), np.zeros(slices * TALL, INT32)
    matrix.run(_Task.COUNT_DIAGONALS, TALL, [uniform, varying, left], step)
    size = matrix.value_bytes
    gathered = int(left.reshape(slices, TALL)[::step].max(axis=1).sum())
    cost = int(uniform.sum()) * (16 + TALL * LANE) + int(varying.sum()) * (8 + TALL * (size + LANE))
    return uniform, varying, left, cost + gathered * TALL * (4 + size + GATHER + LANE)


def _sampled_cost(matrix: _Matrix) -> int:
    step = matrix.rows // TALL // SAMPLED_SLICES | 1
    return _counted(matrix, step)[-1] * step


def _in_diagonals(matrix: _Matrix, most_bytes: int) -> SlicedMatrix | None:
    uniform, varying, left, cost = _counted(matrix, 1)
    if cost - TALL * LANE * int(uniform.sum() + varying.sum()) > most_bytes:
        return None
    parts = []
    for counts, each in [(uniform, Values.SLOT), (varying, Values.LANE)]:
        slots = int((starts := _starts(counts))[-1])
        dtype = matrix.lane_type if each is Values.LANE else matrix.values.dtype
        values = _aligned(slots * (TALL if each is Values.LANE else 1), dtype)
        parts.append(PartArrays(starts, np.empty(slots, INT32), values, each, np.empty(slots, np.uint32)))
    positions = _starts(left[: matrix.rows], matrix.positions.dtype)
    coordinates, values = (np.empty(positions[-1], like.dtype) for like in (matrix.coordinates, matrix.values))
    arrays = [array for part in parts for array in (part.starts, part.columns, part.bits, part.values)]
    matrix.run(_Task.FILL_DIAGONALS, TALL, [*arrays, positions, coordinates, values])
    diagonals = tuple(part for part in parts if len(part.columns))
    if not len(values):
        return SlicedMatrix(TALL, diagonals, None, None)
    remainder = replace(matrix, positions=positions, coordinates=coordinates, values=values)
    rest = _in_rows(remainder, _arranged(remainder, TALL, WINDOWS[:1], may_be_near=False))
    return replace(rest, parts=diagonals + rest.parts)


def _aligned(count: int, dtype: DType) -> Array:
    """It starts on a cache line, so that no vector straddles two."""
    memory = np.empty(count * dtype.itemsize + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: count * dtype.itemsize].view(dtype)


class _Arrangement(NamedTuple):
    """Which row each lane takes, and which slices have their columns within 16 bits of a base."""

    height: int
    rows: Array
    is_sorted: bool
    lengths: Array
    widths: Array
    bases: Array
    is_near: Array
    nbytes: int

    @property
    def slots(self) -> int:
        return int(self.widths.sum())


def _arranged(matrix: _Matrix, height: int, windows: tuple[int, ...], may_be_near: bool = True) -> _Arrangement:
    count, positions = -(-matrix.rows // height) * height, matrix.positions
    own = np.zeros(count, INT32)
    own[: matrix.rows] = np.diff(positions)
    for window in windows:
        rows = _by_length(own, window)
        widths = _across(np.maximum, own[rows], height)
        if int(widths.sum()) * height <= PADDING * len(matrix.values):
            break
    lengths, bases, is_near = own[rows], np.zeros(len(widths), INT32), np.zeros(len(widths), bool)
    if may_be_near:
        first = positions[np.minimum(rows, matrix.rows)].astype(np.int64)
        least, most = (
            np.take(matrix.coordinates, at, mode="clip").astype(INT32) for at in (first, first + lengths - 1)
        )
        bases = _across(np.minimum, np.where(lengths, least, matrix.columns), height)
        is_near = _across(np.maximum, np.where(lengths, most, 0), height) - bases < NEAR
        is_near &= 4 * widths[is_near].sum() > widths.sum()  # a second loop must be worth its mispredictions
    size = matrix.value_bytes
    nbytes = height * int(widths.sum() * (4 + size) - 2 * widths[is_near].sum()) + count * (5 + 4 * (window > 1))
    return _Arrangement(height, rows, window > 1, lengths, widths, bases, is_near, nbytes)


def _across(operation: Any, lanes: Array, height: int) -> Array:
    """For each slice. NumPy is slow to reduce along a short last mode."""
    reduced: Array = operation.reduce(np.ascontiguousarray(lanes.reshape(-1, height).T))
    return reduced


def _by_length(lengths: Array, window: int) -> Array:
    """The longest rows of each window first. The lanes beyond the last row are empty, and so stay last."""
    if window == 1:
        return np.arange(len(lengths), dtype=INT32)
    window, longest = min(window, len(lengths)), np.iinfo(np.uint16).max
    keys = np.full(-(-len(lengths) // window) * window, longest, np.uint16)  # so narrow a key is sorted by radix
    keys[: len(lengths)] = longest - np.minimum(lengths, longest)
    order = np.argsort(keys.reshape(-1, window), kind="stable") + np.arange(0, len(keys), window)[:, None]
    return order.ravel()[: len(lengths)].astype(INT32)


def _in_rows(matrix: _Matrix, arrangement: _Arrangement) -> SlicedMatrix:
    height, rows, is_sorted, lengths, widths, bases, is_near, _ = arrangement
    parts = []
    for task, is_own, column_type in [(_Task.FILL_NEAR, is_near, "uint16"), (_Task.FILL_FAR, ~is_near, "int32")]:
        starts = _starts(np.where(is_own, widths, 0))
        if count := int(starts[-1]) * height:
            columns = _aligned(count, np.dtype(column_type))
            values = None if matrix.narrow is None else _aligned(count, matrix.narrow)
            matrix.run(task, height, [rows, lengths, starts, bases, columns, values])
            held = (matrix.values[:1].copy(), Values.ALL) if values is None else (values, Values.LANE)
            parts.append(PartArrays(starts, columns, *held, bases=bases if task is _Task.FILL_NEAR else None))
    return SlicedMatrix(height, tuple(parts), lengths, rows if is_sorted else None)
