"""One level's size and arrays: as numbers, as C, or as words. A formula that is written for one serves for all."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.dtypes import Array

N = TypeVar("N")


class View(Protocol[N]):
    def times_size(self, count: N) -> N: ...

    def position(self, at: N) -> N:
        """An element of the level's array of positions."""

    def following(self, at: N) -> N: ...


@dataclass(slots=True)  # one is made for each level of each result, and a frozen one is slow to make
class InPython:
    size: int
    positions: Array | None = None

    def times_size(self, count: int) -> int:
        return count * self.size

    def position(self, at: int) -> int:
        assert self.positions is not None
        return int(self.positions[at])

    def following(self, at: int) -> int:
        return at + 1


@dataclass(frozen=True)
class InC:
    size: cn.Expr
    positions: cn.Var | None = None
    coordinates: cn.Var | None = None
    is_checked: bool = False  # products cannot overflow, though they may then be too large to allocate

    def times_size(self, count: cn.Expr) -> cn.Expr:
        return c.product([count, self.size], self.is_checked)

    def position(self, at: cn.Expr) -> cn.Expr:
        assert self.positions
        return c.index_at(self.positions, at)

    def following(self, at: cn.Expr) -> cn.Expr:
        return c.add(at, 1)


@dataclass(frozen=True)
class InWords:
    """For the comments of a header."""

    size: str
    positions: str

    def times_size(self, count: str) -> str:
        return self.size if count == "1" else f"{count} * {self.size}"

    def position(self, at: str) -> str:
        return f"{self.positions}[{at}]"

    def following(self, at: str) -> str:
        return "2" if at == "1" else f"{at} + 1"
