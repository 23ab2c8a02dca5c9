"""A program compiled for one combination of formats and types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tcgen.c.render import render
from tcgen.compiler import Compiled, Options, compile_program, exclusively
from tcgen.notation.nodes import Program
from tcgen.notation.specialize import Traits
from tcgen.runtime.library import load
from tcgen.runtime.requirements import Entry, checked, errors_of
from tcgen.storage.dtypes import DType


@dataclass(frozen=True)
class Variant:
    """All that a caller must know of the C. `templates/entry.c.j2` says how `entry` takes its arguments."""

    program: Program  # typed, with the index types of its outputs
    lenders: Mapping[str, str]  # for an output, the operand whose index arrays it shares
    in_place: Mapping[str, str]  # for an output, the operand whose values it must hold at the start
    narrowed: tuple[tuple[str, DType], ...]
    errors: Sequence[tuple[str, bool]]  # of the program's requirements
    function: Any

    @cached_property
    def entry(self) -> Entry:
        """The function, with the one more argument that it takes if it has requirements."""
        return checked(self.function, self.errors)

    @staticmethod
    def of(compiled: Compiled, function: Any = None) -> Variant:
        plan = compiled.plan
        outputs = plan.program.outputs
        lenders = {output.name: output.lender.name for output in outputs if output.lender}
        in_place = {output.name: before.name for output in outputs if (before := plan.overwritten(output))}
        operands, outputs = (tuple(t.declared for t in tensors) for tensors in (plan.program.operands, outputs))
        derived = {one.dimension for one in plan.program.derived}
        indices = tuple(index for index in plan.program.indices if index.dimension not in derived)
        program = replace(plan.program, operands=operands, outputs=outputs, indices=indices)
        return Variant(program, lenders, in_place, compiled.typed.narrowed, errors_of(plan.program), function)


def callable_source(compiled: Compiled) -> str:
    """The kernel's header and source in one file, with the function that Python calls."""
    entry = render("entry.c.j2", interface=compiled.lowered.interface, plan=compiled.plan)
    return f"{compiled.source_with(compiled.header)}\n{entry}"


Variants = Callable[[Mapping[str, Traits]], Variant]


def variants_of(program: Program, options: Options) -> Variants:
    """Gives the variant for any traits, and compiles each once."""
    planned: dict[str, tuple[Variant, str]] = {}
    built: dict[str, Variant] = {}

    def variant(traits: Mapping[str, Traits]) -> Variant:
        key = repr(sorted(traits.items()))
        if key not in built:
            with exclusively():
                if key not in planned:
                    compiled = compile_program(program, traits, options)
                    planned[key] = Variant.of(compiled), callable_source(compiled)
            unbuilt, source = planned[key]
            built.setdefault(key, replace(unbuilt, function=load(source)))  # other threads may plan while cc runs
        return built[key]

    return variant
