"""A level that lists the coordinates of each parent."""

from tcgen.levels.kind import LevelKind
from tcgen.levels.views import N, View


class Compressed(LevelKind):
    name = "compressed"
    layout = "has the positions from pos[p] to before pos[p + 1], with their coordinates in crd"

    def first_child(self, view: View[N], parent: N) -> N:
        return view.position(parent)
