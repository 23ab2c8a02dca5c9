"""Spells operators in C, as the operator table says."""

import re
from functools import partial

from tcgen.c import build as c
from tcgen.c.nodes import Accumulate, Binary, Call, Cast, Expr, Helper, Operation, Unary
from tcgen.c.types import part_of
from tcgen.dtypes import BOOL, DType
from tcgen.notation.operators import OPERATORS, REDUCERS
from tcgen.notation.precision import doubled


def applied(name: str, dtype: DType, *arguments: Expr, result: DType | None = None) -> Expr:
    """The operator on arguments of type `dtype`, giving one of type `result` if that is another."""
    result = dtype if result is None else result
    operator = OPERATORS[name]
    spelling = operator.spelling(dtype)
    assert spelling, f"{name} was typed with {dtype}"
    single = "f" if dtype.name in ("float32", "complex64") else ""
    type_name, is_fitted = c.type_name(dtype), dtype.kind in operator.fitted
    operation = Operation(name, operator.symbol, type_name, c.type_name(result), operator.is_dear, is_fitted)
    match spelling:
        case "x":
            return arguments[0]
        case "?":
            return c.select(*arguments)
        case "!":
            return c.negation(*arguments)
        case "&&" | "||":
            return c.all_of(arguments) if spelling == "&&" else c.any_of(arguments)
        case _ if spelling.isidentifier():
            return Call(spelling + single, arguments, operation=operation)
        case _ if len(spelling) <= 2:
            return Binary(spelling, *arguments) if len(arguments) == 2 else Unary(spelling, *arguments)
    function = f"tcgen_{name}_{c.type_suffix(dtype)}"
    maker = c.complex_maker(dtype) if "{make}" in spelling else None
    unsigned = "uint64_t" if dtype.itemsize == 8 else "uint32_t"
    body = spelling.format(T=type_name, R=part_of(type_name), U=unsigned, f=single, make=maker and maker.function)
    settings = {"name": function, "type": type_name, "result": c.type_name(result), "arity": len(arguments)}
    needs = [*map(Helper, re.findall(r"tcgen_(\w+)\(", spelling)), *([maker.helper] if maker and maker.helper else [])]
    helper = Helper("operator", (*settings.items(), ("body", body)), tuple(needs))
    return Call(function, arguments, helper, operation)


def converted(value: Expr, source: DType, dtype: DType) -> Expr:
    if dtype == source:
        return value
    if dtype == BOOL:
        return applied("not_equal", source, value, c.number(0, source), result=BOOL)
    return Cast(c.type_name(dtype), value)


def picked(condition: Expr, chosen: Expr, other: Expr, dtype: DType) -> Expr:
    """`condition ? chosen : other` without a branch. Both sides are computed."""
    name = f"tcgen_pick_{c.type_suffix(dtype)}"
    settings = (("name", name), ("type", c.type_name(dtype)), ("bits", 8 * dtype.itemsize))
    return Call(name, (condition, chosen, other), Helper("pick", settings))


def accumulator_type(reducer: str, dtype: DType) -> DType:
    """A sum in single precision would drift as it grows."""
    return doubled(dtype) if reducer == "sum" else dtype


def identity_of(reducer: str, dtype: DType) -> Expr:
    return c.number(REDUCERS[reducer].identity(dtype), dtype)


def accumulation(reducer: str, dtype: DType, target: Expr, value: Expr) -> Accumulate:
    return Accumulate(target, value, partial(applied, REDUCERS[reducer].operator, dtype), identity_of(reducer, dtype))
