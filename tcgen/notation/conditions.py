"""Conditions on indices, such as `j < i`. Each is a sparse operand without arrays: an unstored zero where it is false.

Solved for one index, a condition gives limits to the loop over it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from tcgen.dtypes import BOOL, INT64
from tcgen.notation.nodes import Call, Coordinate, Expr, Index, Literal, Size, Subscript, transformed
from tcgen.notation.operators import COMPARISONS

_FALSE = Literal(False, BOOL)
_LARGEST_FACTOR = 1 << 20  # with larger ones a limit might overflow, so the condition is only tested


def with_conditions(expr: Expr) -> Expr:
    """A typed expression, with each comparison of indices unstored where it is false."""
    return transformed(expr, lambda node: Call("pruned", (node, _FALSE), BOOL) if _compares_indices(node) else node)


def is_condition(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.operator == "pruned" and _compares_indices(expr.arguments[0])


@lru_cache(maxsize=4096)
def _compares_indices(expr: Expr) -> bool:
    """Whether it compares some index with others, with sizes, with integer scalars or with index arrays."""
    if not isinstance(expr, Call) or expr.operator not in COMPARISONS or expr.reductions:
        return False
    are_integers = all(access.type.kind in "iu" and not access.tensor.sparse_depth for access in expr.accesses)
    return are_integers and _has_index(expr)


def _has_index(expr: Expr) -> bool:
    """As a value, and not only in a subscript."""
    return isinstance(expr, Coordinate) or (isinstance(expr, Call) and any(map(_has_index, expr.arguments)))


class Linear(NamedTuple):
    """A sum of integer multiples of int64 expressions, plus an offset."""

    terms: tuple[tuple[Expr, int], ...] = ()
    offset: int = 0

    def plus(self, other: Linear, times: int = 1) -> Linear:
        terms = dict(self.terms)
        for term, factor in other.terms:
            terms[term] = terms.get(term, 0) + times * factor
        return Linear(tuple(item for item in terms.items() if item[1]), self.offset + times * other.offset)


class Limit(NamedTuple):
    """`stride * index + rest >= 0`. With a positive stride it is a lower limit, and else an upper one."""

    stride: int
    rest: Linear


class Solution(NamedTuple):
    limits: tuple[Limit, ...]
    is_exact: bool  # within the limits the condition is certain


def solved(condition: Expr, index: Index, bound: Collection[Index]) -> Solution | None:
    """The limits that a condition gives to a loop over `index`, inside loops over `bound`; None if there are none."""
    if index not in condition.free or not is_condition(condition) or not condition.free <= {index, *bound}:
        return None
    return _solution(condition.children[0], index)


@lru_cache(maxsize=4096)
def _solution(comparison: Call, index: Index) -> Solution | None:
    if comparison.arguments[0].type != INT64:
        return None
    forms = inequalities(comparison.operator, *comparison.arguments)
    found = [limit for form in forms for limit in _limits(form, index)]
    limits = tuple(limit for limit in found if limit)
    return Solution(limits, len(limits) == len(found)) if limits else None


def inequalities(operator: str, left: Expr, right: Expr) -> list[Linear]:
    """The forms that are not negative where a comparison of integers holds."""
    rise, fall = linear(right).plus(linear(left), -1), linear(left).plus(linear(right), -1)
    return {
        "less": [rise.plus(Linear((), -1))],
        "less_equal": [rise],
        "greater": [fall.plus(Linear((), -1))],
        "greater_equal": [fall],
        "equal": [rise, fall],
        "not_equal": [],
    }[operator]


def _limits(form: Linear, index: Index) -> list[Limit | None]:
    """Limits that together say `form >= 0`. None stands for a part that no limit can say."""
    own = Coordinate(Subscript.of(index))
    inside = [(term, factor) for term, factor in form.terms if index in term.free and term is not own]
    if not inside:
        stride = dict(form.terms).get(own, 0)
        rest = form.plus(Linear(((own, stride),)), -1)
        is_tame = all(abs(factor) <= _LARGEST_FACTOR for _, factor in form.terms) and abs(form.offset) < 1 << 60
        return [Limit(stride, rest) if stride and is_tame else None]
    term, factor = inside[0]
    rest = form.plus(Linear(((term, factor),)), -1)
    match term:
        case Call("abs", (argument,)) if factor < 0:
            forms = [rest.plus(linear(argument), sign * factor) for sign in (1, -1)]
        case Call("minimum" | "maximum" as operator, arguments) if (factor > 0) == (operator == "minimum"):
            forms = [rest.plus(linear(argument), factor) for argument in arguments]
        case Call("floor_divide", (argument, Literal(int(divisor)))) if divisor > 0 and abs(factor) == 1:
            slack = Linear((), divisor - 1 if factor < 0 else 0)
            forms = [slack.plus(rest, divisor).plus(linear(argument), factor)]
        case _:
            return [None]
    return [limit for part in forms for limit in _limits(part, index)]


def linear(expr: Expr) -> Linear:
    match expr:
        case Literal(int(value)):
            return Linear((), value)
        case Coordinate(form) if not form.bare:
            return Linear(tuple((Coordinate(Subscript.of(index)), times) for index, times in form.terms), form.offset)
        case Call("add" | "subtract" as operator, (left, right)):
            return linear(left).plus(linear(right), 1 if operator == "add" else -1)
        case Call("negative", (argument,)):
            return Linear().plus(linear(argument), -1)
        case Call("multiply", (Literal(int(times)), other) | (other, Literal(int(times)))):
            return Linear().plus(linear(other), times)
    return Linear(((expr, 1),))


def width(limits: Iterable[Limit], unknown: float) -> float | None:
    """How many values a pair of the limits leaves, if that does not grow with the sizes. Data may make it `unknown`."""
    found = []
    limits = list(limits)
    for low in (limit for limit in limits if limit.stride > 0):
        for high in (limit for limit in limits if limit.stride < 0):
            span = Linear().plus(low.rest, -high.stride).plus(high.rest, low.stride)
            terms = [term for term, _ in span.terms]
            if not terms:
                found.append(max(span.offset / (low.stride * -high.stride), 0) + 1)
            elif not any(isinstance(term, Coordinate | Size) for term in terms):
                found.append(unknown)
    return min(found, default=None)
