"""A packed product, after Goto and van de Geijn: a few plain loops around a tile that stays in registers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.blocks.buffers import finish, private
from tcgen.lower.blocks.cuts import Cuts
from tcgen.lower.blocks.groups import bind, count_of, in_pieces, length_of, piece
from tcgen.lower.blocks.panels import Side, in_tiles
from tcgen.lower.blocks.tiles import Strip
from tcgen.lower.blocks.totals import Totals, total_type
from tcgen.lower.frame import pointer
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span
from tcgen.nest.nodes import Packed, Packing, Panel
from tcgen.notation.nodes import Access
from tcgen.plan.blocks import TILE_ROWS, Product

STEPS_AT_ONCE = 16  # in a tile, for the time of one step of other loops


def write_product(passes: Passes, blocks: Product, packed: Packed) -> None:
    passes.team.work = passes.declare("steps", cn.Binary("/", passes.team.work, c.integer(STEPS_AT_ONCE)), "double")
    passes.start_threads()
    _Loops(passes, blocks, packed).write()


class _Loops:
    def __init__(self, passes: Passes, blocks: Product, packed: Packed) -> None:
        self.passes, self.blocks, self.packed = passes, blocks, packed
        self.cuts = cuts = Cuts(passes, blocks, packed)
        self.start = Scope(passes.team)  # of a thread's function: where its buffers are
        self.strip = private(passes, self.start, "strip", blocks.reduction.type, c.multiply(cuts.stride, TILE_ROWS))
        owners = c.select(cuts.is_split, cuts.tasks, passes.team.size)
        length = c.select(cuts.has_totals, cuts.block_length, c.ZERO)
        totals = pointer("totals", total_type(blocks.reduction))
        passes.emit(*passes.memory.lines(totals, c.product([owners, length], is_checked=True)))
        self.totals = Totals(blocks.reduction, cuts, self.strip, totals, cn.Var("first_total"))
        self.arrays = {panel: self._array(panel) for panel in (*packed.left, *packed.right)}
        self._rows = cn.Var("row_begin"), cn.Var("row_end")
        comment = "All that follows the product, for a strip that is still in the cache."
        self._finishing = self._outlined(self.start, f"finish_{passes.name}", comment, self._finish)

    def write(self) -> None:
        passes, cuts, number = self.passes, self.cuts, cn.Var("number")
        scope = replace(self.start, block=list(self.start.block))
        span, task = passes.even_span(scope, cuts.tasks), cuts.in_task(scope, number)
        owner = c.select(cuts.is_split, number, passes.team.worker)
        task.emit(cn.Declare(self.totals.first, c.multiply(owner, cuts.block_length)))
        bind(task, self.blocks.batch, cuts.batch)
        task.emit(*self._polling())
        self._task(task)
        scope.emit(cn.For(number, *span, tuple(task.block)))
        passes.launch(passes.functions.outlined(f"multiply_{passes.name}", scope.block))
        joining = self._outlined(self.start, f"join_{passes.name}", "For tasks that shared a block.", self._join)
        passes.emit(cn.If(cuts.is_split, (c.substituted(joining, {passes.team.worker: c.ZERO}),)))

    def _task(self, scope: Scope) -> None:
        """There is a chunk and a layer even of nothing, or the rows would not be finished."""
        cuts, chunk, layer = self.cuts, cn.Var("chunk"), cn.Var("layer")
        chunks, outer = scope.declare("chunks", count_of(length_of(cuts.columns), cuts.chunk)), scope.nested()
        columns, inner = piece(outer, "column", cuts.columns, chunk, cuts.chunk), outer.nested()
        inner.emit(*self._polling())
        depth = piece(inner, "depth", cuts.depth, layer, cuts.layer)
        is_first = inner.declare("is_first", c.equal(layer, cuts.layers[0]), "bool")
        last = [c.equal(c.add(chunk, 1), chunks), c.equal(c.add(layer, 1), cuts.layers[1]), c.negation(cuts.is_split)]
        finishes = inner.declare("finishes", c.all_of(last), "bool")
        rights = [Side(self._name(panel), panel, self.arrays[panel], columns, depth) for panel in self.packed.right]
        comment = "Each tile of columns becomes a panel, which has its elements for each step side by side."
        inner.emit(self._outlined(inner, f"pack_{rights[0].name}", comment, partial(self._pack_right, rights)))

        def strip(lefts: list[Side], at: Scope, rows: Span) -> None:
            at.emit(*self._polling())
            tiles = Strip(self.blocks, self.packed, cuts, self.strip, rows, lefts, rights)
            comment = f"A strip of {TILE_ROWS} rows, tile by tile. Rows past the last repeat it."
            at.emit(self._outlined(at, f"tiles_{self.passes.name}", comment, tiles.multiply))
            with at.branch(cuts.has_totals) as keeping:
                self.totals.add(keeping, rows, columns, is_first)
            at.emit(cn.If(finishes, (self._finished(rows),)))

        def strips(at: Scope, rows: Span) -> None:
            lefts = [self._left(panel, rows, depth) for panel in self.packed.left]
            for left in (left for left in lefts if left.panel.packing is not Packing.IN_PLACE):
                at.emit(self._outlined(at, f"pack_{left.name}", "", partial(left.pack, self.blocks)))
            if self.packed.rows_at_once == TILE_ROWS:
                return strip(lefts, at, rows)
            return in_pieces(at, "strip", rows, c.integer(TILE_ROWS), partial(strip, lefts))

        in_pieces(inner, "row", cuts.rows, c.integer(self.packed.rows_at_once), strips)
        outer.emit(cn.For(layer, *cuts.layers, tuple(inner.block)))
        scope.emit(cn.For(chunk, c.ZERO, chunks, tuple(outer.block)))

    def _polling(self) -> list[cn.Statement]:
        return [cn.If(cn.Load(self.passes.frame.stop, c.ZERO), (cn.Break(),))] if self.packed.polls else []

    def _pack_right(self, rights: list[Side], scope: Scope) -> None:
        def tile(inner: Scope, panels: list[Side]) -> None:
            for panel in panels:
                inner.emit(panel.padding())
                panel.pack(self.blocks, inner)

        in_tiles(scope, self.cuts, rights, tile)

    def _left(self, panel: Panel, rows: Span, depth: Span) -> Side:
        side = Side(self._name(panel), panel, self.arrays[panel], rows, depth)
        if panel.packing is Packing.ACROSS_DEPTH:
            return replace(side, depth_stride=c.integer(self.packed.rows_at_once))
        return replace(side, place_stride=self.cuts.layer)

    def _finish(self, scope: Scope) -> None:
        cuts, blocks = self.cuts, self.blocks
        with scope.branch(cuts.has_totals) as inner:
            self.totals.fetch(inner, self._rows)
        bind(scope, blocks.batch, cuts.batch)
        columns = None if self.packed.keeps_rows_whole else cuts.columns
        finish(self.passes, scope, {blocks.buffers[blocks.reduction]: self.strip}, cuts.stride, self._rows, columns)

    def _finished(self, rows: Span) -> cn.Statement:
        return c.substituted(self._finishing, dict(zip(self._rows, rows)))

    def _join(self, scope: Scope) -> None:
        def strip(at: Scope, rows: Span) -> None:
            self.totals.join(at, rows)
            at.emit(self._finished(rows))

        cuts, block = self.cuts, cn.Var("block")
        task = cuts.in_task(scope, c.multiply(block, cuts.splits))
        task.emit(cn.Declare(self.totals.first, c.product([block, cuts.splits, cuts.block_length])))
        in_pieces(task, "row", cuts.rows, c.integer(TILE_ROWS), strip)
        scope.emit(*self.start.block, cn.For(block, c.ZERO, cn.Binary("/", cuts.tasks, cuts.splits), tuple(task.block)))

    def _name(self, panel: Panel) -> str:
        side = "left" if panel in self.packed.left else "right"
        return self.passes.frame.name_of(panel.value.tensor) if isinstance(panel.value, Access) else side

    def _array(self, panel: Panel) -> cn.Var:
        if isinstance(panel.value, Access) and panel.packing is Packing.IN_PLACE:
            return self.passes.frame.arrays(panel.value.tensor).values
        places = c.integer(self.packed.rows_at_once) if panel in self.packed.left else self.cuts.chunk
        length = c.multiply(places, self.cuts.layer)
        return private(self.passes, self.start, f"{self._name(panel)}_panel", panel.value.type, length)

    def _outlined(self, scope: Scope, name: str, comment: str, emit: Callable[[Scope], None]) -> cn.Evaluate:
        inner = scope.nested()
        emit(inner)
        return cn.Evaluate(self.passes.functions.outlined(name, inner.block, comment=comment, stays_apart=True))
