"""The sides of a product, packed so that a tile reads them in the order that they lie."""

from dataclasses import dataclass

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.blocks.groups import bind, length_of, position_of, run_group
from tcgen.lower.blocks.transpositions import transpose
from tcgen.lower.fibers import advance
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import evaluate
from tcgen.nest.nodes import Packing, Panel
from tcgen.notation.nodes import Access
from tcgen.plan.blocks import Product


@dataclass(frozen=True)
class Packer:
    """A panel has one row or column of its side for each place of `span`, through one `layer` of the depth."""

    blocks: Product
    panel: Panel
    values: cn.Var
    span: Span
    layer: Span
    start: cn.Expr  # where it is in `values`
    place_stride: cn.Expr
    depth_stride: cn.Expr

    def pack(self, scope: Scope) -> None:
        panel = self.panel
        if panel.packing is Packing.TRANSPOSED:
            assert isinstance(panel.value, Access)
            spans = {self.blocks.columns[0]: self.span, self.blocks.depth[0]: self.layer}
            return transpose(scope, panel.value, spans, c.address(self.values, self.start), self.depth_stride)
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

    def row(self, scope: Scope, number: cn.Expr) -> cn.Expr:
        """Where a row of the left side has the first element of the layer."""
        if self.panel.packing is not Packing.IN_PLACE:
            return c.multiply(c.subtract(number, self.span[0]), self.place_stride)
        assert isinstance(self.panel.value, Access)
        at = scope.nested()
        at.block, at.bound[self.blocks.depth[0]] = scope.block, self.layer[0]
        bind(at, self.blocks.rows, number)
        return position_of(at, self.panel.value)

    def padding(self) -> cn.Statement:
        """Columns past the last are computed and then ignored. Stray bits in them could be slow to compute with."""
        step, place, zero = cn.Var("step"), cn.Var("place"), c.number(0, self.panel.value.type)
        element = cn.Load(self.values, c.add(c.add(self.start, c.multiply(step, self.depth_stride)), place))
        line = cn.For(place, c.ZERO, self.depth_stride, (cn.Assign(element, zero),))
        whole = cn.For(step, c.ZERO, length_of(self.layer), (line,))
        return cn.If(c.less(length_of(self.span), self.depth_stride), (whole,))
