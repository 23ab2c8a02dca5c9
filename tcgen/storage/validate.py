"""Checks arrays that came from elsewhere, before generated code trusts them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.dtypes import INT64, Array, DType, Number, fill_value_of, value_type
from tcgen.errors import ArgumentError, ShapeError, quoted
from tcgen.levels.views import InPython
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.blocks import blocks
from tcgen.storage.expand import to_coordinates
from tcgen.storage.format import Format, by_axes, is_mapped, levels_of, modes_of
from tcgen.storage.layout import plain, runs_of
from tcgen.storage.ordering import rises
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored, level_sizes
from tcgen.storage.triangles import check_square

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def array_of(data: Any, owner: str) -> Array:
    """`np.asarray`, with errors that name `owner`."""
    if type(data) is np.ndarray:
        return data
    if isinstance(data, np.ndarray) and isinstance(data, np.ma.MaskedArray):
        raise ArgumentError(f"{owner} is a masked array, and its mask would be lost; pass its .filled(value)")
    try:
        return np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{owner} is not an array of numbers: {str(error)[:300]}") from None


def numbers_of(data: Any, owner: str) -> Array:
    """`data` as an array of a supported type, in native byte order."""
    array = array_of(data, owner)
    if array.dtype.kind in "OSUT" and array is not data:
        raise ArgumentError(f"{owner} must be a number or an array of numbers of at most 64 bits, not {quoted(data)}")
    return array.astype(value_type(array.dtype, owner), copy=False)


def values_of(data: Any, owner: str) -> Array:
    values = numbers_of(data, owner)
    if values.ndim != 1:
        raise ShapeError(f"the values of {owner} must be one-dimensional, not of shape {values.shape}")
    return plain(values)


def indices_of(data: Any, role: str, owner: str) -> Array:
    indices = array_of(data, owner)
    if indices.ndim != 1:
        raise ShapeError(f"the {role} of {owner} must be one-dimensional, not of shape {indices.shape}")
    if indices.dtype.kind in "iu":
        return plain(indices)
    if len(indices):
        raise ArgumentError(f"the {role} of {owner} must be integers of at most 64 bits, not {indices.dtype}")
    return np.empty(0, INT64)  # an empty list has no type of its own


def check_range(coordinates: Array, size: int, mode: int, owner: str) -> None:
    # Read as unsigned, a negative number is larger than any other, so that one pass checks both ends.
    limit = min(size, 1 << (8 * coordinates.itemsize - (coordinates.dtype.kind == "i")))
    if len(coordinates) and int(coordinates.view(_UNSIGNED[coordinates.itemsize]).max()) >= limit:
        lowest = int(coordinates.min())
        raise ShapeError(
            f"{owner} has the coordinate {lowest if lowest < 0 else int(coordinates.max())} in mode {mode}, "
            f"whose size is {size}; coordinates start at 0 and stay below the size"
        )


def coordinates_of(coords: Any, count: int, shape: tuple[int, ...], owner: str) -> list[Array]:
    """For each mode, `count` coordinates that are in range."""
    try:
        rows = len(coords)
    except TypeError:
        raise ArgumentError(f"the coordinates of {owner} must have a row for each mode, not {quoted(coords)}") from None
    if rows != len(shape):
        raise ShapeError(f"{owner} has {len(shape)} modes, but {rows} rows of coordinates; give one row for each mode")
    arrays = [indices_of(row, "coordinates in each mode", owner) for row in coords]
    for mode, array in enumerate(arrays):
        if len(array) != count:
            raise ShapeError(f"{owner} has {count} values, but {len(array)} coordinates in mode {mode}")
        check_range(array, shape[mode], mode, owner)
    return arrays


def positions_of(data: Any, parents: int, owner: str) -> Array:
    positions = indices_of(data, "positions (indptr)", owner)
    if len(positions) != parents + 1:
        raise ShapeError(f"{owner} has {len(positions)} positions (indptr), where its shape needs {parents + 1}")
    if positions[0] != 0:
        raise ArgumentError(f"the positions (indptr) of {owner} must start at 0, not {positions[0]}")
    for block in blocks(parents):
        rising = rises([positions], block, strictly=False)
        if not rising.all():
            at = block.start + int(rising.argmin())
            raise ArgumentError(f"the positions (indptr) of {owner} fall from {positions[at]} to {positions[at + 1]}")
    return positions


def from_arrays(
    shape: tuple[int, ...],
    format: Format,
    positions: Sequence[Any],
    coordinates: Sequence[Any],
    values: Array,
    fill_value: Number,
    owner: str,
    widened: DType | None = None,
) -> Stored:
    """Borrows the index arrays of each level if they are tidy, tidies a copy if not, and refuses what is unsound.

    `shape` comes from `shape_of`, and `values` from `values_of`. Room to spare at the end of an array is left out.
    If the values are to be cast to `widened`, repeats are summed in that type.
    """
    if is_mapped(format):
        check_square(shape, format, owner)
        sizes = level_sizes(shape, format)
        stored = from_arrays(sizes, by_axes(format), positions, coordinates, values, fill_value, owner, widened)
        return replace(stored, shape=shape, format=format)
    modes = modes_of(format)
    own_positions: list[Array | None] = [None] * len(shape)
    own_coordinates: list[Array | None] = [None] * len(shape)
    count, tidy = 1, True
    span = None  # how many places of this level lie under each stored coordinate above it
    for dense, run in runs_of(format):
        if dense:
            count *= shape[modes[run.start]]
            span = None if span is None else span * shape[modes[run.start]]
            continue
        own_positions[run.start] = starts = positions_of(positions[run.start], count, owner)
        parents, count, keys = count, int(starts[-1]), []
        for level in run:
            kind, size = levels_of(format)[level].kind, shape[modes[level]]
            length = kind.coordinates_length(InPython(size), parents, count)
            array = _leading(indices_of(coordinates[level], "coordinates", owner), length, "coordinates", owner)
            key = kind.decoded(array, parents, size)
            check_range(key, size, modes[level], owner)
            if key is not array and (len(key) != count or not np.array_equal(kind.encoded(key, starts, size), array)):
                raise ArgumentError(f"the coordinates of {owner} do not agree with its positions in level {level}")
            own_coordinates[level] = array
            keys.append(key)
        childless = bool(span) and not np.diff(starts[::span]).all()
        tidy = tidy and not childless and _ascend_under_each_parent(keys, starts)
        span = 1
    values = _leading(values, count, "values", owner)
    levels = _of_one_type(own_positions), _of_one_type(own_coordinates)
    stored = Stored(shape, format, Pattern(level_sizes(shape, format), *levels, is_borrowed=True), values, fill_value)
    if tidy:
        return stored
    return from_entries(to_coordinates(stored), values, shape, format, fill_value, owner, widened)


def from_entries(
    coords: Sequence[Array],
    values: Array,
    shape: tuple[int, ...],
    format: Format,
    fill_value: Number,
    owner: str,
    widened: DType | None,
) -> Stored:
    """A tidy copy, in the type `widened` if that holds every value."""
    if widened is not None and np.can_cast(values.dtype, widened):
        values, fill_value = values.astype(widened, copy=False), fill_value_of(fill_value, widened, owner)
    return from_coordinates(coords, values, shape, format, fill_value, owner)


def _leading(array: Array, count: int, role: str, owner: str) -> Array:
    if len(array) < count:
        raise ShapeError(f"{owner} has {len(array)} {role}, where its shape and positions (indptr) call for {count}")
    return array[:count]


def _ascend_under_each_parent(keys: list[Array], positions: Array) -> bool:
    index = positions.dtype.type  # a search for any other type would convert all the positions
    for block in blocks(len(keys[0]) - 1):
        rising = rises(keys, block)
        low = positions.searchsorted(index(block.start), "right")
        high = positions.searchsorted(index(block.stop), "right")
        rising[np.subtract(positions[low:high], block.start + 1, dtype=np.intp, casting="unsafe")] = True
        if not rising.all():
            return False
    return True


def _of_one_type(arrays: list[Array | None]) -> tuple[Array | None, ...]:
    if len({array.dtype for array in arrays if array is not None}) <= 1:
        return tuple(arrays)
    return tuple(None if array is None else array.astype(INT64, copy=False) for array in arrays)
