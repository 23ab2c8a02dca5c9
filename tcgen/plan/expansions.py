"""Takes a sum apart where its terms are dense only on the surface, as in `(1 - A(i,j)) * x(j)`.

A factor is its value in the gaps, plus a correction at the stored entries. A value in the gaps that is itself a sum,
such as `u(i) - v(j)`, goes term by term. Multiplied out, these are contractions that follow the entries.

That subtracts, where the line as written did not. So the kernel also adds up the size of what must cancel, and takes
the long way for each element where that is too much, or is not finite.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from tcgen.dtypes import BOOL, FLOAT64
from tcgen.notation import build
from tcgen.notation.nodes import FAR_INSIDE, Access, Call, Expr, Index, Literal, Reduce, Size, replaced, substituted
from tcgen.notation.precision import doubled, in_double
from tcgen.notation.sparsity import fill_of, has_fill
from tcgen.plan.contractions import least_work
from tcgen.plan.costs import MERGE
from tcgen.plan.gaps import gap_of
from tcgen.plan.patterns import pattern_of
from tcgen.plan.products import Contraction, reduction
from tcgen.plan.statistics import Statistics

SAVING = 2  # the factor by which an expansion, with its checks, must shorten a sum
MOST_TERMS = 8  # contractions that one sum may become
# What cancels may be so many times as large as the terms as written. Single precision is expanded in double.
CANCELLATION = {"float64": 32.0, "complex128": 32.0, "float32": 2.0**24, "complex64": 2.0**24}


def expanded(value: Expr, statistics: Statistics) -> Expr | None:
    """`value` with one of its sums taken apart, if it has one that far fewer steps would then compute."""
    for node in likely_nodes(value):
        short = _short_way_if_large(node, statistics)
        if short and SAVING * _work(short, statistics) < _work(node, statistics):
            fill = fill_of(node)
            return replaced(value, {node: short if fill is None else build.masked(pattern_of(node), short, fill)})
    return None


def beats_skipping(node: Reduce, statistics: Statistics) -> bool:
    """For a sum whose gaps all have one value. To skip them, it would still visit the union of its factors' entries."""
    short = _short_way_if_large(node, statistics)
    pattern, _ = gap_of(node.body, frozenset(node.indices))
    visits = statistics.volume(index.dimension for index in node.body.free) * statistics.density(pattern)
    return short is not None and SAVING * _work(short, statistics) < MERGE * visits


def _short_way_if_large(node: Expr, statistics: Statistics) -> Expr | None:
    whole = Contraction.of(node, finely=True)
    is_large = whole.reducer == "sum" and whole.indices and statistics.stored(whole.body) >= SAVING * statistics.data
    return _short_way(node, whole) if is_large else None


def _work(expr: Expr, statistics: Statistics, share: float = 1) -> float:
    """A reduction inside a factor runs only where that factor is stored."""
    if not isinstance(expr, Reduce):
        return sum(_work(child, statistics, share * _share(expr, statistics)) for child in likely_children(expr))
    whole = Contraction.of(expr)
    return share * (least_work(whole, statistics) + sum(_work(factor, statistics) for factor in whole.factors))


def _share(expr: Expr, statistics: Statistics) -> float:
    return statistics.density(expr) if isinstance(expr, Call) and expr.operator == "masked" else 1


def likely_nodes(expr: Expr) -> Iterator[Expr]:
    """Parents first, and without the long ways, which are seldom taken."""
    seen, pending = set(), [expr]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += reversed(likely_children(node))


def likely_children(node: Expr) -> tuple[Expr, ...]:
    match node:
        case Call("fallback", (trusted, short, _)):
            return trusted, short
        case Call("masked", (Call("unlikely") as doubt, _, _)):
            return (doubt,)
        case Access():
            return ()  # the loops that bind their indices compute its subscripts
    return node.children


@dataclass(frozen=True)
class _Factor:
    written: Expr
    pattern: Expr | None  # outside it, the factor is worth `gap`
    gap: Expr
    gap_terms: Sequence[Expr]

    @staticmethod
    def of(factor: Expr, indices: frozenset[Index]) -> _Factor:
        pattern, gap = gap_of(factor, indices)
        if isinstance(pattern, Literal) or has_fill(factor, 0):
            wide = in_double(factor)
            return _Factor(wide, None, wide, _terms(wide))
        return _Factor(build.cast(factor, doubled(factor.type)), pattern, in_double(gap), _terms(in_double(gap)))

    @property
    def terms(self) -> list[Expr]:
        return [*self._corrections, *self.gap_terms]

    @property
    def _corrections(self) -> list[Expr]:
        """Of a sparse term that is added to a dense one, that term itself."""
        match self.written, self.gap:
            case Call("add" | "subtract" as operator, (left, right)), Call(_, (left_gap, right_gap)):
                if _is_zero(left_gap) and right_gap is right and has_fill(left, 0) and self.pattern:
                    return [left]
                if _is_zero(right_gap) and left_gap is left and has_fill(right, 0) and self.pattern:
                    return [right if operator == "add" else build.call("negative", right)]
        return self._at_entries(self.written, self.gap)

    @property
    def magnitudes(self) -> list[Expr]:
        """Terms that add up to its absolute value, or to more."""
        return [*self._at_entries(_abs(self.written), _abs(self.gap)), *map(_magnitude, self.gap_terms)]

    def margins(self, allowed: Expr) -> list[Expr]:
        """Terms that add up to what may cancel, less what does."""
        at_entries = self._at_entries(build.call("multiply", allowed, _abs(self.written)), _abs(self.gap))
        among_terms = [build.call("negative", _magnitude(term)) for term in self.gap_terms]
        return [*at_entries, *(among_terms if len(among_terms) > 1 else ())]

    def _at_entries(self, value: Expr, less: Expr) -> list[Expr]:
        return [build.masked(self.pattern, build.call("subtract", value, less), 0)] if self.pattern else []


