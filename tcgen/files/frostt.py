"""FROSTT: plain, after `order nnz` and the sizes, or after Tensor Toolbox's header."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from tcgen.dtypes import VALUE_TYPES, Number
from tcgen.errors import quoted
from tcgen.files.contents import Block, Contents, Header, Source, Target
from tcgen.files.entries import entry_blocks
from tcgen.files.lines import Line, Lines
from tcgen.files.spelling import entry_lines, number_in
from tcgen.storage.blocks import blocks
from tcgen.storage.expand import to_coordinates
from tcgen.storage.layout import MAX_SIZE
from tcgen.storage.stored import Stored

# TACO takes the order from the spaces in the first line, which may be this one.
_CORNER_NOTE = "\t#shape-only"
_CORNER = r"(?im)\s#shape-only[^\S\n]*$"
_SHAPE = r"#[ \t]*shape:((?:[ \t]+[0-9]{1,40})+)"
_PRINTED_FILL = re.compile(r"#\s*\S+:\s+(\w+),\s+format\s.*,\s+fill\s+value\s+(\S+)")  # as `tcgen run` prints it
_TOOLBOX = re.compile(r"(?i)(sp)?tensor(\s+indices-start-at-(zero|one))?")  # GenTen adds the second word
_SNAP = re.compile(r"(?i)#\s*(nodes:\s*\d+\s+edges:|fromnodeid|(un)?directed\s+graph)")


def read(source: Source) -> Contents:
    lines = Lines(source, "#;", noted=rf"{_CORNER}|^[^\S\n]*{_SHAPE}[^\S\n]*$")
    comments, first = [], None
    for line in lines.with_comments():
        if first := lines.bare(line):
            break
        if _SNAP.match(line.text) or _PRINTED_FILL.fullmatch(line.text):
            comments.append(line)
    header = _header(lines, first, source.shape)
    if first and first.text.lower().endswith("indices-start-at-zero"):
        source = replace(source, base=0)
    for comment in comments:
        if printed := _PRINTED_FILL.fullmatch(comment.text):
            header.field, header.dtype = "real", VALUE_TYPES.get(printed[1], header.dtype)
            header.fill_value = _fill_value(lines, comment.number, printed[2])
        elif header.order == 1:
            cause = f"{quoted(comment.text)} opens a list of edges, which would be taken for a vector"
            raise lines.error(comment.number, f"{cause}; give kind='edges'")
    return Contents(header, _entries(source, lines, header))


def write(target: Target, stored: Stored) -> None:
    if stored.values.dtype.kind == "c":
        raise target.file.error(None, "a .tns file cannot hold complex values; use .mtx or .ttx")
    coords, values = to_coordinates(stored), stored.values
    for block in blocks(len(values)):
        text = entry_lines([key[block] for key in coords], values[block])
        # A vector of two integers can look like the header of an empty matrix. A sign tells them apart.
        target.stream.write(re.sub(r"\A2 0(?=\n[0-9]+ [0-9]+\n\Z)", "2 +0", text).encode())
        target.advance(block.stop - block.start)
    if not all(len(key) and int(key.max()) + 1 == size for key, size in zip(coords, stored.shape)):
        fill = stored.fill_value + 0  # a bool as a number
        target.stream.write(f"{' '.join(map(str, stored.shape))} {fill!r}{_CORNER_NOTE}\n".encode())


def _header(lines: Lines, first: Line | None, given_shape: tuple[int, ...] | None) -> Header:
    shape = _stated_shape(lines, lines.notes[0]) if lines.notes else None
    known_shape = given_shape if shape is None else shape
    if first is None:
        if known_shape is None:
            raise lines.error(None, "the file has no entries, so its shape is unknown; give shape=")
        return Header(len(known_shape), shape, 0)
    if toolbox := _TOOLBOX.fullmatch(first.text):
        return _toolbox_header(lines, dense=not toolbox[1])

    opening = [first, *filter(None, [lines.next(), lines.next()])]
    if _is_extended(opening, known_shape):
        lines.put_back(opening[2:])
        order, count = first.sizes or ()
        return Header(order, opening[1].sizes, count, field="untyped")
    lines.put_back(opening)
    order = len(first.words) - 1
    if shape is not None and len(shape) != order:
        raise lines.error(
            first.number, f"the shape comment has {len(shape)} sizes, but the line is {quoted(first.text)}"
        )
    return Header(order, shape, None, field="untyped") if order else Header(0, (), 1, field="untyped")


def _toolbox_header(lines: Lines, dense: bool) -> Header:
    def numbers(count: int, expected: str) -> tuple[int, ...]:
        line = lines.next()
        if line is None:
            raise lines.error(None, f"the file ends before {expected}")
        if line.sizes is None or len(line.sizes) != count:
            raise lines.error(line.number, f"expected {expected}, but found {quoted(line.text)}")
        return line.sizes

    (order,) = numbers(1, "the order")
    shape = numbers(order, f"the {order} sizes")
    count = math.prod(shape) if dense else numbers(1, "the number of entries")[0]
    if dense and count > MAX_SIZE:
        raise lines.error(None, f"no file holds all the values of an array of shape {quoted(shape)}")
    return Header(order, shape, count, field="untyped", dense=dense)


def _entries(source: Source, lines: Lines, header: Header) -> Iterator[Block]:
    """Every line that states the shape must agree with the others, and with the entries."""
    reach = [0] * header.order
    for block in entry_blocks(source, lines, header, lines.blocks()):
        reach = block.extending(reach)
        yield block
    for note in lines.notes:
        shape = _stated_shape(lines, note)
        fits = len(shape) == header.order and all(least <= size <= MAX_SIZE for least, size in zip(reach, shape))
        if not fits or header.shape not in (None, shape):
            other = f"the shape is {header.shape}" if header.shape else f"the indices reach {tuple(reach)}"
            raise lines.error(note.number, f"this line gives the shape {quoted(shape)}, but {other}")
        header.shape = shape
        if re.search(_CORNER, note.text):
            header.fill_value = _fill_value(lines, note.number, note.words[-2])
    if sum(not re.search(_CORNER, note.text) for note in lines.notes) > 1:
        raise lines.error(lines.notes[-1].number, "a second tensor begins here; a file holds one")


def _stated_shape(lines: Lines, note: Line) -> tuple[int, ...]:
    comment = re.fullmatch(_SHAPE, note.text, re.IGNORECASE)
    shape = Line(note.number, comment[1] if comment else " ".join(note.words[:-2])).sizes
    if not shape:
        raise lines.error(note.number, f"expected the sizes and the fill value, but found {quoted(note.text)}")
    return shape


def _fill_value(lines: Lines, number: int, word: str) -> Number:
    try:
        return number_in(word)
    except ValueError as error:
        raise lines.error(number, f"the fill value {error}") from None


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
