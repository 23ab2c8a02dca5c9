"""What a kind of level must say of itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.dtypes import Array
from tcgen.levels.views import InC, N, View


@dataclass(frozen=True)
class LevelKind(ABC):
    """The positions of a level are numbered from 0: parent after parent, and under each in the order of coordinates.

    A kind has up to two index arrays. One, of the format's type for positions, says where each parent's children
    begin. The other, of its type for coordinates, tells which coordinates they have. By default it lists them.
    """

    name: ClassVar[str]
    layout: ClassVar[str]  # completes "Under the position p of the level above, a <name> level ...", in a header
    positions: ClassVar[str | None] = "pos"  # the names of its arrays
    coordinates: ClassVar[str | None] = "crd"
    is_full: ClassVar[bool] = False  # every parent has every coordinate
    branches: ClassVar[bool] = True  # a parent may have several children
    can_walk: ClassVar[bool] = True  # its coordinates are listed, so loops can walk, merge and search them

    may_repeat: bool = False  # above a level that does not branch, it has a coordinate again for each child

    @abstractmethod
    def first_child(self, view: View[N], parent: N) -> N:
        """Where the children of a parent begin. For one past the last parent, that is the count of positions."""

    def coordinates_length(self, view: View[N], parents: N, count: N) -> N:
        """Of the array of coordinates, in a level with so many parents and positions."""
        return count

    def locate(self, view: InC, parent: cn.Expr, coordinate: cn.Expr) -> tuple[cn.Expr, cn.Expr]:
        """The position of a coordinate, and whether the parent has it. A kind that cannot be walked must say."""
        raise NotImplementedError

    def record(self, view: InC, parent: cn.Expr, first: cn.Expr, at: cn.Expr, coordinate: cn.Expr) -> cn.Statement:
        """Gives `coordinate` to the position `at`, under a parent whose children begin at `first`."""
        assert view.coordinates
        return cn.Assign(cn.Load(view.coordinates, at), c.as_element(coordinate, view.coordinates))

    def encoded(self, keys: Array, starts: Array, size: int) -> Array:
        """The array of coordinates, for positions that have `keys` and whose parents' children begin at `starts`."""
        return keys

    def decoded(self, coordinates: Array | None, parents: int, size: int) -> Array:
        """The coordinate of each position."""
        assert coordinates is not None
        return coordinates
