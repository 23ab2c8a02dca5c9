"""Lowers expressions. Each gives its value, and the condition under which it is stored."""

from collections.abc import Sequence
from dataclasses import replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.dtypes import BOOL, DType
from tcgen.lower.arithmetic import accumulation, accumulator_type, applied, converted, identity_of, picked
from tcgen.lower.limits import limited
from tcgen.lower.loops import lower_loop
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.traversal import Body
from tcgen.lower.whole_blocks import in_two_versions, undecided
from tcgen.nest.nodes import Loop, Range
from tcgen.notation.conditions import Limit
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Literal, Reduce, Size
from tcgen.notation.operators import REDUCERS
from tcgen.notation.sparsity import annihilates, fill_of, sparsity
from tcgen.plan.expansions import likely_children
from tcgen.plan.patterns import is_stored_by_value


def run_nest(scope: Scope, loops: Sequence[Loop], body: Body, span: Span | None = None) -> None:
    """Lowers `loops` around `body`, each after what it does not change. `span` is for the first."""
    if not loops:
        return body(scope)
    span = span or scope.team.cut.get(loops[0].index)
    loop, whole = loops[0], span or (c.ZERO, scope.frame.size(loops[0].index.dimension))
    _hoist(scope, loop.domain)
    if conditions := undecided(scope, loops, lambda term: evaluate(scope, term).total):
        return in_two_versions(scope, conditions, lambda inner: run_nest(inner, loops, body, span))
    limits = [limit for one in loop.ranges if not scope.whole.get(one) for limit in one.limits]

    def within(limits: Sequence[Limit]) -> Span:
        return limited(scope, loop.index, whole, limits, lambda term: evaluate(scope, term).total)

    ranges = {atom: within(atom.limits) for atom in loop.lattice.atoms if isinstance(atom, Range)}
    span = within(limits) if limits else span

    def lower(scope: Scope, loop: Loop, span: Span | None) -> None:
        lower_loop(scope, loop, lambda inner: run_nest(inner, loops[1:], body), span, ranges)

    if not loop.interior or all(form in scope.plain for form, _ in loop.interior.plain):
        return lower(scope, loop, span)
    first, end = span = span or whole
    middle = limited(scope, loop.index, span, loop.interior.limits, lambda term: evaluate(scope, term).total)
    interior, edge = scope.nested(), replace(loop, form=None)
    interior.plain = {**scope.plain, **dict(loop.interior.plain)}
    lower(interior, loop, middle)
    if middle[0] != first:
        lower(scope, edge, (first, middle[0]))
    scope.emit(cn.Comment(f"The interior of {loop.index.name}, where no subscript meets a boundary."))
    scope.emit(cn.Scope(tuple(interior.block)))
    return lower(scope, edge, (middle[1], end)) if middle[1] != end else None


def _hoist(scope: Scope, expr: Expr) -> None:
    if expr in scope.values or not expr.children:
        return
    if not expr.free <= scope.bound.keys():
        for child in likely_children(expr):
            _hoist(scope, child)
        return
    value = evaluate(scope, expr)
    total = scope.named(
        "factor" if isinstance(expr, Call) and expr.operator == "multiply" else "value",
        value.total,
        c.type_name(expr.type),
    )
    scope.values[expr] = Value(total, scope.named("stored", value.present, "bool"), total)


def evaluate(scope: Scope, expr: Expr) -> Value:
    """All the free indices of `expr` are bound."""
    match expr:
        case _ if expr in scope.values:
            value = scope.values[expr]
        case Coordinate(form):
            value = _everywhere(scope.coordinate(form))
        case Size(index):
            value = _everywhere(scope.frame.size(index.dimension))
        case _ if isinstance(expr, Literal) or scope.may_be_stored(expr) == c.FALSE:
            return _unstored(expr)
        case Access():
            value = _read(scope, expr)
        case Reduce():
            value = scope.values[expr] = _located(scope, expr) if expr.locates else _reduced(scope, expr)
        case Call("fallback"):
            value = scope.values[expr] = _short_or_long(scope, expr)
        case Call():
            value = _guarded_call(scope, expr)
    present = scope.known(value.present)
    return (
        _unstored(expr)
        if present == c.FALSE
        else Value(value.stored, present, value.stored if present == c.TRUE else value.total)
    )


