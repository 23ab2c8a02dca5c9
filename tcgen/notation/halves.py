"""Operands of half precision. A program is typed as if they were float32, and then made to decode their bits."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tcgen.notation import build
from tcgen.notation.nodes import Access, Assignment, Call, Expr, Program, Recurrence, transformed
from tcgen.notation.specialize import Traits, TypedProgram
from tcgen.storage.halves import HALVES, is_half

_BITS, _WIDE_BITS, _FLOAT32 = np.dtype("uint16"), np.dtype("uint32"), np.dtype("float32")


def as_float32(traits: Mapping[str, Traits]) -> dict[str, Traits]:
    return {name: known._replace(dtype=_FLOAT32) if is_half(known.dtype) else known for name, known in traits.items()}


def with_halves_decoded(typed: TypedProgram, traits: Mapping[str, Traits]) -> TypedProgram:
    halves = {name: HALVES[known.dtype] for name, known in traits.items() if known.dtype in HALVES}
    return replace(typed, program=_decoding(typed.program, halves)) if halves else typed


def is_decoding(node: Expr) -> bool:
    return isinstance(node, Call) and node.operator in ("from_float16", "from_bfloat16")


def _decoding(program: Program, halves: Mapping[str, str]) -> Program:
    bits = {tensor: replace(tensor, dtype=_BITS, fill=0) for tensor in program.operands if tensor.name in halves}

    def decoded(node: Expr) -> Expr:
        if not isinstance(node, Access) or node.tensor not in bits:
            return node
        wide = build.cast(replace(node, tensor=bits[node.tensor]), _WIDE_BITS)
        return Call(f"from_{halves[node.tensor.name]}", (wide,), _FLOAT32)

    assignments = []
    for assignment in program.assignments:
        target, value = assignment.target, transformed(assignment.value, decoded)
        if isinstance(value, Recurrence) and isinstance(value.start, Call):  # it must start from a tensor
            start = replace(target, tensor=replace(target.tensor, name=f"{target.tensor.name}#start"))
            assignments.append(Assignment(start, build.cast(value.start, start.type)))
            value = replace(value, start=start)
        assignments.append(replace(assignment, value=value))
    return replace(
        program,
        operands=tuple(bits.get(tensor, tensor) for tensor in program.operands),
        assignments=tuple(assignments),
        updated=tuple(name for name in program.updated if name not in halves),  # a result cannot overwrite its bits
        requirements=tuple(
            needed._replace(holds=transformed(needed.holds, decoded), value=transformed(needed.value, decoded))
            for needed in program.requirements
        ),
    )
