"""A level in which each parent has one child, as in the columns of a coordinate list."""

from tcgen.levels.kind import LevelKind
from tcgen.levels.views import N, View


class Singleton(LevelKind):
    name = "singleton"
    layout = "has the one position p, with its coordinate in crd"
    positions = None
    branches = False

    def first_child(self, view: View[N], parent: N) -> N:
        return parent
