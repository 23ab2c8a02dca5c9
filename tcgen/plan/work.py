"""How much work a stage does, as a polynomial in the sizes of its tensors.

The generated code evaluates it to decide whether threads pay, and `explain` shows it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

from tcgen.notation.conditions import Limit, solved, width
from tcgen.notation.nodes import Access, Call, Expr, Index, Reduce, Symbol
from tcgen.notation.sparsity import fold_presence
from tcgen.plan.graph import walked_level
from tcgen.plan.nodes import Count, Monomial, Polynomial, Quantity, Stage
from tcgen.plan.statistics import FIBER, Statistics


def work_of(stage: Stage, statistics: Statistics) -> Polynomial:
    """The number of times that the bodies of the innermost loops run, if entries are spread evenly."""

    def nominal(polynomial: Polynomial) -> float:
        def value(quantity: Quantity) -> float:
            if isinstance(quantity, Count):
                return math.prod(statistics.fanouts(quantity.tensor)[: quantity.level + 1])
            return statistics.size(quantity)

        return sum(math.prod(value(quantity) ** power for quantity, power in term) for term in polynomial)

    def trips(expr: Expr, bound: tuple[Index, ...], index: Index) -> Polynomial:
        everywhere: Polynomial = [((index.dimension, 1),)]

        def is_narrow(own: tuple[Limit, ...]) -> bool:
            """Whether, with the other conditions, they leave a few coordinates whatever the sizes."""
            others = (limit for node in expr.nodes if (found := solved(node, index, bound)) for limit in found.limits)
            return any((width([*own, other], math.inf) or math.inf) <= FIBER for other in others)

        def leaf(node: Expr) -> Polynomial | None:
            if isinstance(node, Access):
                level = walked_level(node, bound, index)
                return everywhere if level is None else [_fanout(node.tensor, level)]
            if (solution := solved(node, index, bound)) and is_narrow(solution.limits):
                return [()]
            return [] if isinstance(node, Call) and node.operator == "unlikely" else None

        def any_of(parts: Iterable[Polynomial]) -> Polynomial:
            terms = list(dict.fromkeys(term for part in parts for term in part))
            return everywhere if everywhere[0] in terms else terms

        return fold_presence(expr, leaf, lambda parts: min([everywhere, *parts], key=nominal), any_of)

    def nest(expr: Expr, loops: tuple[Index, ...], outer: list[tuple[Index, Polynomial]]) -> Polynomial:
        for index in loops:
            bound, runs = tuple(index for index, _ in outer), outer[-1][1] if outer else [()]
            products = [_product(a, b) for a in runs for b in trips(expr, bound, index)]
            outer = [*outer, (index, sorted(products, key=lambda term: -nominal([term]))[:4])]
        inner = [
            term for node in _outermost_reductions(expr) for term in nest(node.body, node.indices, _around(node, outer))
        ]
        runs = outer[-1][1] if outer else []
        return list(dict.fromkeys(inner + [term for term in runs if nominal([term]) * 64 > nominal(inner)]))

    return [term for part in (*stage.slices, stage) for term in nest(part.value, part.loops, [])]


def _around(node: Expr, outer: list[tuple[Index, Polynomial]]) -> list[tuple[Index, Polynomial]]:
    return outer[: max((n + 1 for n, (index, _) in enumerate(outer) if index in node.free), default=0)]


def _outermost_reductions(expr: Expr) -> list[Reduce]:
    return [expr] if isinstance(expr, Reduce) else [r for child in expr.children for r in _outermost_reductions(child)]


def _positions(tensor: Symbol, level: int) -> Monomial:
    if level < 0:
        return ()
    if tensor.levels[level].is_full:
        return _product(_positions(tensor, level - 1), ((tensor.shape[tensor.levels[level].mode], 1),))
    while not tensor.levels[level].kind.branches:
        level -= 1
    return ((Count(tensor, level), 1),)


def _fanout(tensor: Symbol, level: int) -> Monomial:
    return _product(_positions(tensor, level), tuple((q, -power) for q, power in _positions(tensor, level - 1)))


def _product(left: Monomial, right: Monomial) -> Monomial:
    powers = Counter(dict(left))
    powers.update(dict(right))
    return tuple(item for item in powers.items() if item[1])
