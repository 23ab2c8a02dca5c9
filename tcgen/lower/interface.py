"""The C interface of a kernel: its parameters, and the struct that describes each tensor."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from tcgen.c import build as c
from tcgen.c.names import unique
from tcgen.levels.axes import Axis
from tcgen.levels.level import Level, index_arrays, position_count
from tcgen.levels.views import InWords
from tcgen.notation.nodes import Dimension, Index, Symbol
from tcgen.plan.nodes import Plan
from tcgen.storage.format import axes_of, is_mapped, levels_of, symmetry_of


@dataclass(frozen=True)
class Member:
    name: str  # pos1, crd1 or vals
    element: str  # its C type
    length: str  # for a comment
    level: int | None = None


@dataclass(frozen=True)
class Parameter:
    tensor: Symbol
    name: str
    struct: str  # empty for a scalar, which is passed by value, or by address if it is written
    role: Literal["operand", "result", "updated", "refilled"]
    pattern_owner: str = ""  # the operand whose index arrays a result points to

    @property
    def declared(self) -> Symbol:
        """With the shape and format that callers know. The modes of `tensor` may be its axes."""
        return self.tensor.declared

    @property
    def axes(self) -> tuple[Axis, ...]:
        return axes_of(self.declared.format)

    @property
    def levels(self) -> tuple[Level, ...]:
        return levels_of(self.declared.format)

    @property
    def sizes(self) -> list[str]:
        """Of its levels, in C, from an array `shape`."""
        return [axis.size_in_words([f"shape[{n}]" for n in range(len(self.declared.shape))]) for axis in self.axes]

    @property
    def stores(self) -> list[str]:
        """For each level, in words."""
        return [axis.described() for axis in self.axes]

    @property
    def symmetry(self) -> str:
        return symmetry_of(self.declared.format)

    @property
    def is_mapped(self) -> bool:
        return is_mapped(self.declared.format)

    @property
    def is_written(self) -> bool:
        return self.role != "operand"

    @property
    def is_allocated(self) -> bool:
        """Whether the kernel allocates its arrays."""
        return self.role == "result" and bool(self.tensor.sparse_depth)

    @property
    def element(self) -> str:
        return c.type_name(self.tensor.dtype)

    @property
    def type(self) -> str:
        if self.is_written:
            return f"{self.struct or self.element} *"
        return f"const {self.struct} *" if self.struct else self.element

    @property
    def layout(self) -> str:
        """What its struct depends on. All kernels share `<layout>_operand` and `<layout>_result`."""
        format = self.declared.format
        widths = [format.positions, format.coordinates] if self.tensor.sparse_depth else []
        types = [self.tensor.dtype, *dict.fromkeys(width for width in widths if width is not None)]
        words = re.findall(
            r"\w+", str(format).replace("//", "div").replace("%", "mod").replace("-", "less").split(">")[-1]
        )
        return "_".join(["tcgen", *words, *map(c.type_suffix, types)])

    @property
    def members(self) -> list[Member]:
        tensor, levels = self.tensor, self.levels

        def view(level: int) -> InWords:
            return InWords(self.sizes[level], f"{levels[level].kind.positions}{level}")

        found = [
            Member(
                array.name,
                c.type_name(getattr(tensor.format, array.role)),
                array.length(levels, view, "1"),
                array.level,
            )
            for array in index_arrays(levels)
        ]
        return [*found, Member("vals", self.element, position_count(levels, view, "1"))]

    @property
    def owned(self) -> list[Member]:
        return [
            member for member in self.members if self.is_allocated and (member.level is None or not self.pattern_owner)
        ]


@dataclass(frozen=True)
class Interface:
    """`int name(results..., operands..., sizes..., int threads)`."""

    name: str
    parameters: tuple[Parameter, ...]
    sizes: tuple[tuple[str, Dimension], ...]  # of the indices that are no mode of any parameter

    @staticmethod
    def of(plan: Plan, name: str) -> Interface:
        program = plan.program
        replaced = {plan.overwritten(output) for output in program.outputs}
        tensors = [*program.outputs, *(operand for operand in program.operands if operand not in replaced)]
        plain: dict[Symbol, str] = {}
        for tensor in tensors:
            plain[tensor] = unique(plan.names[tensor], {"free", *plain.values()})
        structs = {tensor: f"{name}_{plain[tensor]}" if tensor.shape else "" for tensor in tensors}
        taken, names = {*_global_names(name, structs.values()), "threads"}, {}
        for tensor in tensors:
            names[tensor] = unique(plain[tensor], taken)
            taken.add(names[tensor])
        parameters = []
        for tensor in tensors:
            role: Literal["operand", "result", "updated"] = "operand"
            if tensor in program.outputs:
                role = "updated" if plan.overwritten(tensor) else "result"
            pattern_owner = names[tensor.pattern_owner] if tensor.pattern_owner else ""
            parameters.append(Parameter(tensor, names[tensor], structs[tensor], role, pattern_owner))
        modes = {dimension for tensor in tensors for dimension in tensor.declared.shape}
        modes.update(one.dimension for one in program.derived)
        open_indices: dict[Dimension, Index] = {i.dimension: i for i in program.indices if i.dimension not in modes}
        sizes = []
        for dimension, index in open_indices.items():
            sizes.append((unique(f"{index.name}_size", taken), dimension))
            taken.add(sizes[-1][0])
        return Interface(name, tuple(parameters), tuple(sizes))

    def refilling(self, name: str) -> Interface:
        """Of a function with the same arguments, whose sparse results come with their arrays."""
        parameters = (replace(p, role="refilled") if p.is_allocated else p for p in self.parameters)
        return Interface(name, tuple(parameters), self.sizes)

    @property
    def global_names(self) -> list[str]:
        return _global_names(self.name, (parameter.struct for parameter in self.parameters))

    @property
    def allocated(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.is_allocated]


def _global_names(name: str, structs: Iterable[str]) -> list[str]:
    """What the header declares."""
    return [name, f"{name}_free", *filter(None, structs)]
