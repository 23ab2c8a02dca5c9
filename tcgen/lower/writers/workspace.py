"""Sparse targets whose last level is reached in any order: each fiber is gathered in a workspace, then appended."""

from collections.abc import Callable
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import TARGET
from tcgen.lower.arithmetic import accumulation, accumulator_type, converted, identity_of
from tcgen.lower.fibers import advance
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.values import evaluate
from tcgen.lower.writers.append import Appender, Assembly, assemble
from tcgen.lower.writers.block import for_each_value
from tcgen.lower.writers.selection import selecting


def write_gathered(passes: Passes) -> None:
    stage, frame, team, tensor = passes.stage, passes.frame, passes.team, passes.stage.target.tensor
    last, reducer = len(tensor.shape) - 1, stage.reducer or "sum"
    passes.start_threads()
    dtype = accumulator_type(reducer, stage.value.type)
    kind = f"tcgen_workspace_{c.type_suffix(dtype)}"
    settings = (("name", kind), ("type", c.type_name(dtype)))
    is_portable = frame.plan.portable
    order = cn.Helper("order", (("portable", is_portable),), () if is_portable else (TARGET,))
    helper = cn.Helper("workspace", settings, (order, cn.Helper("affords")))
    spaces, space = cn.Var("workspaces", f"{kind} *", helper), cn.Var("workspace", kind, helper)

    def operation(name: str, *arguments: cn.Expr) -> cn.Call:
        return cn.Call(f"{kind}_{name}", (cn.Unary("&", space), *arguments), helper)

    def gather(appender: Appender, scope: Scope, span: Span | None) -> None:
        def add(is_hashed: cn.Expr, inner: Scope, value: cn.Expr) -> None:
            coordinate = inner.coordinate(stage.target.by_level[last])
            if appender.is_counting and not stage.drain:
                inner.emit(cn.Evaluate(operation("count", coordinate, is_hashed)))
            else:
                slot = inner.declare("slot", operation("list", coordinate, is_hashed))
                element = cn.Load(cn.Member(space, "values"), slot)
                inner.emit(accumulation(reducer, dtype, element, converted(value, stage.value.type, dtype)))

        def loops(is_hashed: cn.Expr, inner: Scope) -> None:
            for_each_value(inner, passes.nest, last, span, partial(add, is_hashed))

        # Loops that need not hash are twice as fast for knowing it.
        is_hashed = cn.Member(space, "keys")
        if passes.nest.knows_workspace:
            comments = "Into a hashed workspace.", "Into a dense workspace."
            scope.either(is_hashed, partial(loops, c.TRUE), partial(loops, c.FALSE), comments)
        else:
            loops(is_hashed, scope)
        if appender.is_counting and not stage.drain:
            scope.emit(c.increment(appender.counter, cn.Member(space, "count")))
        else:
            at, inner = cn.Var("at"), scope.nested()
            coordinate = inner.declare("coordinate", cn.Load(cn.Member(space, "list"), at))
            take(appender, inner, coordinate)
            count = scope.declare("count", cn.Member(space, "count") if appender.is_counting else operation("sort"))
            scope.emit(cn.For(at, c.ZERO, count, tuple(inner.block)))
        scope.emit(cn.Evaluate(operation("clear")))

    def take(appender: Appender, scope: Scope, coordinate: cn.Expr) -> None:
        if not stage.drain:
            return appender.append(scope, converted(operation("take", coordinate), dtype, tensor.dtype), coordinate)
        total = scope.declare("total", operation("take", coordinate), c.type_name(dtype))
        taken = converted(total, dtype, stage.value.type)
        scope.bound[stage.target.by_level[last].indices[0]] = coordinate
        advance(scope, stage.drain.value)
        scope.values[stage.drain.total] = Value(taken, c.TRUE, taken)
        value = evaluate(scope, stage.drain.value)
        with scope.branch(value.present) as inner:
            return appender.append(inner, value.stored, coordinate)

    def with_local_copy(scope: Scope, loops: Callable[[], None]) -> None:
        """The members of a local struct can stay in registers."""
        scope.emit(cn.Declare(space, cn.Load(spaces, team.worker)))
        loops()
        scope.emit(cn.Assign(cn.Load(spaces, team.worker), space))

    arguments = (team.size, frame.level_size(tensor, last), team.work, identity_of(reducer, dtype))
    passes.memory.own(spaces, cn.Call(f"{kind}_free", (spaces,), helper))
    failure = passes.memory.failure(cn.Call(f"{kind}_failed", (spaces,), helper))
    passes.emit(cn.Assign(spaces, cn.Call(f"{kind}_new", arguments, helper)), failure)
    assembly = Assembly(last, gather, with_local_copy, (failure,))
    assemble(passes, selecting(passes, assembly) if stage.selects else assembly)
