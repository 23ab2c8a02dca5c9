"""Numbers in the fixed-width fields of a Fortran format, such as (16I5) or (1P,3D24.15)."""

import re
from typing import NamedTuple

import numpy as np

from tcgen.dtypes import FLOAT64, INT64, Array
from tcgen.errors import quoted
from tcgen.files.lines import Line, Lines
from tcgen.files.places import Places

_SCALE = r"(?:([+-]?\d{1,3})P,?)?"
_FORMAT = re.compile(
    rf"\({_SCALE}(?:(\d{{1,3}})X,)?(\d{{0,4}})\(?{_SCALE}(?:(\d{{1,3}})X,?)?"
    r"(I|F|D|G|E[SN]?)(\d{1,3})(?:\.(\d{1,3}))?(?:E\d)?(?:,(\d{1,3})X)?\)?\)"
)
_REAL = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[EDQ]([+-]?[0-9]{1,5})|([+-][0-9]{1,5}))?", re.IGNORECASE)
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_POINTLESS = re.compile(r"[+-]?0*[1-9][^.]*")
_BLANK_SIGN = re.compile(r"(?<=[0-9.][EDQedq])[ \t](?=[0-9])")
_BATCH = 1 << 16


class FortranFormat(NamedTuple):
    per_line: int
    width: int  # with the blanks that it skips
    margin: int
    is_integer: bool
    decimals: int  # where the point is implied, in a field that has none
    scale: int  # the power of ten that a field without an exponent was multiplied by


def format_in(text: str) -> FortranFormat | None:
    match = _FORMAT.fullmatch("".join(text.upper().split()))
    if not match:
        return None
    scale, margin, repeats, inner_scale, before, letter, width, decimals, after = match.groups("")
    per_line, whole_width = int(repeats or 1), int(before or 0) + int(width) + int(after or 0)
    if not per_line or not int(width):
        return None
    if letter == "I":
        return FortranFormat(per_line, whole_width, int(margin or 0), True, 0, 0)
    return FortranFormat(
        per_line, whole_width, int(margin or 0), False, int(decimals or 0), int(inner_scale or scale or 0)
    )


def read_numbers(lines: Lines, format: FortranFormat, count: int, role: str) -> tuple[Places, Array]:
    """The next `count` numbers, which start on a new line: int64 or float64, as the format says."""
    dtype, convert = (INT64, _integer) if format.is_integer else (FLOAT64, _real)
    parts, first, seen, coming = [], 0, 0, lines.verbatim()
    batch: list[int | float] = []
    while seen < count:
        line = next(coming, None)
        if line is None:
            raise lines.error(None, f"the header promises {count} {role}, but the file ends after {seen}")
        fields = _fields(lines, line, format, min(format.per_line, count - seen), role)
        # Programs in C state a format and then write "2" in no columns at all, which Fortran could take for 0.002.
        is_loose = format.decimals and len(line.text.rstrip("\n")) < format.margin + len(fields) * format.width
        if is_loose and (bare := next(filter(_POINTLESS.fullmatch, fields), None)):
            raise lines.error(line.number, f"{quoted(bare)} has no point, nor the columns that would imply one")
        try:
            batch += [convert(field, format) for field in fields]
        except ValueError as error:
            raise lines.error(line.number, f"among the {role}, {error}") from None
        first, seen = first or line.number, seen + len(fields)
        if len(batch) > _BATCH:
            parts.append(np.array(batch, dtype))
            batch = []
    places = Places(lines.file, lambda row: f"line {first + row // format.per_line}")
    return places, np.concatenate([*parts, np.array(batch, dtype)])


def _fields(lines: Lines, line: Line, format: FortranFormat, count: int, role: str) -> list[str]:
    """Cut at the blanks if that gives `count` numbers, since SciPy and others stray from the widths that they state."""
    end = format.margin + count * format.width
    text = line.text.rstrip("\n") if format.is_integer else _BLANK_SIGN.sub("+", line.text.rstrip("\n"))
    words = text.split()
    if not line.text.endswith("\n") and len(text) < end and "\t" not in text:
        raise lines.error(line.number, f"the file ends in the middle of the {role}")
    if len(words) == count and max(map(len, words)) <= format.width:
        return words
    if "\t" in text and len(text.rstrip()) != end:  # or each tab stands for one blank
        text = text.expandtabs()
        if len(text.rstrip()) != end:
            raise lines.error(line.number, f"the {role} touch, and tabs have moved them from their columns")
    if len(text) <= end - format.width:
        raise lines.error(line.number, f"expected {count} {role} of width {format.width}, but found {quoted(text)}")
    return [text[start : start + format.width].strip() for start in range(format.margin, end, format.width)]


def _integer(field: str, _: FortranFormat) -> int:
    if not _INTEGER.fullmatch(field or "0") or not -(1 << 63) <= int(field or 0) < 1 << 63:
        raise ValueError(f"{quoted(field)} is not an integer of 64 bits")
    return int(field or 0)


def _real(field: str, format: FortranFormat) -> float:
    match = _REAL.fullmatch(field or "0")
    if match is None:
        if field.lstrip("+-").lower() not in ("inf", "infinity", "nan"):
            raise ValueError(f"{quoted(field)} is not a number")
        return float(field)
    mantissa, exponent = match[1], int(match[2] or match[3] or -format.scale)
    return float(f"{mantissa}e{exponent if '.' in mantissa else exponent - format.decimals}")
