"""One strip of a product: a few rows, times each panel of the right side, through one layer of the depth."""

from dataclasses import dataclass, replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import accumulation, identity_of
from tcgen.lower.blocks.cuts import Cuts
from tcgen.lower.blocks.groups import count_of, length_of
from tcgen.lower.blocks.lookahead import Lookahead
from tcgen.lower.blocks.panels import Side, in_tiles
from tcgen.lower.fibers import advance
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.values import evaluate
from tcgen.nest.nodes import Packed
from tcgen.plan.blocks import TILE_ROWS, Product


@dataclass(frozen=True)
class Strip:
    blocks: Product
    packed: Packed
    cuts: Cuts
    values: cn.Var  # that it computes
    rows: Span
    lefts: list[Side]
    rights: list[Side]

    def multiply(self, scope: Scope) -> None:
        first, last = self.rows[0], c.subtract(self.rows[1], 1)
        numbers = [first, *(scope.declare(f"row{n}", c.lowest([c.add(first, n), last])) for n in range(1, TILE_ROWS))]
        starts = [
            [scope.declare(f"{left.name}_row{n}", left.row(self.blocks, scope, number)) for left in self.lefts]
            for n, number in enumerate(numbers)
        ]
        advance(scope, self.blocks.reduction.body)
        in_tiles(scope, self.cuts, self.rights, lambda inner, panels: self._partial_sums(inner, starts, panels))

    def _partial_sums(self, scope: Scope, starts: list[list[cn.Var]], panels: list[Side]) -> None:
        steps = length_of(panels[0].layer)
        if not self.packed.partial_sum:
            return self._tile(scope, starts, panels, (c.ZERO, steps), c.FALSE)
        terms, partial, inner = c.integer(self.packed.partial_sum), cn.Var("partial"), scope.nested()
        first = inner.declare("first", c.multiply(partial, terms))
        span = first, inner.declare("end", c.lowest([c.add(first, terms), steps]))
        self._tile(inner, starts, panels, span, inner.declare("adds", c.less(c.ZERO, partial), "bool"))
        return scope.emit(cn.For(partial, c.ZERO, count_of(steps, terms), tuple(inner.block)))

    def _tile(self, scope: Scope, starts: list[list[cn.Var]], panels: list[Side], steps: Span, adds: cn.Expr) -> None:
        reduction, column, step = self.blocks.reduction, cn.Var("column"), cn.Var("step")
        reducer, dtype = reduction.reducer, reduction.type
        place = scope.declare("place", c.subtract(panels[0].span[0], self.cuts.columns[0]))
        tile, inner = scope.nested(), scope.nested()
        sums = [
            tile.declare(f"{reducer}{n}", identity_of(reducer, dtype), c.type_name(dtype)) for n in range(TILE_ROWS)
        ]
        inner.emit(*Lookahead(self.blocks, self.cuts, scope, self.rows, step).requests(self.lefts, panels))
        for panel in panels:
            _read(inner, panel, c.add(c.add(panel.start, c.multiply(step, panel.depth_stride)), column), panel.name)
        for n, (total, firsts) in enumerate(zip(sums, starts)):
            row = replace(inner, values=dict(inner.values))
            for left, first in zip(self.lefts, firsts):
                _read(row, left, c.add(first, c.multiply(step, left.depth_stride)), f"{left.name}{n}")
            row.emit(accumulation(reducer, dtype, total, evaluate(row, reduction.body).total))
        tile.emit(cn.For(step, *steps, tuple(inner.block)))
        for n, total in enumerate(sums):
            element = cn.Load(self.values, c.add(c.add(c.multiply(c.integer(n), self.cuts.stride), place), column))
            tile.emit(cn.Assign(element, c.select(adds, cn.Binary("+", element, total), total)))
        scope.emit(cn.For(column, c.ZERO, panels[0].depth_stride, tuple(tile.block), form=self.packed.tile))


def _read(scope: Scope, side: Side, position: cn.Expr, name: str) -> None:
    value = scope.declare(f"{name}_value", cn.Load(side.values, position), side.values.element)
    scope.values[side.panel.value] = Value(value, c.TRUE, value)
