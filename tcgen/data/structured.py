"""Blocks and diagonals, as other libraries lay them out."""

from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.data.layouts import to_compressed
from tcgen.dtypes import INT64, Array, DType
from tcgen.errors import ArgumentError, ShapeError
from tcgen.storage.format import Format, block_of, symmetry_of
from tcgen.storage.layout import index_type, shape_of, zero_of
from tcgen.storage.stored import Stored
from tcgen.storage.validate import from_arrays, indices_of, numbers_of, values_of

_DIAGONALS = Format("dia")


def from_blocks(
    shape: Any, arrays: tuple[Any, Any, Any], owner: str, widened: DType | None, by_columns: bool = False
) -> Stored:
    """BSR, or BSC. Of `arrays`, (indptr, indices, data), it borrows all or none."""
    indptr, indices, data = arrays[0], arrays[1], numbers_of(arrays[2], owner)
    if data.ndim != 3:
        raise ShapeError(f"the values of {owner} must be a list of matrices, not of shape {data.shape}")
    rows, columns = data.shape[1:]
    outer = f"j//{columns}: d, i//{rows}: s" if by_columns else f"i//{rows}: d, j//{columns}: s"
    format, values = Format(f"(i,j) -> ({outer}, i%{rows}: d, j%{columns}: d)"), values_of(data.reshape(-1), owner)
    levels = (None, indptr), (None, indices)
    stored = from_arrays(shape_of(shape, owner), format, *levels, values, zero_of(values.dtype), owner, widened)
    is_mixed = stored.pattern.is_borrowed and not all(map(np.may_share_memory, stored.arrays, arrays))
    return stored.copy() if is_mixed else stored


def from_diagonals(shape: Any, offsets: Any, data: Any, owner: str, widened: DType | None) -> Stored:
    """Borrows the values if the diagonals are in order, meet the matrix, and have a place for each column."""
    rows, columns = shape = shape_of(shape, owner)
    offsets, values = indices_of(offsets, "offsets", owner).astype(INT64), numbers_of(data, owner)
    if values.ndim != 2 or len(values) != len(offsets):
        raise ArgumentError(f"{owner} has {len(offsets)} offsets, but its diagonals have the shape {values.shape}")
    meets = (offsets > -rows) & (offsets < columns) & bool(rows * columns)
    if not meets.all() or values.shape[1] != columns:
        offsets, values = offsets[meets], values[meets, :columns]
        values = np.pad(values, [(0, 0), (0, columns - values.shape[1])])
    dtype, values = index_type(rows + columns), values_of(values.reshape(-1), owner)
    levels = [np.array([0, len(offsets)], dtype)], [(offsets + (rows - 1)).astype(dtype)]
    stored = from_arrays(shape, _DIAGONALS, *levels, values, zero_of(values.dtype), owner, widened)
    return replace(stored, pattern=replace(stored.pattern, is_borrowed=np.may_share_memory(stored.values, data)))


def has_whole_blocks(stored: Stored) -> bool:
    """Whether the arrays are those of another library's BSR."""
    block = None if symmetry_of(stored.format) else block_of(stored.format)
    return block is not None and not any(size % side for size, side in zip(stored.shape, block))


def has_diagonals(stored: Stored) -> bool:
    return str(stored.format) == str(_DIAGONALS)


def to_blocks(stored: Stored) -> tuple[Array, Array, Array]:
    """(data, indices, indptr)."""
    data, indices, indptr = to_compressed(stored)
    return data.reshape(len(indices), *stored.pattern.sizes[2:]), indices, indptr


def to_diagonals(stored: Stored) -> tuple[Array, Array]:
    """(data, offsets)."""
    _, keys = stored.pattern.arrays
    return stored.values.reshape(len(keys), stored.shape[1]), keys.astype(INT64) - (stored.shape[0] - 1)
