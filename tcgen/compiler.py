"""The pipeline, from a program and what is known of its tensors to C."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from tcgen.c.render import Printer, helpers_of, render, render_helper
from tcgen.lower.interface import Interface
from tcgen.lower.kernel import Lowered, lower
from tcgen.nest.nodes import Nest
from tcgen.nest.schedule import nests_of
from tcgen.notation.nodes import Program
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


@dataclass(frozen=True)
class Compiled:
    typed: TypedProgram
    plan: Plan
    nests: tuple[Nest, ...]  # one for each stage of the plan
    lowered: Lowered
    support: frozenset[str]  # the templates of the support code that it has
    definitions: str  # that code, and the functions

    @cached_property
    def header(self) -> str:
        return render("kernel.h.j2", interface=self.lowered.interface, plan=self.plan)

    @cached_property
    def source(self) -> str:
        """To go beside the header."""
        return self.source_with(f'#include "{self.lowered.interface.name}.h"')

    def source_with(self, header: str) -> str:
        parts = {"header": header, "support": self.support, "definitions": self.definitions}
        return render("kernel.c.j2", interface=self.lowered.interface, plan=self.plan, **parts)


def compile_program(program: Program, traits: Mapping[str, Traits], options: Options) -> Compiled:
    with exclusively():
        typed = specialize(program, traits, options.prune)
        plan = make_plan(typed, options.order, options.portable)
        nests = nests_of(plan)
        lowered = lower(plan, nests, Interface.of(plan, options.name))
        *statics, kernel = (Printer(function, lowered.global_names) for function in lowered.functions)
        helpers = helpers_of(lowered.functions)
        pieces = [*map(render_helper, helpers), *(static.text() for static in statics), kernel.text(is_static=False)]
        return Compiled(
            typed, plan, nests, lowered, frozenset(helper.template for helper in helpers), "\n\n".join(pieces)
        )


@contextmanager
def exclusively() -> Iterator[None]:
    """One thread compiles at a time, with room to recurse."""
    with _compiling:
        before = sys.getrecursionlimit()
        sys.setrecursionlimit(max(before, RECURSION_LIMIT))
        try:
            yield
        finally:
            sys.setrecursionlimit(before)
