"""METIS graphs: after the header, a line for each vertex with its neighbours. A blank line is a vertex without any."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tcgen.dtypes import FLOAT64, INT64, Array
from tcgen.errors import quoted
from tcgen.files.contents import Contents, Header, Source
from tcgen.files.entries import ColumnReader
from tcgen.files.indices import coordinates
from tcgen.files.lines import LONGEST_LIST, Lines
from tcgen.files.table import Table
from tcgen.files.whole import cast, stored_contents
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.expand import to_coordinates
from tcgen.storage.format import Format
from tcgen.storage.stored import Stored

_BATCH_WORDS = 1 << 17


class _Layout(NamedTuple):
    vertices: int
    edges: int
    leading: int  # the size and weights of a vertex, which open its line and are no part of the matrix
    is_weighted: bool


class _Vertex(NamedTuple):
    line: int
    neighbours: list[str]
    weights: list[str]


def read(source: Source) -> Contents:
    lines = Lines(source, "%", LONGEST_LIST)
    layout = _layout(lines)
    header = Header(2, None, None, source.dtype or FLOAT64, "untyped")
    reader, degrees, neighbours, weights = ColumnReader(source, header), [], [], []
    for batch in _batches(lines, layout):
        degrees.append(np.array([len(vertex.neighbours) for vertex in batch], INT64))
        numbers = np.array([vertex.line for vertex in batch], INT64).repeat(degrees[-1])
        table = Table(lines, "\n".join(word for vertex in batch for word in vertex.neighbours), numbers.item)
        (indices,) = table.columns([INT64], "the numbers of vertices")
        neighbours.append(coordinates(table.places, indices, layout.vertices, source.base))
        table = Table(lines, "\n".join(word for vertex in batch for word in vertex.weights), numbers.item)
        values = reader.columns(table, 0)[1] if layout.is_weighted else np.ones(len(indices))
        weights.append(cast(source, values, table.places))
    rows, columns = np.arange(layout.vertices).repeat(np.concatenate(degrees)), np.concatenate(neighbours)
    loops = int((rows == columns).sum())  # METIS has none; others list a loop once, and may count it as an edge
    if 2 * layout.edges not in (len(rows), len(rows) + loops):
        cause = f"the header promises {layout.edges} edges, each listed from both ends, but there are {len(rows)} ends"
        raise lines.error(None, cause)
    values = np.concatenate(weights, dtype=header.dtype, casting="unsafe")
    return stored_contents(source, _undirected(source, layout.vertices, rows, columns, values))


def _layout(lines: Lines) -> _Layout:
    line = lines.next()
    if line is None:
        raise lines.error(None, "the file ends before its numbers of vertices and edges")
    sizes = line.sizes or ()
    flags = f"{sizes[2]:03}" if len(sizes) > 2 else "000"
    if not 2 <= len(sizes) <= 4 or not re.fullmatch("[01]{3}", flags):
        expected = "the numbers of vertices and edges, and perhaps a code such as 011 and a number of vertex weights"
        raise lines.error(line.number, f"expected {expected}, but found {quoted(line.text)}")
    has_size, has_weights, is_weighted = (flag == "1" for flag in flags)
    constraints = sizes[3] if len(sizes) == 4 else 0
    if constraints and not has_weights:
        raise lines.error(line.number, f"the code {flags} gives vertices no weights, but the line gives {constraints}")
    return _Layout(sizes[0], sizes[1], int(has_size) + (max(constraints, 1) if has_weights else 0), is_weighted)


def _batches(lines: Lines, layout: _Layout) -> Iterator[list[_Vertex]]:
    batch, seen, size, ends_in_newline = [], 0, 0, True
    for number, text in lines.verbatim():
        text, comment, _ = text.partition("%")
        words = text.split()
        if not words and (comment or seen == layout.vertices):
            continue
        if seen == layout.vertices:
            raise lines.error(number, f"one vertex too many: the header promises {layout.vertices}")
        own, words = words[: layout.leading], words[layout.leading :]
        if len(own) < layout.leading or not all(re.fullmatch(r"[0-9.eE+-]+", word) for word in own):
            raise lines.error(number, f"the line must open with {layout.leading} numbers, the vertex's size or weights")
        if layout.is_weighted and len(words) % 2:
            raise lines.error(number, "each neighbour must be followed by the weight of its edge")
        batch.append(_Vertex(number, words[::2], words[1::2]) if layout.is_weighted else _Vertex(number, words, []))
        seen, size, ends_in_newline = seen + 1, size + len(words) + 1, text.endswith("\n")
        if size > _BATCH_WORDS:
            yield batch
            batch, size = [], 0
    if seen == layout.vertices - 1 and ends_in_newline and not layout.leading:  # a blank last line without its end
        batch.append(_Vertex(0, [], []))
    elif seen < layout.vertices:
        raise lines.error(None, f"the header promises {layout.vertices} vertices, but the file ends after {seen}")
    yield batch


def _undirected(source: Source, size: int, rows: Array, columns: Array, values: Array) -> Stored:
    matrix, transpose = (
        from_coordinates(coords, values, (size, size), Format("uq"), 0, source.file.path)
        for coords in ([rows, columns], [columns, rows])
    )
    ours, theirs = np.array(to_coordinates(matrix)), np.array(to_coordinates(transpose))
    differs = (ours != theirs).any(axis=0) | (matrix.values != transpose.values)
    if differs.any():
        ends = min(ours[:, differs.argmax()].tolist(), theirs[:, differs.argmax()].tolist())
        first, second = (end + source.base for end in ends)
        raise source.file.error(f"vertex {first}", f"its edge to {second} is not listed alike from both ends")
    return matrix
