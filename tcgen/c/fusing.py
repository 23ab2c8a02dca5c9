"""Fused multiply-add, for the products that floating-point sums accumulate.

The rounding of a sum is free. That of anything else is not: `a * b - a * b` must be zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tcgen.c import build
from tcgen.c.nodes import Accumulate, Binary, Block, Call, Declare, Expr, Helper, MultiplyAdd, Statement, Var
from tcgen.c.types import bytes_of, common_type, kind_of, part_of, suffix_of
from tcgen.c.vectors import FUSES


@dataclass(frozen=True)
class FusedSum:
    """How an `Accumulate` adds, if a term that is a product is not to be rounded first."""

    model: Call  # of the function that multiplies and adds

    def __call__(self, total: Expr, term: Expr) -> Expr:
        match term:
            case Binary("*", left, right):
                return MultiplyAdd(left, right, total, self.model.function, self.model.helper)
        return Binary("+", total, term)


def fused(block: Sequence[Statement]) -> Block:
    return tuple(new for statement in block for new in _fused(statement))


def _fused(step: Statement) -> list[Statement]:
    if not isinstance(step, Accumulate):
        return [step.with_blocks(fused)]
    type_name, term = common_type(step.identity, step.value), step.value
    if kind_of(type_name) not in "fc" or step.assignment.value != Binary("+", step.target, term):
        return [step]
    step = replace(step, join=FusedSum(_multiply_add(type_name)))
    if isinstance(term, Call) and term.operation and term.operation.name == "multiply":
        return [replace(step, value=Binary("*", *term.arguments))]
    if isinstance(term, Call) and term.operation and term.operation.name == "square":
        base = Var("base", type_name)
        return [Declare(base, term.arguments[0]), replace(step, value=Binary("*", base, base))]
    return [step]


def _multiply_add(type_name: str) -> Call:
    name, part = f"tcgen_fma_{suffix_of(type_name)}", part_of(type_name)
    settings = {"name": name, "type": type_name, "f": "f" if part == "float" else ""}
    if part == type_name:
        return Call(name, (), Helper("fma", tuple(settings.items()), (FUSES,)))
    real, maker = _multiply_add(part), build.complex_maker(np.dtype(f"c{bytes_of(type_name)}"))
    assert real.helper and maker.helper
    settings |= {"part": part, "fma": real.function, "make": maker.function}
    return Call(name, (), Helper("complex_fma", tuple(settings.items()), (real.helper, maker.helper)))