def _everywhere(value: cn.Expr) -> Value:
    return Value(value, c.TRUE, value)


def _fill(expr: Expr) -> cn.Expr:
    fill = fill_of(expr)
    return c.number(0 if fill is None else fill, expr.type)


def _unstored(expr: Expr) -> Value:
    return Value(_fill(expr), c.FALSE, _fill(expr))


def _read(scope: Scope, access: Access) -> Value:
    cursor, values = scope.cursor(access), scope.frame.arrays(access.tensor).values
    element = cn.Load(values, cursor.position) if values.type.endswith("*") else values
    if not access.tensor.sparse_depth:
        return _everywhere(scope.subscripts.or_fill(access, element))
    present = scope.known(cursor.present)
    is_branch_free = cursor.is_readable and access.type.kind == "f" and not scope.frame.plan.portable
    if is_branch_free and access.tensor.sparse_depth == len(access.subscripts) and present != c.TRUE:
        return Value(element, present, picked(present, element, _fill(access), access.type))
    return Value(element, present, c.select(present, element, _fill(access)))


def _guarded_call(scope: Scope, call: Call) -> Value:
    """A reduction among the arguments runs only where the call may be stored."""
    if not annihilates(call) or all(node in scope.values for node in call.reductions):
        return _call(scope, call)
    for argument in call.arguments:
        if not argument.reductions and is_stored_by_value(argument):
            _hoist(scope, argument)
    if (condition := scope.may_be_stored(call)) == c.TRUE:
        return _call(scope, call)
    total, present = (
        scope.declare("term", _fill(call), c.type_name(call.type)),
        scope.declare("stored", c.FALSE, "bool"),
    )
    with scope.branch(condition) as inner:
        value = _call(inner, call)
        inner.emit(cn.Assign(total, value.total), cn.Assign(present, value.present))
    scope.values[call] = Value(total, present, total)
    return scope.values[call]


def _short_or_long(scope: Scope, call: Call) -> Value:
    trusted, short, long = call.arguments
    total = scope.declare("value", evaluate(scope, short).total, c.type_name(call.type))
    with scope.branch(c.negation(evaluate(scope, trusted).total)) as inner:
        inner.emit(cn.Comment("The short way is in doubt here, so take the terms as they were written."))
        inner.emit(cn.Assign(total, evaluate(inner, long).total))
    return _everywhere(total)


def _call(scope: Scope, call: Call) -> Value:
    values = {argument: evaluate(scope, argument) for argument in call.arguments}
    clauses, first = sparsity(call).clauses, values[call.arguments[0]]
    present = scope.known(
        c.all_of(scope.known(c.any_of(values[child].present for child in clause)) for clause in clauses)
    )
    match call.operator:
        case "stored":
            return Value(c.TRUE, present, present)
        case "dense":
            return _everywhere(first.total)
        case "unlikely":
            return first
        case "masked":
            with_pattern = scope.nested()
            with_pattern.assume(present)
            value = values[call.arguments[1]]
            result = value.stored if with_pattern.known(value.present) == c.TRUE else value.total
        case "pruned":
            result = scope.named("value", first.total, c.type_name(call.type))
            present = c.all_of([present, _differs(result, call)])
            return Value(c.TRUE if call.type == BOOL and not fill_of(call) else result, present, result)
        case _ if annihilates(call):
            result = _operation(
                call, [values[a].stored if (a,) in clauses else values[a].total for a in call.arguments]
            )
        case _:
            kept = _without_zero_terms(call, values)
            result = kept or _operation(call, [values[argument].total for argument in call.arguments])
            return Value(result, present, result)
    return Value(result, present, c.select(present, result, _fill(call)))


def _operation(call: Call, arguments: list[cn.Expr]) -> cn.Expr:
    source = call.arguments[-1].type
    if call.operator == "cast":
        return converted(arguments[0], source, call.type)
    return applied(call.operator, source, *arguments, result=call.type)


def _without_zero_terms(call: Call, values: dict[Expr, Value]) -> cn.Expr | None:
    """`a + b` where b is an unstored zero is a."""
    for kept, dropped in {"add": [(0, 1), (1, 0)], "subtract": [(0, 1)]}.get(call.operator, []):
        if values[call.arguments[dropped]].present == c.FALSE and fill_of(call.arguments[dropped]) == 0:
            return values[call.arguments[kept]].total
    return None


