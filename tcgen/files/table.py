"""Parses a block of lines as columns of numbers, and finds the line to blame."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from tcgen.dtypes import Array, DType
from tcgen.errors import quoted
from tcgen.files.lines import Lines, whole_number
from tcgen.files.places import Places


class Table:
    """One row for each line of `text` that is not blank. `number_of` gives the file's number for a line of `text`."""

    def __init__(self, lines: Lines, text: str, number_of: Callable[[int], int]) -> None:
        self._lines, self._text, self._number_of = lines, text, number_of
        self._rows = _plain_exponents(text).split("\n")

    @property
    def places(self) -> Places:
        return Places(self._lines.file, lambda row: f"line {self._number_of(self._offsets[row])}")

    def last_word(self, row: int) -> str:
        return self._rows[self._offsets[row]].split()[-1]

    def columns_if_sound(self, types: Sequence[DType]) -> list[Array] | None:
        return _parsed(self._rows, types)

    def columns(self, types: Sequence[DType], expected: str) -> list[Array]:
        """`expected` says in words what a line holds."""
        columns = _parsed(self._rows, types)
        if columns is not None:
            return columns
        low, high = 0, len(self._rows)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if _parsed(self._rows[low:middle], types) is None else (middle, high)
        raise self._lines.error(self._number_of(low), _fault(self._text.split("\n")[low], types, expected))

    @cached_property
    def _offsets(self) -> list[int]:
        return [offset for offset, text in enumerate(self._rows) if text.strip()]


def _plain_exponents(text: str) -> str:
    return text.replace("D", "E").replace("d", "e")  # Fortran's; no other spelling of a number has this letter


def _parsed(rows: list[str], types: Sequence[DType]) -> list[Array] | None:
    """Whole numbers that are spelt as floats need a converter in Python, which is many times slower."""
    record = np.dtype([(str(n), dtype) for n, dtype in enumerate(types)])
    if not any(map(str.strip, rows)):
        return [np.empty(0, dtype) for dtype in types]
    for converters in (None, {n: whole_number for n, dtype in enumerate(types) if dtype.kind in "iu"}):
        try:
            table = np.loadtxt(rows, record, comments=None, converters=converters, ndmin=1)  # type: ignore[call-overload]
        except ValueError:
            continue
        return [table[str(n)] for n in range(len(types))]
    return None


def _fault(line: str, types: Sequence[DType], expected: str) -> str:
    words = line.split()
    if len(words) == len(types):
        for word, dtype in zip(words, types):
            if _parsed([_plain_exponents(word)], [dtype]) is None:
                if dtype.kind == "f":
                    return f"{quoted(word)} is not a number" + ("; write it without a comma" if "," in word else "")
                if word.lstrip("+-").isdecimal() or whole_number(word) is not None:
                    return f"{quoted(word)} does not fit {dtype}"
                return f"{quoted(word)} is not an integer; a line holds {expected}"
    return f"expected {expected}, with spaces between, but found {quoted(line.strip())}"
