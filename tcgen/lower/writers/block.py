"""Writes the dense levels at the bottom of a target: all of a dense tensor, or the block under one sparse position."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import accumulation, identity_of
from tcgen.lower.fibers import advance
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import evaluate, run_nest
from tcgen.lower.writers.spills import Spills
from tcgen.nest.nodes import Nest
from tcgen.notation.sparsity import fill_of


def for_each_value(
    scope: Scope, nest: Nest, depth: int, span: Span | None, use: Callable[[Scope, cn.Expr], None]
) -> None:
    """Runs the loops from `depth` on, and gives `use` each value that is stored."""

    def body(inner: Scope) -> None:
        value = evaluate(inner, nest.stage.value)
        with inner.branch(c.all_of([value.present, inner.subscripts.is_inside(nest.stage.target)])) as where_stored:
            use(where_stored, value.stored)

    run_nest(scope, nest.loops[depth:], body, span)


def filling(values: cn.Expr, span: Span, value: cn.Expr) -> cn.Statement:
    at = cn.Var("at")
    return cn.For(at, *span, (cn.Assign(cn.Load(values, at), value),))


@dataclass(frozen=True)
class Block:
    nest: Nest
    values: cn.Var
    spills: Spills | None = None

    @property
    def initial(self) -> cn.Expr:
        """What an element is worth if the loops never reach it."""
        stage = self.nest.stage
        tensor, fill = stage.target.tensor, fill_of(stage.value)
        if tensor.sparse_depth or not stage.target.is_whole:
            return c.number(tensor.fill, tensor.dtype)
        return (
            identity_of(stage.reducer, tensor.dtype)
            if stage.reducer
            else c.number(0 if fill is None else fill, tensor.dtype)
        )

    def write(self, scope: Scope, depth: int, parent: cn.Expr, span: Span | None = None) -> None:
        """The levels from `depth` on, under the position `parent`, by the loops from `depth` on."""
        nest, stage, clearing = self.nest, self.nest.stage, self.nest.clearing

        def assign(inner: Scope) -> None:
            self._store(depth, parent, inner, evaluate(inner, stage.value).total)

        def descend(inner: Scope) -> None:
            self.write(inner, depth + 1, inner.position(stage.target, [depth], parent))

        if not clearing:
            run_nest(scope, nest.loops[depth:], assign, span)
        elif depth < clearing.depth:
            run_nest(scope, [nest.loops[depth]], descend, span)
        elif nest.twin:
            self._write_with_twin(scope, Block(nest.twin, self.values), span)
        else:
            if not clearing.is_before_threads:
                self._clear(scope, depth, parent, span)
            self.add(scope, depth, depth, parent, span)

    def add(self, scope: Scope, loop: int, depth: int, parent: cn.Expr, span: Span | None = None) -> None:
        """Runs the loops from `loop` on, and puts what they store into the levels from `depth` on."""
        store, row = partial(self._store, depth, parent), len(self.nest.loops) - self.nest.stage.spilled_levels
        if not (spills := self.spills):
            return for_each_value(scope, self.nest, loop, span, store)

        def add_row(inner: Scope) -> None:
            for_each_value(inner, self.nest, row, None, store)
            spills.tally(inner, self.values)

        run_nest(scope, self.nest.loops[loop:row], add_row, span)
        return spills.finish(scope, self.values)

    def _store(self, depth: int, parent: cn.Expr, scope: Scope, value: cn.Expr) -> None:
        stage, tensor = self.nest.stage, self.nest.stage.target.tensor
        element = cn.Load(self.values, scope.position(stage.target, range(depth, len(tensor.shape)), parent))
        joined = stage.reducer and accumulation(stage.reducer, tensor.dtype, element, value)
        scope.emit(joined or cn.Assign(element, value))

    def _clear(self, scope: Scope, depth: int, parent: cn.Expr, span: Span | None) -> None:
        stage, frame, tensor = self.nest.stage, scope.frame, self.nest.stage.target.tensor
        size, *below = (frame.level_size(tensor, level) for level in range(depth, len(tensor.shape)))
        ends = span if span and stage.follows_level(depth) else (c.ZERO, size)
        first, end = (c.multiply(c.add(c.multiply(parent, size), at), c.product(below)) for at in ends)
        if frame.is_view(tensor):
            end = scope.named("cleared", c.lowest([end, frame.count(tensor, len(tensor.shape) - 1)]))
        scope.emit(filling(self.values, (first, end), self.initial))

    def _write_with_twin(self, scope: Scope, twin: Block, span: Span | None) -> None:
        """Row by row, so that the twin finds in the cache what this stage has just read."""
        rows, owns_rows = self.nest.loops[0].index, self.nest.stage.follows_level(0)
        if not owns_rows:
            self._clear(scope, 0, c.ZERO, None)
        scope.schedule(twin.nest.reductions)
        advance(scope, twin.nest.stage.value)
        row, inner = cn.Var("row"), scope.nested()
        if owns_rows:
            self._clear(inner, 0, c.ZERO, (row, c.add(row, 1)))
        for half in twin, self:
            half.add(inner, 0, 0, c.ZERO, (row, c.add(row, 1)))
        scope.emit(cn.For(row, *(span or (c.ZERO, scope.frame.size(rows.dimension))), tuple(inner.block)))
