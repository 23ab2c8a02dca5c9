"""From a tensor to a file."""

from itertools import chain
from typing import Any

import numpy as np

from tcgen.data.layouts import require_zero_fill
from tcgen.data.tensor import asarray
from tcgen.files import frostt, matrix_market
from tcgen.files.paths import PathLike, file_at, replaced
from tcgen.files.progress import progress_bar
from tcgen.storage.blocks import blocks
from tcgen.storage.dtypes import Array
from tcgen.storage.expand import to_coordinates, to_dense
from tcgen.storage.stored import Stored


def write(path: PathLike, tensor: Any) -> None:
    """Writes anything that `asarray` takes, with every digit, as Matrix Market (.mtx, .ttx) or FROSTT (.tns).

    A further .gz, .bz2 or .xz compresses it. An existing file is replaced only once the new one is whole.
    """
    file_at(path)  # swapped arguments are blamed on the path
    write_stored(path, asarray(tensor)._stored)


def write_stored(path: PathLike, stored: Stored, *, progress: bool = False) -> None:
    file = file_at(path)
    require_zero_fill(stored, file.path)
    values = stored.values
    if file.kind == "tns":
        coords = to_coordinates(stored)
        header = frostt.header_text(stored, coords, file)
    else:
        header = matrix_market.header_text(stored, file)
        if matrix_market.is_written_dense(stored):
            coords, values = [], to_dense(stored, file.path).ravel(order="F")
        else:
            coords = to_coordinates(stored)
    with replaced(file) as stream, progress_bar(progress, file.path, len(values)) as advance:
        stream.write(header)
        for block in blocks(len(values)):
            text = _lines([key[block] for key in coords], values[block])
            stream.write(frostt.unmistakable(text) if file.kind == "tns" else text)
            advance(block.stop - block.start)


def _lines(coords: list[Array], values: Array) -> str:
    """Python's `repr` of a float is the shortest text that reads back as the same number."""
    if values.dtype.kind == "b":
        values = values.astype(np.uint8)
    parts = [values.real, values.imag] if values.dtype.kind == "c" else [values]
    columns = [column.tolist() for column in [*(key.astype(np.int64) + 1 for key in coords), *parts]]
    line = " ".join(["%r"] * len(columns)) + "\n"
    return line * len(values) % tuple(chain.from_iterable(zip(*columns)))
