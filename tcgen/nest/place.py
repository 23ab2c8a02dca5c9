"""What is known at one place in a nest, before any C is made."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tcgen.nest.guards import NO_GUARDS, Guards
from tcgen.nest.lattice import ALWAYS, Lattice
from tcgen.nest.nodes import Fiber, Loop
from tcgen.notation.nodes import Access, Call, Dimension, Expr, Index, Reduce, Symbol
from tcgen.notation.sparsity import fold_presence, is_sparse
from tcgen.plan.graph import reached

VERSIONS = 4  # copies of an innermost body that loops may make, to choose between at run time


@dataclass(frozen=True)
class Place:
    is_portable: bool
    entries: Mapping[Symbol, float]  # that the plan expects of each sparse tensor
    sizes: Mapping[Dimension, float]  # and of each dimension
    bound: tuple[Index, ...] = ()
    present: frozenset[object] = frozenset()  # atoms of `presence` that the loops around have made sure of
    computed: frozenset[Expr] = frozenset()  # reductions that are already scheduled
    versions: int = VERSIONS
    guards: Guards = NO_GUARDS

    def presence(self, expr: Expr) -> Lattice:
        """What must be stored for `expr` to be, as far as the loops so far can tell."""

        def leaf(node: Expr) -> Lattice | None:
            if isinstance(node, Access):
                levels = node.tensor.levels[: reached(node, self.bound)]
                depth = max((n + 1 for n, level in enumerate(levels) if not level.is_full), default=0)
                return Lattice.of(Fiber(*node.path(depth))) if depth else ALWAYS
            is_found_out = isinstance(node, Reduce) or (isinstance(node, Call) and node.operator == "pruned")
            return Lattice.of(node) if is_found_out and is_sparse(node) and node.free <= set(self.bound) else None

        return fold_presence(expr, leaf, Lattice.all_of, Lattice.any_of).given(dict.fromkeys(self.present, True))

    def inside(self, loop: Loop, versions: int) -> Place:
        """In the body of a loop, which makes so many versions of it."""
        index, domain = loop.index, loop.domain
        inner = replace(self, bound=(*self.bound, index), versions=self.versions // versions)
        sure = (atom for atom in inner.presence(domain).required if not (isinstance(atom, Expr) and index in atom.free))
        return replace(inner, present=self.present.union(sure, loop.settled))

    def length(self, fiber: Fiber) -> float:
        """That the plan expects of a fiber in the last level, if each coordinate above has one."""
        above = (self.sizes.get(fiber.tensor.shape[level.mode], 1) for level in fiber.tensor.levels[:-1])
        return self.entries.get(fiber.tensor, 0) / max(math.prod(above), 1)

    def home(self, fiber: Fiber) -> tuple[Index, ...]:
        """The loops that it takes to know the fiber."""
        needed = {index for form in fiber.subscripts[:-1] for index in form.indices}
        return self.bound[: max((n + 1 for n, index in enumerate(self.bound) if index in needed), default=0)]


def is_new_in(fiber: Fiber, loops: tuple[Index, ...]) -> bool:
    """Whether every pass through `loops` meets another fiber, so that walking them all is linear work."""
    return set(loops) <= {index for form in fiber.subscripts[:-1] for index in form.indices}
