"""The limits that keep the parts of a split index inside its mode."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tcgen.nest.nodes import Range
from tcgen.notation.conditions import solved
from tcgen.notation.nodes import Dimension, Expr, Index, Subscript, substituted


class Guards(NamedTuple):
    """They know an index by its name and dimension, which planning keeps."""

    conditions: tuple[Expr, ...]
    constants: Mapping[Dimension, int]

    def ranges(self, bound: tuple[Index, ...], index: Index) -> Iterator[Range]:
        """Of the guards that a loop over `index` completes."""
        loops = {one[:2]: one for one in (*bound, index)}
        for guard in self.conditions:
            if all(one[:2] in loops for one in guard.free):
                condition = substituted(guard, {one: Subscript.of(loops[one[:2]]) for one in guard.free})
                if solution := solved(condition, index, bound):
                    yield Range(condition, *solution)

    def block(self, index: Index) -> int:
        """The size of a block, if the index is the part that runs within one."""
        is_part = any(one[:2] == index[:2] for guard in self.conditions for one in guard.free)
        return self.constants.get(index.dimension, 0) if is_part else 0


NO_GUARDS = Guards((), {})
