"""The target of a recurrence: it gets its starting value, and is then updated in place."""

from dataclasses import replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.forms import Strips
from tcgen.dtypes import BOOL
from tcgen.lower.arithmetic import accumulation
from tcgen.lower.fibers import advance
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.values import evaluate, run_nest
from tcgen.nest.nodes import Sharing
from tcgen.notation.nodes import Index, Symbol
from tcgen.plan.nodes import Stage
from tcgen.plan.recurrences import WINDOW
from tcgen.plan.watches import watches_in

ROWS_AHEAD = 4
LANE_BYTES = 512  # the least of each row that a thread gets, so that two seldom write to one cache line


def write_steps(passes: Passes) -> None:
    frame, stage, nest = passes.frame, passes.stage, passes.nest
    assert stage.sweep
    tensor, start, plan = stage.target.tensor, stage.sweep.start, passes.frame.plan
    values = frame.arrays(tensor).values
    if not start or frame.arrays(start).values is not values:
        if not stage.refills and (tensor.sparse_depth or plan.last_version(tensor) not in plan.program.outputs):
            _allocate(passes, tensor)
        if start:
            at, count = cn.Var("at"), frame.count(tensor, len(tensor.shape) - 1)
            copying = cn.Assign(cn.Load(values, at), cn.Load(frame.arrays(start).values, at))
            passes.launch(passes.functions.outlined(f"start_{passes.name}", [cn.For(at, c.ZERO, count, (copying,))]))
    if not stage.sweep.is_stepwise:
        _run(passes, {})
        return

    share = tuple((index.dimension, -1) for index in stage.sweep.steps)
    work = tuple((*term, *share) for term in stage.work)

    def step(scope: Scope) -> None:
        """Each nest is a pass of its own. What prepares it stands before the first step."""
        bound = {index: scope.declare(f"{index.name}_now", at) for index, at in scope.bound.items()}
        for one in (*nest.slices, nest):
            each = replace(one, stage=replace(one.stage, work=work))
            inner = replace(passes, nest=each, block=[], parts=c.ONE)
            if one is not nest:
                _allocate(inner, one.stage.target.tensor)
            _run(inner, dict(bound))
            *preparing, launch = inner.block
            passes.emit(*preparing)
            scope.emit(launch)

    steps = Scope(passes.team)
    for loop in nest.steps:
        advance(steps, loop.domain)
    run_nest(steps, [replace(own, polls=loop.polls) for own, loop in zip(nest.steps, nest.loops)], step)
    passes.emit(*steps.block)


def _next_window(scope: Scope, stage: Stage) -> list[cn.Statement]:
    """Steps that jump about in a window hide from the hardware that the windows follow each other."""
    assert stage.sweep
    ahead = c.add(scope.bound[stage.loops[0]], -WINDOW if stage.sweep.descending else WINDOW)
    beside = (a.tensor for a in (stage.target, *stage.accesses) if a.subscripts == stage.target.subscripts)
    return [
        cn.Prefetch(cn.Load(scope.frame.arrays(t).values, ahead)) for t in dict.fromkeys(beside) if not t.sparse_depth
    ]


def _later_rows(scope: Scope, stage: Stage) -> list[cn.Statement]:
    """A thread that takes part of each row leaves gaps, after which the hardware must find the stream anew."""
    assert stage.sweep
    *_, step, lane = stage.loops
    ahead = c.add(scope.bound[step], -ROWS_AHEAD if step in stage.sweep.descending else ROWS_AHEAD)
    later = replace(scope, bound={**scope.bound, step: ahead})
    reads = (access for access in stage.accesses if access.tensor is not stage.target.tensor)
    return [
        cn.Prefetch(cn.Load(scope.frame.arrays(row.tensor).values, later.position(row, range(len(row.subscripts)))))
        for row in (stage.target, *reads)
        if row.is_whole
        and row.free <= set(stage.loops)
        and not row.tensor.sparse_depth
        and step in row.free
        and row.by_level[-1].bare == lane
    ]


def _allocate(passes: Passes, tensor: Symbol) -> None:
    count = passes.frame.count(tensor, len(tensor.shape) - 1, is_checked=True)
    passes.emit(*passes.memory.allocation(passes.frame.arrays(tensor).values, count))


def _run(passes: Passes, bound: dict[Index, cn.Expr]) -> None:
    """One pass through the loops of the nest that are not yet `bound`."""
    nest, stage, threads = passes.nest, passes.stage, passes.nest.threads
    cut = stage.loops.index(threads.index) if threads else len(bound)
    is_cut_across = bool(threads and threads.sharing is Sharing.LANES and cut)
    flags = {watch: cn.Var("ever", "bool") for watch in watches_in(stage.value)}

    def store(scope: Scope) -> None:
        advance(scope, stage.target)
        if not stage.target.is_affine and not scope.frame.plan.portable:
            scope.emit(*_next_window(scope, stage))
        elif is_cut_across and isinstance(nest.loops[-1].form, Strips) and cut == len(nest.loops) - 1:
            scope.emit(*_later_rows(scope, stage))
        element = cn.Load(scope.frame.arrays(stage.target.tensor).values, scope.cursor(stage.target).position)
        scope.emit(cn.Assign(element, evaluate(scope, stage.value).total))
        for watch, flag in flags.items():
            scope.emit(accumulation("any", BOOL, flag, evaluate(scope, watch.arguments[0]).total))

    def loops(scope: Scope, span: Span | None) -> None:
        scope.bound |= bound
        for watch, flag in flags.items():
            scope.emit(cn.Declare(flag, c.FALSE))
            scope.values[watch] = Value(flag, c.TRUE, flag)
        scope.schedule(reduction for loop in nest.loops[: len(bound)] for reduction in loop.reductions)
        advance(scope, stage.value)
        run_nest(scope, nest.loops[len(bound) : cut], lambda inner: run_nest(inner, nest.loops[cut:], store, span))

    if threads and is_cut_across:
        team = c.support("team", passes.frame.threads, passes.team.work)
        each = c.integer(LANE_BYTES // stage.target.type.itemsize)
        most = c.highest([cn.Binary("/", passes.frame.size(threads.index.dimension), each), c.ONE])
        passes.parts = passes.team.size = passes.declare("team", cn.Cast("int", c.lowest([team, most])), "int")
    else:
        passes.start_threads()
    passes.run("compute", loops)
