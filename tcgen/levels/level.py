"""The levels of one format, and what follows from their order: their arrays, and how long those are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from tcgen.levels.kind import LevelKind
from tcgen.levels.views import N, View


@dataclass(frozen=True)
class Level:
    mode: int
    kind: LevelKind
    repeats: bool  # a coordinate is stored again for each of its children

    @cached_property
    def is_full(self) -> bool:
        return self.kind.is_full

    @property
    def is_counted(self) -> bool:
        """Whether its number of positions is its own, and is known only from the entries."""
        return self.kind.branches and not self.kind.is_full

    def is_like(self, other: "Level") -> bool:
        """Whether the same arrays would serve both."""
        return type(self.kind) is type(other.kind) and self.repeats == other.repeats


class IndexArray(NamedTuple):
    name: str  # in the generated C's struct, such as pos1
    level: int
    role: Literal["positions", "coordinates"]  # which of the format's index types it has

    def length(self, levels: Sequence[Level], view: Callable[[int], View[N]], one: N) -> N:
        parents = position_count(levels[: self.level], view, one)
        if self.role == "positions":
            return view(self.level).following(parents)
        kind = levels[self.level].kind
        return kind.coordinates_length(view(self.level), parents, kind.first_child(view(self.level), parents))


def index_arrays(levels: Sequence[Level]) -> Iterator[IndexArray]:
    """In the order of the generated C's structs."""
    for n, level in enumerate(levels):
        if level.kind.positions:
            yield IndexArray(f"{level.kind.positions}{n}", n, "positions")
        if level.kind.coordinates:
            yield IndexArray(f"{level.kind.coordinates}{n}", n, "coordinates")


def position_count(levels: Sequence[Level], view: Callable[[int], View[N]], one: N) -> N:
    """Of the last of `levels`. `view` gives each by its number."""
    count = one
    for n, level in enumerate(levels):
        count = level.kind.first_child(view(n), count)
    return count
