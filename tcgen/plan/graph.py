"""The iteration graph: which loop orders walk each sparse tensor in the order that it is stored.

Any order is legal. A level that the loops reach out of turn is searched, or its tensor is copied into another order.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from tcgen.notation.nodes import Access, Index
from tcgen.plan.digits import digits_of


def reached(access: Access, bound: Collection[Index]) -> int:
    """How many leading levels have all their indices bound."""
    for level, index in _indices_by_level(access):
        if index not in bound:
            return level
    return len(access.subscripts)


@lru_cache(maxsize=1024)  # the search for loop orders asks at every step
def _indices_by_level(access: Access) -> tuple[tuple[int, Index], ...]:
    return tuple((level, index) for level, subscript in enumerate(access.by_level) for index in subscript.indices)


def walked_level(access: Access, bound: Collection[Index], index: Index) -> int | None:
    """The level whose stored coordinates a loop over `index` can walk, in rising order, if there is one."""
    depth = access.tensor.sparse_depth
    if not depth or (level := reached(access, bound)) >= depth or not access.tensor.levels[level].kind.can_walk:
        return None
    subscript = access.by_level[level]
    others_are_bound = all(other == index or other in bound for other in subscript.indices)
    return level if others_are_bound and subscript.coefficient(index) > 0 else None


def is_out_of_turn(access: Access, bound: Collection[Index]) -> bool:
    """Whether a level that decides what is stored has its indices bound while a level above it has not."""
    later = access.by_level[reached(access, bound) : access.tensor.sparse_depth]
    return any(form.indices and all(index in bound for index in form.indices) for form in later)


def finders(access: Access) -> frozenset[Index]:
    """The indices that find a position in its last sparse level. The others only move within the block there."""
    return frozenset(index for form in access.by_level[: access.tensor.sparse_depth] for index in form.indices)


def _path(access: Access) -> tuple[Index, ...]:
    forms = access.by_level[: access.tensor.sparse_depth]
    return tuple(dict.fromkeys(index for form in forms for index in digits_of(form) or form.indices))


@dataclass(frozen=True)
class IterationGraph:
    """Indices are the vertices. Each sparse access is a path through them, from its first level to its last."""

    accesses: tuple[Access, ...]

    @cached_property
    def paths(self) -> dict[Access, tuple[Index, ...]]:
        return {access: _path(access) for access in self.accesses if access.tensor.sparse_depth}

    @property
    def edges(self) -> list[tuple[Index, Index, Access]]:
        return [(outer, inner, access) for access, path in self.paths.items() for outer, inner in pairwise(path)]

    @property
    def is_cyclic(self) -> bool:
        """If so, no loop order suits every access."""
        sorter: TopologicalSorter[Index] = TopologicalSorter()
        for outer, inner, _ in self.edges:
            sorter.add(inner, outer)
        try:
            sorter.prepare()
        except CycleError:
            return True
        return False

    def crossed_by(self, bound: Collection[Index], index: Index) -> list[Access]:
        """The accesses that a loop over `index`, inside loops over `bound`, reaches out of turn."""
        inside = {*bound, index}
        return [access for access, path in self.paths.items() if index in path and is_out_of_turn(access, inside)]

    def ranked(self, candidates: Iterable[Index], bound: Collection[Index]) -> list[Index]:
        """The likeliest choices for the next loop first: those that cross no access, walk one, and are stored early."""

        def is_early(index: Index) -> bool:
            """For a level with several digits, which is crossed before all of them are bound."""
            paths = (path for access, path in self.paths.items() if index in path and not access.is_affine)
            return any(earlier not in bound for path in paths for earlier in path[: path.index(index)])

        def rank(index: Index) -> tuple[int, bool, bool, int, Index]:
            users = [access for access in self.accesses if index in access.free]
            walks = any(walked_level(access, bound, index) is not None for access in users)
            sparse = any(index in path for path in self.paths.values())
            innermost = sum(index in access.by_level[-1].indices for access in users)
            levels = [n for access in users for n, form in enumerate(access.by_level) if index in form.indices]
            return (
                len(self.crossed_by(bound, index)) + is_early(index),
                not walks,
                not sparse,
                sum(levels) + innermost,
                index,
            )

        candidates = list(candidates)
        return sorted(candidates, key=rank) if len(candidates) > 1 else candidates
