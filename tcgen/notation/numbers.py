"""Arithmetic among literals and Python numbers alone, which is Python's own."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tcgen.dtypes import Number
from tcgen.errors import ArgumentError
from tcgen.notation.operators import OPERATORS

LARGEST = 10**308  # of integers: a float must be able to stand for each
TOO_LARGE = "an integer in the expression is too large for any type"


def _power(x: Any, y: Any) -> Any:
    if type(x) is type(y) is int and y * (x.bit_length() - 1) > LARGEST.bit_length() and x:
        raise ArgumentError(TOO_LARGE)  # Python would work on it for ever
    return x**y


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": _power,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}


def computed(name: str, *values: Number) -> Number:
    """Raises a `TypeError` where Python does. Where it would raise for 1/0 or 1e300**2, the value is NumPy's."""
    try:
        number: Number = ARITHMETIC[name](*values)
    except ArithmeticError:
        number = _as_in_numpy(name, values)
    if type(number) is int and abs(number) > LARGEST:
        raise ArgumentError(TOO_LARGE)
    return number


def _as_in_numpy(name: str, values: tuple[Number, ...]) -> Number:
    if any(type(value) is int and abs(value) > LARGEST for value in values):
        raise ArgumentError(TOO_LARGE)
    if name in ("floor_divide", "remainder") and all(type(value) is int for value in values):
        return 0
    with np.errstate(all="ignore"):
        number: Number = OPERATORS[name].numpy(*(value * 1.0 for value in values)).item()
    return number
