"""Merge lattices: at which coordinates of one loop an expression may be stored.

A lattice is kept as an and/or formula over atoms, the fibers that the loop can walk. Its size is then linear in the
expression. Its points, the sets of fibers that are enough, are listed only on demand.

    expression   formula        points
    a * b        a and b        {a, b}
    a + b        a or b         {a, b} {a} {b}
    a * b + c    a and b or c   {a, b, c} {a, b} {a, c} {b, c} {c}
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Lattice:
    is_conjunction: bool
    parts: tuple[Hashable, ...]  # atoms, and lattices of the other kind

    @staticmethod
    def of(atom: Hashable) -> Lattice:
        return Lattice(True, (atom,))

    @staticmethod
    def all_of(lattices: Iterable[Lattice]) -> Lattice:
        return _joined(True, lattices)

    @staticmethod
    def any_of(lattices: Iterable[Lattice]) -> Lattice:
        return _joined(False, lattices)

    def fold(self, atom: Callable[[Any], T], all_of: Callable[[list[T]], T], any_of: Callable[[list[T]], T]) -> T:
        parts = [part.fold(atom, all_of, any_of) if isinstance(part, Lattice) else atom(part) for part in self.parts]
        return all_of(parts) if self.is_conjunction else any_of(parts)

    @cached_property
    def atoms(self) -> tuple[Any, ...]:
        nested = (part.atoms if isinstance(part, Lattice) else (part,) for part in self.parts)
        return tuple(dict.fromkeys(atom for atoms in nested for atom in atoms))

    def holds(self, present: Collection[Hashable]) -> bool:
        return self.fold(lambda atom: atom in present, all, any)

    def given(self, known: Mapping[Any, bool]) -> Lattice:
        """What is left to ask, once some atoms are known."""

        def settled(atom: Hashable) -> Lattice:
            return Lattice.of(atom) if atom not in known else ALWAYS if known[atom] else NEVER

        return self.fold(settled, Lattice.all_of, Lattice.any_of)

    @cached_property
    def required(self) -> tuple[Any, ...]:
        """The atoms that are in every point."""
        return tuple(atom for atom in self.atoms if not self.holds(set(self.atoms) - {atom}))

    @property
    def is_union(self) -> bool:
        return all(self.holds({atom}) for atom in self.atoms)

    def points(self) -> Iterator[tuple[Any, ...]]:
        """From the largest to the smallest. There may be exponentially many."""
        for count in range(len(self.atoms), -1, -1):
            yield from (point for point in combinations(self.atoms, count) if self.holds(point))

    def show(self, name: Callable[[Any], str] = str) -> str:
        parts = [f"({part.show(name)})" if isinstance(part, Lattice) else name(part) for part in self.parts]
        return (" and " if self.is_conjunction else " or ").join(parts) or (
            "always" if self.is_conjunction else "never"
        )


ALWAYS, NEVER = Lattice(True, ()), Lattice(False, ())


def _joined(is_conjunction: bool, lattices: Iterable[Lattice]) -> Lattice:
    parts: dict[Hashable, None] = {}
    for lattice in lattices:
        if lattice.is_conjunction == is_conjunction or len(lattice.parts) == 1:
            parts |= dict.fromkeys(lattice.parts)
        elif lattice.parts:
            parts[lattice] = None
        else:
            return lattice
    # a and (a or b) is a.
    kept = tuple(p for p in parts if not (isinstance(p, Lattice) and any(inner in parts for inner in p.parts)))
    if len(kept) == 1:
        return kept[0] if isinstance(kept[0], Lattice) else Lattice.of(kept[0])
    return Lattice(is_conjunction, kept)
