"""Lists of edges, as SNAP, Network Repository, NetworkX and spreadsheets write them."""

import re
from collections.abc import Iterator

from tcgen.errors import quoted
from tcgen.files.contents import Contents, Header, Source
from tcgen.files.entries import entry_blocks
from tcgen.files.lines import Line, Lines

_SEPARATORS = str.maketrans(',;"', "   ")
_NETWORKX_DATA = re.compile(r"\{(?:'weight':([^\n{}]*))?\}")
_NUMBER = re.compile(r"[+-]?[0-9.]+([eE][+-]?[0-9]+)?")


def read(source: Source) -> Contents:
    lines = Lines(source, "#%")
    first = _next_row(lines)
    if first is not None and _is_heading(lines, first):
        first = _next_row(lines)
    if first is None and source.shape is None:
        raise lines.error(None, "the file has no edges, so its shape is unknown; give shape=")
    count = 2 if first is None else len(_plain(first.text).split())
    if first is not None:
        if count not in (2, 3):
            cause = f"expected two vertex numbers and perhaps a weight, but found {quoted(first.text)}"
            raise lines.error(first.number, cause)
        lines.put_back([first])
    header = Header(2, None, None, field="pattern" if count == 2 else "untyped", square=True)
    return Contents(header, entry_blocks(source, lines, header, _plain_blocks(lines)))


def _plain(text: str) -> str:
    return _NETWORKX_DATA.sub(r"\1", text).translate(_SEPARATORS)


def _plain_blocks(lines: Lines) -> Iterator[tuple[int, str]]:
    return ((first, _plain(text)) for first, text in lines.blocks())


def _next_row(lines: Lines) -> Line | None:
    """A spreadsheet saves an empty row as its separators."""
    return next((line for line in iter(lines.next, None) if _plain(line.text).strip()), None)


def _is_heading(lines: Lines, line: Line) -> bool:
    separator = next((mark for mark in ",;\t" if mark in line.text), None)  # a name may have spaces
    names = [name.strip('" \t').lower() for name in line.text.split(separator)]
    if any(_NUMBER.fullmatch(name) for name in names):
        return False
    if len(names) > 2 and (not names[0] or names[1] in ("source", "src", "from")):
        raise lines.error(line.number, f"the vertices must be the first two columns, but these are {quoted(line.text)}")
    return True
