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


def _scaled(expr: Expr) -> Expr | None:
    """The factor that has every index of a product, if there is one. The others then only scale it."""
    match expr:
        case Call("multiply" | "divide" | "negative" as operator, arguments):
            candidates = arguments if operator == "multiply" else arguments[:1]
            return next((found for side in candidates if side.free == expr.free and (found := _scaled(side))), None)
    return expr


def _has_sum(expr: Expr) -> bool:
    """Whether a factor of the product is a sum, into which the others could move."""
    match expr:
        case Call("multiply" | "divide" | "negative" as operator, arguments):
            return any(map(_has_sum, arguments if operator == "multiply" else arguments[:1]))
    return isinstance(expr, Reduce) and expr.reducer == "sum"


@dataclass(frozen=True)
class Contraction:
    """`reducer(indices, factors[0] * factors[1] * ...)`. A reducer without a product has one factor."""

    reducer: str
    indices: tuple[Index, ...]
    factors: tuple[Expr, ...]

    @staticmethod
    def of(expr: Expr, finely: bool = False) -> Contraction:
        """Pulls together as many factors and nested reductions as can be.

        A floating-point factor keeps its scales, unless it is taken `finely`. They may be what keeps a sum in range,
        as in `sum(i, (x(i) / m) * (x(i) / m))`, and they add no index, so no order of contractions is lost.
        """
        match expr:
            case Reduce(reducer, indices, body):
                inner = _Flattening(reducer, finely, is_inside=True).of(body)
                return replace(inner, indices=indices + inner.indices)
            case Call(operator) if expr.reductions:
                whole = _Flattening(_REDUCER_OVER.get(operator, "sum"), finely, is_inside=False).of(expr)
                if whole.indices:
                    return whole
        return Contraction("sum", (), (expr,))

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(dict.fromkeys(access for factor in self.factors for access in factor.accesses))

    @property
    def ready(self) -> tuple[Index, ...]:
        """The indices that the next loop may run over."""
        return self.indices if REDUCERS[self.reducer].regroups(self.factors[0].type) else self.indices[:1]

    @property
    def is_plain_product(self) -> bool:
        """Whether it has no sign and no denominator."""
        return not any(map(_is_modifier, self.factors))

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


@dataclass(frozen=True)
class _Flattening:
    reducer: str
    finely: bool
    is_inside: bool  # of a reduction

    def of(self, expr: Expr) -> Contraction:
        reducer, alone = self.reducer, Contraction(self.reducer, (), (expr,))
        keeps_scales = expr.type.kind in "fc" and not self.finely
        match expr:
            case Reduce() if expr.reducer == reducer and not expr.locates:
                return Contraction.of(expr, self.finely) if REDUCERS[reducer].regroups(expr.type) else alone
            case _ if keeps_scales and _scaled(expr) and not _has_sum(expr):
                pass
            case Call(operator, (left, right)) if operator == REDUCERS[reducer].product:
                first, second = self._beside(left, right), self._beside(right, left)
                return Contraction(reducer, first.indices + second.indices, first.factors + second.factors)
            case Call("divide", (numerator, divisor)) if reducer == "sum" and keeps_scales and self.is_inside:
                inner = self._beside(numerator, divisor)
                if (at := next((n for n, f in enumerate(inner.factors) if divisor.free <= f.free), None)) is not None:
                    scaled = replace(expr, arguments=(inner.factors[at], divisor))
                    return replace(inner, factors=(*inner.factors[:at], scaled, *inner.factors[at + 1 :]))
            case Call("divide" | "negative", (first, *rest)) if reducer == "sum" and not _is_modifier(expr):
                inner = self._beside(first, *rest)
                modifier = replace(expr, arguments=(build.literal(1, expr.type), *rest))
                return replace(inner, factors=(*inner.factors, modifier))
        return alone

    def _beside(self, expr: Expr, *others: Expr) -> Contraction:
        """`expr` taken apart, unless that would put `others` under a namesake of an index that they bind."""
        inner = self.of(expr)
        taken = {index for other in others for nested in other.reductions for index in nested.indices}
        return inner if taken.isdisjoint(inner.indices) else Contraction(self.reducer, (), (expr,))
