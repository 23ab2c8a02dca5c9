"""Sparse targets whose last level is reached in any order: each fiber is gathered in a workspace, then appended."""

from collections.abc import Callable
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.render import helpers_in, printed
from tcgen.c.target import L2_BYTES
from tcgen.c.vectors import KEYS
from tcgen.dtypes import DType
from tcgen.lower.arithmetic import accumulation, accumulator_type, converted, identity_of
from tcgen.lower.fibers import advance, spread
from tcgen.lower.passes import Passes
from tcgen.lower.prefetch import STREAM_AHEAD
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.values import evaluate
from tcgen.lower.writers.append import Appender, Assembly, assemble
from tcgen.lower.writers.block import for_each_value
from tcgen.lower.writers.selection import selecting
from tcgen.plan.nodes import Stage

SHORT_FIBER = 32  # terms


class Workspace:
    """One for each thread, with values of the given type."""

    def __init__(self, passes: Passes, dtype: DType, is_summed: bool = False) -> None:
        """`is_summed` if floating-point terms are added to every slot that is listed."""
        self._passes, self._kind = passes, f"tcgen_{'sums' if is_summed else 'workspace'}_{c.type_suffix(dtype)}"
        settings = (("name", self._kind), ("type", c.type_name(dtype)), ("is_summed", is_summed))
        needs = (_ordering(passes.frame.plan.portable), cn.Helper("affords"), cn.Helper("allocate"))
        self._helper = cn.Helper("workspace", settings, needs)
        self._own = cn.Var("workspace", self._kind, self._helper)

    def call(self, name: str, *arguments: cn.Expr) -> cn.Call:
        return self._function(name, cn.Unary("&", self._own), *arguments)

    def member(self, name: str) -> cn.Member:
        return cn.Member(self._own, name)

    def assemble(self, level: int, gather: Callable[[Appender, Scope, Span | None], None], identity: cn.Expr) -> None:
        """The passes of the stage, in which `gather` makes each fiber of a level."""
        passes, team = self._passes, self._passes.team
        spaces = cn.Var("workspaces", f"{self._kind} *", self._helper)

        def with_local_copy(scope: Scope, loops: Callable[[], None]) -> None:
            """The members of a local struct can stay in registers."""
            scope.emit(cn.Declare(self._own, cn.Load(spaces, team.worker)))
            loops()
            scope.emit(cn.Assign(cn.Load(spaces, team.worker), self._own))

        size = passes.frame.level_size(passes.stage.target.tensor, level)
        passes.memory.own(spaces, self._function("free", spaces))
        failure = passes.memory.failure(self._function("failed", spaces))
        new = self._function("new", team.size, size, team.work, _is_scattered(passes), identity)
        passes.emit(cn.Assign(spaces, new), failure)
        assembly = Assembly(level, gather, with_local_copy, (failure,))
        unsorted = self.member("list") if _is_unsorted(passes.stage) else c.NULL
        assemble(passes, selecting(passes, assembly, unsorted) if passes.stage.selects else assembly)

    def _function(self, name: str, *arguments: cn.Expr) -> cn.Call:
        return cn.Call(f"{self._kind}_{name}", arguments, self._helper)


def _ordering(is_portable: bool) -> cn.Helper:
    network = KEYS.function("sort_list")
    settings = (("portable", is_portable), ("network", network.function), ("lanes", printed(KEYS.lanes())))
    return cn.Helper("order", settings, () if is_portable else tuple(helpers_in([network])))


def _is_unsorted(stage: Stage) -> bool:
    """A selection that is offered all of the list takes it in any order."""
    return stage.selects and not stage.drain