def _differs(value: cn.Expr, expr: Expr) -> cn.Expr:
    """Whether `value` is not the fill value of `expr`."""
    fill = fill_of(expr)
    if expr.type == BOOL:
        return c.negation(value) if fill else value
    if fill != fill:
        return c.negation(applied("isnan", expr.type, value, result=BOOL))
    return applied("not_equal", expr.type, value, _fill(expr), result=BOOL)


def _reduced(scope: Scope, node: Reduce) -> Value:
    total, present, _ = accumulated(scope, node)
    total = converted(total, _total_type(scope, node), node.type)
    return Value(total, present, total)


def _total_type(scope: Scope, node: Reduce) -> DType:
    return node.type if scope.reductions[node].is_short else accumulator_type(node.reducer, node.type)


def accumulated(scope: Scope, node: Reduce, span: Span | None = None) -> Value:
    """In the type of its accumulator. The gaps of the body are worth the identity, so only what is stored counts."""
    body, final, dtype = node.body, REDUCERS[node.reducer].final, _total_type(scope, node)
    total = scope.declare(
        f"{node.reducer}_{node.indices[0].name}", identity_of(node.reducer, dtype), c.type_name(dtype)
    )
    found = scope.declare(f"met_{node.indices[0].name}", c.FALSE, "bool")

    def use(inner: Scope) -> None:
        if isinstance(body, Reduce) and body.reducer == node.reducer and body not in inner.values:
            value, present, _ = accumulated(inner, body)
            value = converted(value, _total_type(inner, body), dtype)
            is_added: cn.Expr = c.TRUE  # having met nothing it is the identity, which is cheaper to add than to ask
        else:
            value, present, _ = evaluate(inner, body)
            value, is_added = converted(value, node.type, dtype), present
        with inner.branch(present) as where_stored:
            where_stored.emit(cn.Assign(found, c.TRUE))
        with inner.branch(is_added) as adding:
            adding.emit(accumulation(node.reducer, dtype, total, value))
            if final is not None:
                adding.emit(cn.If(total if final else c.negation(total), (cn.Break(),)))

    run_nest(scope, scope.reductions[node].loops, use, span)
    return Value(total, c.TRUE if fill_of(node) is None else found, total)


def _located(scope: Scope, node: Reduce) -> Value:
    """argmin and argmax. Of all the gaps only the first can win, and it is found on the way."""
    dtype, index = node.body.type, node.indices[0]
    best = scope.declare("best", identity_of(node.reducer, dtype), c.type_name(dtype))
    at, gap = scope.declare(f"{node.reducer}_{index.name}", c.integer(-1)), scope.declare("first_gap", c.ZERO)

    def beats(value: cn.Expr, other: cn.Expr) -> cn.Expr:
        nan, other_nan = (
            applied("isnan", dtype, x, result=BOOL) if dtype.kind in "fc" else c.FALSE for x in (value, other)
        )
        better = applied(REDUCERS[node.reducer].operator, dtype, value, other, result=BOOL)
        return c.all_of([c.negation(other_nan), c.any_of([nan, better])])

    def use(outer: Scope) -> None:
        term = evaluate(outer, node.body)
        with outer.branch(term.present) as inner:
            value, here = inner.named("value", term.stored, best.type), inner.bound[index]
            # Most values lose, and one comparison shows it.
            may_win = c.negation(applied(REDUCERS[node.reducer].operator, dtype, best, value, result=BOOL))
            wins = c.all_of([may_win, c.any_of([c.less(at, c.ZERO), beats(value, best)])])
            inner.emit(cn.If(wins, (cn.Assign(best, value), cn.Assign(at, here))))
            inner.emit(c.increment(gap, c.equal(gap, here)))

    run_nest(scope, scope.reductions[node].loops, use)
    if fill_of(node.body) is not None:
        fill = _fill(node.body)
        wins = c.any_of(
            [c.less(at, c.ZERO), beats(fill, best), c.all_of([c.negation(beats(best, fill)), c.less(gap, at)])]
        )
        scope.emit(cn.If(c.all_of([c.less(gap, scope.frame.size(index.dimension)), wins]), (cn.Assign(at, gap),)))
    return _everywhere(at)
