"""Targets whose layout is known beforehand: dense ones, and those that share the pattern of another tensor."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import accumulation, accumulator_type, converted, identity_of
from tcgen.lower.blocks import write_in_blocks
from tcgen.lower.frame import pointer
from tcgen.lower.passes import MOST_PARTS, PADDING, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import accumulated, run_nest
from tcgen.lower.writers.block import Block, filling
from tcgen.lower.writers.spills import Spills
from tcgen.nest.nodes import Nest, Sharing
from tcgen.notation.nodes import Reduce
from tcgen.plan.nodes import Stage


def write_dense(passes: Passes) -> None:
    frame, tensor = passes.frame, passes.stage.target.tensor
    values, last = frame.arrays(tensor).values, len(tensor.shape) - 1
    allocate_values(passes, passes.stage)
    nest, volume = passes.nest, frame.count(tensor, last)
    block, sharing = Block(nest, values), nest.threads and nest.threads.sharing
    if sharing is Sharing.BLOCKS:
        write_in_blocks(passes)
    elif sharing is Sharing.TOTALS:
        _write_total(passes, values)
    elif sharing is Sharing.COPIES:
        _write_copies(passes, values, volume)
    else:
        passes.start_threads()
        if nest.clearing and nest.clearing.is_before_threads and not nest.stage.keeps_rest:
            passes.emit(filling(values, (c.ZERO, volume), block.initial))
        passes.run("compute", lambda scope, span: compute_in_place(scope, nest, span))


def allocate_values(passes: Passes, stage: Stage) -> None:
    """Unless the caller gives them."""
    frame, tensor = passes.frame, stage.target.tensor
    if not (stage.refills if tensor.sparse_depth else tensor in frame.plan.program.outputs):
        count = frame.count(tensor, len(tensor.shape) - 1, is_checked=True)
        has_rows = len(tensor.shape) > 1 and not tensor.sparse_depth and not frame.plan.portable
        allocation = passes.memory.lines if has_rows else passes.memory.allocation
        passes.emit(*allocation(frame.arrays(tensor).values, count))


def compute_in_place(scope: Scope, nest: Nest, span: Span | None) -> None:
    tensor, pattern = nest.stage.target.tensor, nest.stage.pattern
    block, depth = Block(nest, scope.frame.arrays(tensor).values), tensor.sparse_depth

    def entry(inner: Scope) -> None:
        assert pattern
        block.write(inner, depth, inner.cursor(pattern, depth).position)

    if pattern:
        run_nest(scope, nest.loops[:depth], entry, span)
    else:
        block.write(scope, 0, c.ZERO, span)


def _write_total(passes: Passes, result: cn.Var) -> None:
    """A scalar: each part reduces its share."""
    value = passes.stage.value
    assert isinstance(value, Reduce)
    passes.start_threads()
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
    stage, part = passes.stage, passes.part
    passes.start_threads(private=volume)
    copies, stride = cn.Var(f"{passes.name}_copies", values.type), c.add(volume, PADDING)
    passes.emit(*passes.memory.allocation(copies, c.product([c.subtract(passes.parts, 1), stride], is_checked=True)))

    def scatter(scope: Scope, span: Span | None) -> None:
        Block(passes.nest, mine, spills).write(scope, 0, c.ZERO, span)

    spills = Spills.allocated(passes) if stage.spilled_levels else None
    mine = passes.team.written[stage.target.tensor] = cn.Var(values.name, values.type)
    chosen = c.select(c.equal(part, c.ZERO), values, c.address(copies, c.multiply(c.subtract(part, 1), stride)))
    passes.run("compute", scatter, arguments={mine: chosen, **(spills.arguments if spills else {})})

    scope, at, other = Scope(passes.team), cn.Var("at"), cn.Var("copy")
    first, end = passes.even_span(scope, volume)
    element = cn.Load(copies, c.add(c.multiply(other, stride), at))
    reducer = stage.value.reducer if isinstance(stage.value, Reduce) and stage.cut in stage.value.indices else "sum"
    joining = accumulation(stage.reducer or reducer, stage.target.type, cn.Load(values, at), element)
    scope.emit(cn.For(other, c.ZERO, c.subtract(passes.parts, 1), (cn.For(at, first, end, (joining,)),)))
    passes.launch(passes.functions.outlined(f"join_{passes.name}", scope.block))


def write_shared(passes: Passes) -> None:
    allocate_values(passes, passes.stage)
    passes.start_threads()
    passes.run("compute", lambda scope, span: compute_in_place(scope, passes.nest, span))
