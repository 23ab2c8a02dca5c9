"""What the reader and the writer of every kind are given, and what a reader gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, BinaryIO, Literal, NamedTuple

import numpy as np

from tcgen.dtypes import FLOAT64, Array, DType, Number
from tcgen.files.paths import File
from tcgen.files.symmetry import Symmetry
from tcgen.storage.blocks import blocks
from tcgen.storage.format import Format

Field = Literal["real", "integer", "unsigned-integer", "complex", "pattern", "untyped"]


@dataclass(frozen=True)
class Source:
    """A file that is open for reading, and what the caller said of it."""

    file: File
    stream: IO[Any]  # of text or of bytes, as the kind is
    dtype: DType | None
    shape: tuple[int, ...] | None
    base: int
    name: str | None

    def chosen(self, names: Sequence[str], thing: str) -> str:
        """The one of `names` that the caller named, or else the only one."""
        if self.name in names or (self.name is None and len(names) == 1):
            return self.name or names[0]
        listing = ", ".join(names)[:600]
        if self.name is not None:
            raise self.file.error(None, f"there is no {thing} named {self.name!r}; the file has {listing or 'none'}")
        if not names:
            raise self.file.error(None, f"the file holds no {thing}")
        raise self.file.error(None, f"the file holds {listing}; choose one, as in name={names[0][:64]!r}")


class Target(NamedTuple):
    """A file that is open for writing."""

    file: File
    stream: BinaryIO
    advance: Callable[[int], object]  # counts entries as written


@dataclass
class Header:
    """The shape, type and fill value are final only after the last block: a FROSTT file can show them at its end."""

    order: int
    shape: tuple[int, ...] | None  # None if only the largest indices tell
    count: int | None  # the entries that it promises, which may be a lie
    dtype: DType = FLOAT64
    field: Field = "real"  # how text spells the values
    symmetry: Symmetry = "general"
    dense: bool = False  # the file has every value; in text they stand alone, first index fastest
    column: bool = False  # a vector that is spelt as a matrix of one column
    square: bool = False
    format: Format | None = None  # of a kind that keeps it
    fill_value: Number = 0

    def shape_for(self, reach: Sequence[int]) -> tuple[int, ...]:
        """`reach` has the least size of each mode that holds its indices."""
        if self.shape is not None:
            return self.shape
        return (max(reach),) * self.order if self.square else tuple(reach)


class Block(NamedTuple):
    """Some entries; never none. Its values may have another type than earlier ones, which then fit that type."""

    coords: list[Array]  # for each mode: from 0, in range, int32 or int64
    values: Array
    listed: int  # how many of them the file lists; the others follow, and are their mirror images

    @property
    def mirrored(self) -> Array:
        return np.arange(len(self.values)) >= self.listed

    def extending(self, reach: Sequence[int]) -> list[int]:
        """The sizes in `reach`, each raised to hold these entries too."""
        return [max(size, int(key.max()) + 1) for size, key in zip(reach, self.coords)]


class Contents(NamedTuple):
    header: Header
    body: Iterator[Block] | Array  # the entries, which are checked as they are read, or a binary file's dense array

    def blocks(self) -> Iterator[Block]:
        if not isinstance(self.body, np.ndarray):
            yield from self.body
            return
        for block in blocks(self.body.size):
            coords = np.unravel_index(np.arange(block.start, block.stop), self.body.shape) if self.body.ndim else ()
            yield Block(list(coords), self.body.flat[block], block.stop - block.start)
