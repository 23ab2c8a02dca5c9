"""The layouts that other libraries have in common: strided, compressed by row or by column, and coordinate lists."""

from functools import lru_cache
from typing import Any

import numpy as np

from tcgen.errors import ArgumentError
from tcgen.storage.dtypes import INT32, INT64, Array, DType, Number
from tcgen.storage.format import Format, arranged, for_order, is_dense, letters_of
from tcgen.storage.layout import index_type, plain, shape_of, zero_of
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored
from tcgen.storage.validate import coordinates_of, from_arrays, from_entries, numbers_of, values_of

_COMPRESSED = Format("csr"), Format("csc")


def from_strided(data: Any, owner: str, widened: DType | None = None) -> Stored:
    """Borrows an array that is contiguous in some order of its modes, and copies any other."""
    array = numbers_of(data, owner)
    modes = natural = tuple(range(array.ndim))
    if not array.flags.c_contiguous:
        modes = tuple(sorted(natural, key=lambda mode: -array.strides[mode]))
        if not array.transpose(modes).flags.c_contiguous:
            modes = natural
    values = plain(array.transpose(modes))
    return Stored.dense(array.shape, _dense_format(modes, owner), values, zero_of(array.dtype))


def from_compressed(
    shape: Any,
    major: int,
    arrays: tuple[Any, Any, Any],
    owner: str,
    widened: DType | None,
    fill_value: Number | None = None,
) -> Stored:
    """CSR if `major` is 0, and CSC if it is 1. Of `arrays`, (indptr, indices, data), it borrows all or none."""
    indptr, indices, data = arrays
    shape, values = shape_of(shape, owner), values_of(data, owner)
    fill_value = zero_of(values.dtype) if fill_value is None else fill_value
    stored = from_arrays(shape, _COMPRESSED[major], (None, indptr), (None, indices), values, fill_value, owner, widened)
    is_mixed = stored.pattern.is_borrowed and not all(map(np.may_share_memory, stored.arrays, arrays))
    return stored.copy() if is_mixed else stored


def from_listed(
    shape: Any, coords: Any, data: Any, owner: str, widened: DType | None, fill_value: Number | None = None
) -> Stored:
    """A coordinate list, with one row of `coords` for each mode."""
    shape, values = shape_of(shape, owner), values_of(data, owner)
    fill_value = zero_of(values.dtype) if fill_value is None else fill_value
    coordinates = coordinates_of(coords, len(values), shape, owner)
    format = for_order("coo" if len(shape) > 1 else "csf", len(shape), owner)
    if not shape:
        return from_entries(coordinates, values, shape, format, fill_value, owner, widened)
    positions = [np.array([0, len(values)], index_type(len(values)))]
    return from_arrays(shape, format, positions, coordinates, values, fill_value, owner, widened)


def is_compressed(stored: Stored) -> bool:
    """Whether the arrays are those of CSR or CSC."""
    return letters_of(stored.format) in ("ds", "du")


def with_common_index_type(pattern: Pattern) -> Pattern:
    """Index arrays for another library, which wants all in int32 or all in int64: a copy, unless it has them."""
    narrow = all(np.can_cast(array.dtype, INT32) for array in pattern.arrays)
    dtype = INT32 if narrow and index_type(max(pattern.sizes)) == INT32 else INT64
    if pattern.is_borrowed and all(array.dtype == dtype for array in pattern.arrays):
        return pattern
    positions, coordinates = (
        tuple(None if array is None else array.astype(dtype) for array in arrays)
        for arrays in (pattern.positions, pattern.coordinates)
    )
    return Pattern(pattern.sizes, positions, coordinates, is_borrowed=True)


def to_compressed(stored: Stored) -> tuple[Array, Array, Array]:
    """(data, indices, indptr)."""
    indptr, indices = with_common_index_type(stored.pattern).arrays
    return stored.values.view(), indices.view(), indptr.view()


def require_zero_fill(stored: Stored, holder: str) -> None:
    if stored.fill_value != 0 and not is_dense(stored.format):
        raise ArgumentError(
            f"the tensor's fill value is {stored.fill_value}, but in {holder} an unstored entry is zero; "
            "use to_numpy() for every value, or tcgen.asarray(tensor, fill_value=0) for the stored ones alone"
        )


@lru_cache(maxsize=1024)
def _dense_format(modes: tuple[int, ...], owner: str) -> Format:
    return arranged(letters_of(for_order("dense", len(modes), owner)), modes)
