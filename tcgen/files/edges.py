"""Lists of edges, as SNAP, Network Repository, NetworkX, Gephi and spreadsheets write them."""

import csv
import re
from collections.abc import Iterator

from tcgen.errors import quoted
from tcgen.files.contents import Contents, Header, Source
from tcgen.files.entries import entry_blocks
from tcgen.files.lines import Line, Lines

_NETWORKX_DATA = re.compile(r"\{(?:'weight':([^\n{}]*))?\}")
_NUMBER = re.compile(r"[+-]?[0-9.]+([eE][+-]?[0-9]+)?")
_ROLES = ("source", "src", "from"), ("target", "dst", "to"), ("weight", "weights")


def read(source: Source) -> Contents:
    lines, names = Lines(source, "#%"), []
    first = _next_row(lines)
    if first is not None and not any(map(_NUMBER.fullmatch, cells := _cells(first.text, _separator(first)))):
        heading, names, first = first, [cell.lower() for cell in cells], _next_row(lines)
    if first is None:
        if source.shape is None:
            raise lines.error(None, "the file has no edges, so its shape is unknown; give shape=")
        return Contents(Header(2, None, 0), iter(()))

    separator = _separator(first)
    chosen = _chosen_columns(lines, heading, names) if names else None
    count = len(chosen or _spaced(first.text, separator).split())
    if count not in (2, 3):
        cause = f"expected two vertex numbers and perhaps a weight, but found {quoted(first.text)}"
        raise lines.error(first.number, cause)
    lines.put_back([first])
    header = Header(2, None, None, field="pattern" if count == 2 else "untyped", square=True)
    if chosen:
        texts = _picked(lines, separator, chosen, len(names))
    else:
        texts = ((number, _spaced(text, separator)) for number, text in lines.blocks())
    return Contents(header, entry_blocks(source, lines, header, texts))


def _next_row(lines: Lines) -> Line | None:
    """A spreadsheet saves an empty row as its separators."""
    return next((line for line in iter(lines.next, None) if line.text.strip(',;" \t')), None)


def _separator(line: Line) -> str:
    return next((mark for mark in ";,\t" if mark in line.text), " ")


def _cells(text: str, separator: str) -> list[str]:
    row = text.strip(" ")[: csv.field_size_limit()]
    return [cell.strip() for cell in next(csv.reader([row], delimiter=separator, skipinitialspace=True))]


def _spaced(text: str, separator: str) -> str:
    return _NETWORKX_DATA.sub(r"\1", text).replace(separator, " ").replace('"', " ")


def _chosen_columns(lines: Lines, heading: Line, names: list[str]) -> list[int] | None:
    """Where the heading puts the source, the target and perhaps the weight, if not simply in that order."""
    start, end, weight = (next((n for n, name in enumerate(names) if name in role), None) for role in _ROLES)
    if start is None or end is None:
        if len(names) > 2 and (not names[0] or weight in (0, 1)):
            raise lines.error(heading.number, f"name the vertices source and target, in {quoted(heading.text)}")
        return None
    if (start, end) == (0, 1) and len(list(filter(None, names))) <= 3:
        return None
    if weight is None and set(names) - {names[start], names[end], "", "id"}:
        raise lines.error(
            heading.number, f"name one column weight, or keep only the vertices, in {quoted(heading.text)}"
        )
    return [start, end] if weight is None else [start, end, weight]


def _picked(lines: Lines, separator: str, chosen: list[int], width: int) -> Iterator[tuple[int, str]]:
    for first, text in lines.blocks():
        rows = []
        for number, row in enumerate(text.split("\n"), first):
            cells = _cells(row, separator)
            picked = [cells[n] for n in chosen if n < len(cells) and cells[n]]
            if any(cells) and (len(cells) > width or len(picked) < len(chosen)):
                raise lines.error(number, f"expected the {width} columns of the heading, but found {quoted(row)}")
            rows.append(" ".join(picked))
        yield first, "\n".join(rows)
