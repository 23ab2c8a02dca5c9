"""Rewrites reductions so that they skip their gaps, and account for all of them at once."""

from tcgen.notation import build
from tcgen.notation.nodes import Call, Expr, Index, Literal, Reduce, Size, substituted, transformed
from tcgen.notation.operators import OPERATORS, REDUCERS, folded
from tcgen.notation.sparsity import annihilates, fill_of, has_fill, is_sparse
from tcgen.plan.patterns import pattern_of
from tcgen.plan.products import reduction
from tcgen.storage.dtypes import BOOL, FLOAT64, INT64

_FAR_INSIDE = 10_000  # a depth for new reductions that no index around them has


def with_gaps_skipped(expr: Expr) -> Expr:
    """Afterwards the body of every reduction is either stored everywhere, or worth the identity in its gaps."""
    return substituted(transformed(transformed(expr, _pruned_early), _skipping), {})


def with_false_skipped(expr: Expr) -> Expr:
    """A dense target cannot tell a false value from a gap, so a search may skip what any of its terms rules out."""
    match expr:
        case Reduce("any") | Call("logical_and") if expr.reductions and any(map(is_sparse, expr.accesses)):
            return build.pruned(expr, False)
    return expr


def _pruned_early(node: Expr) -> Expr:
    """Drops entries before they are reduced, where the outcome is the same: `any` is true only if some term is."""
    match node:
        case Call("pruned", (Reduce(name, indices, body) as whole, Literal(fill))) if not whole.locates:
            if not REDUCERS[name].repeated and fill == REDUCERS[name].identity(body.type):
                return Reduce(name, indices, _pruned_early(build.pruned(body, fill)))
        case Call("pruned", (Call("logical_and", sides), Literal(False))):
            return build.chain("logical_and", (_pruned_early(build.pruned(side, False)) for side in sides))
        case Call("pruned", (Call("stored") as pattern, Literal(False))):
            return pattern
    return node


def _skipping(node: Expr) -> Expr:
    if not isinstance(node, Reduce) or node.locates:
        return node
    reducer, dtype = REDUCERS[node.reducer], node.body.type
    identity = reducer.identity(dtype)
    body = _absorbing(node.body, node.reducer) if reducer.needs_elements else node.body
    found = _gap(body, frozenset(node.indices))
    if has_fill(body, identity) and (found is None or isinstance(found[1], Literal)):
        skipping = Reduce(node.reducer, node.indices, body)
        return build.dense(skipping) if fill_of(node) is None else skipping
    if found is None:
        return node
    pattern, gap = found
    visited: Expr = build.literal(identity, dtype)
    count: Expr = build.literal(0, INT64)
    if not isinstance(pattern, Literal):  # or else nothing in the body depends on the indices
        visited = reduction(node.reducer, node.indices, build.masked(pattern, body, identity))
        count = reduction("sum", node.indices, build.cast(pattern, INT64))
    # Sizes multiply past 64 bits. Integer results wrap in any case; for others a float is near enough.
    counted_as = dtype if dtype.kind in "iu" and reducer.repeated else FLOAT64
    size = build.chain("multiply", (build.cast(Size(index), counted_as) for index in node.indices))
    gaps = build.call("subtract", size, build.cast(count, counted_as))
    effect = build.call(reducer.repeated, gap, build.cast(gaps, dtype)) if reducer.repeated else gap
    any_gap = build.call("not_equal", gaps, build.literal(0, counted_as), dtype=BOOL)
    total = build.call(reducer.operator, visited, build.call("where", any_gap, effect, build.literal(identity, dtype)))
    if (fill := fill_of(node)) is None:
        return build.dense(total)
    return build.masked(build.pruned(count, 0) if isinstance(gap, Literal) else pattern_of(node), total, fill)


def _gap(expr: Expr, indices: frozenset[Index]) -> tuple[Expr, Expr] | None:
    """A pattern, and a value free of `indices` that `expr` has wherever the pattern is unstored."""
    if expr.free.isdisjoint(indices):
        return Literal(False, BOOL), expr
    is_plain = isinstance(expr, Call) and not annihilates(expr) and expr.operator not in ("masked", "stored", "pruned")
    if not is_plain or not isinstance(expr, Call):
        return None if (fill := fill_of(expr)) is None else (pattern_of(expr), Literal(fill, expr.type))
    parts = [part for argument in expr.arguments if (part := _gap(argument, indices))]
    if len(parts) < len(expr.arguments):
        return None
    patterns = dict.fromkeys(pattern for pattern, _ in parts if not isinstance(pattern, Literal))
    gap = build.call(expr.operator, *(value for _, value in parts), dtype=expr.type)
    return (build.chain("logical_or", patterns), gap) if patterns else None


def _absorbing(expr: Expr, reducer: str) -> Expr:
    """Lets an infinite fill value swallow the other side, as in `min(j, A(i,j) + x(j))`.

    `inf + x` is `inf` unless x is NaN or `-inf`. One pass over x looks for such values, and only if it finds one
    are the gaps of the infinite side visited.
    """
    if not isinstance(expr, Call) or not OPERATORS[expr.operator].c or len(expr.arguments) != 2 or expr.type == BOOL:
        return expr
    call, fill = expr.rebuilt(lambda argument: _absorbing(argument, reducer)), REDUCERS[reducer].identity(expr.type)
    if not isinstance(call, Call) or any(argument.type != call.type for argument in call.arguments):
        return call
    needs = []
    for n, (side, other) in enumerate([call.arguments, call.arguments[::-1]]):
        order = 1 if n == 0 else -1
        swallows = folded(call.operator, [fill, 1][::order], [call.type] * 2, call.type) == fill
        one_pass = any(other.free <= access.free for access in other.accesses)
        if is_sparse(side) and has_fill(side, fill) and swallows and one_pass:
            infinity = build.literal(fill, call.type)
            outcomes = build.call(call.operator, *[infinity, other][::order])
            extreme = substituted(reduction(reducer, tuple(sorted(other.free)), outcomes), {}, _FAR_INSIDE)
            unlikely = build.call(
                "unlikely", build.pruned(build.call("not_equal", extreme, infinity, dtype=BOOL), False)
            )
            needs.append(build.call("logical_or", pattern_of(side), unlikely))
    return build.masked(build.chain("logical_and", needs), call, fill) if needs else call
