"""The least and the greatest value of a typed subscript, and the requirement that it stay inside its mode.

Interval arithmetic spares a pass through all the points of a subscript such as `i*k.size + k`.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tcgen.dtypes import BOOL, FLOAT64, INT64
from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Call,
    Coordinate,
    Dimension,
    Expr,
    Index,
    Literal,
    Reduce,
    Requirement,
    Size,
    Subscript,
    transformed,
)
from tcgen.notation.printer import show_subscript

_ZERO, _ONE = Literal(0, INT64), Literal(1, INT64)
_ARITHMETIC = ("add", "subtract", "multiply")


class _Interval(NamedTuple):
    low: Expr
    high: Expr
    is_exact: bool = True  # both ends are reached
    provisos: tuple[Expr, ...] = ()  # such as that nothing wraps

    @property
    def needs_a_pass(self) -> bool:
        return isinstance(self.high, Reduce)


def requirement_for(access: Access, mode: int, written: Subscript) -> Requirement | None:
    """That a computed subscript stay inside its mode; None if it cannot leave it. `written` is its untyped form."""
    dimension, value = access.tensor.shape[mode], access.subscripts[mode].value
    if _wraps_around(value, dimension):
        return None
    name, size, found = access.tensor.written_name, Size(Index("mode", dimension)), _interval(value)
    message = (
        f"the subscript {show_subscript(written)[:200]} of {name} reaches {{value}}, "
        f"but mode {mode} of {name} has size {{sizes[{dimension}]}}"
    )
    everywhere = _inside(value, value, size)
    if found.needs_a_pass or not value.free:
        return Requirement(everywhere, value, message)
    fits = build.chain("logical_and", [*found.provisos, _inside(found.low, found.high, size)])
    fits = build.call("logical_or", fits, _is_empty(value.free))
    if found.is_exact:
        return Requirement(fits, build.call("where", _less(found.low, _ZERO), found.low, found.high), message)
    return Requirement(build.call("logical_or", build.pruned(fits, True), everywhere), value, message)


def extent_of(value: Expr) -> Expr:
    """The size of the shortest mode that has room for every value of a subscript."""
    found = _interval(value)
    high = found.high if found.is_exact else _reduced("max", value)
    last = build.call("maximum", build.call("minimum", high, Literal(2**63 - 2, INT64)), Literal(-1, INT64))
    extent = build.call("add", last, _ONE)
    return build.call("where", _is_empty(value.free), _ZERO, extent) if value.free else extent


def greatest_of(value: Expr, sizes: Mapping[Dimension, int]) -> int | None:
    """A number that a subscript does not exceed, if the sizes alone give one."""

    def folded(node: Expr) -> Expr:
        if isinstance(node, Size):
            return Literal(sizes[node.index.dimension], INT64)
        return build.call(node.operator, *node.arguments, dtype=node.dtype) if isinstance(node, Call) else node

    high = transformed(_interval(value).high, folded)
    return int(high.value.real) if isinstance(high, Literal) else None


def largest_inside(value: Expr, size: int, dimension: Dimension, sizes: Mapping[Dimension, int]) -> int | None:
    """The largest size of a dimension for which a subscript stays below `size`; None if the sizes set no limit."""

    def leaves(length: int) -> bool:
        return (greatest_of(value, {**sizes, dimension: length}) or 0) >= size

    end = next(filter(leaves, (1 << bits for bits in range(62))), None)
    return end and bisect_left(range(1, end), True, key=leaves)


def _wraps_around(value: Expr, dimension: Dimension) -> bool:
    match value:
        case Call("remainder", (_, Size(index))):
            return index.dimension == dimension and any(other.dimension == dimension for other in value.free)
    return False


def _interval(expr: Expr) -> _Interval:
    if not expr.free:
        return _Interval(expr, expr)
    match expr:
        case Coordinate(form) if form.bare:
            return _Interval(_ZERO, build.call("subtract", Size(form.bare), _ONE))
        case Call("remainder", (dividend, divisor)) if not divisor.free:
            last = build.call("subtract", divisor, _ONE)
            if isinstance(dividend, Coordinate) and _is_positive(divisor):
                return _Interval(_ZERO, build.call("minimum", last, _interval(dividend).high))
            return _Interval(_ZERO, last, False, (_less(_ZERO, divisor),))
        case Call(operator, (left, right)) if operator in (*_ARITHMETIC, "minimum", "maximum") or (
            operator == "floor_divide" and not right.free
        ):
            found = _of_corners(operator, _interval(left), _interval(right))
            return found if left.free.isdisjoint(right.free) else found._replace(is_exact=False)
    return _Interval(_reduced("min", expr), _reduced("max", expr))


def _of_corners(operator: str, left: _Interval, right: _Interval) -> _Interval:
    """For an operator that rises or falls with each argument, while the other is held fixed."""
    factors = [side.low for side in (left, right) if side.low is side.high]
    is_scaling = any(isinstance(factor, Size) or _is_positive(factor) for factor in factors)
    is_ordered = is_scaling or operator not in ("multiply", "floor_divide")
    if operator == "subtract":
        corners = [(left.low, right.high), (left.high, right.low)]
    elif is_ordered:
        corners = [(left.low, right.low), (left.high, right.high)]
    else:
        corners = list(dict.fromkeys((a, b) for a in (left.low, left.high) for b in (right.low, right.high)))
    ends = [_ZERO if operator == "multiply" and _ZERO in pair else build.call(operator, *pair) for pair in corners]
    low, high = ends if is_ordered else (build.chain(extreme, ends) for extreme in ("minimum", "maximum"))
    fitting = [_fits_int64(operator, *pair) for pair in corners if operator in _ARITHMETIC and _ZERO not in pair]
    return _Interval(low, high, left.is_exact and right.is_exact, (*left.provisos, *right.provisos, *fitting))


def _fits_int64(operator: str, left: Expr, right: Expr) -> Expr:
    rough = build.call(operator, build.cast(left, FLOAT64), build.cast(right, FLOAT64))
    return _less(build.call("abs", rough), Literal(1.5 * 2.0**62, FLOAT64))


def _is_positive(expr: Expr) -> bool:
    return isinstance(expr, Literal) and expr.value.real > 0


def _reduced(reducer: str, expr: Expr) -> Expr:
    return Reduce(reducer, tuple(sorted(expr.free)), expr)


def _inside(low: Expr, high: Expr, size: Expr) -> Expr:
    return build.call("bitwise_and", build.call("greater_equal", low, _ZERO, dtype=BOOL), _less(high, size))


def _is_empty(indices: Iterable[Index]) -> Expr:
    return build.chain("logical_or", (_less(Size(index), _ONE) for index in sorted(indices)))


def _less(left: Expr, right: Expr) -> Expr:
    return build.call("less", left, right, dtype=BOOL)
