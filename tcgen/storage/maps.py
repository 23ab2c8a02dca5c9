"""From the coordinates of elements to the keys of a mapped format's levels, and back.

A place in the arrays is *void* if it is no element: it lies beyond the shape, or below the diagonal of a triangle.
Its value may be anything, and is never read.
"""

from collections.abc import Sequence

import numpy as np

from tcgen.dtypes import Array
from tcgen.levels.axes import Quotient, Remainder, recoveries, spare_levels
from tcgen.storage.format import Format, axes_of, is_mapped, symmetry_of
from tcgen.storage.layout import index_type
from tcgen.storage.spelling import MAX_BLOCK


def keys_of(coords: Sequence[Array], shape: tuple[int, ...], format: Format) -> list[Array]:
    wide = _widened(coords, shape)
    return [axis.key(wide, shape) for axis in axes_of(format)]


def coordinates_of_keys(keys: Sequence[Array], shape: tuple[int, ...], format: Format) -> tuple[list[Array], Array]:
    """For each mode, the coordinate of each place; and whether the place is an element."""
    axes, keys = axes_of(format), _widened(keys, shape)
    found = recoveries(axes)
    coords = [found[mode].coordinate(keys, shape) for mode in range(len(shape))]
    is_entry = coords[0] <= coords[1] if symmetry_of(format) else np.ones(len(keys[0]), bool)
    for coordinate, size in zip(coords, shape):
        is_entry &= (coordinate >= 0) & (coordinate < size)
    for level in spare_levels(axes):
        is_entry &= axes[level].key(coords, shape) == keys[level]
    return coords, is_entry


def has_void_places(shape: tuple[int, ...], format: Format) -> bool:
    """False only if it certainly has none."""
    if not is_mapped(format):
        return False
    axes = axes_of(format)
    is_even = all(a.is_plain or (isinstance(a, Quotient | Remainder) and shape[a.mode] % a.block == 0) for a in axes)
    return not is_even or bool(symmetry_of(format) or spare_levels(axes))


def _widened(arrays: Sequence[Array], shape: tuple[int, ...]) -> list[Array]:
    dtype = index_type(2 * sum(shape) + MAX_BLOCK)
    return [array.astype(dtype, copy=False) for array in arrays]
