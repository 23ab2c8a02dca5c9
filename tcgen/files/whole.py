"""The contents of a file that is parsed whole, from its arrays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tcgen.dtypes import Array
from tcgen.files.casts import held
from tcgen.files.contents import Block, Contents, Header, Source
from tcgen.files.indices import coordinates, parents
from tcgen.files.places import Places
from tcgen.files.symmetry import Symmetry, with_mirror_image
from tcgen.storage.blocks import blocks
from tcgen.storage.expand import to_entries
from tcgen.storage.format import Format
from tcgen.storage.layout import index_type
from tcgen.storage.stored import Stored
from tcgen.storage.validate import numbers_of


def cast(source: Source, values: Array, places: Places | None = None) -> Array:
    """The values in the wanted type. That comes first, so that repeats are summed in it."""
    values = numbers_of(values.astype(np.float32) if values.dtype.name == "float16" else values, source.file.path)
    return values if source.dtype is None else held(places or Places(source.file), values, source.dtype)


def array_contents(source: Source, array: Array) -> Contents:
    array = cast(source, array)
    return Contents(Header(array.ndim, array.shape, array.size, array.dtype, dense=True), array)


def listed_contents(
    source: Source,
    shape: tuple[int, ...],
    coords: Sequence[Array],
    values: Array,
    symmetry: Symmetry = "general",
    places: Places | None = None,
) -> Contents:
    """The coordinates are known to be in range. `places` are those of the values."""
    located = places or Places(source.file)
    values = cast(source, values, located)
    if any(key.shape != values.shape for key in coords) or values.ndim != 1:
        counts = " and ".join(str(key.size) for key in coords)
        raise source.file.error(
            None, f"there are {values.size} values in the shape {values.shape}, for {counts} indices"
        )

    def block_of(block: slice) -> Block:
        keys = [key[block].astype(index_type(size - 1)) for key, size in zip(coords, shape)]
        here = replace(located, place_of=lambda row: located.place_of(block.start + row))
        return Block(*with_mirror_image(here, keys, values[block], symmetry), block.stop - block.start)

    header = Header(len(shape), shape, len(values), values.dtype, symmetry=symmetry)
    return Contents(header, map(block_of, blocks(len(values))))


def stored_contents(
    source: Source, stored: Stored, symmetry: Symmetry = "general", format: Format | None = None
) -> Contents:
    """`stored` was built from values that had been through `cast`."""
    contents = listed_contents(source, stored.shape, *to_entries(stored), symmetry)
    contents.header.format, contents.header.fill_value = format, stored.fill_value
    return contents


def column_contents(source: Source, shape: tuple[int, ...], pointers: Array, rows: Array, values: Array) -> Contents:
    """A binary file's CSC, whose arrays may have room to spare."""
    count = min(max(int(pointers[-1]), 0), len(rows)) if len(pointers) else 0
    columns = parents(Places(source.file, "pointer {}".format), pointers, shape[1], count, 0)
    coords = [coordinates(Places(source.file), rows[:count], shape[0], 0), columns]
    return listed_contents(source, shape, coords, values[:count])
