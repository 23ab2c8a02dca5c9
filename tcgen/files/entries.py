"""The body of a file, which is alike in both formats, as blocks of checked entries."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tcgen.files.lines import Lines
from tcgen.files.table import Table
from tcgen.storage.dtypes import FLOAT64, INT64, Array, DType
from tcgen.storage.layout import MAX_SIZE, index_type

Field = Literal["real", "integer", "unsigned-integer", "complex", "pattern"]
Symmetry = Literal["general", "symmetric", "skew-symmetric", "hermitian"]

UINT64 = np.dtype("uint64")
_EXACT_IN_FLOAT64 = 1 << 53


@dataclass(frozen=True)
class Header:
    order: int
    shape: tuple[int, ...] | None  # a plain FROSTT file does not say
    count: int | None  # the lines of entries that it promises, which may be a lie
    dtype: DType  # of the blocks' values
    field: Field = "real"
    symmetry: Symmetry = "general"
    dense: bool = False  # the lines hold values alone, first index fastest


class Block(NamedTuple):
    coords: list[Array]  # for each mode: from 0, in range, int32 or int64
    values: Array
    lines: int  # how many lines of entries it came from


def entry_blocks(lines: Lines, header: Header, base: int) -> Iterator[Block]:
    """The entries in the file's order, with symmetry expanded. No block is empty."""
    seen = 0
    for first, text in lines.blocks():
        table = Table(lines, first, text)
        indices, values = _columns(table, header)
        count = len(values)
        if header.count is not None and seen + count > header.count:
            promise = f"the header promises {header.count}" if header.order else "a line without indices is a scalar"
            raise table.error(header.count - seen, f"one entry too many: {promise}")
        if not count:
            continue
        if header.dense:
            coords = _implied(header, seen, count)
        else:
            coords = [_coordinates(table, column, mode, header, base) for mode, column in enumerate(indices)]
        seen += count
        held = _held(table, values, header.dtype)
        if header.symmetry != "general":
            rows, columns = coords
            off_diagonal = rows != columns
            mirrored = _held(table, _mirrored(table, values, off_diagonal, header.symmetry), header.dtype)
            coords = [np.concatenate([rows, columns[off_diagonal]]), np.concatenate([columns, rows[off_diagonal]])]
            held = np.concatenate([held, mirrored[off_diagonal]])
        yield Block(coords, held, count)
    if header.count is not None and seen < header.count:
        raise lines.error(None, f"the header promises {header.count} entries, but the file ends after {seen}")


def _columns(table: Table, header: Header) -> tuple[list[Array], Array]:
    indices = [] if header.dense else [INT64] * header.order
    integer = UINT64 if header.dtype == UINT64 or header.field == "unsigned-integer" else INT64
    wants_integers = header.field == "real" and header.dtype.kind in "iu"
    if wants_integers and (exact := table.columns_if_sound([*indices, integer])):  # a float would round long ones
        return exact[:-1], exact[-1]
    types, value = {
        "pattern": ([], ""),
        "real": ([FLOAT64], "a value"),
        "complex": ([FLOAT64, FLOAT64], "a real and an imaginary part"),
    }.get(header.field, ([integer], "an integer value"))
    counted = f"{len(indices)} {'index' if len(indices) == 1 else 'indices'}" if indices else ""
    columns = table.columns([*indices, *types], " and ".join(filter(None, [counted, value])))
    if header.field == "pattern":
        return columns, np.ones(len(columns[0]))
    if header.field == "complex":
        return columns[:-2], np.stack(columns[-2:], axis=1).view(np.complex128)[:, 0]
    return columns[:-1], columns[-1]


def _coordinates(table: Table, indices: Array, mode: int, header: Header, base: int) -> Array:
    size = MAX_SIZE if header.shape is None else header.shape[mode]
    largest = int(indices.max())

    def cause(row: int) -> str:
        index = f"the index {indices[row]} in column {mode + 1}"
        if indices[row] >= base:
            return f"{index} is beyond the size {size}"
        return f"{index} is below {base}" + ("" if indices[row] else "; for a file that counts from 0, give base=0")

    if indices.min() < base or largest - base >= size:
        table.refuse((indices < base) | (indices >= size + base), cause)
    coordinates: Array = (indices - base).astype(index_type(largest - base))
    return coordinates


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
        coords = [last - (from_end - ends[which]), last - (header.symmetry == "skew-symmetric") - lengths[which]]
    return [key.astype(index_type(size - 1)) for key, size in zip(coords, header.shape)]


def _full_columns(entries: int) -> int:
    return (math.isqrt(8 * entries + 1) - 1) // 2


def _mirrored(table: Table, values: Array, off_diagonal: Array, symmetry: Symmetry) -> Array:
    if symmetry != "skew-symmetric":
        return values.conj() if symmetry == "hermitian" else values
    table.refuse(~off_diagonal & (values != 0), lambda _: "the diagonal of a skew-symmetric matrix must be zero")
    negated = -values
    if values.dtype.kind in "iu":
        wrapped = (values != 0) & ((negated < 0) == (values < 0))
        table.refuse(wrapped, lambda row: f"the negative of {values[row]} does not fit {values.dtype}")
    return negated


def _held(table: Table, values: Array, dtype: DType) -> Array:
    """A copy in `dtype`. Floats may round, and any nonzero value is True; every other change is refused."""
    if values.dtype == dtype or dtype.kind == "b":
        return values.astype(dtype)
    source = values if dtype.kind == "c" else values.real
    with np.errstate(all="ignore"):
        held = source.astype(dtype)
    wrong = np.isfinite(source) & ~np.isfinite(held) if dtype.kind in "fc" else held != source
    if values.dtype.kind == "c" and dtype.kind != "c":
        wrong |= values.imag != 0
    if dtype.kind in "iu" and source.dtype.kind == "f":
        wrong |= abs(source) >= _EXACT_IN_FLOAT64
    table.refuse(wrong, lambda row: f"the value {values[row]} cannot be read exactly as {dtype}")
    return held
