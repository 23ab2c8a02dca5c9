"""The lines of a text file, numbered and without comments: one at a time for a header, and in blocks for a body."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from tcgen.errors import FileError
from tcgen.files.contents import Source
from tcgen.files.paths import blamed

_BLOCK_CHARACTERS = 1 << 19
_LONGEST_ENTRY = 1 << 20
LONGEST_LIST = 1 << 30  # for a kind with a whole row, or all of them, on one line


class Line(NamedTuple):
    number: int
    text: str

    @property
    def words(self) -> list[str]:
        return self.text.split()

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The numbers on the line, if it holds nothing but whole numbers from 0 up."""
        numbers = [whole_number(word) for word in self.words]
        sizes = tuple(number for number in numbers if number is not None and number >= 0)
        return sizes if len(sizes) == len(numbers) else None


def whole_number(word: str) -> int | None:
    """Also one that is spelt as a float, such as R's 1e+05, unless its writer may have left out digits."""
    if match := re.fullmatch(r"([+-]?[0-9]{1,40})(\.0*)?", word):
        return int(match[1])
    if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][+-]?[0-9]{1,3}", word):
        number = Decimal(word)
        return int(number) if number == number.to_integral_value() == float(word) else None
    return None


class Lines:
    def __init__(self, source: Source, markers: str, longest: int = _LONGEST_ENTRY, noted: str | None = None) -> None:
        """Each of `markers` opens a comment at the start of a line. The first of them also does after a space.

        A line with a comment in which the pattern `noted` is found counts as blank, and is kept in `notes`.
        """
        self.file, self._stream, self._markers, self._longest = source.file, source.stream, markers, longest
        self._comment = re.compile(rf"(?m)^[^\S\n]*[{markers}].*|[ \t]{markers[0]}.*" if markers else "(?!)")
        self._noted = re.compile(noted or "(?!)")
        self._number = 0  # of the last line taken from the stream
        self._put_back: list[Line] = []
        self.notes: list[Line] = []

    def error(self, number: int | None, cause: str) -> FileError:
        return self.file.error(f"line {number}" if number else None, cause)

    def verbatim(self) -> Iterator[Line]:
        """The coming lines as they are, with their ends."""
        while text := self._rest_of_line(self._number + 1):
            self._number += 1
            yield Line(self._number, text)

    def with_comments(self) -> Iterator[Line]:
        """The coming lines that are not blank."""
        return (Line(number, text.strip()) for number, text in self.verbatim() if not text.isspace())

    def bare(self, line: Line) -> Line | None:
        """The line without its comment, if anything is left."""
        text = self._without_comments(*line).strip()
        return Line(line.number, text) if text else None

    def next(self) -> Line | None:
        return next(filter(None, map(self.bare, self.with_comments())), None)

    def put_back(self, lines: list[Line]) -> None:
        """Lines that turned out to be part of the body."""
        self._put_back = lines

    def blocks(self) -> Iterator[tuple[int, str]]:
        """The rest of the file in whole lines, with the number of each block's first. Comments become blank."""
        yield from self._put_back
        while True:
            with blamed(self.file, "read"):
                text = self._stream.read(_BLOCK_CHARACTERS)
            if not text:
                return
            first = self._number + 1
            self._number += text.count("\n") + 1
            yield first, self._without_comments(first, text + self._rest_of_line(self._number))

    def _without_comments(self, first: int, text: str) -> str:
        if not any(marker in text for marker in self._markers):
            return text
        if self._noted.search(text):
            rows = text.split("\n")
            for offset, row in enumerate(rows):
                if self._noted.search(row):
                    self.notes.append(Line(first + offset, row.strip()))
                    rows[offset] = ""
            text = "\n".join(rows)
        return self._comment.sub("", text)

    def _rest_of_line(self, number: int) -> str:
        with blamed(self.file, "read"):
            text: str = self._stream.readline(self._longest + 1)
        if len(text) > self._longest:
            raise self.error(number, f"the line is longer than {self._longest} characters")
        return text
