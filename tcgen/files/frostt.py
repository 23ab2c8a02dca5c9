"""The header of a FROSTT file, if it has one."""

import re

from tcgen.errors import FileError, quoted
from tcgen.files.entries import Header
from tcgen.files.lines import Line, Lines
from tcgen.files.paths import File
from tcgen.storage.dtypes import FLOAT64, Array
from tcgen.storage.stored import Stored

COMMENT_MARKERS = "#;"

_SHAPE_COMMENT = re.compile(r"#\s*shape:((?:\s+[0-9]{1,40})+)", re.IGNORECASE)


def read_header(lines: Lines, given_shape: tuple[int, ...] | None) -> Header:
    shape, first = None, None
    for line in lines.with_comments():
        if match := _SHAPE_COMMENT.fullmatch(line.text):
            shape = tuple(map(int, match[1].split()))
        elif first := lines.bare(line):
            break
    known_shape = given_shape if shape is None else shape
    if first is None:
        if known_shape is None:
            raise lines.error(None, "the file has no entries, so its shape is unknown; give shape=")
        return Header(len(known_shape), shape, 0, FLOAT64)

    opening = [first, *filter(None, [lines.next(), lines.next()])]
    if _is_extended(opening, known_shape):
        lines.put_back(opening[2:])
        order, count = first.sizes or ()
        return Header(order, opening[1].sizes, count, FLOAT64)
    lines.put_back(opening)
    order = len(first.words) - 1
    if shape is not None and len(shape) != order:
        raise lines.error(
            first.number, f"the shape comment has {len(shape)} sizes, but the line is {quoted(first.text)}"
        )
    return Header(order, shape, None, FLOAT64) if order else Header(0, (), 1, FLOAT64)


def _is_extended(opening: list[Line], known_shape: tuple[int, ...] | None) -> bool:
    """Whether the file opens with `order nnz` and the sizes, rather than with two entries of a vector."""
    if len(opening) < 2:
        return False
    counts, sizes = opening[0].sizes, opening[1].sizes
    if counts is None or sizes is None or len(counts) != 2 or counts[0] != len(sizes):
        return False
    if len(sizes) != 2:
        return True
    if len(opening) > 2:
        return len(opening[2].words) != 2
    return opening[0].words[1] == "0" and (known_shape is None or len(known_shape) == 2)


def header_text(stored: Stored, coords: list[Array], file: File) -> str:
    """Nothing, unless the entries alone would give a smaller shape."""
    if stored.values.dtype.kind == "c":
        raise FileError(f"{file.path}: a .tns file cannot hold complex values; use .mtx or .ttx")
    if all(len(key) and int(key.max()) + 1 == size for key, size in zip(coords, stored.shape)):
        return ""
    return f"# shape: {' '.join(map(str, stored.shape))}\n"


def unmistakable(body: str) -> str:
    """A vector of two integers can look like the header of an empty matrix. A sign tells them apart."""
    return "2 +0" + body[3:] if re.fullmatch(r"2 0\n[0-9]+ [0-9]+\n", body) else body
