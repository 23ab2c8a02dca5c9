"""What a tensor's entries show of its structure, and what they would take in a format. Nothing is built."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tcgen.dtypes import Array
from tcgen.storage.expand import to_entries
from tcgen.storage.format import Format, symmetry_of
from tcgen.storage.layout import coordinate_type, index_type, runs_of
from tcgen.storage.maps import keys_of
from tcgen.storage.ordering import tidied
from tcgen.storage.stored import Stored, level_sizes
from tcgen.storage.triangles import folded

_SIDES = range(1, 9)  # of the blocks that are tried
_BAND = 840  # rows, which each of those sides divides
_SAMPLE = 30_000  # entries, in whole bands


def symmetry_in(stored: Stored) -> str:
    """`symmetric` or `hermitian` if that is exactly so, and else nothing."""
    if len(stored.shape) != 2 or stored.shape[0] != stored.shape[1]:
        return ""
    entries = to_entries(stored)
    kinds = ["symmetric", "hermitian"] if stored.values.dtype.kind == "c" else ["symmetric"]
    return next((kind for kind in kinds if not folded(*entries, kind, stored.fill_value)[2]), "")


def natural_block(stored: Stored) -> tuple[int, int]:
    """The rows and columns of the blocks in which a sample of a matrix takes the fewest bytes."""
    (rows, columns), values = to_entries(stored)
    bands = rows.astype(np.int64) // _BAND
    if len(values) > _SAMPLE:
        _, ranks = np.unique(bands, return_inverse=True)
        is_sampled = ranks % -(-len(values) // _SAMPLE) == 0
        rows, columns = rows[is_sampled], columns[is_sampled]
    rows, columns = rows.astype(np.int64), columns.astype(np.int64)

    def size(block: tuple[int, int]) -> int:
        height, width = block
        return _distinct([rows // height, columns // width]) * (height * width * values.itemsize + 4)

    return min(product(_SIDES, _SIDES), key=size)


def bytes_in(stored: Stored, format: Format) -> int:
    """Counted, because a dense level might not fit in memory. A symmetric format is taken at its word."""
    coords, values = to_entries(stored)
    if symmetry_of(format):
        coords = [np.minimum(*coords), np.maximum(*coords)]
    keys, sizes = keys_of(coords, stored.shape, format), level_sizes(stored.shape, format)
    coordinate_size = coordinate_type(stored.shape, format, "the tensor").itemsize
    count, positions, coordinates = 1, 0, 0
    for is_full, run in runs_of(format):
        if is_full:
            count *= sizes[run.start]
            continue
        positions += count + 1
        is_each_entry = run.stop == len(sizes) and not symmetry_of(format)
        count = len(values) if is_each_entry else _distinct(keys[: run.stop])
        coordinates += count * len(run)
    return positions * index_type(len(values)).itemsize + coordinates * coordinate_size + count * values.itemsize


def _distinct(keys: Sequence[Array]) -> int:
    return len(tidied(keys, np.zeros(len(keys[0]), bool), "the tensor")[1])