def write_gathered(passes: Passes) -> None:
    stage, tensor = passes.stage, passes.stage.target.tensor
    last, reducer = len(tensor.shape) - 1, stage.reducer or "sum"
    passes.start_threads()
    dtype = accumulator_type(reducer, stage.value.type)
    is_portable = passes.frame.plan.portable
    workspace = Workspace(passes, dtype, is_summed=reducer == "sum" and dtype.kind in "fc" and not is_portable)

    def gather(appender: Appender, scope: Scope, span: Span | None) -> None:
        def add(is_hashed: cn.Expr, inner: Scope, value: cn.Expr) -> None:
            coordinate = inner.coordinate(stage.target.by_level[last])
            if appender.is_counting and not stage.drain:
                inner.emit(cn.Evaluate(workspace.call("count", coordinate, is_hashed)))
            else:
                slot = inner.declare("slot", workspace.call("list", coordinate, is_hashed))
                element = cn.Load(workspace.member("values"), slot)
                inner.emit(accumulation(reducer, dtype, element, converted(value, stage.value.type, dtype)))

        def loops(is_hashed: cn.Expr, inner: Scope) -> None:
            for_each_value(inner, passes.nest, stage.depth_of(last), span, partial(add, is_hashed))

        # Loops that need not hash are twice as fast for knowing it.
        is_hashed = workspace.member("keys")
        if passes.nest.knows_workspace:
            comments = "Into a hashed workspace.", "Into a dense workspace."
            scope.either(is_hashed, partial(loops, c.TRUE), partial(loops, c.FALSE), comments)
        else:
            loops(is_hashed, scope)
        if appender.is_counting and not stage.drain:
            scope.emit(c.increment(appender.counter, workspace.member("count")))
        else:
            at, inner = cn.Var("at"), scope.nested()
            coordinate = inner.declare("coordinate", cn.Load(workspace.member("list"), at))
            if not is_portable:  # a fiber is written in a burst, which would otherwise wait for each line
                arrays = appender.arrays.coordinates[last], appender.arrays.values
                inner.emit(*(cn.Prefetch(cn.Load(a, c.add(appender.counter, STREAM_AHEAD // 2))) for a in arrays))
            take(appender, inner, coordinate)
            in_any_order = appender.is_counting or _is_unsorted(stage)
            count = scope.declare("count", workspace.member("count") if in_any_order else workspace.call("sort"))
            scope.emit(cn.For(at, c.ZERO, count, tuple(inner.block)))
        scope.emit(cn.Evaluate(workspace.call("clear")))

    def take(appender: Appender, scope: Scope, coordinate: cn.Expr) -> None:
        if not stage.drain:
            return appender.append(
                scope, converted(workspace.call("take", coordinate), dtype, tensor.dtype), coordinate
            )
        total = scope.declare("total", workspace.call("take", coordinate), c.type_name(dtype))
        taken = converted(total, dtype, stage.value.type)
        scope.bound[stage.target.by_level[last].indices[0]] = coordinate
        advance(scope, stage.drain.value)
        scope.values[stage.drain.total] = Value(taken, c.TRUE, taken)
        value = evaluate(scope, stage.drain.value)
        with scope.branch(value.present) as inner:
            return appender.append(inner, value.stored, coordinate)

    workspace.assemble(last, gather, identity_of(reducer, dtype))


def _is_scattered(passes: Passes) -> cn.Expr:
    """Whether the fibers of the target are short, and a sample shows that their slots would not fit the cache."""
    frame, tensor, sampled = passes.frame, passes.stage.target.tensor, passes.nest.sampled
    if not sampled:
        return c.FALSE
    *above, size = (cn.Cast("double", frame.level_size(tensor, level)) for level in range(len(tensor.shape)))
    cached = cn.Binary("/", L2_BYTES, c.integer(4))  # slots, in about three times the cache
    is_short = c.less(passes.team.work, c.product([c.integer(SHORT_FIBER), *above]))
    is_far = c.less(cached, c.multiply(spread(frame, sampled.tensor, sampled.level), size))
    return passes.declare("is_scattered", c.all_of([c.less(cached, size), is_short, is_far]), "bool")
