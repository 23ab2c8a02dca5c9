"""The sides of a product, packed so that a tile reads them in the order that they lie."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.blocks.cuts import Cuts
from tcgen.lower.blocks.groups import bind, count_of, in_pieces, in_runs, length_of, position_of, run_group
from tcgen.lower.blocks.transpositions import transpose
from tcgen.lower.fibers import advance
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import evaluate
from tcgen.nest.nodes import Packing, Panel
from tcgen.notation.nodes import Access
from tcgen.plan.blocks import Product


@dataclass(frozen=True)
class Side:
    """A panel in memory. It has a row or a column for each place of `span`, through one `layer` of the depth."""

    name: str
    panel: Panel
    values: cn.Var
    span: Span
    layer: Span
    place_stride: cn.Expr = c.ONE
    depth_stride: cn.Expr = c.ONE
    start: cn.Expr = c.ZERO

    def pack(self, blocks: Product, scope: Scope) -> None:
        panel = self.panel
        if panel.packing is Packing.TRANSPOSED:
            return self._transpose(blocks, scope)
        is_along = panel.packing is Packing.ALONG_DEPTH
        outer, inner = (self.span, self.layer) if is_along else (self.layer, self.span)
        strides = (self.place_stride, self.depth_stride) if is_along else (self.depth_stride, self.place_stride)

        def line(around: Scope, number: cn.Expr) -> None:
            offset = around.declare("offset", c.add(self.start, c.multiply(c.subtract(number, outer[0]), strides[0])))

            def store(innermost: Scope, place: cn.Expr) -> None:
                element = cn.Load(self.values, c.add(offset, c.multiply(c.subtract(place, inner[0]), strides[1])))
                innermost.emit(cn.Assign(element, evaluate(innermost, panel.value).total))

            run_group(around, panel.inner, inner, store)

        advance(scope, panel.value)
        return run_group(scope, panel.outer, outer, line)

    def _transpose(self, blocks: Product, scope: Scope) -> None:
        def run(around: Scope, place: cn.Expr, columns: Span) -> None:
            def square(inner: Scope, step: cn.Expr, steps: Span) -> None:
                assert isinstance(self.panel.value, Access)
                corner = c.address(self.values, c.add(c.add(self.start, c.multiply(step, self.depth_stride)), place))
                spans = {blocks.columns[-1]: columns, blocks.depth[-1]: steps}
                transpose(inner, self.panel.value, spans, corner, self.depth_stride)

            in_runs(around, blocks.depth, self.layer, square)

        in_runs(scope, blocks.columns, self.span, run)

    def row(self, blocks: Product, scope: Scope, number: cn.Expr) -> cn.Expr:
        """Where a row of the left side has the first element of the layer."""
        if self.panel.packing is not Packing.IN_PLACE:
            return c.multiply(c.subtract(number, self.span[0]), self.place_stride)
        assert isinstance(self.panel.value, Access)
        corner = replace(scope, bound={**scope.bound, blocks.depth[0]: self.layer[0]})
        bind(corner, blocks.rows, number)
        return position_of(corner, self.panel.value)

    def padding(self) -> cn.Statement:
        """Columns past the last are computed and then ignored. Stray bits in them could be slow to compute with."""
        at, length = cn.Var("at"), c.multiply(length_of(self.layer), self.depth_stride)
        zeroing = cn.Assign(cn.Load(self.values, c.add(self.start, at)), c.number(0, self.panel.value.type))
        return cn.If(c.less(length_of(self.span), self.depth_stride), (cn.For(at, c.ZERO, length, (zeroing,)),))


def in_tiles(scope: Scope, cuts: Cuts, rights: list[Side], body: Callable[[Scope, list[Side]], None]) -> None:
    """The right side of a chunk has a panel for each tile, as wide as the vectors that its columns take."""
    chunk, layer = rights[0].span, rights[0].layer

    def tile(inner: Scope, span: Span) -> None:
        start = inner.declare("panel", c.multiply(c.subtract(span[0], chunk[0]), length_of(layer)))
        width = inner.declare("width", c.multiply(count_of(length_of(span), cuts.lanes), cuts.lanes))
        body(inner, [replace(side, span=span, depth_stride=width, start=start) for side in rights])

    in_pieces(scope, "tile", chunk, cuts.tile_width, tile)
