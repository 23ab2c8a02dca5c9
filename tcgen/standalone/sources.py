"""A kernel's header and source."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tcgen.c.names import is_in_library
from tcgen.c.nodes import Function, Helper, Var
from tcgen.c.render import Printer, helpers_of, render, render_helper
from tcgen.calls.recipe import Recipe
from tcgen.compiler import Compiled, compile_program, exclusively
from tcgen.dtypes import INT32, INT64
from tcgen.errors import ArgumentError, quoted
from tcgen.lower.interface import Parameter
from tcgen.lower.kernel import Lowered
from tcgen.standalone.companions import Companions
from tcgen.standalone.folder import Files
from tcgen.storage.format import Format

_LIST = Helper("list", needs=tuple(map(Helper, ["allocate", "team", "share", "sort"])))


def compile_recipe(recipe: Recipe) -> Compiled:
    """The C for what was declared, under names that are free in a C program."""
    name = recipe.options.name
    compiled = compile_program(recipe.program, recipe.traits, recipe.options)
    if wider := _widened_results(compiled):
        traits = {name: known._replace(format=wider.get(name, known.format)) for name, known in recipe.traits.items()}
        compiled = compile_program(recipe.program, traits, recipe.options)
    for parameter in compiled.lowered.interface.parameters:
        if is_in_library(parameter.struct):
            raise ArgumentError(
                f"with the name {quoted(name)}, the type of {parameter.name} would be {parameter.struct}, "
                "which is taken in the C library; choose another name"
            )
    return compiled


def _widened_results(compiled: Compiled) -> dict[str, Format]:
    """Python tries again with wider indices when a result outgrows them. C cannot, so they follow the operands'."""
    operands = [operand.format for operand in compiled.plan.program.operands if operand.sparse_depth]
    formats = {}
    for declared, planned in zip(compiled.typed.program.outputs, compiled.plan.program.outputs):
        wider = {
            role: INT64
            for role in ("positions", "coordinates")
            if getattr(declared.format, role) is None
            and not all(np.can_cast(getattr(format, role), INT32) for format in operands)
        }
        if wider and planned.sparse_depth and not planned.pattern_owner:
            formats[declared.name] = Format(declared.format, **wider)
    return formats


def source_files(compiled: Compiled, companions: Companions) -> Files:
    name = compiled.lowered.interface.name
    header = render("kernel.h.j2", interface=compiled.lowered.interface, plan=compiled.plan, companions=companions)
    return {f"{name}.h": header, f"{name}.c": _source(compiled, companions, f'#include "{name}.h"')}


def single_source(compiled: Compiled, companions: Companions) -> str:
    """The source, with the declarations of the header in place of its `#include`."""
    interface = compiled.lowered.interface
    header = render("kernel.h.j2", interface=interface, plan=compiled.plan, companions=companions, is_inlined=True)
    return _source(compiled, companions, header.strip())


def _source(compiled: Compiled, companions: Companions, header: str) -> str:
    with exclusively():
        file = _File(companions)
        file.add_public(compiled.lowered)
        definitions = file.taken()
        if companions.again:
            file.add_public(companions.again)
        for result, name in companions.views.items():
            file.add("view", p=result, name=name)
        for operand in companions.operands:
            if operand.conversion and not operand.like:
                file.add_conversion(operand.conversion)
            needs = [Helper("times")] if any(level.is_full for level in operand.parameter.tensor.levels) else []
            file.add("operand", [*needs, _LIST] if operand.conversion else needs, o=operand)
        parts = {"header": header, "definitions": definitions, "companions": file.taken()}
    support = {helper.template for helper in file.helpers}
    return render("kernel.c.j2", interface=compiled.lowered.interface, plan=compiled.plan, support=support, **parts)


@dataclass
class _File:
    """Definitions, each after the support code that it is the first to use."""

    companions: Companions
    helpers: set[Helper] = field(default_factory=set)
    _pieces: list[str] = field(default_factory=list)

    def taken(self) -> str:
        text, self._pieces = "\n\n".join(self._pieces), []
        return text

    def add(self, template: str, needs: Iterable[Helper] = (), **values: Any) -> None:
        self._provide(needs)
        self._pieces.append(render(f"companions/{template}.c.j2", **values).strip())

    def add_conversion(self, conversion: Compiled) -> None:
        self._provide(helpers_of(conversion.lowered.functions))
        self.add("types", interface=conversion.lowered.interface, text=conversion.plan.program.text)
        self._add_functions(conversion.lowered.functions, conversion.lowered.global_names)

    def add_public(self, lowered: Lowered) -> None:
        """A kernel that can write over the operands that the header lists."""
        *statics, kernel = lowered.functions
        copied: dict[Parameter, list[Parameter]] = {}
        aliased = set()
        for result, operand, needs_copy in self.companions.overlaps:
            if needs_copy:
                copied.setdefault(operand, []).append(result)
            else:
                aliased |= {lowered.values[result.tensor], lowered.values[operand.tensor]}
        self._provide(helpers_of(lowered.functions))
        self._add_functions(statics, lowered.global_names, aliased)
        inner = replace(kernel, name=f"tcgen_apart_{kernel.name}") if copied else kernel
        self._pieces.append(Printer(inner, lowered.global_names).text(bool(copied), aliased=inner.parameters))
        if copied:
            names = {"name": kernel.name, "inner": inner.name}
            needs = map(Helper, ["times", "allocate"])
            self.add("overlapping", needs, interface=lowered.interface, copied=copied, **names)

    def _add_functions(
        self, functions: Iterable[Function], names: Sequence[str], aliased: Collection[Var] = ()
    ) -> None:
        self._pieces += [Printer(function, names).text(aliased=aliased) for function in functions]

    def _provide(self, helpers: Iterable[Helper]) -> None:
        for helper in helpers:
            self._provide(helper.needs)
            if (plain := replace(helper, needs=())) not in self.helpers:
                self.helpers.add(plain)
                self._pieces.append(render_helper(helper))
