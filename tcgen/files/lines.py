"""The lines of a text file, numbered and without comments: one at a time for a header, and in blocks for a body."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from tcgen.errors import FileError
from tcgen.files.paths import File, blamed

_BLOCK_CHARACTERS = 1 << 19
_LONGEST_LINE = 1 << 20


class Line(NamedTuple):
    number: int
    text: str

    @property
    def words(self) -> list[str]:
        return self.text.split()

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The numbers on the line, if it holds nothing but whole numbers from 0 up."""
        words = self.words
        return tuple(map(int, words)) if all(re.fullmatch(r"\+?[0-9]{1,40}", word) for word in words) else None


class Lines:
    def __init__(self, stream: TextIO, file: File, markers: str) -> None:
        """Each of `markers` opens a comment at the start of a line. The first of them also does after a space."""
        self._stream, self._file, self._markers = stream, file, markers
        self._comment = re.compile(rf"^[^\S\n]*[{markers}].*|[ \t]{markers[0]}.*", re.MULTILINE)
        self._number = 0  # of the last line taken from the stream
        self._put_back: list[Line] = []

    def error(self, number: int | None, cause: str) -> FileError:
        return FileError(f"{self._file.path}{f', line {number}' if number else ''}: {cause}")

    def with_comments(self) -> Iterator[Line]:
        """The coming lines that are not blank."""
        while text := self._rest_of_line(self._number + 1):
            self._number += 1
            if not text.isspace():
                yield Line(self._number, text.strip())

    def bare(self, line: Line) -> Line | None:
        """The line without its comment, if anything is left."""
        text = self._comment.sub("", line.text).strip()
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
            with blamed(self._file, "read"):
                text = self._stream.read(_BLOCK_CHARACTERS)
            if not text:
                return
            first = self._number + 1
            self._number += text.count("\n") + 1
            text += self._rest_of_line(self._number)
            yield first, self._comment.sub("", text) if any(marker in text for marker in self._markers) else text

    def _rest_of_line(self, number: int) -> str:
        with blamed(self._file, "read"):
            text = self._stream.readline(_LONGEST_LINE + 1)
        if len(text) > _LONGEST_LINE:
            raise self.error(number, f"the line is longer than {_LONGEST_LINE} characters")
        return text
