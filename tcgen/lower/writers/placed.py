"""Sparse targets with a dense block under each entry of their last sparse level, which is reached in any order.

The loops run twice for each fiber: to list its coordinates in a workspace, and then, once those have their positions,
to write the blocks in place. So no block is ever held anywhere else.
"""

from collections.abc import Callable

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.dtypes import INT64
from tcgen.lower.fibers import advance
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import evaluate, run_nest
from tcgen.lower.writers.append import Appender
from tcgen.lower.writers.block import Block, filling
from tcgen.lower.writers.workspace import Workspace
from tcgen.nest.nodes import Nest


def write_placed(passes: Passes) -> None:
    nest, tensor = passes.nest, passes.stage.target.tensor
    last, values = tensor.sparse_depth - 1, passes.frame.arrays(tensor).values
    passes.start_threads()
    workspace = Workspace(passes, INT64)
    is_hashed = workspace.member("keys")

    def position_of(coordinate: cn.Expr) -> cn.Load:
        return cn.Load(workspace.member("values"), workspace.call("find", coordinate))

    def gather(appender: Appender, scope: Scope, span: Span | None) -> None:
        def meet(inner: Scope, coordinate: cn.Expr) -> None:
            inner.emit(cn.Evaluate(workspace.call("count" if appender.is_counting else "list", coordinate, is_hashed)))

        _for_each_block(scope, nest, span, meet)
        if appender.is_counting:
            scope.emit(c.increment(appender.counter, workspace.member("count")))
        else:
            first, count = scope.declare("first", appender.counter), scope.declare("count", workspace.call("sort"))
            at, inner = cn.Var("at"), scope.nested()
            coordinate = inner.declare("coordinate", cn.Load(workspace.member("list"), at))
            inner.emit(cn.Assign(position_of(coordinate), appender.counter))
            appender.commit(inner, last, coordinate)
            scope.emit(cn.For(at, c.ZERO, count, tuple(inner.block)))
            with scope.branch(c.less(c.ZERO, count)) as filled:  # a workspace that has failed lists nothing
                _write_blocks(filled, Block(nest, values), span, (first, appender.counter), position_of)
        scope.emit(cn.Evaluate(workspace.call("clear")))

    workspace.assemble(last, gather, c.ZERO)


def _for_each_block(scope: Scope, nest: Nest, span: Span | None, use: Callable[[Scope, cn.Expr], None]) -> None:
    """Runs the loops that find the blocks of one fiber, and gives `use` the coordinate of each."""
    stage, presence = nest.stage, nest.presence
    last = stage.target.tensor.sparse_depth - 1
    assert presence

    def body(inner: Scope) -> None:
        advance(inner, presence)
        with inner.branch(evaluate(inner, presence).total) as stored:
            use(stored, stored.coordinate(stage.target.by_level[last]))

    run_nest(scope, nest.loops[last : stage.block_depth], body, span)


def _write_blocks(
    scope: Scope, block: Block, span: Span | None, positions: Span, position_of: Callable[[cn.Expr], cn.Expr]
) -> None:
    stage = block.nest.stage
    tensor, depth = stage.target.tensor, stage.target.tensor.sparse_depth
    size = c.product([scope.frame.level_size(tensor, level) for level in range(depth, len(tensor.shape))])
    scope.emit(filling(block.values, (c.multiply(positions[0], size), c.multiply(positions[1], size)), block.initial))

    def write(inner: Scope, coordinate: cn.Expr) -> None:
        position = inner.declare(f"{inner.frame.name_of(tensor)}_block", position_of(coordinate))
        block.add(inner, stage.block_depth, depth, position)

    _for_each_block(scope, block.nest, span, write)
