"""A file as a Dask array. It is parsed once, a block at a time, into one binary file for each chunk."""

import atexit
import math
import os
import shutil
import tempfile
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import dask.array as da
import numpy as np
from dask import config
from dask.array.core import normalize_chunks
from dask.task_spec import Task
from dask.utils import parse_bytes

from tcgen.chunked.blocks import Box, Shape
from tcgen.chunked.graph import Edges, Graph, Grid, Node, Position, box_at
from tcgen.data.tensor import Tensor
from tcgen.dtypes import Array, DType, Number, fill_value_of
from tcgen.errors import ArgumentError, FileError, quoted
from tcgen.files.contents import Contents, Header
from tcgen.files.paths import File, blamed
from tcgen.files.reading import open_contents
from tcgen.files.symmetry import require_no_pair_twice
from tcgen.notation.nodes import Symbol
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.format import Format, for_order, is_dense

MOST_CHUNKS = 1 << 20
_BATCH = 1 << 19  # entries in memory at a time


def read_chunked(file: File, format: Format | str | None, chunks: Any, **options: Any) -> da.Array:
    with open_contents(file, **options) as (source, contents), blamed(file, "put into chunks"):
        header = contents.header
        dense = header.dense if format is None else is_dense(for_order(format, header.order, file.path))
        layout = for_order("dense" if dense else "coo", header.order, file.path)
        if header.shape is not None:
            _edges(chunks, header.shape, header.dtype, 0)  # a mistake need not wait for the whole file
        folder = Path(tempfile.mkdtemp(prefix="tcgen-", dir=config.get("temporary-directory", None))).absolute()
        try:
            shape, size = _spool(contents, folder / "all")
            record, fill_value = _record(header), fill_value_of(header.fill_value, header.dtype, file.path)
            edges = _edges(chunks, shape, header.dtype, None if dense else size)
            occupied = _distribute(folder / "all", record, edges)
            if header.symmetry != "general":
                for entries in (np.fromfile(_file_of(folder, position), record) for position in occupied):
                    require_no_pair_twice(
                        file, [*entries["coords"].T], entries["mirrored"], header.symmetry, source.base
                    )
        except BaseException:
            shutil.rmtree(folder)
            raise
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # until then, a lost chunk can be read again

    def block(position: Position) -> Node:
        source = _file_of(folder, position) if position in occupied else None
        return Task(None, _chunk, source, record, box_at(edges, position), layout, fill_value)

    graph, tensor = Graph(), Symbol(file.path, (0,) * header.order, header.dtype, layout, fill_value)
    return graph.array(Grid(graph, tensor, edges, block))


def _record(header: Header) -> DType:
    flags = [] if header.symmetry == "general" else [("mirrored", bool)]
    return np.dtype([("coords", np.int64, (header.order,)), ("value", header.dtype), *flags])


def _spool(contents: Contents, spool: Path) -> tuple[Shape, int]:
    """Writes the entries as they come. Gives the shape, which may be known only now, and the bytes written."""
    header = contents.header
    record, reach = _record(header), [0] * header.order
    with spool.open("w+b") as stream:
        for block in contents.blocks():
            if (settled := _record(header)) != record:
                _retype(stream, record, settled)
                record = settled
            entries = np.empty(len(block.values), record)
            entries["value"] = block.values
            if header.symmetry != "general":
                entries["mirrored"] = block.mirrored
            for mode, key in enumerate(block.coords):
                entries["coords"][:, mode] = key
            stream.write(entries.tobytes())
            reach = block.extending(reach)
        return header.shape_for(reach), stream.tell()


def _retype(stream: BinaryIO, old: DType, new: DType) -> None:
    """Casts what has been written, in place: the values have turned out to be integers, of the same width."""
    stream.seek(0)
    while batch := stream.read(_BATCH * old.itemsize):
        stream.seek(-len(batch), os.SEEK_CUR)
        stream.write(np.frombuffer(batch, old).astype(new).tobytes())


def _edges(chunks: Any, shape: Shape, dtype: DType, stored_bytes: int | None) -> tuple[Edges, ...]:
    """In a sparse tensor, "auto" goes by the bytes that are stored, as if they were spread evenly."""
    limit = parse_bytes(config.get("array.chunk-size"))
    if stored_bytes is not None:
        limit = max(limit * math.prod(shape) * dtype.itemsize // max(stored_bytes, 1), limit)
    asked = dict(enumerate(chunks)) if isinstance(chunks, tuple | list) else chunks
    lengths = [asked.get(mode) if isinstance(asked, dict) else asked for mode in range(len(shape))]
    if math.prod(-(-size // n) for size, n in zip(shape, lengths) if isinstance(n, int) and n > 0) > MOST_CHUNKS:
        raise ArgumentError(f"chunks={quoted(chunks)} cuts the shape {shape} into over {MOST_CHUNKS:,} chunks")
    try:
        found = normalize_chunks(chunks, shape, limit if "auto" in lengths else None, dtype)  # type: ignore[no-untyped-call]
        if len(found) != len(shape) or any(min(along) < 0 or sum(along) != size for along, size in zip(found, shape)):
            raise ValueError("the lengths along each mode must add up to its size")
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ArgumentError(f"chunks={quoted(chunks)} does not fit the shape {shape}: {error}") from None
    return tuple(tuple(accumulate(map(int, along), initial=0)) for along in found)


def _distribute(spool: Path, record: DType, edges: tuple[Edges, ...]) -> set[Position]:
    """Moves each entry to the file of its chunk, and tells which chunks have any."""
    counts, occupied = [len(along) - 1 for along in edges], set()
    with spool.open("rb") as stream:
        while len(entries := np.fromfile(stream, record, _BATCH)):
            numbers = np.zeros(len(entries), np.int64)
            for along, key in zip(edges, entries["coords"].T):
                numbers = numbers * (len(along) - 1) + np.searchsorted(along, key, "right") - 1
            order = numbers.argsort(kind="stable")  # repeats are then summed in the file's order
            present, starts = np.unique(numbers[order], return_index=True)
            for number, group in zip(present, np.split(entries[order], starts[1:])):
                occupied.add(position := tuple(map(int, np.unravel_index(number, counts))))
                with _file_of(spool.parent, position).open("ab") as chunk:
                    chunk.write(group.tobytes())
    spool.unlink()
    return occupied


def _file_of(folder: Path, position: Position) -> Path:
    return folder / "-".join(["chunk", *map(str, position)])


def _chunk(source: Path | None, record: DType, box: Box, format: Format, fill_value: Number) -> Tensor:
    try:
        entries: Array = np.empty(0, record) if source is None else np.fromfile(source, record)
    except OSError as error:
        raise FileError(
            f"the chunk {source} cannot be read: {error.strerror}. It lasts as long as the process that called read, "
            "in Dask's temporary-directory, which every worker must be able to reach"
        ) from None
    coords = [key - span.start for key, span in zip(entries["coords"].T, box)]
    values, shape = entries["value"].copy(), tuple(map(len, box))
    return Tensor._of(from_coordinates(coords, values, shape, format, fill_value, "a chunk", borrow=True))
