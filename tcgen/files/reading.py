"""From a file of any kind to a tensor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tcgen.data.tensor import asarray
from tcgen.dtypes import INT32, Array, fill_value_of, value_type
from tcgen.errors import ArgumentError, quoted
from tcgen.files.contents import Contents, Source
from tcgen.files.kinds import KINDS
from tcgen.files.paths import File, blamed, opened
from tcgen.files.progress import progress_bar
from tcgen.files.symmetry import require_no_pair_twice
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.format import MAX_ORDER, Format, for_order
from tcgen.storage.layout import MAX_SIZE, require_addressable, shape_of
from tcgen.storage.stored import Stored

_ROWS_ALWAYS_DENSE = 1 << 20
_ROWS_PER_ENTRY = 16


def read_stored(file: File, format: Format | str | None = None, *, progress: bool = False, **options: Any) -> Stored:
    with open_contents(file, **options) as (source, contents):
        return assembled(source, contents, format, progress)


@contextmanager
def open_contents(
    file: File, *, dtype: Any = None, shape: Any = None, base: int | None = None, name: str | None = None
) -> Iterator[tuple[Source, Contents]]:
    """The header has been read, and holds the given type and shape. The entries of most text are still to come."""
    kind = KINDS[file.kind]
    if base is not None and (not isinstance(base, int | np.integer) or base not in (0, 1)):
        raise ArgumentError(f"base is the number of the first index, 0 or 1, not {quoted(base)}")
    if base and not kind.is_text:
        raise ArgumentError(f"{file.path}: base=1 was given, but the indices of the kind {file.kind} start at 0")
    if name is not None and not (kind.has_names and isinstance(name, str)):
        kinds = ", ".join(key for key, entry in KINDS.items() if entry.has_names)
        raise ArgumentError(f"{file.path}: name={quoted(name)} must be text, and is for the kinds {kinds}")
    dtype = None if dtype is None else value_type(dtype, file.path)
    shape = None if shape is None else shape_of(shape, file.path)
    with opened(file) as stream:
        source = Source(file, stream, dtype, shape, (kind.base or 0) if base is None else int(base), name)
        with blamed(file, "read"):
            contents = kind.read(source)
        header = contents.header
        if header.order > MAX_ORDER:
            raise file.error(None, f"the tensor has order {header.order}; the limit is {MAX_ORDER}")
        if header.shape and max(header.shape) > MAX_SIZE:
            raise file.error(None, f"the size {quoted(max(header.shape))} is beyond the limit, 2**62")
        if header.symmetry != "general" and (header.order != 2 or len(set(header.shape or ())) != 1):
            raise file.error(None, f"only a square matrix can be {header.symmetry}, and the shape is {header.shape}")
        if shape is not None:
            if len(shape) != header.order or header.shape not in (None, shape):
                found = f"order {header.order}" if header.shape is None else f"the shape {header.shape}"
                raise file.error(None, f"the file has {found}, but shape={shape} was given")
            header.shape = shape
        if dtype is not None:
            header.dtype = dtype
        yield source, contents


def assembled(source: Source, contents: Contents, format: Format | str | None, progress: bool) -> Stored:
    header, path = contents.header, source.file.path
    wanted = header.format if format is None else for_order(format, header.order, path)
    if isinstance(contents.body, np.ndarray):
        return asarray(contents.body, wanted or "dense", fill_value_of(header.fill_value, header.dtype, path))._stored
    with progress_bar(progress, path, header.count) as advance:
        *coords, values, mirrored = _gathered(contents, advance)
    if header.symmetry != "general":
        require_no_pair_twice(source.file, coords, mirrored, header.symmetry, source.base)
    del mirrored
    shape = header.shape_for([int(key.max(initial=-1)) + 1 for key in coords])
    if header.dense:
        return asarray(_scattered(coords, values, shape, path), wanted or "dense")._stored
    wanted = wanted or for_order(default_format(shape, len(values)), header.order, path)
    fill_value = fill_value_of(header.fill_value, header.dtype, path)
    return from_coordinates(coords, values, shape, wanted, fill_value, path, borrow=True)


def default_format(shape: tuple[int, ...], count: int) -> str:
    """For a sparse file. Its memory is in proportion to the `count` entries that were found, whatever the shape."""
    if len(shape) != 2:
        return "csf"
    return "csr" if shape[0] <= max(_ROWS_ALWAYS_DENSE, _ROWS_PER_ENTRY * count) else "dcsr"


def _gathered(contents: Contents, advance: Callable[[int], object]) -> list[Array]:
    """The coordinates of each mode, the values, and under a symmetry which entries are mirror images.

    The arrays grow in place. Joining the blocks at the end would need twice the memory.
    """
    header, count = contents.header, 0
    columns = [*(np.empty(0, INT32) for _ in range(header.order)), np.empty(0, header.dtype), np.empty(0, bool)]
    for block in contents.blocks():
        end, flags = count + len(block.values), [] if header.symmetry == "general" else [block.mirrored]
        for n, part in enumerate([*block.coords, block.values, *flags]):
            if part.dtype != columns[n].dtype and part.itemsize >= columns[n].itemsize:
                columns[n] = columns[n][:count].astype(part.dtype)
            if end > len(columns[n]):
                columns[n].resize(end + end // 4, refcheck=False)
            columns[n][count:end] = part
        count = end
        advance(block.listed)
    for column in columns:
        column.resize(min(count, len(column)), refcheck=False)
    return columns


def _scattered(coords: list[Array], values: Array, shape: tuple[int, ...], owner: str) -> Array:
    """The entries of a dense text, which has no repeats and so needs no sorting."""
    require_addressable(shape, owner)
    dense = np.zeros(shape, values.dtype)
    if len(values):
        dense[tuple(coords)] = values if shape else values[0]
    return dense