def _short_way(node: Expr, whole: Contraction) -> Expr | None:
    factors = [_Factor.of(factor, frozenset(whole.indices)) for factor in whole.factors]
    if not 1 < math.prod(len(factor.terms) for factor in factors) <= MOST_TERMS:
        return None
    total = _multiplied_out(whole.indices, [factor.terms for factor in factors])
    if node.type.kind not in "fc":  # integers wrap alike in any grouping
        return build.dense(total)
    allowed = Literal(CANCELLATION[node.type.name])
    checks = [build.call("less", _abs(total), Literal(math.inf), dtype=BOOL)]
    for factor in factors:
        if margins := factor.margins(allowed):
            others = (other.magnitudes for other in factors if other is not factor)
            margin = _multiplied_out(whole.indices, [margins, *others])
            slack = build.call("add", margin, build.call("multiply", allowed, _abs(total)))
            checks.append(build.call("greater_equal", slack, Literal(0.0), dtype=BOOL))
    return build.fallback(build.chain("logical_and", checks), build.cast(total, node.type), node)


def _multiplied_out(indices: tuple[Index, ...], factors: Sequence[Sequence[Expr]]) -> Expr:
    def summed(terms: Sequence[Expr]) -> Expr:
        body = build.chain("multiply", _apart([factor for term in terms for factor in _sums_in(term)]))
        for index in indices:
            if index not in body.free:
                body = build.call("multiply", body, build.cast(Size(index), body.type))
        return Contraction.of(reduction("sum", tuple(index for index in indices if index in body.free), body)).expr

    return build.chain("add", map(summed, product(*factors)))


def _sums_in(term: Expr) -> list[Expr]:
    """The factors of a product of reductions."""
    if isinstance(term, Call) and term.operator == "multiply" and all(side.reductions for side in term.arguments):
        return [factor for side in term.arguments for factor in _sums_in(side)]
    return [term]


def _apart(factors: Sequence[Expr]) -> list[Expr]:
    """With no index bound in two of them, so that their reductions can become one."""
    depth, found = FAR_INSIDE, []
    for factor in factors:
        found.append(substituted(factor, {}, depth))
        depth += sum(len(node.indices) for node in factor.reductions)
    return found


def _terms(expr: Expr) -> list[Expr]:
    """Products that add up to `expr`. What costs no more than reading one of its operands stays whole."""
    if isinstance(expr, Literal):
        return [expr]
    is_cheap = not expr.reductions and (len(expr.free) < 2 or any(a.free == expr.free for a in expr.accesses))
    match expr:
        case _ if is_cheap:
            found = [expr]
        case Call("add" | "subtract" as operator, (left, right)):
            lefts, rights = ([] if _is_zero(side) else _terms(side) for side in (left, right))
            found = [*lefts, *(rights if operator == "add" else (build.call("negative", term) for term in rights))]
        case Call("negative" | "divide", (first, *rest)):
            found = [replace(expr, arguments=(term, *rest)) for term in _terms(first)]
        case Call("multiply", (left, right)):
            found = [build.chain("multiply", _apart(pair)) for pair in product(_terms(left), _terms(right))]
        case Call("square", (argument,)):
            terms, two = _terms(argument), build.literal(2, expr.type)
            pairs = [*zip(terms, terms), *((build.call("multiply", two, a), b) for a, b in combinations(terms, 2))]
            found = [build.chain("multiply", _apart(pair)) for pair in pairs]
        case _:
            found = [expr]
    return found if len(found) <= MOST_TERMS else [expr]


def _is_zero(expr: Expr) -> bool:
    return isinstance(expr, Literal) and expr.value == 0


def _abs(expr: Expr) -> Expr:
    return build.call("abs", expr, dtype=np.finfo(expr.type).dtype)


def _magnitude(term: Expr) -> Expr:
    """The product of the absolute values of its factors, which is still a contraction."""
    match term:
        case Call("negative", (argument,)):
            return _magnitude(argument)
        case Call("multiply" | "divide" as operator, arguments):
            return Call(operator, tuple(map(_magnitude, arguments)), FLOAT64)
        case Reduce("sum"):
            return term.rebuilt(_magnitude)
    return _abs(term)
