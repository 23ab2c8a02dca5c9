"""Turns the arrays of any format back into coordinates, or into a dense array."""

import math

import numpy as np

from tcgen.storage.dtypes import Array
from tcgen.storage.format import is_dense, levels_of, modes_of
from tcgen.storage.layout import filled, require_addressable
from tcgen.storage.stored import Stored


def to_coordinates(stored: Stored) -> list[Array]:
    """For each mode, the coordinate of every stored value. Some may be the tensor's own arrays, of any integer type."""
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
    dense[tuple(to_coordinates(stored))] = stored.values
    return dense
