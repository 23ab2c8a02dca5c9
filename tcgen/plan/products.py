"""A reduction over a product, taken apart so that its factors can be grouped in other ways."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeGuard

from tcgen.notation import build
from tcgen.notation.nodes import Access, Call, Expr, Index, Reduce
from tcgen.notation.operators import REDUCERS

_REDUCER_OVER = {reducer.product: name for name, reducer in REDUCERS.items() if reducer.product}


def reduction(reducer: str, indices: tuple[Index, ...], body: Expr) -> Expr:
    """A reduction that may skip wherever its body is unstored."""
    if not indices:
        return body
    skippable = body if REDUCERS[reducer].locates else build.with_fill(body, REDUCERS[reducer].identity(body.type))
    return Reduce(reducer, indices, skippable)


def _is_modifier(factor: Expr) -> TypeGuard[Call]:
    """A sign is the factor -1 and a denominator the factor 1/d. A product applies them as they were written."""
    is_unary = isinstance(factor, Call) and factor.operator in ("divide", "negative")
    return is_unary and factor.children[0] is build.literal(1, factor.type)


@dataclass(frozen=True)
class Contraction:
    """`reducer(indices, factors[0] * factors[1] * ...)`. A reducer without a product has one factor."""

    reducer: str
    indices: tuple[Index, ...]
    factors: tuple[Expr, ...]

    @staticmethod
    def of(expr: Expr) -> Contraction:
        """Pulls together as many factors and nested reductions as can be."""
        match expr:
            case Reduce(reducer, indices, body):
                inner = Contraction._under(reducer, body)
                return replace(inner, indices=indices + inner.indices)
            case Call(operator) if expr.reductions:
                whole = Contraction._under(_REDUCER_OVER.get(operator, "sum"), expr)
                if whole.indices:
                    return whole
        return Contraction("sum", (), (expr,))

    @staticmethod
    def _under(reducer: str, expr: Expr) -> Contraction:
        alone = Contraction(reducer, (), (expr,))
        match expr:
            case Reduce() if expr.reducer == reducer and not expr.locates:
                return Contraction.of(expr)
            case Call(operator, (left, right)) if operator == REDUCERS[reducer].product:
                sides = [Contraction._beside(reducer, *pair) for pair in ((left, right), (right, left))]
                return Contraction(reducer, sides[0].indices + sides[1].indices, sides[0].factors + sides[1].factors)
            case Call("divide" | "negative", (first, *rest)) if reducer == "sum" and not _is_modifier(expr):
                inner = Contraction._beside(reducer, first, *rest)
                modifier = replace(expr, arguments=(build.literal(1, expr.type), *rest))
                return replace(inner, factors=(*inner.factors, modifier))
        return alone

    @staticmethod
    def _beside(reducer: str, expr: Expr, *others: Expr) -> Contraction:
        """`expr` taken apart, unless that would put `others` under a namesake of an index that they bind."""
        inner = Contraction._under(reducer, expr)
        taken = {index for other in others for nested in other.reductions for index in nested.indices}
        return inner if taken.isdisjoint(inner.indices) else Contraction(reducer, (), (expr,))

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(dict.fromkeys(access for factor in self.factors for access in factor.accesses))

    @cached_property
    def body(self) -> Expr:
        modifiers = [factor for factor in self.factors if _is_modifier(factor)]
        plain = [factor for factor in self.factors if factor not in modifiers]
        product = build.chain(REDUCERS[self.reducer].product, plain or [modifiers.pop(0)])
        for modifier in modifiers:
            product = replace(modifier, arguments=(product, *modifier.arguments[1:]))
        return product

    @cached_property
    def expr(self) -> Expr:
        return reduction(self.reducer, self.indices, self.body)

    def around(self, indices: Collection[Index]) -> Contraction:
        """The factors that use `indices`, reduced over every index that no other factor uses."""
        inside = tuple(factor for factor in self.factors if not factor.free.isdisjoint(indices))
        if not inside or not REDUCERS[self.reducer].product:
            return replace(self, indices=tuple(index for index in self.indices if index in indices))
        used_outside = frozenset().union(*(factor.free for factor in self.factors if factor not in inside))
        used_inside = frozenset().union(*(factor.free for factor in inside))
        return Contraction(self.reducer, tuple(i for i in self.indices if i in used_inside - used_outside), inside)

    def replacing(self, part: Contraction, factor: Expr) -> Contraction:
        """With `factor` standing for `part`."""
        indices = tuple(index for index in self.indices if index not in part.indices)
        return Contraction(self.reducer, indices, (*(f for f in self.factors if f not in part.factors), factor))

    def closed(self, bound: Collection[Index]) -> Contraction:
        """Each group of factors that needs no more than the `bound` indices becomes a reduction of its own."""
        for index in self.indices:
            linked, part = {index}, self.around([index])
            while more := {i for f in part.factors for i in f.free if i in self.indices} - linked:
                linked |= more
                part = self.around(linked)
            if all(i in bound or i in part.indices for factor in part.factors for i in factor.free):
                return self.replacing(part, part.expr).closed(bound)
        return self

    def without(self, index: Index) -> Contraction:
        return replace(self, indices=tuple(other for other in self.indices if other != index))

    def hoistable(self, loops: tuple[Index, ...]) -> Contraction:
        """With the factors that are known early multiplied first, so that their product can leave the inner loops."""

        def known_at(factor: Expr) -> int:
            return max((n for n, index in enumerate(loops) if index in factor.free), default=-1)

        return replace(self, factors=tuple(sorted(self.factors, key=known_at)))
