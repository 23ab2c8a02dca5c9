"""Writes the dense levels at the bottom of a target: all of a dense tensor, or the block under one sparse position."""

from collections.abc import Callable
from dataclasses import dataclass

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import accumulation, identity_of
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import evaluate, run_nest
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
        nest, frame = self.nest, scope.frame
        stage, tensor, clearing = nest.stage, nest.stage.target.tensor, nest.clearing
        sizes = [frame.level_size(tensor, level) for level in range(depth, len(tensor.shape))]

        def store(inner: Scope, value: cn.Expr) -> None:
            element = cn.Load(self.values, inner.position(stage.target, range(depth, len(tensor.shape)), parent))
            joined = stage.reducer and accumulation(stage.reducer, tensor.dtype, element, value)
            inner.emit(joined or cn.Assign(element, value))

        def assign(inner: Scope) -> None:
            store(inner, evaluate(inner, stage.value).total)

        def descend(inner: Scope) -> None:
            self.write(inner, depth + 1, inner.position(stage.target, [depth], parent))

        if not clearing:
            run_nest(scope, nest.loops[depth:], assign, span)
        elif depth < clearing.depth:
            run_nest(scope, [nest.loops[depth]], descend, span)
        else:
            if not clearing.is_before_threads:
                ends = span if span and stage.follows_level(depth) else (c.ZERO, sizes[0])
                first, end = (c.multiply(c.add(c.multiply(parent, sizes[0]), at), c.product(sizes[1:])) for at in ends)
                scope.emit(filling(self.values, (first, end), self.initial))
            for_each_value(scope, nest, depth, span, store)
