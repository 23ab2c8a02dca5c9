"""The body of a text file with an entry on each line, as blocks of checked entries."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from operator import add

import numpy as np

from tcgen.dtypes import FLOAT64, INT64, UINT64, Array
from tcgen.files.casts import EXACT_IN_FLOAT64, Untyped, held
from tcgen.files.contents import Block, Header, Source
from tcgen.files.indices import coordinates
from tcgen.files.lines import Lines
from tcgen.files.symmetry import with_mirror_image
from tcgen.files.table import Table
from tcgen.storage.layout import MAX_SIZE, index_type


def entry_blocks(source: Source, lines: Lines, header: Header, texts: Iterable[tuple[int, str]]) -> Iterator[Block]:
    """The entries in the file's order, with symmetry expanded. `texts` are the blocks of `lines`."""
    seen, reader = 0, ColumnReader(source, header)
    sizes = [*(header.shape or [MAX_SIZE] * header.order), *([1] if header.column else [])]
    for first, text in texts:
        table = Table(lines, text, partial(add, first))
        indices, values = reader.columns(table, 0 if header.dense else len(sizes))
        count = len(values)
        if header.count is not None and seen + count > header.count:
            promise = f"the header promises {header.count}" if header.order else "a line without indices is a scalar"
            raise table.places.error(header.count - seen, f"one entry too many: {promise}")
        if not count:
            continue
        if header.dense:
            coords = _implied(header, seen, count)
        else:
            coords = [
                coordinates(table.places, column, size, source.base, f" in column {mode + 1}")
                for mode, (column, size) in enumerate(zip(indices, sizes))
            ]
        seen += count
        values = held(table.places, values, header.dtype)
        yield Block(*with_mirror_image(table.places, coords[: header.order], values, header.symmetry), count)
    if header.count is not None and seen < header.count:
        raise lines.error(None, f"the header promises {header.count} entries, but the file ends after {seen}")


class ColumnReader:
    """Parses one table after another. For untyped values it settles the type in the header."""

    def __init__(self, source: Source, header: Header) -> None:
        self._header = header
        self._untyped = Untyped() if header.field == "untyped" and source.dtype is None else None

    def columns(self, table: Table, index_count: int) -> tuple[list[Array], Array]:
        """The indices as they are written, and the values."""
        field, dtype, indices = self._header.field, self._header.dtype, [INT64] * index_count
        integer = UINT64 if dtype == UINT64 or field == "unsigned-integer" else INT64
        wants_integers = field in ("real", "untyped") and dtype.kind in "iu" and not self._untyped
        if wants_integers and (exact := table.columns_if_sound([*indices, integer])):  # a float would round long ones
            return exact[:-1], exact[-1]
        types, value = {
            "pattern": ([], ""),
            "real": ([FLOAT64], "a value"),
            "untyped": ([FLOAT64], "a value"),
            "complex": ([FLOAT64, FLOAT64], "a real and an imaginary part"),
        }.get(field, ([integer], "an integer value"))
        counted = f"{index_count} {'index' if index_count == 1 else 'indices'}" if index_count else ""
        columns = table.columns([*indices, *types], " and ".join(filter(None, [counted, value])))
        if field == "pattern":
            return columns, np.ones(len(columns[0]))
        if field == "complex":
            return columns[:-2], np.stack(columns[-2:], axis=1).view(np.complex128)[:, 0]
        values = columns.pop()
        if self._untyped:
            large = np.flatnonzero(abs(values) >= EXACT_IN_FLOAT64).tolist()
            values = self._untyped.exact(table.places, values, {row: table.last_word(row) for row in large})
            self._header.dtype = values.dtype
        return columns, values


def _implied(header: Header, start: int, count: int) -> list[Array]:
    """The coordinates of `count` values of a dense file, from the `start`th on."""
    assert header.shape is not None
    offsets = np.arange(start, start + count)
    if header.symmetry == "general":
        coords = list(np.unravel_index(offsets, header.shape, order="F"))
    else:
        # The lower triangle by columns. Counted from its end, the columns have 1, 2, 3... entries.
        assert header.count is not None
        from_end, last = header.count - 1 - offsets, header.shape[0] - 1
        lengths = np.arange(_full_columns(int(from_end[-1])), _full_columns(int(from_end[0])) + 1)
        ends = lengths * (lengths + 1) // 2
        which = ends.searchsorted(from_end, "right") - 1
        last_column = last - 1 if header.symmetry == "skew-symmetric" else last  # it lists no diagonal
        coords = [last - (from_end - ends[which]), last_column - lengths[which]]
    return [key.astype(index_type(size - 1)) for key, size in zip(coords, header.shape)]


def _full_columns(entries: int) -> int:
    return (math.isqrt(8 * entries + 1) - 1) // 2
