"""The layouts that other libraries have in common: strided, compressed by row or by column, and coordinate lists."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from tcgen.dtypes import INT32, INT64, Array, DType, Number
from tcgen.errors import ArgumentError, FormatError, ShapeError
from tcgen.storage.format import Format, arranged, for_order, is_dense, is_mapped, letters_of, modes_of
from tcgen.storage.halves import FLOAT16, is_half
from tcgen.storage.layout import index_type, plain, shape_of, zero_of
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored
from tcgen.storage.validate import array_of, coordinates_of, from_arrays, from_entries, numbers_of, values_of


def from_strided(data: Any, owner: str, widened: DType | None = None) -> Stored:
    """Borrows an array that is contiguous in some order of its modes, and copies any other. Half precision stays."""
    array = array_of(data, owner)
    if array.dtype.type is np.float16:
        array = array.astype(FLOAT16, copy=False)
    elif not is_half(array.dtype):
        array = numbers_of(data if array.dtype.kind in "OSUT" else array, owner)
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
    """CSR if `major` is 0, and CSC if it is 1. Of `arrays`, (indptr, indices, data), it borrows all or none.

    Any modes after the first two are dense.
    """
    indptr, indices, data = arrays
    shape, values = shape_of(shape, owner), values_of(data, owner)
    fill_value = zero_of(values.dtype) if fill_value is None else fill_value
    format = with_dense_levels(Format("csc" if major else "csr"), len(shape) - 2)
    stored = from_arrays(shape, format, (None, indptr), (None, indices), values, fill_value, owner, widened)
    is_mixed = stored.pattern.is_borrowed and not all(map(np.may_share_memory, stored.arrays, arrays))
    return stored.copy() if is_mixed else stored


def from_listed(
    shape: Any,
    coords: Any,
    data: Any,
    owner: str,
    widened: DType | None,
    fill_value: Number | None = None,
    features: int = 0,
) -> Stored:
    """A coordinate list, with one row of `coords` for each mode but the last `features`, which `data` has."""
    shape, values = shape_of(shape, owner), values_of(data.reshape(-1) if features else data, owner)
    count, order = len(data) if features else len(values), len(shape) - features
    fill_value = zero_of(values.dtype) if fill_value is None else fill_value
    coordinates = coordinates_of(coords, count, shape[:order], owner)
    format = with_dense_levels(for_order("coo" if order > 1 else "csf", order, owner), features)
    if not shape:
        return from_entries(coordinates, values, shape, format, fill_value, owner, widened)
    positions = [np.array([0, count], index_type(count))]
    return from_arrays(shape, format, positions, coordinates, values, fill_value, owner, widened)


@lru_cache(maxsize=256)
def with_dense_levels(format: Format, count: int) -> Format:
    if not count:
        return format
    if is_mapped(format):
        raise FormatError(f"the format {format} takes one value for each entry, and not a row of them")
    if is_mapped(format) and count:
        raise ShapeError(f"a tensor in the format {format} takes one value for each place, and no further mode")
    if not count:
        return format
    modes = modes_of(format)
    more = range(len(modes), len(modes) + count)
    return arranged(letters_of(format) + "d" * count, (*modes, *more), format.positions, format.coordinates)


def features_for(stored: Stored, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The sizes of the dense modes that values of this shape would add to `stored`."""
    sizes = stored.pattern.sizes
    return features_of(len(stored.values), sizes, not sizes or stored.pattern.coordinates[-1] is None, shape)


def features_of(count: int, sizes: tuple[int, ...], ends_dense: bool, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The same, from the number of entries, the sizes of the levels and whether the last is dense."""
    inner = shape[1:]
    if math.prod(shape) == count and (not inner or (ends_dense and sizes[-len(inner) :] == inner)):
        return ()
    if inner and shape[0] == count:
        return inner
    given = f"{shape[0]} values were given" if len(shape) == 1 else f"the values have the shape {shape}"
    raise ShapeError(f"the tensor stores {count} entries, but {given}")


def extended(stored: Stored, features: tuple[int, ...]) -> Stored:
    """The pattern with more dense modes. The values are yet to be given."""
    if not features:
        return stored
    format, absent = with_dense_levels(stored.format, len(features)), (None,) * len(features)
    pattern = stored.pattern.kept()
    pattern = Pattern(pattern.sizes + features, pattern.positions + absent, pattern.coordinates + absent)
    blank = np.broadcast_to(np.zeros((), stored.values.dtype), len(stored.values) * math.prod(features))
    return Stored(stored.shape + features, format, pattern, blank, stored.fill_value)


def without_features(stored: Stored) -> tuple[Stored, tuple[int, ...]]:
    """The reverse of `extended`, for a sparse tensor: the sizes of the last modes, where dense levels store them."""
    if is_mapped(stored.format):
        return stored, ()
    letters, modes, pattern = letters_of(stored.format), modes_of(stored.format), stored.pattern
    depth = len(letters)
    while letters[depth - 1] == "d" and modes[depth - 1] == depth - 1 and stored.shape[depth - 1]:
        depth -= 1
    features = stored.shape[depth:]
    outer = Pattern(pattern.sizes[:depth], pattern.positions[:depth], pattern.coordinates[:depth], pattern.is_borrowed)
    format, values = arranged(letters[:depth], modes[:depth]), stored.values[:: math.prod(features)]
    return Stored(stored.shape[:depth], format, outer, values, stored.fill_value), features


def is_compressed(stored: Stored) -> bool:
    """Whether the arrays are those of CSR or CSC."""
    return letters_of(stored.format) in ("ds", "du") and not is_mapped(stored.format)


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
