"""The functions that `generate` adds for C programs. Python has its own ways to do all this, and compiles none."""

from __future__ import annotations

from dataclasses import dataclass, field

from tcgen.c.names import prefixed
from tcgen.compiler import Compiled, exclusively
from tcgen.lower.interface import Parameter
from tcgen.lower.kernel import Lowered, lower
from tcgen.nest.schedule import nests_of
from tcgen.notation.subscripts import index_arrays
from tcgen.plan.refilling import refilling
from tcgen.standalone.building import building_text, compile_building
from tcgen.standalone.overlaps import Overlap, overlaps_of
from tcgen.storage.format import MAX_ORDER


@dataclass(frozen=True)
class OperandFunctions:
    parameter: Parameter
    check: str
    from_entries: str
    free: str
    conversion: Compiled | None  # None at the highest order, since the list of entries takes one more
    like: OperandFunctions | None = None  # an earlier operand whose functions serve for this one


@dataclass
class Companions:
    overlaps: list[Overlap]
    global_names: list[str]
    operands: list[OperandFunctions] = field(default_factory=list)  # the sparse ones
    views: dict[Parameter, str] = field(default_factory=dict)
    again: Lowered | None = None


def companions_of(compiled: Compiled) -> Companions:
    interface = compiled.lowered.interface
    found = Companions(list(overlaps_of(compiled)), list(compiled.lowered.global_names))

    def named(owner: str, role: str) -> str:
        found.global_names.append(prefixed(owner, role, found.global_names))
        return found.global_names[-1]

    with exclusively():
        # Another call might have other values in an index array, and so another pattern.
        if not index_arrays(compiled.typed.program) and (plan := refilling(compiled.typed.program, compiled.plan)):
            found.again = lower(plan, nests_of(plan), interface.refilling(named(interface.name, "again")))
    firsts: dict[tuple[str, str], OperandFunctions] = {}
    for parameter in interface.parameters:
        tensor = parameter.declared
        if parameter.is_written and parameter.struct:
            found.views[parameter] = named(parameter.struct, "view")
        elif tensor.sparse_depth and all(level.is_full or level.kind.can_walk for level in parameter.levels):
            check, from_entries, free = (named(parameter.struct, role) for role in ("check", "from_entries", "free"))
            like = firsts.get(kind := (parameter.layout, building_text(tensor)))
            conversion = like.conversion if like else None
            if not like and len(tensor.shape) < MAX_ORDER:
                conversion = compile_building(tensor, f"tcgen_{interface.name}_build{len(firsts)}")
            found.operands.append(OperandFunctions(parameter, check, from_entries, free, conversion, like))
            firsts.setdefault(kind, found.operands[-1])
    return found
