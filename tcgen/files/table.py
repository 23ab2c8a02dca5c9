"""Parses a block of lines as columns of numbers, and finds the line to blame."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from tcgen.errors import FileError, quoted
from tcgen.files.lines import Lines
from tcgen.storage.dtypes import Array, DType


class Table:
    """One row for each line of a block that is not blank."""

    def __init__(self, lines: Lines, first: int, text: str) -> None:
        self._lines, self._first, self._text = lines, first, text
        self._rows = _plain_exponents(text).split("\n")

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
        raise self._lines.error(self._first + low, _fault(self._text.split("\n")[low], types, expected))

    def error(self, row: int, cause: str) -> FileError:
        offsets = (offset for offset, text in enumerate(self._rows) if text.strip())
        return self._lines.error(self._first + next(islice(offsets, row, None)), cause)

    def refuse(self, wrong: Array, cause: Callable[[int], str]) -> None:
        """Raises for the first row that is wrong, if any is."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.error(row, cause(row))


def _plain_exponents(text: str) -> str:
    return text.replace("D", "E").replace("d", "e")  # Fortran's; no other spelling of a number has this letter


def _parsed(rows: list[str], types: Sequence[DType]) -> list[Array] | None:
    record = np.dtype([(str(n), dtype) for n, dtype in enumerate(types)])
    try:
        table = np.loadtxt(rows, record, comments=None, ndmin=1) if any(map(str.strip, rows)) else np.empty(0, record)
    except ValueError:
        return None
    return [table[str(n)] for n in range(len(types))]


def _fault(line: str, types: Sequence[DType], expected: str) -> str:
    words = line.split()
    if len(words) == len(types):
        for word, dtype in zip(words, types):
            if _parsed([_plain_exponents(word)], [dtype]) is None:
                if dtype.kind == "f":
                    return f"{quoted(word)} is not a number" + ("; write it without a comma" if "," in word else "")
                if word.lstrip("+-").isdecimal():
                    return f"{quoted(word)} does not fit {dtype}"
                return f"{quoted(word)} is not an integer; a line holds {expected}"
    return f"expected {expected}, with spaces between, but found {quoted(line.strip())}"
