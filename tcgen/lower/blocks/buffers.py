"""The buffers of a block, and the loops that go on from them to the target."""

from collections.abc import Mapping

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import LINE_BYTES
from tcgen.dtypes import DType
from tcgen.lower.blocks.groups import count_of, position_of, run_group
from tcgen.lower.fibers import advance
from tcgen.lower.frame import pointer
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Cursor, Scope, Span
from tcgen.lower.values import evaluate, run_nest
from tcgen.lower.windows import shifted
from tcgen.nest.nodes import Fiber
from tcgen.notation.nodes import Access


def private(passes: Passes, scope: Scope, name: str, dtype: DType, length: cn.Expr) -> cn.Var:
    """An array for each thread, on cache lines of its own."""
    memory, line = pointer(f"{name}_memory", dtype), c.integer(LINE_BYTES // dtype.itemsize)
    stride = passes.declare(f"{name}_length", c.multiply(count_of(length, line), line))
    passes.emit(*passes.memory.lines(memory, c.product([passes.team.size, stride], is_checked=True)))
    return scope.declare(name, c.address(memory, c.multiply(passes.team.worker, stride)), memory.type)


def finish(
    passes: Passes, scope: Scope, buffers: Mapping[Access, cn.Var], stride: cn.Expr, rows: Span, columns: Span | None
) -> None:
    """Writes the part of the target that the buffers are for. They have whole rows if `columns` is None."""
    frame, nest, blocks, target = passes.frame, passes.nest, passes.stage.blocks, passes.stage.target
    assert blocks and nest.blocks
    rest, outer = nest.blocks.rest, len(blocks.batch) + len(blocks.rows)

    def store(inner: Scope, *_: cn.Expr) -> None:
        element = cn.Load(frame.arrays(target.tensor).values, position_of(inner, target))
        inner.emit(cn.Assign(element, evaluate(inner, rest).total))

    def row(around: Scope, number: cn.Expr) -> None:
        start = c.multiply(c.subtract(number, rows[0]), stride)
        origin = around.declare("origin", c.subtract(columns[0], start) if columns else cn.Unary("-", start))
        inner = around.nested()
        for access in buffers:  # each row of a buffer is read as if it were the first
            inner.cursors[Fiber(*access.path(outer))] = Cursor(c.ZERO, c.TRUE, inner)
        if columns:
            run_group(inner, nest.loops[outer:], columns, store)
        else:
            run_nest(inner, nest.loops[outer:], store)
        around.emit(*shifted(inner.block, dict.fromkeys(buffers.values(), origin)))

    for access, values in buffers.items():
        frame.stand_in(access.tensor, values)
    scope.schedule(nest.reductions)
    scope.schedule(reduction for loop in nest.loops[: len(blocks.batch)] for reduction in loop.reductions)
    advance(scope, rest)
    run_group(scope, nest.loops[len(blocks.batch) : outer], rows, row)
