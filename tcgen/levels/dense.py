"""A level that has every coordinate, and so needs no arrays."""

import numpy as np

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.dtypes import INT32, INT64, Array
from tcgen.levels.kind import LevelKind
from tcgen.levels.views import InC, N, View


class Dense(LevelKind):
    name = "dense"
    layout = "of size n has coordinate c at position p * n + c"
    positions = coordinates = None
    is_full, can_walk = True, False

    def first_child(self, view: View[N], parent: N) -> N:
        return view.times_size(parent)

    def locate(self, view: InC, parent: cn.Expr, coordinate: cn.Expr) -> tuple[cn.Expr, cn.Expr]:
        return c.add(self.first_child(view, parent), coordinate), c.TRUE

    def decoded(self, coordinates: Array | None, parents: int, size: int) -> Array:
        return np.tile(np.arange(size, dtype=INT32 if size < 1 << 31 else INT64), parents)
