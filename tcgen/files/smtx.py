"""The Deep Learning Matrix Collection's patterns: the sizes, the row pointers and the columns, each on one line."""

import re

import numpy as np

from tcgen.dtypes import INT64, Array
from tcgen.errors import quoted
from tcgen.files.contents import Contents, Source
from tcgen.files.indices import coordinates, parents
from tcgen.files.lines import LONGEST_LIST, Line, Lines
from tcgen.files.places import Places
from tcgen.files.table import Table
from tcgen.files.whole import listed_contents


def read(source: Source) -> Contents:
    lines = Lines(source, "%#", LONGEST_LIST)
    first = lines.next() or Line(0, "")
    sizes = Line(first.number, first.text.replace(",", " ")).sizes
    if sizes is None or len(sizes) != 3:
        cause = f"expected the numbers of rows, columns and entries, but found {quoted(first.text)}"
        raise lines.error(first.number, cause)
    height, width, count = sizes
    pointers = _numbers(lines, height + 1, "row pointers")
    columns = coordinates(*_numbers(lines, count, "columns"), width, source.base)
    if surplus := lines.next():
        raise lines.error(surplus.number, f"expected the end of the file, but found {quoted(surplus.text)}")
    rows = parents(*pointers, height, count, source.base)
    return listed_contents(source, (height, width), [rows, columns], np.ones(count))


def _numbers(lines: Lines, count: int, role: str) -> tuple[Places, Array]:
    line = lines.next() if count else Line(0, "")
    if line is None:
        raise lines.error(None, f"the file ends before its {role}")
    pieces = ("\n".join(piece.split()) for piece in re.findall(r".{1,500000}\S*", line.text))  # few words at a time
    parts = [Table(lines, piece, lambda _: line.number).columns([INT64], role)[0] for piece in pieces]
    numbers = np.concatenate([np.empty(0, INT64), *parts])
    if len(numbers) != count:
        raise lines.error(line.number, f"the header calls for {count} {role}, but the line has {len(numbers)}")
    return Places(lines.file, lambda row: f"line {line.number}, number {row + 1}"), numbers
