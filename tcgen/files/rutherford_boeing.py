"""Rutherford-Boeing and Harwell-Boeing: a header of four or five lines, and then CSC in Fortran's fixed widths."""

import re

import numpy as np

from tcgen.errors import quoted
from tcgen.files.contents import Contents, Source
from tcgen.files.fortran import FortranFormat, format_in, read_numbers
from tcgen.files.indices import coordinates, parents
from tcgen.files.lines import Line, Lines
from tcgen.files.places import Places
from tcgen.files.symmetry import Symmetry
from tcgen.files.whole import listed_contents

# Real, complex, integer or only a pattern; the symmetry; assembled or elemental.
TYPE_CODE = "[rcipq][urshz][ae]"
_FORMAT = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_SYMMETRIES: dict[str, Symmetry] = {"s": "symmetric", "h": "hermitian", "z": "skew-symmetric"}


def read(source: Source) -> Contents:
    lines = Lines(source, "")
    _, counts, description, formats = (_header_line(lines) for _ in range(4))
    line_counts = counts.sizes
    if not line_counts or len(line_counts) > 5:
        raise lines.error(counts.number, f"expected up to five counts of lines, but found {quoted(counts.text)}")
    code, height, width, count = _description(lines, description)
    has_no_values = line_counts[3:4] == (0,) and len(_FORMAT.findall(formats.text)) == 2  # SPARSKIT keeps the type R
    is_pattern = code[0] in "pq" or has_no_values
    pointer_format, index_format, *value_format = _formats(lines, formats, 2 if is_pattern else 3)
    if any(line_counts[4:]):
        _header_line(lines)  # it describes the right-hand sides, which follow the matrix and are left unread

    pointers = read_numbers(lines, pointer_format, width + 1, "column pointers")
    places, indices = read_numbers(lines, index_format, count, "row indices")
    coords = [coordinates(places, indices, height, source.base), parents(*pointers, width, count, source.base)]
    if is_pattern:
        values = np.ones(count)
    elif code[0] == "c":
        part_places, parts = read_numbers(lines, value_format[0], 2 * count, "real and imaginary parts")
        places = Places(source.file, lambda row: part_places.place_of(2 * row))
        values = parts.astype(np.float64).view(np.complex128)
    else:
        places, values = read_numbers(lines, value_format[0], count, "values")
        values = values if code[0] == "i" else values.astype(np.float64)
    return listed_contents(source, (height, width), coords, values, _SYMMETRIES.get(code[1], "general"), places)


def _header_line(lines: Lines) -> Line:
    line = next(lines.verbatim(), None)
    if line is None:
        raise lines.error(None, "the file ends within its header")
    return Line(line.number, line.text.strip())


def _description(lines: Lines, line: Line) -> tuple[str, int, int, int]:
    code, sizes = line.text[:3].lower(), Line(line.number, line.text[3:]).sizes or ()
    if not re.fullmatch(TYPE_CODE, code) or len(sizes) not in (3, 4):
        expected = "a type such as RUA, then the numbers of rows, columns and entries"
        raise lines.error(line.number, f"expected {expected}, but found {quoted(line.text)}")
    if code[2] == "e":
        raise lines.error(line.number, f"the type {code.upper()} is elemental; only assembled matrices are read")
    return code, sizes[0], sizes[1], sizes[2]


def _formats(lines: Lines, line: Line, count: int) -> list[FortranFormat]:
    texts = _FORMAT.findall(line.text)[:count]
    formats = [format for format in map(format_in, texts) if format]
    if len(formats) < count or not (formats[0].is_integer and formats[1].is_integer):
        example = "(16I5) (16I5)" if count == 2 else "(16I5) (16I5) (4E20.12)"
        raise lines.error(line.number, f"expected formats like {example}, but found {quoted(line.text)}")
    return formats
