"""Rewrites reductions so that they skip their gaps, and account for all of them at once."""

from collections.abc import Callable, Collection

import numpy as np

from tcgen.dtypes import BOOL, FLOAT64, INT64
from tcgen.notation import build
from tcgen.notation.nodes import FAR_INSIDE, Access, Call, Expr, Index, Literal, Reduce, Size, substituted, transformed
from tcgen.notation.operators import OPERATORS, REDUCERS, folded
from tcgen.notation.sparsity import annihilates, fill_of, has_fill, is_sparse
from tcgen.plan.patterns import pattern_of
from tcgen.plan.products import reduction

_NOWHERE = Literal(False, BOOL)


def with_gaps_skipped(
    expr: Expr,
    fixed: frozenset[Index] = frozenset(),
    finite: Collection[str] = (),
    is_spared: Callable[[Reduce], bool] = lambda node: False,
) -> Expr:
    """Afterwards the body of every reduction is either stored everywhere, or worth the identity in its gaps.

    No check of its own runs over an index that is `fixed`. A reduction that is spared has a shorter way, and stays.
    """

    def skipping(node: Expr) -> Expr:
        return _skipping(node, fixed, finite, is_spared) if isinstance(node, Reduce) and not node.locates else node

    return substituted(transformed(transformed(expr, _pruned_early), skipping), {})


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


def _skipping(
    node: Reduce, fixed: frozenset[Index], finite: Collection[str], is_spared: Callable[[Reduce], bool]
) -> Expr:
    reducer, dtype = REDUCERS[node.reducer], node.body.type
    identity = reducer.identity(dtype)
    body = _absorbing(node.body, node.reducer, fixed, finite) if reducer.needs_elements else node.body
    pattern, gap = gap_of(body, frozenset(node.indices))
    is_constant = gap.free.isdisjoint(node.indices)
    if has_fill(body, identity) and (not is_constant or isinstance(gap, Literal)):
        skipping = Reduce(node.reducer, node.indices, body)
        return build.dense(skipping) if fill_of(node) is None else skipping
    if not is_constant or is_spared(node):
        return node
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
    if not reducer.regroups(dtype):
        total = build.fallback(_stays_in_range(visited, gap, build.cast(gaps, dtype)), total, node)
    if (fill := fill_of(node)) is None:
        return build.dense(total)
    return build.masked(build.pruned(count, 0) if isinstance(gap, Literal) else pattern_of(node), total, fill)


def _stays_in_range(stored: Expr, gap: Expr, gaps: Expr) -> Expr:
    """Whether `stored * gap ** gaps` overflows or underflows only where a product taken in order would."""
    limits = np.finfo(gap.type)

    def is_normal(value: Expr) -> Expr:
        size, bounds = build.call("abs", value, dtype=limits.dtype), (limits.tiny, limits.max)
        least, most = (build.literal(float(bound), limits.dtype) for bound in bounds)
        within = (build.call("less_equal", *pair, dtype=BOOL) for pair in ((least, size), (size, most)))
        return build.chain("logical_and", within)

    # If even a quarter of the gaps leave the range, no normal number brings their product back.
    size = build.cast(build.call("abs", gap, dtype=limits.dtype), gap.type)
    quarter = build.call("power", size, build.call("multiply", gaps, build.literal(0.25, gap.type)))
    is_decided = build.call("logical_not", is_normal(quarter))
    effect_is_right = build.call("logical_or", is_normal(build.call("power", gap, gaps)), is_decided)
    return build.call("logical_and", is_normal(stored), effect_is_right)


def gap_of(expr: Expr, indices: frozenset[Index]) -> tuple[Expr, Expr]:
    """A pattern that varies with `indices`, or false; and what `expr` is worth wherever that is unstored."""
    if expr.free.isdisjoint(indices):
        return _NOWHERE, expr
    if not isinstance(expr, Call) or annihilates(expr) or expr.operator in ("masked", "stored", "pruned", "fallback"):
        return (_NOWHERE, expr) if (fill := fill_of(expr)) is None else (pattern_of(expr), Literal(fill, expr.type))
    patterns, gaps = zip(*(gap_of(argument, indices) for argument in expr.arguments))
    if not (varying := dict.fromkeys(pattern for pattern in patterns if not isinstance(pattern, Literal))):
        return _NOWHERE, expr
    if expr.operator == "where" and isinstance(gaps[0], Literal):
        gap = gaps[1] if gaps[0].value else gaps[2]
    else:
        gap = build.call(expr.operator, *gaps, dtype=expr.type)
    return build.chain("logical_or", varying), gap


def _absorbing(expr: Expr, reducer: str, fixed: frozenset[Index], finite: Collection[str]) -> Expr:
    """Lets an infinite fill value swallow the other side, as in `min(j, A(i,j) + x(j))`.

    `inf + x` is `inf` unless x is NaN or `-inf`. One pass over x looks for such values, and only if it finds one
    are the gaps of the infinite side visited. That pass would be all the work of a step from a frontier, and so a
    graph that is known to be `finite` goes without it.
    """
    if not isinstance(expr, Call) or not OPERATORS[expr.operator].c or len(expr.arguments) != 2 or expr.type == BOOL:
        return expr
    call = expr.rebuilt(lambda argument: _absorbing(argument, reducer, fixed, finite))
    fill = REDUCERS[reducer].identity(expr.type)
    if not isinstance(call, Call) or any(argument.type != call.type for argument in call.arguments):
        return call
    needs = []
    for n, (side, other) in enumerate([call.arguments, call.arguments[::-1]]):
        order = 1 if n == 0 else -1
        swallows = folded(call.operator, [fill, 1][::order], [call.type] * 2, call.type) == fill
        one_pass = any(other.free <= access.free for access in other.accesses)
        if not (is_sparse(side) and has_fill(side, fill) and swallows):
            continue
        is_finite = isinstance(other, Access) and other.tensor.name in finite and other.tensor.fill == fill
        if is_finite and side.free < other.free and call.operator == "add":
            needs.append(pattern_of(side))
        elif one_pass:
            infinity = build.literal(fill, call.type)
            outcomes = build.call(call.operator, *[infinity, other][::order])
            extreme = substituted(reduction(reducer, tuple(sorted(other.free - fixed)), outcomes), {}, FAR_INSIDE)
            unlikely = build.call(
                "unlikely", build.pruned(build.call("not_equal", extreme, infinity, dtype=BOOL), False)
            )
            needs.append(build.call("logical_or", pattern_of(side), unlikely))
    return build.masked(build.chain("logical_and", needs), call, fill) if needs else call
