"""The chain rule through an elementwise operator, derived by SymPy from the operator table.

SymPy sees only the placeholders x, y and z. Given users' values it would fold `0 * x` and `x / x`, and lose their NaNs.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any

import sympy

from tcgen.gradients.adjoint import Adjoint, apply
from tcgen.notation.nodes import Call, Expr, Literal
from tcgen.notation.operators import OPERATORS

_NAMES = ("x", "y", "z")
_PLACEHOLDERS = sympy.symbols(_NAMES, real=True)
_BY_SYMBOL = {operator.symbol: name for name, operator in OPERATORS.items() if operator.arity == 2}
_TRUTH_VALUED = {_BY_SYMBOL[symbol] for symbol in ("<", "<=", ">", ">=", "==", "!=")} | {"stored", "logical_not"}


class _Steps(sympy.Function):  # type: ignore[misc]
    """A function that is constant between its jumps."""

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.Zero


_LOCALS = {**dict(zip(_NAMES, _PLACEHOLDERS)), "floor_divide": type("floor_divide", (_Steps,), {})}


def through_call(call: Call, n: int, adjoint: Adjoint) -> Iterator[Adjoint]:
    """The adjoint of the nth argument: a term for each case in which the derivative is not zero."""
    rule = _derivative(call.operator, n)
    match call:
        case Call("power", (_, Literal(int(exponent) | float(exponent)))) if math.isfinite(exponent):
            rule = rule.subs(_PLACEHOLDERS[1], sympy.Rational(exponent))  # so that a square calls no pow
    for slope, condition in rule.args if isinstance(rule, sympy.Piecewise) else [(rule, sympy.true)]:
        gates = [] if condition is sympy.true else [_translated(condition, call.arguments)]
        if slope != 0:
            yield _scaled(adjoint.only_where(*gates), slope, call.arguments)
        adjoint = adjoint.only_where(*(apply("logical_not", gate) for gate in gates))


@cache
def _derivative(operator: str, n: int) -> Any:
    if slopes := OPERATORS[operator].slopes:
        return sympy.sympify(slopes[n], _LOCALS)
    forms = OPERATORS[operator].sympy or ("0",)
    function = sympy.sympify(forms[n % len(forms)], _LOCALS)
    return sympy.powsimp(function.diff(_PLACEHOLDERS[n]))  # y * x**(y - 1) is finite at 0; y * x**y / x is not


def _scaled(adjoint: Adjoint, slope: Any, arguments: Sequence[Expr]) -> Adjoint:
    """Takes the factors one by one, so that each can annihilate, and the planner can regroup them."""
    constant, rest = slope.as_independent(*_PLACEHOLDERS, as_Add=False)
    if constant != 1:
        adjoint = adjoint.then("negative") if constant == -1 else adjoint.then("multiply", Literal(float(constant)))
    above, below = sympy.fraction(rest, exact=True)
    for factor in sympy.Mul.make_args(above):
        adjoint = adjoint if factor == 1 else adjoint.then("multiply", _translated(factor, arguments))
    for factor in [below.base] * 2 if below.is_Pow and below.exp == 2 else [below]:  # a square could overflow
        adjoint = adjoint if factor == 1 else adjoint.then("divide", _translated(factor, arguments))
    return adjoint


def _translated(form: Any, arguments: Sequence[Expr]) -> Expr:
    if form.is_Symbol:
        return arguments[_NAMES.index(form.name)]
    if form.is_Number:
        return Literal(int(form) if form.is_Integer else float(form))
    if form.is_Mul and form.could_extract_minus_sign():
        return apply("negative", _translated(-form, arguments))
    first, *rest = (_translated(part, arguments) for part in form.args)
    if form.is_Relational:
        is_truth = form.rel_op == "!=" and form.rhs == 0 and isinstance(first, Call) and first.operator in _TRUTH_VALUED
        return first if is_truth else apply(_BY_SYMBOL[form.rel_op], first, *rest)
    if form.is_Add or form.is_Mul:
        return reduce(partial(apply, "add" if form.is_Add else "multiply"), rest, first)
    return apply("power" if form.is_Pow else form.func.__name__, first, *rest)
