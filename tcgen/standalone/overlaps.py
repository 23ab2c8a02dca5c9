"""Which operands a dense result may be written over."""

from collections.abc import Iterator
from typing import NamedTuple

from tcgen.compiler import Compiled
from tcgen.lower.interface import Parameter
from tcgen.notation.nodes import Program, Symbol
from tcgen.plan.nodes import Plan
from tcgen.storage.format import is_dense


class Overlap(NamedTuple):
    """It is promised by the expression alone, so that it holds in every format and under any plan."""

    result: Parameter
    operand: Parameter
    needs_copy: bool  # the loops write to an element before they have read it for the last time


def overlaps_of(compiled: Compiled) -> Iterator[Overlap]:
    dense = [p for p in compiled.lowered.interface.parameters if p.struct and is_dense(p.declared.format)]
    for result in (p for p in dense if p.is_written):
        for operand in (p for p in dense if not p.is_written):
            is_alike = (operand.layout, operand.declared.shape) == (result.layout, result.declared.shape)
            if is_alike and _is_read_elementwise(compiled.typed.program, operand.tensor):
                yield Overlap(result, operand, not _is_read_first(compiled.plan, operand.tensor, result.tensor))


def _is_read_elementwise(program: Program, operand: Symbol) -> bool:
    """Each assignment reads it only at the element that it writes. One to a scalar has no element to differ from."""
    return all(
        access.subscripts == assignment.target.subscripts
        for assignment in program.assignments
        for access in assignment.value.accesses
        if access.tensor.name == operand.name and assignment.target.subscripts
    )


def _is_read_first(plan: Plan, operand: Symbol, result: Symbol) -> bool:
    last = [stage for stage in plan.stages if operand in stage.reads or stage.target.tensor is result][-1]
    return last.target.tensor is result and (operand not in last.reads or last.can_overwrite(operand))
