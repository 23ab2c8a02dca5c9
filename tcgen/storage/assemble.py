"""Builds the arrays of any format from coordinates, or from a dense array."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.dtypes import Array, DType, Number
from tcgen.storage.blocks import in_blocks
from tcgen.storage.expand import held_entries, to_entries
from tcgen.storage.format import (
    Format,
    by_axes,
    is_dense,
    is_mapped,
    levels_of,
    modes_of,
    sparse_depth,
    symmetry_of,
    unmapped,
)
from tcgen.storage.layout import coordinate_type, filled, index_type, plain, require_addressable, runs_of
from tcgen.storage.maps import keys_of
from tcgen.storage.ordering import firsts, tidied
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored, level_sizes
from tcgen.storage.triangles import upper_triangle


def from_coordinates(
    coords: Sequence[Array],
    values: Array,
    shape: tuple[int, ...],
    format: Format,
    fill_value: Number,
    owner: str,
    *,
    borrow: bool = False,
) -> Stored:
    """Entries in any order, with one integer array for each mode, already known to be in range.

    `format` has been through `for_order`. Repeats are summed. Only with `borrow` may the result keep the given arrays.
    """
    if not shape:
        _, total = tidied([np.zeros(len(values), np.int8)], values, owner)
        return Stored.dense((), format, total.copy() if len(total) else filled(1, fill_value, values.dtype), fill_value)
    if is_mapped(format):
        if symmetry_of(format):
            coords, values = upper_triangle(coords, values, shape, format, fill_value, owner)
        keys, sizes = keys_of(coords, shape, format), level_sizes(shape, format)
        stored = from_coordinates(keys, values, sizes, by_axes(format), fill_value, owner, borrow=borrow)
        return replace(stored, shape=shape, format=format)
    given = [coords[mode] for mode in modes_of(format)]
    keys, tidy_values = tidied(given, values, owner)
    copy = tidy_values is values and not borrow
    pattern, places, count = _levels(keys, len(keys), shape, format, owner, copy)
    if places is None:
        held = _cast(tidy_values, values.dtype, copy)
    else:
        held = filled(count, fill_value, values.dtype)
        held[places] = tidy_values
    return Stored(shape, format, pattern, held, fill_value)


def from_dense(array: Array, format: Format, fill_value: Number, owner: str) -> Stored:
    """A copy of the entries that differ from the fill value, and of all that share a dense block with one of them."""
    if is_mapped(format):
        coords = _differs(array, fill_value).nonzero()
        stored = from_coordinates(coords, array[coords], array.shape, format, fill_value, owner, borrow=True)
        held, places = held_entries(stored)
        stored.values[places] = array[tuple(held)]  # a zero in a stored block keeps its sign
        return stored
    by_level = array.transpose(modes_of(format))
    if is_dense(format):
        return Stored.dense(array.shape, format, by_level.flatten(), fill_value)
    depth = sparse_depth(levels_of(format))
    differs = _differs(by_level, fill_value)
    if depth < array.ndim:
        differs = differs.any(axis=tuple(range(depth, array.ndim)))
    keys = differs.nonzero()
    pattern, _, _ = _levels(keys, depth, array.shape, format, owner, copy=False)
    return Stored(array.shape, format, pattern, plain(by_level[keys]), fill_value)


def _differs(array: Array, fill_value: Number) -> Any:
    return array != fill_value if fill_value == fill_value else array == array


def _levels(
    keys: Sequence[Array], depth: int, shape: tuple[int, ...], format: Format, owner: str, copy: bool
) -> tuple[Pattern, Array | None, int]:
    """The pattern of the first `depth` levels, for sorted and unique keys.

    Also each entry's place in the last of these levels, None if they lie side by side, and that level's length.
    """
    sizes = level_sizes(shape, format)
    dtype = coordinate_type(shape, format, owner)
    positions: list[Array | None] = [None] * len(shape)
    coordinates: list[Array | None] = [None] * len(shape)
    places: Array | None = None  # at first, every entry hangs from the root
    count, longest = 1, 0
    for dense, run in runs_of(format):
        if run.start >= depth:
            break
        if dense:
            size, key = sizes[run.start], keys[run.start]
            require_addressable([count * size], owner)
            places = key if places is None else places.astype(np.int64) * size + key.astype(np.int64)
            count *= size
            continue
        own, parents = [keys[level] for level in run], places
        if run.stop == depth:
            places = None
        else:
            first = firsts(own if parents is None else [parents, *own])
            own, parents = [key[first] for key in own], None if parents is None else parents[first]
            places = np.cumsum(first, dtype=index_type(len(first)))
            places -= 1
        length = len(own[0])
        positions[run.start] = starts = np.array([0, length]) if parents is None else _offsets(parents, count)
        for level, key in zip(run, own):
            encoded = levels_of(format)[level].kind.encoded(key, starts, sizes[level])
            coordinates[level] = _cast(encoded, dtype, copy and encoded is keys[level])
        count, longest = length, max(longest, length)
    dtype = index_type(longest, format.positions, "positions", owner)
    typed = tuple(None if array is None else array.astype(dtype, copy=False) for array in positions)
    return Pattern(sizes, typed, tuple(coordinates)), places, count


def _offsets(parents: Array, count: int) -> Array:
    """Where the children of each of `count` parents begin, given each child's parent in ascending order."""
    offsets = np.zeros(count + 1, index_type(len(parents)))
    ends = offsets[1:]

    def mark(block: slice) -> None:
        lasts = np.flatnonzero(parents[block] != parents[block.start + 1 : block.stop + 1])
        ends[parents[block][lasts]] = lasts + (block.start + 1)

    in_blocks(mark, len(parents) - 1)
    ends[parents[-1:]] = len(parents)
    return np.maximum.accumulate(offsets, out=offsets)


def _cast(array: Array, dtype: DType, copy: bool) -> Array:
    if not copy and array.dtype == dtype:
        return plain(array)
    cast = np.empty(len(array), dtype)
    in_blocks(lambda block: np.copyto(cast[block], array[block], casting="unsafe"), len(array))
    return cast


def without_map(stored: Stored) -> Stored:
    """`stored` if its format is not mapped, and else a copy of the whole tensor in one that is not."""
    if not is_mapped(stored.format):
        return stored
    format = unmapped(stored.format)
    return from_coordinates(*to_entries(stored), stored.shape, format, stored.fill_value, "the tensor")
