"""Other ways to compute an expression, for the planner to price: each sets one part aside in a temporary."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tcgen.notation import build
from tcgen.notation.conditions import is_condition
from tcgen.notation.nodes import Call, Expr, Index, Reduce, replaced, substituted
from tcgen.notation.operators import OPERATORS, REDUCERS
from tcgen.notation.sparsity import is_sparse
from tcgen.plan.contractions import first_steps
from tcgen.plan.expansions import likely_children, likely_nodes
from tcgen.plan.products import Contraction
from tcgen.plan.statistics import Statistics

EXHAUSTED = 3  # factors, up to which the groups around the indices are all that there is to try
SHORT_PRODUCT = 5  # factors
WIDE_MERGE = 8  # sparse operands, beyond which the code for a merge grows faster than its use
COSTLY = 4  # an operator of this cost or more is worth computing once and keeping


class Split(NamedTuple):
    part: Expr
    rest: Callable[[Expr], Expr]  # the whole, given what stands for the part
    is_likeliest: bool = False  # it is on the way to the best order of a long contraction


def splits(value: Expr, free: frozenset[Index], statistics: Statistics) -> Iterator[Split]:
    """Parts of `value` that could be computed beforehand. `free` has the indices of the target."""

    def whole_node(node: Expr) -> Split:
        return Split(node, lambda temporary: replaced(value, {node: temporary}))

    def group(node: Expr, whole: Contraction, part: Contraction, is_likeliest: bool) -> Split:
        def rest(temporary: Expr) -> Expr:
            return replaced(value, {node: whole.replacing(part, temporary).expr})

        return Split(part.expr, rest, is_likeliest)

    def visit(node: Expr, around: frozenset[Index]) -> Iterator[Split]:
        if (node, around) in seen:  # a gradient has one subtree in many places
            return
        seen.add((node, around))
        whole = Contraction.of(node)
        if whole.indices and node is not value:
            yield whole_node(node)
        ordered = first_steps(whole, statistics) if len(whole.factors) > EXHAUSTED and whole.indices else []
        for part in dict.fromkeys([*ordered, *_groups(whole)]):
            if len(part.factors) < len(whole.factors) or len(part.indices) < len(whole.indices):
                yield group(node, whole, part, part in ordered)
        if whole.indices:
            # A denominator d has become the factor 1/d, which is no node of `value`.
            parts = [
                part for factor in whole.factors for part in ([factor] if factor in node.nodes else factor.children)
            ]
            for inner in dict.fromkeys(parts):
                if inner in node.nodes:
                    yield from visit(inner, around | set(whole.indices))
            return
        if is_costly(node) and node.free and node.free < around and node not in in_conditions:
            yield whole_node(node)
        for child in dict.fromkeys(likely_children(node)):
            yield from visit(child, around)

    seen: set[tuple[Expr, frozenset[Index]]] = set()
    # With a temporary in it, a condition would be taken for a test of values, and its pattern would change.
    in_conditions = {part for node in value.nodes if is_condition(node) for part in node.nodes}
    return visit(value, free)


def is_costly(node: Expr) -> bool:
    return isinstance(node, Call) and OPERATORS[node.operator].cost >= COSTLY


def _groups(whole: Contraction) -> list[Contraction]:
    """In a short product, the factors around each reduced index, and all but one of them."""
    reducer = REDUCERS[whole.reducer]
    if reducer.locates or not reducer.regroups(whole.factors[0].type) or len(whole.factors) > SHORT_PRODUCT:
        return []
    index_sets = [[index] for index in whole.indices]
    index_sets += [[index for index in whole.indices if index not in factor.free] for factor in whole.factors]
    return list(dict.fromkeys(whole.around(indices) for indices in index_sets if indices))


def narrower_merge(value: Expr) -> Expr | None:
    """The largest elementwise part with few enough sparse operands, if one loop would have to merge too many."""

    def merged(node: Expr) -> int:
        is_elementwise = not node.reductions and any(access.free == node.free for access in node.accesses)
        sparse = [access for access in node.accesses if access.tensor.sparse_depth]
        is_no_larger = is_sparse(node) or any(a.free == node.free and not is_sparse(a) for a in node.accesses)
        return len(sparse) if is_elementwise and is_no_larger and all(a.free == node.free for a in sparse) else 0

    if len(value.accesses) <= WIDE_MERGE:
        return None
    widest = next((node for node in likely_nodes(value) if merged(node) > WIDE_MERGE), None)
    parts = (node for node in widest.nodes if 1 < merged(node) <= WIDE_MERGE) if widest else ()
    return next(iter(parts), None)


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
