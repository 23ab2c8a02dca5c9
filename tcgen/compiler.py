"""The pipeline, from a program and what is known of its tensors to C."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from tcgen.c.nodes import Function
from tcgen.c.render import Printer, helpers_of, render, render_helper
from tcgen.lower.interface import Interface
from tcgen.lower.kernel import Lowered, lower
from tcgen.nest.nodes import Nest
from tcgen.nest.schedule import nests_of
from tcgen.notation.halves import as_float32, with_halves_decoded
from tcgen.notation.nodes import Program
from tcgen.notation.profile import Profile
from tcgen.notation.specialize import Traits, TypedProgram, specialize
from tcgen.plan.nodes import Plan
from tcgen.plan.planner import make_plan

RECURSION_LIMIT = 50_000  # every stage recurses over trees, which may be as deep as the parser allows
_compiling = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


@dataclass(frozen=True)
class Options:
    name: str = "kernel"
    prune: bool = False
    order: tuple[str, ...] = ()
    portable: bool = False
    profile: Profile = field(default_factory=Profile)
    is_stoppable: bool = False  # by Ctrl-C, which takes a caller that watches for it


@dataclass(frozen=True, eq=False)
class Definition:
    """A function as text."""

    name: str
    returns: str
    text: str
    own_names: frozenset[str]  # its own, and those of its variables


@dataclass(frozen=True)
class Compiled:
    typed: TypedProgram
    plan: Plan
    nests: tuple[Nest, ...]  # one for each stage of the plan
    lowered: Lowered
    support: frozenset[str]  # the templates of the support code that it has
    support_code: str
    functions: tuple[Definition, ...]  # the kernel is the last

    @property
    def definitions(self) -> str:
        return "\n\n".join(filter(None, [self.support_code, *(function.text for function in self.functions)]))

    @cached_property
    def header(self) -> str:
        return render("kernel.h.j2", interface=self.lowered.interface, plan=self.plan)

    @cached_property
    def source(self) -> str:
        """To go beside the header."""
        return self.source_with(f'#include "{self.lowered.interface.name}.h"')

    def source_with(self, header: str, definitions: str | None = None, is_part: bool = False) -> str:
        """With other `definitions` than its own, if given. A part leaves the public functions to another file."""
        parts = {"header": header, "support": self.support, "definitions": definitions or self.definitions}
        return render("kernel.c.j2", interface=self.lowered.interface, plan=self.plan, is_part=is_part, **parts)


def compile_program(program: Program, traits: Mapping[str, Traits], options: Options) -> Compiled:
    with exclusively():
        typed = typed_program(program, traits, options)
        return compile_plan(typed, make_plan(typed, options.order, options.portable), options)


def typed_program(program: Program, traits: Mapping[str, Traits], options: Options) -> TypedProgram:
    with exclusively():
        return with_halves_decoded(specialize(program, as_float32(traits), options.prune, options.profile), traits)


def compile_plan(typed: TypedProgram, plan: Plan, options: Options) -> Compiled:
    with exclusively():
        nests = nests_of(plan, options.is_stoppable)
        lowered = lower(plan, nests, Interface.of(plan, options.name))
        helpers, kernel = helpers_of(lowered.functions), lowered.functions[-1]
        functions = tuple(
            _printed(function, lowered, is_static=function is not kernel) for function in lowered.functions
        )
        support = frozenset(helper.template for helper in helpers)
        return Compiled(typed, plan, nests, lowered, support, "\n\n".join(map(render_helper, helpers)), functions)


def _printed(function: Function, lowered: Lowered, is_static: bool) -> Definition:
    printer = Printer(function, lowered.global_names)
    text = printer.text(is_static)
    return Definition(function.name, function.returns, text, frozenset([function.name, *printer.names]))


@contextmanager
def exclusively() -> Iterator[None]:
    """One thread compiles at a time, with room to recurse. Collecting garbage meanwhile would only slow it."""
    with _compiling:
        before, collects = sys.getrecursionlimit(), gc.isenabled()
        gc.disable()
        sys.setrecursionlimit(max(before, RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(before)
            if collects:
                gc.enable()
