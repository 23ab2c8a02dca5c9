"""A sparse target whose entries each read one element of each operand, at places that are known already."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import picked
from tcgen.lower.fibers import advance
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Value
from tcgen.lower.values import evaluate
from tcgen.lower.writers.refill import allocate_on_pattern
from tcgen.plan.layouts import Places


def write_from_places(passes: Passes, places: Places) -> None:
    """No branch depends on the patterns: an access that has no element reads its first, and drops that."""
    frame, tensor, scope = passes.frame, passes.stage.target.tensor, Scope(passes.team)
    allocate_on_pattern(passes)
    passes.start_threads()
    span = passes.even_span(scope, frame.count(tensor, len(tensor.shape) - 1))
    at, inner = cn.Var("at"), scope.nested()
    for access, table in places.tables:
        name, values = frame.name_of(access.tensor), frame.arrays(access.tensor).values
        place = inner.declare(f"{name}_p", cn.Load(frame.arrays(table).values, at))
        element = inner.declare(name, cn.Load(values, c.highest([place, c.ZERO])), c.type_name(access.type))
        present = cn.Binary(">=", place, c.ZERO) if access.tensor.sparse_depth else c.TRUE
        fill = c.number(access.tensor.fill, access.type)
        is_branch_free = access.type.kind == "f" and present != c.TRUE
        total = picked(present, element, fill, access.type) if is_branch_free else c.select(present, element, fill)
        inner.values[access] = Value(element, present, total)
    for access in passes.stage.value.accesses:
        if not access.subscripts:
            advance(inner, access)
    inner.emit(cn.Assign(cn.Load(frame.arrays(tensor).values, at), evaluate(inner, passes.stage.value).total))
    scope.emit(cn.For(at, *span, tuple(inner.block)))
    passes.launch(passes.functions.outlined(f"refill_{passes.name}", scope.block))
