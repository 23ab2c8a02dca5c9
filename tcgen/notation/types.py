"""Gives every node its dtype, as NumPy 2 would, and makes every conversion an explicit cast."""

import operator as python
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tcgen.errors import ArgumentError
from tcgen.notation import build
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Literal, Reduce, Requirement, Size, Symbol
from tcgen.notation.operators import OPERATORS
from tcgen.notation.printer import show
from tcgen.storage.dtypes import BOOL, FLOAT64, INT64, DType, Number

WEAK_TYPES: dict[type, DType] = {int: INT64, float: FLOAT64, complex: np.dtype(complex)}
_PYTHON_TYPES = {dtype: kind for kind, dtype in WEAK_TYPES.items()}
_ON_PYTHON_NUMBERS = {
    "add": python.add,
    "subtract": python.sub,
    "multiply": python.mul,
    "negative": python.neg,
    "divide": python.truediv,
    "power": lambda x, y: float(x) ** y if isinstance(y, int) and abs(y) > 64 else x**y,
}
_TOO_LARGE = "an integer in the expression is too large for any type"
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


class _Typed(NamedTuple):
    expr: Expr
    weak: bool = False  # a Python number, which takes the type of what it meets


@dataclass
class Typer:
    symbols: Mapping[str, Symbol]
    weak_names: frozenset[str] = frozenset()
    narrowed: dict[tuple[str, DType], None] = field(default_factory=dict)  # Python integers, and types they must fit
    _requirements: list[Requirement] = field(default_factory=list)

    def all_requirements(self, given: Sequence[Requirement]) -> tuple[Requirement, ...]:
        """Those of the expressions typed so far, and `given` with its types."""
        typed = [Requirement(self.typed(holds), self.typed(value), message) for holds, value, message in given]
        return tuple(dict.fromkeys([*self._requirements, *typed]))

    def typed(self, expr: Expr) -> Expr:
        found = self._visit(expr)
        return self._converted(found, found.expr.type)

    def _visit(self, expr: Expr) -> _Typed:
        match expr:
            case Literal(value):
                return _weak_literal(value)
            case Access(tensor, subscripts):
                return _Typed(Access(self.symbols[tensor.name], subscripts), tensor.name in self.weak_names)
            case Reduce(reducer, indices, body):
                body = self.typed(body)
                return _Typed(Reduce(reducer, indices, build.cast(body, _reduced_type(reducer, body.type))))
            case Call("stored", (argument,)):
                return _Typed(build.stored(self.typed(argument)))
            case Call("dense", (argument,)):
                return _Typed(build.dense(self.typed(argument)))
            case Call("masked", (pattern, value, Literal(fill))):
                return _Typed(build.masked(self.typed(pattern), self.typed(value), fill))
            case Call(_, arguments):
                return self._call(expr, [self._visit(argument) for argument in arguments])
        return _Typed(expr)

    def _call(self, call: Call, arguments: list[_Typed]) -> _Typed:
        name = call.operator
        weak = name in _ON_PYTHON_NUMBERS and all(argument.weak for argument in arguments)
        if weak and (constant := _python_value(name, [argument.expr for argument in arguments])) is not None:
            return _weak_literal(constant)
        if name in _COMPARISONS and all(argument.expr.type.kind in "iu" for argument in arguments):
            return _Typed(_integer_comparison(name, *(self._strong(argument) for argument in arguments)))
        try:
            *inputs, output = _signature(name, arguments)
        except TypeError:
            inputs = []
        if not inputs or OPERATORS[name].spelling(inputs[-1]) is None:
            types = " and ".join(argument.expr.type.name for argument in arguments)
            raise ArgumentError(f"{OPERATORS[name].symbol or name} is not defined for {types}, in {show(call)[:200]}")
        converted = [self._converted(argument, dtype) for argument, dtype in zip(arguments, inputs)]
        if name == "power" and output.kind == "i":
            self._forbid_negative(converted[1], call)
        if name == "power" and isinstance(exponent := converted[1], Literal) and exponent.value in (2, 0.5):
            exact = "square" if exponent.value == 2 else "sqrt"  # as in NumPy
            return _Typed(build.call(exact, converted[0]), weak)
        return _Typed(build.call(name, *converted, dtype=output), weak)

    def _forbid_negative(self, exponent: Expr, power: Call) -> None:
        message = (
            f"an integer has no negative integer power, but the exponent in {show(power)[:200]} is {{value}}; "
            "make either side a float"
        )
        if isinstance(exponent, Literal) and exponent.value.real < 0:
            raise ArgumentError(message.format(value=exponent.value))
        if _may_be_negative(exponent):
            holds = build.call("greater_equal", exponent, build.literal(0, exponent.type), dtype=BOOL)
            self._requirements.append(Requirement(holds, exponent, message))

    def _strong(self, argument: _Typed) -> Expr:
        huge = isinstance(argument.expr, Literal) and argument.expr.value.real >= 2**63
        return self._converted(argument, np.dtype("uint64") if huge else argument.expr.type)

    def _converted(self, argument: _Typed, dtype: DType) -> Expr:
        expr = argument.expr
        if argument.weak and isinstance(expr, Literal):
            if dtype.kind in "iu" and not np.iinfo(dtype).min <= expr.value.real <= np.iinfo(dtype).max:
                raise ArgumentError(f"the integer {str(expr.value)[:40]} does not fit {dtype}, the type that it meets")
            return build.literal(expr.value, dtype)
        if argument.weak and isinstance(expr, Access) and dtype.kind in "iu":
            self.narrowed[expr.tensor.name, dtype] = None
        return build.cast(expr, dtype)


