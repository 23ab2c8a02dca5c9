"""Fused multiply-add, for the products that floating-point sums accumulate.

The rounding of a sum is free. That of anything else is not: `a * b - a * b` must be zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tcgen.c.nodes import Accumulate, Binary, Block, Call, Declare, Expr, Helper, MultiplyAdd, Statement, Var

FUSES = Helper("fuses")
_TYPES_BY_ZERO = {"0.0": ("double", "f64"), "0.0f": ("float", "f32")}


@dataclass(frozen=True)
class FusedSum:
    """How an `Accumulate` adds, if a term that is a product is not to be rounded first."""

    function: str
    helper: Helper

    def __call__(self, total: Expr, term: Expr) -> Expr:
        if isinstance(term, Binary) and term.operator == "*":
            return MultiplyAdd(term.left, term.right, total, self.function, self.helper)
        return Binary("+", total, term)


def fused(block: Sequence[Statement]) -> Block:
    return tuple(new for statement in block for new in _fused(statement))


def _fused(statement: Statement) -> list[Statement]:
    if not isinstance(statement, Accumulate):
        return [statement.with_blocks(fused)]
    zero = getattr(statement.identity, "text", "")
    if zero not in _TYPES_BY_ZERO:
        return [statement]
    type_name, suffix = _TYPES_BY_ZERO[zero]
    name = f"tcgen_fma_{suffix}"
    step = replace(statement, join=FusedSum(name, Helper("fma", (("name", name), ("type", type_name)), (FUSES,))))
    if isinstance(step.value, Call) and step.value.function == f"tcgen_square_{suffix}":
        base = Var("base", type_name)
        return [Declare(base, step.value.arguments[0]), replace(step, value=Binary("*", base, base))]
    return [step]
