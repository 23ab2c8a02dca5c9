"""From a file to a tensor."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.errors import ArgumentError, quoted
from tcgen.files import frostt, matrix_market
from tcgen.files.entries import Block, Header, entry_blocks
from tcgen.files.lines import Lines
from tcgen.files.paths import PathLike, file_at, opened
from tcgen.files.progress import progress_bar
from tcgen.storage.assemble import from_coordinates, from_dense
from tcgen.storage.dtypes import INT32, Array, value_type
from tcgen.storage.expand import to_dense
from tcgen.storage.format import MAX_ORDER, Format, for_order
from tcgen.storage.layout import MAX_SIZE, shape_of, zero_of
from tcgen.storage.stored import Stored

_ROWS_ALWAYS_DENSE = 1 << 20
_ROWS_PER_ENTRY = 16


def read_stored(
    path: PathLike,
    format: Format | str | None = None,
    *,
    dtype: Any = None,
    shape: Any = None,
    base: int = 1,
    progress: bool = False,
) -> Stored:
    name = file_at(path).path
    with open_entries(path, dtype=dtype, shape=shape, base=base) as (header, blocks):
        wanted = None if format is None else for_order(format, header.order, name)
        with progress_bar(progress, name, header.count) as advance:
            *coords, values = _gathered(blocks, header, advance)
    shape = tuple(int(key.max()) + 1 for key in coords) if header.shape is None else header.shape
    zero = zero_of(header.dtype)
    if not header.dense:
        wanted = wanted or for_order(default_format(shape, len(values)), header.order, name)
        return from_coordinates(coords, values, shape, wanted, zero, name, borrow=True)
    stored = _scattered(coords, values, shape, name)
    if wanted is None or wanted == stored.format:
        return stored
    return from_dense(to_dense(stored, name), wanted, zero, name)


@contextmanager
def open_entries(
    path: PathLike, *, dtype: Any = None, shape: Any = None, base: int = 1
) -> Iterator[tuple[Header, Iterator[Block]]]:
    """The header of a file, and its entries in blocks of bounded size, which are checked as they are read."""
    file = file_at(path)
    if not isinstance(base, int | np.integer) or base not in (0, 1):
        raise ArgumentError(f"base is the number of the first index, 0 or 1, not {quoted(base)}")
    dtype = None if dtype is None else value_type(dtype, file.path)
    shape = None if shape is None else shape_of(shape, file.path)
    with opened(file) as stream:
        if file.kind == "tns":
            lines = Lines(stream, file, frostt.COMMENT_MARKERS)
            header = frostt.read_header(lines, shape)
        else:
            lines = Lines(stream, file, matrix_market.COMMENT_MARKERS)
            header = matrix_market.read_header(lines)
        if header.order > MAX_ORDER:
            raise lines.error(None, f"the tensor has order {header.order}; the limit is {MAX_ORDER}")
        if header.shape and max(header.shape) > MAX_SIZE:
            raise lines.error(None, f"the size {max(header.shape)} is beyond the limit, 2**62")
        if shape is not None:
            if len(shape) != header.order or header.shape not in (None, shape):
                found = f"order {header.order}" if header.shape is None else f"the shape {header.shape}"
                raise lines.error(None, f"the file has {found}, but shape={shape} was given")
            header = replace(header, shape=shape)
        if dtype is not None:
            header = replace(header, dtype=dtype)
        yield header, entry_blocks(lines, header, int(base))


def default_format(shape: tuple[int, ...], count: int) -> str:
    """For a sparse file. Its memory is in proportion to the `count` entries that were found, whatever the shape."""
    if len(shape) != 2:
        return "csf"
    return "csr" if shape[0] <= max(_ROWS_ALWAYS_DENSE, _ROWS_PER_ENTRY * count) else "dcsr"


def _gathered(blocks: Iterator[Block], header: Header, advance: Callable[[int], object]) -> list[Array]:
    """The coordinates of each mode, then the values.

    The arrays grow in place. Joining the blocks at the end would need twice the memory.
    """
    columns = [*(np.empty(0, INT32) for _ in range(header.order)), np.empty(0, header.dtype)]
    count = 0
    for block in blocks:
        end = count + len(block.values)
        for n, part in enumerate([*block.coords, block.values]):
            if part.itemsize > columns[n].itemsize:
                columns[n] = columns[n].astype(part.dtype)
            if end > len(columns[n]):
                columns[n].resize(end + end // 4, refcheck=False)
            columns[n][count:end] = part
        count = end
        advance(block.lines)
    for column in columns:
        column.resize(count, refcheck=False)
    return columns


def _scattered(coords: list[Array], values: Array, shape: tuple[int, ...], name: str) -> Stored:
    """The entries of an `array` file, which has no repeats and so needs no sorting."""
    dense = np.zeros(math.prod(shape), values.dtype)
    if len(values):
        dense.reshape(shape)[tuple(coords)] = values
    return Stored.dense(shape, for_order("dense", len(shape), name), dense, zero_of(values.dtype))
