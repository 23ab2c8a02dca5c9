"""Constructors for typed expressions. Their arguments already have the types that the operator needs."""

from collections.abc import Iterable
from functools import reduce

from tcgen.dtypes import BOOL, DType, Number
from tcgen.notation.nodes import Call, Expr, Literal
from tcgen.notation.operators import as_number, folded
from tcgen.notation.sparsity import fill_of, has_fill


def literal(value: Number, dtype: DType) -> Literal:
    return Literal(as_number(value, dtype), dtype)


def call(operator: str, *arguments: Expr, dtype: DType | None = None) -> Expr:
    """Its type is that of the last argument unless given. Constants are folded."""
    dtype = arguments[-1].type if dtype is None else dtype
    values = [argument.value for argument in arguments if isinstance(argument, Literal)]
    if len(values) == len(arguments):
        value = folded(operator, values, [argument.type for argument in arguments], dtype)
        if value is not None:
            return Literal(value, dtype)
    return Call(operator, arguments, dtype)


def chain(operator: str, arguments: Iterable[Expr]) -> Expr:
    return reduce(lambda left, right: call(operator, left, right), arguments)


def cast(expr: Expr, dtype: DType) -> Expr:
    return expr if expr.type == dtype else call("cast", expr, dtype=dtype)


def stored(expr: Expr) -> Expr:
    return expr if isinstance(expr, Call) and expr.operator == "stored" else call("stored", expr, dtype=BOOL)


def dense(expr: Expr) -> Expr:
    return expr if fill_of(expr) is None else Call("dense", (expr,), expr.type)


def masked(pattern: Expr, value: Expr, fill: Number) -> Expr:
    return Call("masked", (pattern, value, literal(fill, value.type)), value.type)


def with_fill(expr: Expr, fill: Number) -> Expr:
    """`expr`, stored wherever it need not equal `fill`."""
    return expr if has_fill(expr, fill) else dense(expr)


def pruned(expr: Expr, fill: Number) -> Expr:
    return Call("pruned", (expr, literal(fill, expr.type)), expr.type)


def fallback(trusted: Expr, short: Expr, long: Expr) -> Expr:
    return Call("fallback", (trusted, short, long), short.type)
