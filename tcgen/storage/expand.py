"""Turns the arrays of any format back into coordinates, or into a dense array."""

import math

import numpy as np

from tcgen.dtypes import Array
from tcgen.storage.format import is_dense, is_mapped, levels_of, modes_of, symmetry_of
from tcgen.storage.layout import filled, require_addressable
from tcgen.storage.maps import coordinates_of_keys, has_void_places
from tcgen.storage.stored import Stored
from tcgen.storage.triangles import with_lower_triangle


def to_coordinates(stored: Stored) -> list[Array]:
    """For each mode, the coordinate of every stored value. Some may be the tensor's own arrays, of any integer type."""
    assert not is_mapped(stored.format), "its values are not its entries; use to_entries"
    if not len(stored.values):
        return [np.empty(0, np.int32) for _ in stored.shape]
    keys: dict[int, Array] = {}
    count = 1
    for level, positions, coordinates in zip(levels_of(stored.format), stored.positions, stored.coordinates):
        size = stored.shape[level.mode]
        if level.kind.branches:
            children = size if positions is None else np.diff(positions).astype(np.intp)
            keys = {above: key.repeat(children) for above, key in keys.items()}
        keys[level.mode] = level.kind.decoded(coordinates, count, size)
        count = len(keys[level.mode])
    return [keys[mode] for mode in sorted(keys)]


def held_entries(stored: Stored) -> tuple[list[Array], Array]:
    """For a mapped format: the coordinates of the entries that it holds, and their places among its values."""
    coords, is_entry = coordinates_of_keys(to_coordinates(stored.by_axes()), stored.shape, stored.format)
    places = np.flatnonzero(is_entry)
    return coords if len(places) == len(is_entry) else [key[places] for key in coords], places


def entry_count(stored: Stored) -> int:
    return len(held_entries(stored)[1] if has_void_places(stored.shape, stored.format) else stored.values)


def to_entries(stored: Stored) -> tuple[list[Array], Array]:
    """The coordinates and values of the whole tensor, in storage order, then mirrored. They may be its own arrays."""
    if not is_mapped(stored.format):
        return to_coordinates(stored), stored.values
    coords, places = held_entries(stored)
    values = stored.values[places]
    return with_lower_triangle(coords, values, stored.format) if symmetry_of(stored.format) else (coords, values)


def to_coordinate_matrix(stored: Stored) -> Array:
    """A new int64 array with one row for each mode."""
    return np.array(to_coordinates(stored), np.int64).reshape(len(stored.shape), len(stored.values))


def to_dense(stored: Stored, owner: str) -> Array:
    """A view of the values if the format is dense, and else a new array."""
    require_addressable(stored.shape, owner)
    if is_dense(stored.format):
        modes = modes_of(stored.format)
        by_level = stored.values.reshape([stored.shape[mode] for mode in modes])
        return by_level.transpose([modes.index(mode) for mode in range(len(modes))])
    dense = filled(math.prod(stored.shape), stored.fill_value, stored.values.dtype).reshape(stored.shape)
    coords, values = to_entries(stored)
    dense[tuple(coords)] = values
    return dense
