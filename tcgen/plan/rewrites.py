"""Other ways to compute an expression, for the planner to price: each sets one part aside in a temporary."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tcgen.notation import build
from tcgen.notation.nodes import Call, Expr, Index, Reduce, replaced, substituted
from tcgen.notation.operators import OPERATORS, REDUCERS
from tcgen.plan.expansions import likely_children, likely_nodes
from tcgen.plan.products import Contraction

SHORT_PRODUCT = 5  # factors
COSTLY = 4  # an operator of this cost or more is worth computing once and keeping


class Split(NamedTuple):
    part: Expr
    rest: Callable[[Expr], Expr]  # the whole, given what stands for the part


def splits(value: Expr, free: frozenset[Index]) -> Iterator[Split]:
    """Parts of `value` that could be computed beforehand. `free` has the indices of the target."""

    def whole_node(node: Expr) -> Split:
        return Split(node, lambda temporary: replaced(value, {node: temporary}))

    def group(node: Expr, whole: Contraction, part: Contraction) -> Split:
        return Split(part.expr, lambda temporary: replaced(value, {node: whole.replacing(part, temporary).expr}))

    def visit(node: Expr, around: frozenset[Index]) -> Iterator[Split]:
        whole = Contraction.of(node)
        if whole.indices and node is not value:
            yield whole_node(node)
        for part in _groups(whole):
            if len(part.factors) < len(whole.factors) or len(part.indices) < len(whole.indices):
                yield group(node, whole, part)
        if whole.indices:
            # A denominator d has become the factor 1/d, which is no node of `value`.
            parts = [
                part for factor in whole.factors for part in ([factor] if factor in node.nodes else factor.children)
            ]
            for inner in dict.fromkeys(parts):
                if inner in node.nodes:
                    yield from visit(inner, around | set(whole.indices))
            return
        if isinstance(node, Call) and OPERATORS[node.operator].cost >= COSTLY and node.free and node.free < around:
            yield whole_node(node)
        for child in dict.fromkeys(likely_children(node)):
            yield from visit(child, around)

    return visit(value, free)


def _groups(whole: Contraction) -> list[Contraction]:
    """The factors around each reduced index; and in a short product, all but one of them."""
    if REDUCERS[whole.reducer].locates or not REDUCERS[whole.reducer].regroups(whole.factors[0].type):
        return []
    index_sets = [[index] for index in whole.indices]
    if len(whole.factors) <= SHORT_PRODUCT:
        index_sets += [[index for index in whole.indices if index not in factor.free] for factor in whole.factors]
    return list(dict.fromkeys(whole.around(indices) for indices in index_sets if indices))


def scalar_reduction(value: Expr) -> Reduce | None:
    """An outermost reduction to a scalar, other than `value` itself. In a stage of its own it can use every thread."""
    totals = (node for node in likely_nodes(value) if isinstance(node, Reduce) and not node.free)
    return next((node for node in totals if node is not value), None)


def with_long_way_gated(node: Expr) -> Expr:
    """The long way to a scalar as a sum that has no terms unless it is needed, and so can be a stage of its own."""
    match node:
        case Call("fallback", (trusted, short, long)) if not node.free and (whole := Contraction.of(long)).indices:
            doubt = build.call("unlikely", build.pruned(build.call("logical_not", trusted), False))
            terms = build.masked(doubt, whole.body, REDUCERS[whole.reducer].identity(node.type))
            return build.call("where", trusted, short, substituted(Reduce(whole.reducer, whole.indices, terms), {}))
    return node
