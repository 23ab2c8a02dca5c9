"""Writes the dense levels at the bottom of a target: all of a dense tensor, or the block under one sparse position."""

from collections.abc import Callable
from dataclasses import dataclass

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import accumulation, identity_of
from tcgen.lower.frame import product
from tcgen.lower.scope import Scope, Span
from tcgen.lower.traversal import Loop
from tcgen.lower.values import evaluate, run_loop, run_nest
from tcgen.notation import build
from tcgen.notation.sparsity import fill_of
from tcgen.plan.nodes import Stage


def for_each_value(
    scope: Scope,
    stage: Stage,
    depth: int,
    span: Span | None,
    use: Callable[[Scope, cn.Expr], None],
    into: cn.Var | None = None,
) -> None:
    """Runs the loops from `depth` on, and gives `use` each value that is stored.

    They come in order, unless they go `into` an array that the target addresses.
    """

    def body(inner: Scope) -> None:
        value = evaluate(inner, stage.value)
        with inner.branch(value.present) as where_stored:
            use(where_stored, value.stored)

    if stage.loops[depth:]:
        target = (stage.target, into) if into and not stage.target.tensor.sparse_depth else None
        model = Loop(stage.loops[-1], stage.value, body, span, not into, stage.tiled, target)
        run_nest(scope, stage.loops[depth:], model)
    else:
        body(scope)


def filling(values: cn.Expr, span: Span, value: cn.Expr) -> cn.Statement:
    at = cn.Var("at")
    return cn.For(at, *span, (cn.Assign(cn.Load(values, at), value),))


@dataclass(frozen=True)
class Block:
    stage: Stage
    values: cn.Var

    @property
    def initial(self) -> cn.Expr:
        """What an element is worth if the loops never reach it."""
        stage, tensor, fill = self.stage, self.stage.target.tensor, fill_of(self.stage.value)
        if tensor.sparse_depth or not stage.target.is_whole:
            return c.number(tensor.fill, tensor.dtype)
        return (
            identity_of(stage.reducer, tensor.dtype)
            if stage.reducer
            else c.number(0 if fill is None else fill, tensor.dtype)
        )

    def is_overwritten(self, depth: int) -> bool:
        """Whether the loops from `depth` on assign each element of their block exactly once."""
        stage = self.stage
        return not stage.reducer and stage.target.is_whole and set(stage.loops[depth:]) <= set(stage.full)

    def follows_levels(self, depth: int) -> bool:
        target, loops = self.stage.target, self.stage.loops
        return depth < min(len(loops), len(target.subscripts)) and target.spans(depth, loops[depth])

    def write(
        self, scope: Scope, depth: int, parent: cn.Expr, span: Span | None = None, is_clear: bool = False
    ) -> None:
        """The levels from `depth` on, under the position `parent`, by the loops from `depth` on.

        A block that must first be cleared is cleared as far inside as can be, while it is in the cache.
        """
        stage, frame, tensor = self.stage, scope.frame, self.stage.target.tensor
        sizes = [frame.level_size(tensor, level) for level in range(depth, len(tensor.shape))]

        def store(inner: Scope, value: cn.Expr) -> None:
            element = cn.Load(self.values, inner.position(stage.target, range(depth, len(tensor.shape)), parent))
            joined = stage.reducer and accumulation(stage.reducer, tensor.dtype, element, value)
            inner.emit(joined or cn.Assign(element, value))

        def assign(inner: Scope) -> None:
            store(inner, evaluate(inner, stage.value).total)

        def descend(inner: Scope) -> None:
            self.write(inner, depth + 1, inner.position(stage.target, [depth], parent))

        if self.is_overwritten(depth):
            if stage.loops[depth:]:
                everywhere = Loop(stage.loops[-1], build.dense(stage.value), assign, span, is_tiled=stage.tiled)
                run_nest(scope, stage.loops[depth:], everywhere)
            else:
                assign(scope)
        elif self.follows_levels(depth) and stage.loops[depth] in stage.full:
            run_loop(scope, Loop(stage.loops[depth], build.dense(stage.value), descend, span))
        else:
            if not is_clear:
                ends = span if span and self.follows_levels(depth) else (c.ZERO, sizes[0])
                first, end = (c.multiply(c.add(c.multiply(parent, sizes[0]), at), product(sizes[1:])) for at in ends)
                scope.emit(filling(self.values, (first, end), self.initial))
            for_each_value(scope, stage, depth, span, store, into=self.values)
