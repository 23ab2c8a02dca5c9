"""The arrays of a CSR matrix that is to be sliced, and the passes over them, which are written in C."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from tcgen.c.build import type_name
from tcgen.c.render import render
from tcgen.dtypes import Array, DType
from tcgen.runtime.library import load
from tcgen.storage.buffers import ffi, pointer_to
from tcgen.storage.stored import Stored
from tcgen.threads import default_threads

TALL, SHORT = 32, 8  # lanes in a slice, with diagonals and without
BLOCKS = (2, 3, 4, 5)  # each place of the largest has a bit in a mask
_PIECE = 1 << 15  # values, which stay in the cache


class Task(IntEnum):
    COUNT_DIAGONALS, FILL_DIAGONALS, COUNT_BLOCKS, FILL_NEAR, FILL_FAR = range(5)


@dataclass(frozen=True)
class Entries:
    positions: Array
    coordinates: Array
    values: Array
    columns: int
    narrow: DType | None  # for its values, unless one stands for all
    threads: int

    @staticmethod
    def of(stored: Stored) -> Entries | None:
        """None if the matrix is too large for the 32-bit counts of the passes."""
        (rows, columns), (positions, coordinates) = stored.pattern.sizes, stored.pattern.arrays
        if max(rows, columns, len(stored.values)) >= 1 << 30:
            return None
        return Entries(positions, coordinates, stored.values, columns, None, default_threads())

    @property
    def rows(self) -> int:
        return len(self.positions) - 1

    @property
    def value_bytes(self) -> int:
        return 0 if self.narrow is None else self.narrow.itemsize

    @property
    def lane_type(self) -> DType:
        return self.values.dtype if self.narrow is None else self.narrow

    def run(self, task: Task, height: int, arrays: list[Array | None], block: int = 1, step: int = 1) -> None:
        """On every so many slices. `templates/slicing.c.j2` says which arrays each task takes."""
        own = [self.positions, self.coordinates, self.values]
        entry = _compiled(*(array.dtype for array in own), self.lane_type)
        pointers = [ffi.NULL if array is None else pointer_to(array) for array in (*own, *arrays)]
        entry((task, self.rows, self.columns, height, block, step), pointers, self.threads)


@cache
def _compiled(*dtypes: DType) -> Any:
    types = dict(zip(("position", "coordinate", "value", "narrow"), map(type_name, dtypes)))
    return load(render("slicing.c.j2", height=TALL, largest_block=max(BLOCKS), **types))


def are_alike(values: Array) -> bool:
    """In every bit."""
    return all((_bits(piece) == _bits(values)[0]).all() for piece in _pieces(values))


def narrowest(values: Array) -> DType:
    """The narrowest type that gives back every bit of each value."""

    def survive(some: Array, dtype: DType) -> bool:
        with np.errstate(all="ignore"):
            return bool((_bits(some.astype(dtype).astype(some.dtype)) == _bits(some)).all())

    narrower = [np.dtype(name) for name in ("int8", "int16", "float32") if np.dtype(name).itemsize < values.itemsize]
    return next((dtype for dtype in narrower if all(survive(some, dtype) for some in _pieces(values))), values.dtype)


def _bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _pieces(values: Array) -> Iterator[Array]:
    return (values[first : first + _PIECE] for first in range(0, len(values), _PIECE))
