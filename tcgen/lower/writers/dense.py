"""Targets whose layout is known beforehand: dense ones, and those that share the pattern of another tensor."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import accumulation, accumulator_type, converted, identity_of
from tcgen.lower.frame import pointer, product
from tcgen.lower.passes import MOST_PARTS, PADDING, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.traversal import Loop
from tcgen.lower.values import accumulated, run_nest
from tcgen.lower.writers.block import Block, filling
from tcgen.notation import build
from tcgen.notation.nodes import Reduce


def write_dense(passes: Passes) -> None:
    stage, frame, tensor = passes.stage, passes.frame, passes.stage.target.tensor
    values, last = frame.arrays(tensor).values, len(tensor.shape) - 1
    if tensor not in frame.plan.program.outputs:
        passes.emit(*frame.allocation(values, frame.count(tensor, last, is_checked=True)))
    block, volume = Block(stage, values), frame.count(tensor, last)
    if stage.is_total:
        _write_total(passes, values)
    elif stage.loops and not stage.owns_its_slice and not stage.is_serial:
        _write_copies(passes, values, volume)
    else:
        passes.in_parallel("each writes elements of its own")
        is_cleared_first = not block.follows_levels(0) and not block.is_overwritten(0)
        if is_cleared_first:
            passes.emit(filling(values, (c.ZERO, volume), block.initial))
        passes.run("compute", lambda scope, span: block.write(scope, 0, c.ZERO, span, is_cleared_first))


def _write_total(passes: Passes, result: cn.Var) -> None:
    """A scalar: each part reduces its share."""
    value = passes.stage.value
    assert isinstance(value, Reduce)
    passes.in_parallel("their totals are joined in order")
    dtype = accumulator_type(value.reducer, value.type)
    totals, part = pointer("totals", dtype), passes.part

    def reduce_share(scope: Scope, span: Span | None) -> None:
        scope.emit(cn.Assign(cn.Load(totals, part), accumulated(scope, value, span).total))

    passes.emit(cn.Declare(totals, length=MOST_PARTS))
    passes.run("compute", reduce_share)
    total = passes.declare("total", identity_of(value.reducer, dtype), totals.element)
    joining = accumulation(value.reducer, dtype, total, cn.Load(totals, part))
    passes.emit(cn.For(part, c.ZERO, passes.parts, (joining,)))
    passes.emit(cn.Assign(cn.Load(result, c.ZERO), converted(total, dtype, value.type)))


def _write_copies(passes: Passes, values: cn.Var, volume: cn.Expr) -> None:
    """Every part may touch every element, so all but the first write to a copy."""
    stage, frame, part = passes.stage, passes.frame, passes.part
    passes.in_parallel("each adds into a private copy of the result", private=volume)
    copies, stride = cn.Var(f"{passes.name}_copies", values.type), c.add(volume, PADDING)
    passes.emit(*frame.allocation(copies, product([c.subtract(passes.parts, 1), stride], is_checked=True)))

    def scatter(scope: Scope, span: Span | None) -> None:
        Block(stage, mine).write(scope, 0, c.ZERO, span)

    mine = cn.Var(values.name, values.type)
    chosen = c.select(c.equal(part, c.ZERO), values, c.address(copies, c.multiply(c.subtract(part, 1), stride)))
    passes.run("compute", scatter, arguments={mine: chosen})

    scope, at, other = Scope(passes.team), cn.Var("at"), cn.Var("copy")
    first, end = passes.even_span(scope, volume)
    element = cn.Load(copies, c.add(c.multiply(other, stride), at))
    joining = accumulation(stage.reducer or "sum", stage.target.type, cn.Load(values, at), element)
    scope.emit(cn.For(other, c.ZERO, c.subtract(passes.parts, 1), (cn.For(at, first, end, (joining,)),)))
    passes.launch(frame.outlined(f"join_{passes.name}", scope.block))


def write_shared(passes: Passes) -> None:
    stage, frame, tensor, pattern = passes.stage, passes.frame, passes.stage.target.tensor, passes.stage.pattern
    assert pattern
    values, depth = frame.arrays(tensor).values, tensor.sparse_depth
    passes.emit(*frame.allocation(values, frame.count(tensor, len(tensor.shape) - 1, is_checked=True)))
    passes.in_parallel("each writes entries of its own")

    def entry(scope: Scope) -> None:
        Block(stage, values).write(scope, depth, scope.cursor(pattern, depth).position)

    domain = build.masked(pattern, stage.value, tensor.fill)
    passes.run(
        "compute", lambda scope, span: run_nest(scope, stage.loops[:depth], Loop(passes.outer, domain, entry, span))
    )
