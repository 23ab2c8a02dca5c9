"""The arrays of one tensor."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tcgen.dtypes import Array, Number
from tcgen.storage.buffers import pointer_to
from tcgen.storage.figures import Figures, figures_of
from tcgen.storage.format import Format, axes_of, by_axes, is_dense, levels_of
from tcgen.storage.pattern import Pattern

LARGE = 1 << 16  # values, from which a kernel made for the operand, or a word on its cost, is worth while


@dataclass(frozen=True, eq=False)
class Stored:
    """A pattern with values. Whoever makes one vouches that they are as many as it needs, and laid out as it is."""

    shape: tuple[int, ...]
    format: Format  # spelled out for this order; its index types are None unless the user declared them
    pattern: Pattern
    values: Array
    fill_value: Number

    @staticmethod
    def dense(shape: tuple[int, ...], format: Format, values: Array, fill_value: Number) -> Stored:
        absent = (None,) * len(axes_of(format))
        return Stored(shape, format, Pattern(level_sizes(shape, format), absent, absent), values, fill_value)

    @property
    def positions(self) -> tuple[Array | None, ...]:
        return self.pattern.positions

    @property
    def coordinates(self) -> tuple[Array | None, ...]:
        return self.pattern.coordinates

    def kept(self) -> Stored:
        """The same values, on index arrays that no other library can write to."""
        return replace(self, pattern=self.pattern.kept()) if self.pattern.is_borrowed else self

    def with_values(self, values: Array, fill_value: Number) -> Stored:
        return Stored(self.shape, self.format, self.pattern.kept(), values, fill_value)

    def copy(self) -> Stored:
        return self.with_values(self.values.copy(), self.fill_value)

    def by_axes(self) -> Stored:
        """The tensor with the same arrays, and one mode for each level."""
        return replace(self, shape=self.pattern.sizes, format=by_axes(self.format))

    def lies_in(self, format: Format) -> bool:
        """Whether the arrays are already as `format` asks. An index type that it leaves open may be any."""
        layout = self.layout
        has_its_types = not self.is_sparse or Format(layout, format.positions, format.coordinates) == layout
        return str(layout) == str(format) and has_its_types

    @cached_property
    def layout(self) -> Format:
        """The format, with the index types that the arrays really have."""
        types = (next((a.dtype for a in kind if a is not None), None) for kind in (self.positions, self.coordinates))
        return Format(str(self.format), *types)

    @cached_property
    def is_sparse(self) -> bool:
        return not is_dense(self.format)

    @property
    def is_large(self) -> bool:
        return len(self.values) >= LARGE

    @property
    def figures(self) -> Figures:
        """Found once for each pattern."""
        if (figures := self.pattern.found.get(Figures)) is None:
            figures = self.pattern.found[Figures] = figures_of(self.pattern, levels_of(self.format))
        return figures

    @cached_property
    def is_known_finite(self) -> bool:
        """For a large operand with infinite gaps. A step from a frontier then need not read it all to find a NaN."""
        has_infinite_gaps = self.is_large and self.is_sparse and self.fill_value in (math.inf, -math.inf)
        return has_infinite_gaps and bool(np.isfinite(self.values).all())

    def expect_edits(self) -> None:
        """Forgets what was found in the values."""
        if self.__dict__.pop("is_known_finite", False):
            self.__dict__.pop("kind", None)

    @property
    def size_class(self) -> float:
        """About how many values it has. This follows from its `kind`."""
        fanouts = self.figures.fanouts if self.is_sparse else (0,) * len(self.pattern.sizes)
        return math.prod(fanout or size for fanout, size in zip(fanouts, self.pattern.sizes))

    @cached_property
    def kind(self) -> str:
        """All that the choice and the checks of a kernel depend on, as one key. Equal ones are one object."""
        types = tuple([array.dtype for array in self.arrays])
        figures = self.is_sparse and (self.figures, self.is_known_finite)
        return _kind(self.shape, self.format, types, repr(self.fill_value), self.is_large, figures)

    @cached_property
    def pointers(self) -> tuple[Any, ...]:
        return *self.pattern.pointers, pointer_to(self.values)

    @property
    def arrays(self) -> list[Array]:
        """In the order of the generated C's structs."""
        return [*self.pattern.arrays, self.values]


def level_sizes(shape: tuple[int, ...], format: Format) -> tuple[int, ...]:
    return tuple([axis.size(shape) for axis in axes_of(format)])


@lru_cache(maxsize=1024)
def _kind(*facts: Hashable) -> str:
    return sys.intern(repr(facts))
