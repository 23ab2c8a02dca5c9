"""The layouts that other libraries have in common: strided, compressed by row or by column, and coordinate lists."""

from functools import lru_cache
from typing import Any

import numpy as np

from tcgen.errors import ArgumentError
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.dtypes import INT32, INT64, Array, Number
from tcgen.storage.format import Format, arranged, for_order, is_dense, letters_of
from tcgen.storage.layout import exported, index_type, plain, shape_of, zero_of
from tcgen.storage.stored import Stored
from tcgen.storage.validate import coordinates_of, from_arrays, numbers_of, values_of

_COMPRESSED = Format("csr"), Format("csc")


def from_strided(data: Any, owner: str) -> Stored:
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
    shape: Any, major: int, indptr: Any, indices: Any, data: Any, owner: str, fill_value: Number | None = None
) -> Stored:
    """CSR if `major` is 0, and CSC if it is 1."""
    values = values_of(data, owner)
    fill_value = zero_of(values.dtype) if fill_value is None else fill_value
    format = _COMPRESSED[major]
    return from_arrays(shape_of(shape, owner), format, (None, indptr), (None, indices), values, fill_value, owner)


def from_listed(shape: Any, coords: Any, data: Any, owner: str, fill_value: Number | None = None) -> Stored:
    """A coordinate list, with one row of `coords` for each mode."""
    shape, values = shape_of(shape, owner), values_of(data, owner)
    fill_value = zero_of(values.dtype) if fill_value is None else fill_value
    coordinates = coordinates_of(coords, len(values), shape, owner)
    format = for_order("coo" if len(shape) > 1 else "csf", len(shape), owner)
    if not shape:
        return from_coordinates(coordinates, values, shape, format, fill_value, owner)
    positions = [np.array([0, len(values)], index_type(len(values)))]
    return from_arrays(shape, format, positions, coordinates, values, fill_value, owner)


def is_compressed(stored: Stored) -> bool:
    """Whether the arrays are those of CSR or CSC."""
    return letters_of(stored.format) in ("ds", "du")


def to_compressed(stored: Stored) -> tuple[Array, Array, Array]:
    """(data, indices, indptr). Other libraries want both index arrays in int32, or both in int64."""
    narrow = all(np.can_cast(array.dtype, INT32) for array in stored.arrays[:-1])
    dtype = INT32 if narrow and index_type(max(stored.shape)) == INT32 else INT64
    return stored.values.view(), exported(stored.coordinates[1], dtype), exported(stored.positions[1], dtype)


def require_zero_fill(stored: Stored, holder: str) -> None:
    if stored.fill_value != 0 and not is_dense(stored.format):
        raise ArgumentError(
            f"the tensor's fill value is {stored.fill_value}, but in {holder} an unstored entry is zero; "
            "use to_numpy() for every value, or tcgen.asarray(tensor, fill_value=0) for the stored ones alone"
        )


@lru_cache(maxsize=1024)
def _dense_format(modes: tuple[int, ...], owner: str) -> Format:
    return arranged(letters_of(for_order("dense", len(modes), owner)), modes)
