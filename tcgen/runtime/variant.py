"""A program compiled for one combination of formats and types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from tcgen.compiler import Compiled, Options, compile_program, exclusively
from tcgen.dtypes import DType
from tcgen.notation.nodes import Program
from tcgen.notation.profile import Profile
from tcgen.notation.specialize import Traits
from tcgen.runtime.library import load
from tcgen.runtime.remembering import remembered
from tcgen.runtime.requirements import Entry, checked, errors_of
from tcgen.runtime.units import entry_source, units_of


@dataclass(frozen=True)
class Variant:
    """All that a caller must know of the C. `templates/entry.c.j2` says how `entry` takes its arguments."""

    program: Program  # typed, with the index types of its outputs
    pattern_owners: Mapping[str, str]  # for an output, the operand whose index arrays it shares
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
        pattern_owners = {output.name: output.pattern_owner.name for output in outputs if output.pattern_owner}
        in_place = {output.name: before.name for output in outputs if (before := plan.overwritten(output))}
        operands, outputs = (tuple(t.declared for t in tensors) for tensors in (plan.program.operands, outputs))
        derived = {one.dimension for one in plan.program.derived}
        indices = tuple(index for index in plan.program.indices if index.dimension not in derived)
        program = replace(plan.program, operands=operands, outputs=outputs, indices=indices)
        return Variant(program, pattern_owners, in_place, compiled.typed.narrowed, errors_of(plan.program), function)


def callable_source(compiled: Compiled) -> str:
    """The kernel's header and source in one file, with the function that Python calls."""
    return f"{compiled.source_with(compiled.header)}\n{entry_source(compiled)}"


Variants = Callable[[Mapping[str, Traits], Profile], Variant]


def variants_of(program: Program, options: Options) -> Variants:
    """Gives the variant for any traits and profile. It plans once for each, and compiles each distinct plan once."""
    built: dict[str, Variant] = {}

    def planned(traits: Mapping[str, Traits], profile: Profile) -> tuple[Variant, list[str]]:
        compiled = compile_program(program, traits, replace(options, profile=profile, is_stoppable=True))
        return Variant.of(compiled), units_of(compiled)

    def variant(traits: Mapping[str, Traits], profile: Profile) -> Variant:
        key = repr((sorted(traits.items()), profile))
        if key not in built:
            with exclusively():
                unbuilt, units = remembered((program, options, key), partial(planned, traits, profile))
            built.setdefault(key, replace(unbuilt, function=load(*units)))  # other threads may plan while cc runs
        return built[key]

    return variant
