"""The range that the limits of a loop leave to its index."""

from collections.abc import Callable, Iterable

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.scope import Scope, Span
from tcgen.notation.conditions import Limit, Linear
from tcgen.notation.nodes import Expr, Index

_FAR = 1 << 61  # beyond it, a number from the data limits a loop no differently


def limited(scope: Scope, index: Index, span: Span, limits: Iterable[Limit], value: Callable[[Expr], cn.Expr]) -> Span:
    """The part of `span` within the limits. If that is empty, its end is its start."""
    firsts, ends = [span[0]], [span[1]]
    for stride, rest in limits:
        if stride > 0:
            firsts.append(_quotient(Linear((), stride - 1).plus(rest, -1), stride, value))
        else:
            ends.append(_quotient(rest.plus(Linear((), -stride)), -stride, value))
    first = span[0] if len(firsts) == 1 else scope.named(f"{index.name}_from", c.lowest([c.highest(firsts), span[1]]))
    end = span[1] if len(ends) == 1 else scope.named(f"{index.name}_to", c.highest([c.lowest(ends), first]))
    return first, end


def is_not_negative(form: Linear, value: Callable[[Expr], cn.Expr]) -> cn.Expr:
    return cn.Binary(">=", _quotient(form, 1, value), c.ZERO)


def _quotient(form: Linear, divisor: int, value: Callable[[Expr], cn.Expr]) -> cn.Expr:
    """Rounded down where it is positive. Elsewhere it lies before every range either way."""
    total: cn.Expr = c.ZERO
    for term, factor in sorted(form.terms, key=lambda item: item[1] < 0):
        number = value(term)
        if term.accesses:
            far = _FAR // abs(factor) // len(form.terms)
            number = c.highest([c.lowest([number, c.integer(far)]), c.integer(-far)])
        scaled = c.multiply(c.integer(abs(factor)), number)
        total = c.add(total, scaled) if factor > 0 else c.subtract(total, scaled)
    total = c.add(total, form.offset)
    return total if divisor == 1 else cn.Binary("/", total, c.integer(divisor))
