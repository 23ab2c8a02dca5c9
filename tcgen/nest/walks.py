"""Picks, from a loop's merge lattice, how to visit the coordinates where an expression may be stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tcgen.nest.gathers import gathered_rows
from tcgen.nest.lattice import ALWAYS, NEVER, Lattice
from tcgen.nest.nodes import Around, Count, Fiber, Follow, Leap, Loop, Merge, Range, UnlessSkewed, Walk, When
from tcgen.nest.place import Place, is_new_in
from tcgen.nest.prefetch import with_prefetches
from tcgen.notation.conditions import solved
from tcgen.notation.nodes import Access, Expr, Index
from tcgen.notation.sparsity import fold_presence
from tcgen.plan.graph import walked_level
from tcgen.plan.recurrences import Carried

SKEW = 16  # galloping wins where one fiber is so many times as long as another
EXPANDED = 3  # a merge of up to so many fibers gets a loop for each point of its lattice
STRETCHED = 8  # and one of up to so many runs in stretches


def walked_loop(place: Place, index: Index, domain: Expr, is_ordered: bool, scattered: Access | None = None) -> Loop:
    """A loop with its walk, and so far with nothing inside it. It writes the dense elements `scattered`, if any."""
    walks = {
        access: Fiber(*access.path(level + 1))
        for access in domain.accesses
        if (level := walked_level(access, place.bound, index)) is not None
    }
    fibers, lattice = tuple(dict.fromkeys(walks.values())), _lattice(place, index, domain, walks)
    ranges = tuple(atom for atom in lattice.required if isinstance(atom, Range))
    lattice = lattice.given(dict.fromkeys(ranges, True))
    ranges += tuple(place.guards.ranges(place.bound, index))
    block = 0 if place.is_portable or is_ordered else place.guards.block(index)
    looked_up = frozenset(fiber for fiber in fibers if _is_worth_a_table(place, fiber))
    loop = Loop(index, domain, ranges, lattice, fibers, looked_up, None, is_ordered, block=block)
    choice = _Choice(place, loop, scattered)
    walk, touched = choice.walk(lattice, place.versions), [*domain.accesses, scattered]
    is_steady = walk == Count() and not place.is_portable
    rows = gathered_rows(filter(None, touched), place.bound, index) if is_steady else ()
    return replace(loop, walk=walk, gathered=tuple(rows), sieve=choice.sieve(walk))


def versions_of(walk: Walk) -> int:
    """By what factor a walk uses up the versions that its body may have."""
    match walk:
        case When(_, stored, None):
            return versions_of(stored)
        case When(_, one, other) | Around(_, one, other) | UnlessSkewed(one, _, _, _, other):
            return 2 * max(versions_of(one), versions_of(other))
    return 1


def _lattice(place: Place, index: Index, domain: Expr, walks: Mapping[Access, Fiber]) -> Lattice:
    steering = {*walks, *(node for node in domain.nodes if solved(node, index, place.bound))}

    def leaf(node: Expr) -> Lattice | None:
        if isinstance(node, Access) and node in walks:
            return Lattice.of(walks[node])
        if solution := solved(node, index, place.bound):
            return Lattice.of(Range(node, *solution))
        if steering.isdisjoint(node.nodes):
            presence = place.presence(node)
            return presence if presence in (ALWAYS, NEVER) else Lattice.of(node)
        return None

    return fold_presence(domain, leaf, Lattice.all_of, Lattice.any_of)


def _is_worth_a_table(place: Place, fiber: Fiber) -> bool:
    """Whether it stays the same through an enclosing loop, and is met only once further out."""
    home = place.home(fiber)
    is_steady = len(home) < len(place.bound) and is_new_in(fiber, home)
    return is_steady and not fiber.subscripts[-1].is_padded and not place.is_portable


@dataclass(frozen=True)
class _Choice:
    place: Place
    loop: Loop
    scattered: Access | None

    def walk(self, lattice: Lattice, versions: int) -> Walk:
        parts = tuple(atom for atom in lattice.atoms if isinstance(atom, Expr))
        if needed := next((part for part in parts if part in lattice.required), None):
            return When((needed,), self.walk(lattice.given({needed: True}), versions), None)
        without = lattice.given(dict.fromkeys(parts, False))
        if parts and versions > 1 and without != NEVER:
            stored = Leap(lattice) if parts[1:] else self.walk(lattice.given({parts[0]: True}), versions // 2)
            return When(parts, stored, self.walk(without, versions // 2))
        ranges = [atom for atom in lattice.atoms if isinstance(atom, Range)]
        if len(ranges) == 1 and len(lattice.atoms) == 2 and not parts and versions > 1 and self._is_worth_repeating:
            outside, inside = (self.walk(lattice.given({ranges[0]: holds}), versions // 2) for holds in (False, True))
            return Around(ranges[0], outside, inside)
        if not all(isinstance(atom, Fiber) for atom in lattice.atoms):
            return Leap(lattice)
        return Count() if lattice == ALWAYS else None if lattice == NEVER else self._over_fibers(lattice, versions)

    def sieve(self, walk: Walk) -> Fiber | None:
        """A fiber that is looked up for each entry of another, and without which the entry is skipped."""
        match walk:
            case When(_, usual, None) | UnlessSkewed(usual):
                return self.sieve(usual)
            case Follow(leader) if self._fits_vectors(leader):
                held = (f for f in self.loop.lattice.required if f != leader and f in self.loop.looked_up)
                return next((fiber for fiber in held if fiber.subscripts[-1].bare), None)
        return None

    def _over_fibers(self, lattice: Lattice, versions: int) -> Walk:
        fibers: tuple[Fiber, ...] = lattice.atoms
        bound = self.place.bound
        leaders = [fiber for fiber in fibers if len(fibers) == 1 or fiber not in self.loop.looked_up]
        if any(fiber.subscripts[-1].coefficient(self.loop.index) != 1 for fiber in fibers):
            return Leap(lattice)
        if len(leaders) == 1 and leaders[0] in lattice.required:
            follow = with_prefetches(Follow(leaders[0]), self.place, self.loop, self.scattered)
            others = [fiber for fiber in fibers if fiber not in leaders]
            if is_new_in(leaders[0], bound) or not others:
                return follow
            return self._unless_skewed(lattice, versions, follow, leaders, others)
        lengths = [self.place.entries.get(fiber.tensor, 1) for fiber in fibers]
        is_even = len(fibers) > 2 or max(lengths) < SKEW * min(lengths)
        if lattice.is_union or (bound and is_even and all(is_new_in(fiber, bound) for fiber in fibers)):
            return self._merge(lattice)
        if bound and len(fibers) == 2:
            return self._unless_skewed(lattice, versions, self._merge(lattice), fibers, fibers)
        return Leap(lattice)

    @property
    def _is_innermost(self) -> bool:
        domain, inside = self.loop.domain, {*self.place.bound, self.loop.index}
        return domain.free <= inside and self.place.computed.issuperset(domain.reductions)

    @property
    def _is_worth_repeating(self) -> bool:
        return self._is_innermost and not self.place.is_portable

    def _merge(self, lattice: Lattice) -> Merge:
        """A body with loops in it, or a wide lattice, is not worth repeating."""
        is_small = len(lattice.atoms) <= EXPANDED
        merge = Merge(lattice, is_small and self._is_worth_repeating, is_small and self._is_innermost)
        if len(lattice.atoms) > STRETCHED or not all(map(self._fits_vectors, lattice.atoms)):
            return merge
        spread = (f for f in lattice.atoms if lattice.is_union and f.tensor.dtype.name in ("float32", "float64"))
        return replace(merge, in_stretches=True, spread=frozenset(spread))

    def _fits_vectors(self, fiber: Fiber) -> bool:
        """Whether its coordinates are the loop's own, and lie in an array that vectors can load."""
        tensor, width = fiber.tensor, fiber.tensor.format.coordinates
        is_last = fiber.level + 1 == len(tensor.levels) and not fiber.repeats
        is_plain = is_last and fiber.subscripts[-1].bare is not None and width is not None and width.itemsize >= 4
        is_read_ahead = not any(isinstance(access, Carried) for access in self.loop.domain.accesses)
        return is_plain and is_read_ahead and self._is_worth_repeating

    def _unless_skewed(
        self, lattice: Lattice, versions: int, steady: Walk, walked: Sequence[Fiber], limiting: Sequence[Fiber]
    ) -> Walk:
        if versions > 1 and not self.place.is_portable:
            return UnlessSkewed(steady, tuple(walked), tuple(limiting), SKEW, Leap(lattice))
        return Leap(lattice)