def _may_be_negative(integer: Expr) -> bool:
    match integer:
        case Literal(value):
            return value.real < 0
        case Coordinate(form):
            return not form.bare
        case Call("cast", (source,)) if source.type.kind in "biu" and np.can_cast(source.type, integer.type):
            return _may_be_negative(source)
    return integer.type.kind == "i" and not isinstance(integer, Size)


def _weak_literal(value: Number) -> _Typed:
    if isinstance(value, bool):
        return _Typed(Literal(value, BOOL))
    if isinstance(value, int) and abs(value) > 1e308:
        raise ArgumentError(_TOO_LARGE)
    return _Typed(Literal(value, WEAK_TYPES[type(value)]), weak=True)


def _python_value(name: str, arguments: Sequence[Expr]) -> Number | None:
    values = [argument.value for argument in arguments if isinstance(argument, Literal)]
    function: Any = _ON_PYTHON_NUMBERS[name]
    try:
        return function(*values) if len(values) == len(arguments) else None
    except ArithmeticError as error:  # 1/0 and 1e300**2 are left to IEEE 754
        if isinstance(error, OverflowError) and all(isinstance(value, int) for value in values):
            raise ArgumentError(_TOO_LARGE) from None
        return None


def _signature(name: str, arguments: Sequence[_Typed]) -> list[DType]:
    """The types that the arguments are converted to, and then that of the result."""
    function: Any = OPERATORS[name].numpy
    types = [_PYTHON_TYPES[a.expr.type] if a.weak else a.expr.type for a in arguments]
    if name.startswith("logical_"):
        return [BOOL] * (len(arguments) + 1)
    if name == "where":
        return [BOOL, *[np.result_type(*(t() if isinstance(t, type) else t for t in types[1:]))] * 3]
    if isinstance(function, np.ufunc) and not all(argument.weak for argument in arguments):
        resolved = function.resolve_dtypes((*types, None))
    elif isinstance(function, np.ufunc):
        resolved = function.resolve_dtypes((*(argument.expr.type for argument in arguments), None))
    else:
        given = arguments[0].expr.type
        result = function(np.zeros(1, given)).dtype
        resolved = (given if given.kind == "c" else result, result)
    return [np.dtype("float32") if dtype == np.float16 else np.dtype(dtype.name) for dtype in resolved]


def _reduced_type(reducer: str, dtype: DType) -> DType:
    if reducer in ("sum", "prod"):
        return {"b": INT64, "i": INT64, "u": np.dtype("uint64")}.get(dtype.kind, dtype)
    return BOOL if reducer in ("any", "all") else dtype


def _integer_comparison(name: str, left: Expr, right: Expr) -> Expr:
    """Exact for all integers. No type holds both int64 and uint64, so there a negative side decides at once."""
    common = np.promote_types(left.type, right.type)
    if common.kind != "f":
        return build.call(name, build.cast(left, common), build.cast(right, common), dtype=BOOL)
    signed, unsigned = (left, right.type) if left.type.kind == "i" else (right, left.type)
    if_negative = bool(OPERATORS[name].numpy(*((-1, 0) if signed is left else (0, -1))))
    negative = build.call("less", signed, build.literal(0, signed.type), dtype=BOOL)
    otherwise = build.call(name, build.cast(left, unsigned), build.cast(right, unsigned), dtype=BOOL)
    return build.call("where", negative, Literal(if_negative, BOOL), otherwise)
