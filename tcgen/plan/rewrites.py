"""Other ways to compute an expression, for the planner to price: each sets one part aside in a temporary."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tcgen.notation import build
from tcgen.notation.nodes import Call, Expr, Index, Reduce, occurrences, replaced
from tcgen.notation.operators import OPERATORS, REDUCERS
from tcgen.notation.sparsity import fill_of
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
        for child in dict.fromkeys(node.children):
            yield from visit(child, around)

    return visit(value, free)


def _groups(whole: Contraction) -> list[Contraction]:
    """The factors around each reduced index; and in a short product, all but one of them."""
    if REDUCERS[whole.reducer].locates:
        return []
    index_sets = [[index] for index in whole.indices]
    if len(whole.factors) <= SHORT_PRODUCT:
        index_sets += [[index for index in whole.indices if index not in factor.free] for factor in whole.factors]
    return list(dict.fromkeys(whole.around(indices) for indices in index_sets if indices))


def scalar_reduction(value: Expr) -> Reduce | None:
    """An outermost reduction to a scalar, other than `value` itself. In a stage of its own it can use every thread."""
    return next((node for node in value.reductions if not node.free and node is not value), None)


def distributed(value: Expr) -> Expr | None:
    """`value` with one sum taken term by term, where the terms added up first would be dense.

    This keeps `(A(i,j) + u(i) * v(j)) * x(j)` linear. A squared difference is left alone: expanded, it would cancel.
    """
    for node in value.nodes:
        whole = Contraction.of(node)
        for factor in whole.factors if whole.reducer == "sum" and whole.indices else ():
            if not (isinstance(factor, Call) and factor.operator in ("add", "subtract") and len(factor.free) > 1):
                continue
            if fill_of(factor) is None and sum(other is factor for other in occurrences(node)) == 1:
                others = tuple(other for other in whole.factors if other is not factor)
                terms = [replace(whole, factors=(*others, term)).expr for term in factor.arguments]
                return replaced(value, {node: build.call(factor.operator, *terms)})
    return None
