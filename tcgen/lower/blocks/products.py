"""A packed product, after Goto and van de Geijn: a few plain loops around a tile that stays in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.registers import lanes_of, vectors_of
from tcgen.c.target import L1_BYTES, TARGET
from tcgen.lower.arithmetic import accumulation, accumulator_type, converted, identity_of
from tcgen.lower.blocks.buffers import finish, private, volume_of
from tcgen.lower.blocks.groups import bind, count_of, in_pieces, length_of, size_of
from tcgen.lower.blocks.panels import Packer
from tcgen.lower.fibers import advance
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.values import evaluate
from tcgen.nest.nodes import Packing, Panel
from tcgen.notation.nodes import Access
from tcgen.plan.blocks import TILE_ROWS, Product

STEPS_AT_ONCE = 16  # in a tile, for the time of one step of other loops
_CUTS = cn.Helper("cuts", needs=(TARGET, *map(cn.Helper, ("min", "max", "count_of"))))


def write_product(passes: Passes) -> None:
    passes.team.work = passes.declare("steps", cn.Binary("/", passes.team.work, c.integer(STEPS_AT_ONCE)), "double")
    passes.start_threads()
    _Product(passes).write()


class _Product:
    def __init__(self, passes: Passes) -> None:
        blocks, in_blocks = passes.stage.blocks, passes.nest.blocks
        assert isinstance(blocks, Product) and in_blocks and in_blocks.packed
        self.passes, self.blocks, self.packed = passes, blocks, in_blocks.packed
        self.reducer, self.dtype = blocks.reduction.reducer, blocks.reduction.type
        self.total_type = accumulator_type(self.reducer, self.dtype)
        self.tile_width = c.multiply(vectors_of(self.packed.tile), lanes_of(self.packed.tile))
        self.cuts, self.task = cn.Var("cuts", "tcgen_cuts", _CUTS), cn.Var("task", "tcgen_task", _CUTS)
        self.number = cn.Var("number")  # of the task
        passes.emit(cn.Declare(self.cuts, self._cutting()))

        self.start = Scope(passes.team)  # of a thread's function
        self.stride, self.splits = self.cut("block_columns"), self.cut("splits")
        self.block_length = c.multiply(self.cut("block_rows"), self.stride)
        self.is_split = c.less(c.ONE, self.splits)
        self.strip = private(passes, self.start, "strip", self.dtype, c.multiply(self.stride, TILE_ROWS))
        owners = c.select(self.is_split, self.cut("tasks"), passes.team.size)
        length = c.select(self.cut("has_totals"), self.block_length, c.ZERO)
        self.totals = private(passes, self.start, "totals", self.total_type, length, owners)
        self.shared = list(self.start.block)
        self.arrays = {panel: self._array(panel) for panel in (*self.packed.left, *self.packed.right)}

    def cut(self, name: str) -> cn.Expr:
        return cn.Member(self.cuts, name)

    def own(self, name: str) -> Span:
        """The task's rows, columns or layers."""
        return cn.Member(self.task, f"{name}_begin"), cn.Member(self.task, f"{name}_end")

    def _cutting(self) -> cn.Call:
        passes, packed = self.passes, self.packed
        arguments = (
            passes.team.size,
            *volume_of(passes),
            size_of(passes.frame, self.blocks.depth),
            c.integer(TILE_ROWS),
            self.tile_width,
            count_of(L1_BYTES, c.integer(packed.bytes_in_step)),
            c.integer(max(sum(panel.value.type.itemsize for panel in packed.right), self.dtype.itemsize)),
            c.TRUE if packed.keeps_rows_whole else c.FALSE,
        )
        return cn.Call("tcgen_cut", arguments, _CUTS)

    def _name(self, panel: Panel) -> str:
        side = "left" if panel in self.packed.left else "right"
        return self.passes.frame.name_of(panel.value.tensor) if isinstance(panel.value, Access) else side

    def _array(self, panel: Panel) -> cn.Var:
        if isinstance(panel.value, Access) and panel.packing is Packing.IN_PLACE:
            return self.passes.frame.arrays(panel.value.tensor).values
        places = c.integer(self.packed.rows_at_once) if panel in self.packed.left else self.cut("chunk")
        length = c.multiply(places, self.cut("layer"))
        return private(self.passes, self.start, f"{self._name(panel)}_panel", panel.value.type, length)

    def _outlined(self, scope: Scope, name: str, comment: str, emit: Callable[[Scope], None]) -> cn.Call:
        inner = scope.nested()
        emit(inner)
        return self.passes.functions.outlined(name, inner.block, comment=comment)

    def _in_task(self, scope: Scope, number: cn.Expr) -> Scope:
        inner = scope.nested()
        inner.emit(cn.Declare(self.task, cn.Call("tcgen_task_of", (self.cuts, number), _CUTS)))
        return inner

    def write(self) -> None:
        passes, scope = self.passes, self.start
        self.finishing = self._finishing()
        first, end = passes.even_span(scope, self.cut("tasks"))
        inner = self._in_task(scope, self.number)
        bind(inner, self.blocks.batch, cn.Member(self.task, "batch"))
        owner = c.select(self.is_split, self.number, passes.team.worker)
        self.first_total = inner.declare("first_total", c.multiply(owner, self.block_length))
        self._chunks(inner)
        scope.emit(cn.For(self.number, first, end, tuple(inner.block)))
        passes.launch(passes.functions.outlined(f"multiply_{passes.name}", scope.block))
        passes.emit(cn.If(self.is_split, (cn.Evaluate(c.substituted(self._joining(), {passes.team.worker: c.ZERO})),)))

    def _chunks(self, scope: Scope) -> None:
        """There is a chunk and a layer even of nothing, or the rows would not be finished."""
        chunk, layer, outer = cn.Var("chunk"), cn.Var("layer"), scope.nested()
        chunks = scope.declare("chunks", count_of(length_of(self.own("column")), self.cut("chunk")))

        def piece(at: Scope, name: str, whole: Span, number: cn.Expr, length: cn.Expr) -> Span:
            begin = at.declare(f"{name}_begin", c.add(whole[0], c.multiply(number, length)))
            return begin, at.declare(f"{name}_end", c.lowest([c.add(begin, length), whole[1]]))

        columns = piece(outer, "column", self.own("column"), chunk, self.cut("chunk"))
        inner, layers = outer.nested(), self.own("layer")
        depth = piece(inner, "depth", (c.ZERO, self.cut("depth")), layer, self.cut("layer"))
        is_first = inner.declare("is_first", c.equal(layer, layers[0]), "bool")
        last = [c.equal(c.add(chunk, 1), chunks), c.equal(c.add(layer, 1), layers[1]), c.negation(self.is_split)]
        finishes = inner.declare("finishes", c.all_of(last), "bool")
        for panel in self.packed.right:
            comment = "Each tile of columns becomes a panel, which has its elements for each step side by side."
            packing = partial(self._pack_right, panel, columns, depth)
            inner.emit(cn.Evaluate(self._outlined(inner, f"pack_{self._name(panel)}", comment, packing)))

        def strip(lefts: Sequence[Packer], at: Scope, rows: Span) -> None:
            comment = f"A strip of {TILE_ROWS} rows, tile by tile. Rows past the last repeat it."
            tiles = partial(self._tiles, lefts, rows, columns, depth)
            at.emit(cn.Evaluate(self._outlined(at, f"tiles_{self.passes.name}", comment, tiles)))
            with at.branch(self.cut("has_totals")) as keeping:
                self._keep(keeping, rows, columns, is_first)
            at.emit(cn.If(finishes, (self.finishing(rows, self.first_total),)))

        def strips(at: Scope, rows: Span) -> None:
            lefts = [self._left(panel, rows, depth) for panel in self.packed.left]
            for left in (left for left in lefts if left.panel.packing is not Packing.IN_PLACE):
                at.emit(cn.Evaluate(self._outlined(at, f"pack_{self._name(left.panel)}", "", left.pack)))
            if self.packed.rows_at_once == TILE_ROWS:
                return strip(lefts, at, rows)
            return in_pieces(at, "strip", rows, c.integer(TILE_ROWS), partial(strip, lefts))

        in_pieces(inner, "row", self.own("row"), c.integer(self.packed.rows_at_once), strips)
        outer.emit(cn.For(layer, *layers, tuple(inner.block)))
        scope.emit(cn.For(chunk, c.ZERO, chunks, tuple(outer.block)))

    def _left(self, panel: Panel, rows: Span, depth: Span) -> Packer:
        is_across = panel.packing is Packing.ACROSS_DEPTH
        strides = (c.ONE, c.integer(self.packed.rows_at_once)) if is_across else (self.cut("layer"), c.ONE)
        return Packer(self.blocks, panel, self.arrays[panel], rows, depth, c.ZERO, *strides)

    def _in_tiles(
        self, scope: Scope, columns: Span, depth: Span, body: Callable[[Scope, Span, cn.Expr, cn.Expr], None]
    ) -> None:
        """The body gets the columns of a tile, where its panels start, and their width."""

        def tile(inner: Scope, span: Span) -> None:
            lanes = lanes_of(self.packed.tile)
            start = inner.declare("panel", c.multiply(c.subtract(span[0], columns[0]), length_of(depth)))
            body(inner, span, start, inner.declare("width", c.multiply(count_of(length_of(span), lanes), lanes)))

        in_pieces(scope, "tile", columns, self.tile_width, tile)

    def _pack_right(self, panel: Panel, columns: Span, depth: Span, scope: Scope) -> None:
        def tile(inner: Scope, span: Span, start: cn.Expr, width: cn.Expr) -> None:
            packer = Packer(self.blocks, panel, self.arrays[panel], span, depth, start, c.ONE, width)
            inner.emit(packer.padding())
            packer.pack(inner)

        self._in_tiles(scope, columns, depth, tile)

    def _tiles(self, lefts: Sequence[Packer], rows: Span, columns: Span, depth: Span, scope: Scope) -> None:
        last, term = c.subtract(rows[1], 1), self.blocks.reduction.body
        numbers = [
            rows[0],
            *(scope.declare(f"row{n}", c.lowest([c.add(rows[0], n), last])) for n in range(1, TILE_ROWS)),
        ]
        starts = [
            [scope.declare(f"{self._name(left.panel)}_row{n}", left.row(scope, number)) for left in lefts]
            for n, number in enumerate(numbers)
        ]
        advance(scope, term)

        def tile(inner: Scope, span: Span, start: cn.Expr, width: cn.Expr) -> None:
            column, step = cn.Var("column"), cn.Var("step")
            place = inner.declare("place", c.subtract(span[0], self.own("column")[0]))
            sums = [cn.Var(f"{self.reducer}{n}", c.type_name(self.dtype)) for n in range(TILE_ROWS)]
            steps = inner.nested()
            for panel in self.packed.right:
                element = cn.Load(self.arrays[panel], c.add(c.add(start, c.multiply(step, width)), column))
                steps.values[panel.value] = _known(steps, self._name(panel), element)
            for total, firsts in zip(sums, starts):
                row = replace(steps.nested(), block=steps.block)
                for left, first in zip(lefts, firsts):
                    element = cn.Load(left.values, c.add(first, c.multiply(step, left.depth_stride)))
                    row.values[left.panel.value] = _known(row, self._name(left.panel), element)
                row.emit(accumulation(self.reducer, self.dtype, total, evaluate(row, term).total))

            def run(span_of_steps: Span, adds: cn.Expr) -> cn.For:
                body: list[cn.Statement] = [cn.Declare(total, identity_of(self.reducer, self.dtype)) for total in sums]
                body.append(cn.For(step, *span_of_steps, tuple(steps.block)))
                for n, total in enumerate(sums):
                    element = cn.Load(self.strip, c.add(c.add(c.multiply(self.stride, n), place), column))
                    body.append(cn.Assign(element, c.select(adds, cn.Binary("+", element, total), total)))
                return cn.For(column, c.ZERO, width, tuple(body), form=self.packed.tile)

            if not self.packed.partial_sum:
                return inner.emit(run((c.ZERO, length_of(depth)), c.FALSE))
            terms, part, end = c.integer(self.packed.partial_sum), cn.Var("partial"), cn.Var("end")
            begin = c.multiply(part, terms)
            ending = cn.Declare(end, c.lowest([c.add(begin, terms), length_of(depth)]))
            partials = cn.For(
                part, c.ZERO, count_of(length_of(depth), terms), (ending, run((begin, end), c.less(c.ZERO, part)))
            )
            return inner.emit(partials)

        self._in_tiles(scope, columns, depth, tile)

    def _elements(
        self,
        scope: Scope,
        rows: Span,
        columns: Span,
        first_total: cn.Expr,
        body: Callable[[cn.Load, cn.Load], Sequence[cn.Statement]],
    ) -> None:
        """The body gets each element of the strip, and its total."""
        row, column, left = cn.Var("row"), cn.Var("column"), self.own("column")[0]
        above = c.multiply(c.subtract(rows[0], self.own("row")[0]), self.stride)
        first, at = scope.declare("first", c.add(first_total, above)), c.add(c.multiply(row, self.stride), column)
        statements = tuple(body(cn.Load(self.strip, at), cn.Load(self.totals, c.add(first, at))))
        begin = c.ZERO if columns[0] == left else c.subtract(columns[0], left)
        scope.emit(
            cn.For(row, c.ZERO, length_of(rows), (cn.For(column, begin, c.subtract(columns[1], left), statements),))
        )

    def _keep(self, scope: Scope, rows: Span, columns: Span, is_first: cn.Expr) -> None:
        def keep(adds: bool, inner: Scope) -> None:
            def one(element: cn.Load, total: cn.Load) -> list[cn.Statement]:
                value = converted(element, self.dtype, self.total_type)
                return [accumulation(self.reducer, self.total_type, total, value) if adds else cn.Assign(total, value)]

            self._elements(inner, rows, columns, self.first_total, one)

        scope.either(is_first, partial(keep, False), partial(keep, True))

    def _finishing(self) -> Callable[[Span, cn.Expr], cn.Statement]:
        """Makes the function that takes a strip to the target, and gives a way to call it."""
        scope, rows, first_total = (
            Scope(self.passes.team),
            (cn.Var("row_begin"), cn.Var("row_end")),
            cn.Var("first_total"),
        )
        with scope.branch(self.cut("has_totals")) as inner:

            def fetch(element: cn.Load, total: cn.Load) -> list[cn.Statement]:
                return [cn.Assign(element, converted(total, self.total_type, self.dtype))]

            self._elements(inner, rows, self.own("column"), first_total, fetch)
        bind(scope, self.blocks.batch, cn.Member(self.task, "batch"))
        columns = None if self.packed.keeps_rows_whole else self.own("column")
        finish(self.passes, scope, {self.blocks.buffers[self.blocks.reduction]: self.strip}, self.stride, rows, columns)
        comment = "All that follows the product, for a strip that is still in the cache."
        call = self.passes.functions.outlined(f"finish_{self.passes.name}", scope.block, comment=comment)
        return lambda span, first: cn.Evaluate(c.substituted(call, {**dict(zip(rows, span)), first_total: first}))

    def _joining(self) -> cn.Call:
        """Where tasks have shared the depth of a block, the first gets the totals of the others."""
        scope, block, split = Scope(self.passes.team, list(self.shared)), cn.Var("block"), cn.Var("split")
        inner = self._in_task(scope, c.multiply(block, self.splits))
        first_total = inner.declare("first_total", c.product([block, self.splits, self.block_length]))

        def strip(at: Scope, rows: Span) -> None:
            def add(_: cn.Load, total: cn.Load) -> list[cn.Statement]:
                other = cn.Load(self.totals, c.add(c.multiply(split, self.block_length), total.index))
                return [accumulation(self.reducer, self.total_type, total, other)]

            others = at.nested()
            self._elements(others, rows, self.own("column"), first_total, add)
            at.emit(cn.For(split, c.ONE, self.splits, tuple(others.block)), self.finishing(rows, first_total))

        in_pieces(inner, "row", self.own("row"), c.integer(TILE_ROWS), strip)
        scope.emit(cn.For(block, c.ZERO, cn.Binary("/", self.cut("tasks"), self.splits), tuple(inner.block)))
        comment = "For threads that shared the depth of a block."
        return self.passes.functions.outlined(f"join_{self.passes.name}", scope.block, comment=comment)


def _known(scope: Scope, name: str, element: cn.Load) -> Value:
    assert isinstance(element.array, cn.Var)
    value = scope.declare(f"{name}_value", element, element.array.element)
    return Value(value, c.TRUE, value)
