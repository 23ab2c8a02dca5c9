"""Stores a CSR matrix in slices of rows: by diagonals with a remainder, by blocks, or by single entries.

Each way is priced in bytes, as suits a product that waits on memory.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tcgen.c.target import LINE_BYTES
from tcgen.dtypes import INT32, Array, DType
from tcgen.plan.layouts import Values
from tcgen.prepare.arranging import Arrangement, arranged, block_counts, in_order
from tcgen.prepare.entries import BLOCKS, SHORT, TALL, Entries, Task, are_alike, narrowest
from tcgen.storage.stored import Stored

SHARES = 1024  # of the work, from which threads take theirs
SAMPLED_SLICES = 128
# What takes as long as so many bytes: fetching one element by its column, the loop along one row of CSR,
# and the arithmetic of one lane.
GATHER, ROW, LANE = 4, 48, 1
GAIN, CALL = 1.1, 30_000  # that slices must promise, and what their many arrays add to a call
CACHED_BYTES = 1 << 23  # a matrix that has no more does not wait on memory, and its bytes count for little
CACHED_WEIGHT = 0.125


class PartArrays(NamedTuple):
    """`plan.layouts.Part` says what they mean."""

    starts: Array
    columns: Array
    values: Array
    each: Values
    bits: Array | None = None
    bases: Array | None = None
    masks: Array | None = None


@dataclass(frozen=True, eq=False)
class SlicedMatrix:
    height: int
    block: int
    parts: tuple[PartArrays, ...]
    lengths: Array | None = None
    rows: Array | None = None

    @cached_property
    def cuts(self) -> Array:
        work = np.arange(len(self.parts[0].starts), dtype=float)
        for part in self.parts:
            work += part.starts * (0.25 if part.each is Values.SLOT else 1)
        return np.searchsorted(work, np.linspace(0, work[-1], SHARES + 1)).astype(INT32)

    def interleaves(self, part: PartArrays) -> bool:
        """That delays other reads, so it pays only if the values come from memory and few columns are fetched."""
        is_orderly = part.bits is not None or (part.bases is not None and self.block > 1)
        return is_orderly and part.values.nbytes > 3 * CACHED_BYTES

    @property
    def nbytes(self) -> int:
        arrays = [self.lengths, self.rows, *(array for part in self.parts for array in part)]
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def sliced(stored: Stored, most_bytes: int, reads_values: bool) -> SlicedMatrix | None:
    """None if slices would be no faster, or would take too much memory."""
    if not (entries := Entries.of(stored)):
        return None
    rows, columns, count = entries.rows, entries.columns, len(stored.values)
    values = stored.values if reads_values else np.zeros(count, stored.values.dtype)
    plain_bytes = entries.coordinates.nbytes + (values.nbytes if reads_values else 0)
    weight = CACHED_WEIGHT if plain_bytes <= CACHED_BYTES else 1
    narrow = None
    if not are_alike(values):
        narrow = narrowest(values) if weight == 1 else values.dtype
    entries = replace(entries, values=values, narrow=narrow)
    plain = (plain_bytes * weight + count * GATHER + rows * ROW) / GAIN - CALL
    prices = {
        block: _sampled_price(entries, block, weight) for block in (1, *BLOCKS) if rows % block == columns % block == 0
    }
    block = min(prices, key=prices.__getitem__)
    step = rows // TALL // SAMPLED_SLICES | 1
    if _Diagonals.of(entries, step).price(weight) * step < prices[block]:
        diagonals = _Diagonals.of(entries)
        if diagonals.price(weight) < plain and diagonals.nbytes <= most_bytes:
            return diagonals.filled()
    arrangement = arranged(entries, SHORT, block)
    nbytes = arrangement.bytes_with(entries.value_bytes)
    is_faster = nbytes * weight + arrangement.slots * _work(block) < plain
    return _in_lanes(entries, arrangement) if is_faster and nbytes <= most_bytes else None


def _work(block: int) -> int:
    """Of a slot in one lane."""
    return block * GATHER + block**2 * LANE


def _sampled_price(entries: Entries, block: int, weight: float) -> float:
    """For the entries of a sample, scaled up to them all."""
    step = entries.rows // (block * SHORT) // SAMPLED_SLICES | 1
    blocks = int(block_counts(entries, SHORT, block, step)[0].sum())
    tops = np.arange(0, entries.rows, block * SHORT * step)
    count = int((entries.positions[np.minimum(tops + block * SHORT, entries.rows)] - entries.positions[tops]).sum())
    nbytes = 2 + entries.value_bytes * block**2 + (4 if blocks * block**2 > count else 0)
    return (nbytes * weight + _work(block)) * max(blocks, 1) / max(count, 1) * len(entries.values)


class _Diagonals(NamedTuple):
    entries: Entries
    uniform: Array  # for each slice, how many have one value
    varying: Array
    left: Array  # for each row, its other entries
    widths: Array  # the slots that those take in each slice

    @staticmethod
    def of(entries: Entries, step: int = 1) -> _Diagonals:
        """In every so many slices."""
        slices = -(-entries.rows // TALL)
        uniform, varying, left = np.zeros(slices, INT32), np.zeros(slices, INT32), np.zeros(slices * TALL, INT32)
        entries.run(Task.COUNT_DIAGONALS, TALL, [uniform, varying, left], step=step)
        return _Diagonals(entries, uniform, varying, left, left.reshape(slices, TALL)[::step].max(axis=1))

    @property
    def gathered(self) -> int:
        return int(self.widths.sum())

    @property
    def nbytes(self) -> int:
        size, lengths = self.entries.value_bytes, TALL * 4 * np.count_nonzero(self.uniform + self.varying)
        diagonals = int(self.uniform.sum()) * 16 + int(self.varying.sum()) * (8 + TALL * size)
        return diagonals + (self.gathered * TALL * (4 + size) + int(lengths) if self.gathered else 0)

    def price(self, weight: float) -> float:
        diagonals = int(self.uniform.sum() + self.varying.sum())
        return self.nbytes * weight + TALL * (diagonals * LANE + self.gathered * _work(1))

    def filled(self) -> SlicedMatrix:
        entries, parts = self.entries, []
        for counts, each in [(self.uniform, Values.SLOT), (self.varying, Values.LANE)]:
            slots = int((starts := _starts(counts))[-1])
            values = (
                _aligned(slots * TALL, entries.lane_type)
                if each is Values.LANE
                else np.empty(slots, entries.values.dtype)
            )
            parts.append(PartArrays(starts, np.empty(slots, INT32), values, each, np.empty(slots, np.uint32)))
        positions = _starts(self.left[: entries.rows], entries.positions.dtype)
        coordinates, values = (np.empty(positions[-1], like.dtype) for like in (entries.coordinates, entries.values))
        arrays = [array for part in parts for array in (part.starts, part.columns, part.bits, part.values)]
        entries.run(Task.FILL_DIAGONALS, TALL, [*arrays, positions, coordinates, values])
        diagonals = tuple(part for part in parts if len(part.columns))
        if not len(values):
            return SlicedMatrix(TALL, 1, diagonals)
        remainder = replace(entries, positions=positions, coordinates=coordinates, values=values)
        rest = _in_lanes(remainder, in_order(self.left, self.widths, TALL))
        return replace(rest, parts=diagonals + rest.parts)


def _in_lanes(entries: Entries, arrangement: Arrangement) -> SlicedMatrix:
    height, block, has_gaps, rows, is_sorted, lengths, widths, bases, is_near = arrangement
    parts = []
    for task, is_own, column_type in [(Task.FILL_NEAR, is_near, "uint16"), (Task.FILL_FAR, ~is_near, "int32")]:
        starts = _starts(np.where(is_own, widths, 0))
        if count := int(starts[-1]) * height:
            columns, masks = _aligned(count, np.dtype(column_type)), _aligned(count, INT32) if has_gaps else None
            values = None if entries.narrow is None else _aligned(count * block**2, entries.narrow)
            entries.run(task, height, [rows, starts, bases, columns, values, masks], block)
            held = (entries.values[:1].copy(), Values.ALL) if values is None else (values, Values.LANE)
            parts.append(PartArrays(starts, columns, *held, None, bases if task is Task.FILL_NEAR else None, masks))
    return SlicedMatrix(height, block, tuple(parts), None if has_gaps else lengths, rows if is_sorted else None)


def _starts(counts: Array, dtype: DType = INT32) -> Array:
    starts = np.zeros(len(counts) + 1, dtype)
    np.cumsum(counts, out=starts[1:])
    return starts


def _aligned(count: int, dtype: DType) -> Array:
    """It starts on a cache line, so that no vector straddles two."""
    memory = np.empty(count * dtype.itemsize + LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % LINE_BYTES :][: count * dtype.itemsize].view(dtype)
