"""Single precision carried out in double."""

import numpy as np

from tcgen.dtypes import FLOAT64, DType
from tcgen.notation import build
from tcgen.notation.nodes import Call, Expr, Reduce

_ARITHMETIC = ("add", "subtract", "multiply", "divide", "negative", "square")


def doubled(dtype: DType) -> DType:
    """The type in which a long sum of this type is added up."""
    return np.promote_types(dtype, FLOAT64) if dtype.kind in "fc" else dtype


def in_double(expr: Expr) -> Expr:
    """`expr` with its sums, and the arithmetic in and around them, in double precision."""
    wide = doubled(expr.type)
    match expr:
        case _ if wide == expr.type:
            return expr
        case Call(operator, arguments) if operator in _ARITHMETIC:
            return Call(operator, tuple(map(in_double, arguments)), wide)
        case Call("dense", (argument,)):
            return build.dense(in_double(argument))
        case Reduce("sum" | "prod"):
            return expr.rebuilt(in_double)
    return build.cast(expr, wide)


def with_wide_sums(expr: Expr, result: DType) -> Expr:
    """For a result of a wider type than its sums, which widens them as the `dtype` of `np.sum` does."""
    if doubled(result) != result or result.kind not in "fc" or not expr.reductions:
        return expr
    match expr:
        case Call("cast", (argument,)) if argument.type.kind in "fc" and expr.type.kind in "fc":
            return build.cast(with_wide_sums(argument, result), doubled(expr.type))
        case Call(operator, arguments) if operator in _ARITHMETIC and doubled(expr.type) == expr.type:
            return Call(operator, tuple(with_wide_sums(argument, result) for argument in arguments), expr.type)
    return in_double(expr)
