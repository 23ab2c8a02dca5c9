"""What each step of a tile asks for, so that the next part of the operands arrives while it computes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import LINE_BYTES
from tcgen.lower.blocks.cuts import Cuts
from tcgen.lower.blocks.groups import bind, position_of, stride_of
from tcgen.lower.blocks.panels import Side
from tcgen.lower.scope import Scope, Span
from tcgen.notation.nodes import Access, Index
from tcgen.plan.blocks import TILE_ROWS, Product
from tcgen.plan.costs import is_contiguous

ROUND = 8  # rows that the steps ask for in turn; a line of each lasts for at least so many steps


@dataclass(frozen=True)
class Lookahead:
    blocks: Product
    cuts: Cuts
    scope: Scope  # around the tile
    rows: Span
    step: cn.Var

    def requests(self, lefts: list[Side], panels: list[Side]) -> Iterator[cn.Statement]:
        for left in lefts:
            yield from (self._of_rows(access, left) for access in left.panel.early)
        for panel in panels:
            yield from (request for access in panel.panel.early for request in self._of_columns(access, panel))

    def _of_rows(self, access: Access, side: Side) -> cn.Statement:
        """Those that come next; or where there are few, the same rows in the next layer."""
        down, along = (self._stride(access, group[-1]) for group in (self.blocks.rows, self.blocks.depth))
        at = self._corner(access, self.blocks.rows, self.rows[0], side)
        if is_contiguous(access, self.blocks.depth[0]):
            first = self._named(access, c.add(at, c.multiply(c.integer(TILE_ROWS), down)))
            row = cn.Binary("&", self.step, c.integer(ROUND - 1))
            return self._request(access, c.add(c.add(first, c.multiply(row, down)), self.step))
        ahead = c.select(self.cuts.is_thin, c.multiply(self.cuts.layer, along), side.depth_stride)
        return self._request(access, c.add(self._named(access, c.add(at, ahead)), c.multiply(self.step, along)))

    def _of_columns(self, access: Access, side: Side) -> Iterator[cn.Statement]:
        """The next layer, where there are few rows. Strips take turns at the first two lines and the next two."""
        line, along = LINE_BYTES // access.type.itemsize, self._stride(access, self.blocks.depth[0])
        stride = self.scope.declare("ahead", c.select(self.cuts.is_thin, along, c.ZERO))
        turn = cn.Binary("%", cn.Binary("/", self.rows[0], c.integer(TILE_ROWS)), c.integer(2))
        at = self._corner(access, self.blocks.columns, side.span[0], side)
        first = self._named(access, c.add(c.add(at, c.multiply(self.cuts.layer, stride)), c.multiply(turn, 2 * line)))
        for offset in (0, line):
            yield self._request(access, c.add(c.add(first, c.multiply(self.step, stride)), offset))

    def _corner(self, access: Access, group: tuple[Index, ...], place: cn.Expr, side: Side) -> cn.Expr:
        corner = replace(self.scope, bound={**self.scope.bound, self.blocks.depth[0]: side.layer[0]})
        bind(corner, group, place)
        return position_of(corner, access)

    def _stride(self, access: Access, index: Index) -> cn.Expr:
        return stride_of(self.scope.frame, access, index)

    def _named(self, access: Access, position: cn.Expr) -> cn.Var:
        return self.scope.declare(f"{self.scope.frame.name_of(access.tensor)}_next", position)

    def _request(self, access: Access, position: cn.Expr) -> cn.Statement:
        values = self.scope.frame.arrays(access.tensor).values
        return cn.Evaluate(c.support("request", values, position, c.element_size(values)))
