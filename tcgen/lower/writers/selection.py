"""The target of a `topk`. The pass that counts offers each fiber's values to a heap; the other copies what it kept."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.passes import MOST_PARTS, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.writers.append import Appender, Assembly, assemble, in_turn
from tcgen.notation.nodes import Selection


def write_selected(passes: Passes) -> None:
    """Where the loops follow all the levels."""
    last = len(passes.stage.target.subscripts) - 1
    passes.start_threads()
    assemble(passes, selecting(passes, Assembly(last, in_turn)))


def selecting(passes: Passes, whole: Assembly, unsorted: cn.Expr = c.NULL) -> Assembly:
    """`whole`, for only the largest values of each fiber. `unsorted` lists coordinates that come in any order."""
    target = passes.stage.target
    assert isinstance(target, Selection) and MOST_PARTS.helper
    kind = f"tcgen_selection_{c.type_suffix(target.type)}"
    settings = (("name", kind), ("type", c.type_name(target.type)), ("is_float", target.type.kind == "f"))
    helper = cn.Helper("selection", settings, (MOST_PARTS.helper,))
    selections, selection = cn.Var("selections", f"{kind} *", helper), cn.Var("selection", kind, helper)

    def operation(name: str, *arguments: cn.Expr) -> cn.Call:
        return cn.Call(f"{kind}_{name}", (cn.Unary("&", selection), *arguments), helper)

    def select(appender: Appender, scope: Scope, span: Span | None) -> None:
        most = scope.named("most", scope.subscripts.part(target.count))
        scope.emit(cn.Evaluate(operation("begin")))
        whole.last_level(replace(appender, is_counting=False, offer=partial(operation, "offer", most)), scope, span)
        size = scope.frame.size(target.tensor.shape[-1]) if target.gaps_compete else c.ZERO
        scope.emit(c.increment(appender.counter, operation("finish", most, size, unsorted)))

    def copy(appender: Appender, scope: Scope) -> None:
        inner, entry = scope.nested(), cn.Var("entry", f"{kind}_entry", helper)
        inner.emit(cn.Declare(entry, operation("take")))
        appender.append(inner, cn.Member(entry, "value"), cn.Member(entry, "at"))
        scope.emit(cn.For(cn.Var("at"), c.ZERO, scope.declare("count", operation("next")), tuple(inner.block)))

    def last_level(appender: Appender, scope: Scope, span: Span | None) -> None:
        return select(appender, scope, span) if appender.is_counting else copy(appender, scope)

    def around(scope: Scope, loops: Callable[[], None]) -> None:
        scope.emit(cn.Declare(selection, cn.Load(selections, passes.part)))
        whole.around(scope, loops)
        scope.emit(cn.Assign(cn.Load(selections, passes.part), selection))

    passes.emit(*passes.memory.allocation(selections, MOST_PARTS, zeroed=True))
    passes.memory.own(selections, cn.Call(f"{kind}_free", (selections,), helper))
    failure = passes.memory.failure(cn.Call(f"{kind}_failed", (selections,), helper))
    return Assembly(whole.first_unordered, last_level, around, (*whole.after_each, failure))
