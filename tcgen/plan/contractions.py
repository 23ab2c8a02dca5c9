"""The order of a long contraction, by dynamic programming over the connected sets of its factors."""

from __future__ import annotations

import math
from typing import NamedTuple

from tcgen.plan.products import Contraction
from tcgen.plan.statistics import Statistics

# For up to so many factors, how many of the cheapest sets of each size grow further: all, then all those of a chain.
BEAMS = ((8, 70), (14, 13), (math.inf, 4))
WRITE = 4  # the cost of an element of a temporary, in multiplications


class _Group(NamedTuple):
    """Some factors, multiplied and reduced as far as the others allow. Sets of factors and of indices are bits."""

    factors: int
    indices: int  # that are left
    density: float
    cost: float
    parts: tuple[_Group, ...] = ()


def least_work(whole: Contraction, statistics: Statistics) -> float:
    """The multiplications of the cheapest order, roughly."""
    return _Search(whole, statistics).best().cost


def first_steps(whole: Contraction, statistics: Statistics) -> list[Contraction]:
    """Parts to compute beforehand, on the way to the cheapest order: the first of each branch."""
    indices = sorted(frozenset().union(*(factor.free for factor in whole.factors)))
    best = _Search(whole, statistics).best()

    def part(group: _Group) -> Contraction:
        factors = tuple(factor for n, factor in enumerate(whole.factors) if group.factors >> n & 1)
        used, left = (
            frozenset().union(*(f.free for f in factors)),
            {i for n, i in enumerate(indices) if group.indices >> n & 1},
        )
        return Contraction(whole.reducer, tuple(index for index in whole.indices if index in used - left), factors)

    def firsts(group: _Group) -> list[Contraction]:
        found = [first for branch in group.parts for first in firsts(branch)]
        return found or ([part(group)] if group is not best and part(group).indices else [])

    return firsts(best)


class _Search:
    def __init__(self, whole: Contraction, statistics: Statistics) -> None:
        indices = sorted(frozenset().union(*(factor.free for factor in whole.factors)))
        self._sizes = [statistics.size(index.dimension) for index in indices]
        self._uses = [sum(1 << n for n, index in enumerate(indices) if index in f.free) for f in whole.factors]
        self._kept = sum(1 << n for n, index in enumerate(indices) if index not in whole.indices)
        self._densities = [statistics.density(factor) for factor in whole.factors]
        self._volumes: dict[int, float] = {}
        self._wanted: dict[int, int] = {}

    def best(self) -> _Group:
        count = len(self._uses)
        singles = [self._group(1 << n, uses, self._densities[n], ()) for n, uses in enumerate(self._uses)]
        by_size, width = [[], singles], next(width for most, width in BEAMS if count <= most)
        for size in range(2, count + 1):
            found = self._joins(by_size, size, is_connected=True) or self._joins(by_size, size, is_connected=False)
            by_size.append(sorted(found, key=lambda group: group.cost)[:width])
        return by_size[count][0]

    def _joins(self, by_size: list[list[_Group]], size: int, is_connected: bool) -> list[_Group]:
        found: dict[int, _Group] = {}
        for smaller in range(1, size // 2 + 1):
            for a in by_size[smaller]:
                for b in by_size[size - smaller]:
                    if a.factors & b.factors or (
                        is_connected and a.indices and b.indices and not a.indices & b.indices
                    ):
                        continue
                    factors = a.factors | b.factors
                    if factors not in found or a.cost + b.cost < found[factors].cost:
                        group = self._group(factors, a.indices | b.indices, a.density * b.density, (a, b))
                        found[factors] = min(found.get(factors, group), group, key=lambda one: one.cost)
        return list(found.values())

    def _group(self, factors: int, indices: int, density: float, parts: tuple[_Group, ...]) -> _Group:
        if factors not in self._wanted:
            self._wanted[factors] = self._kept
            for n, uses in enumerate(self._uses):
                self._wanted[factors] |= 0 if factors >> n & 1 else uses
        left = indices & self._wanted[factors]
        work = self._volume(indices) * density
        entries = min(work, self._volume(left))
        own = work + WRITE * entries if left != indices else work if parts else 0
        return _Group(factors, left, entries / self._volume(left), own + sum(part.cost for part in parts), parts)

    def _volume(self, indices: int) -> float:
        if indices not in self._volumes:
            self._volumes[indices] = math.prod(size for n, size in enumerate(self._sizes) if indices >> n & 1)
        return self._volumes[indices]
