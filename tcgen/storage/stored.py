"""The arrays of one tensor."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tcgen.storage.buffers import pointer_to
from tcgen.storage.dtypes import Array, Number
from tcgen.storage.format import Format, is_dense


@dataclass(frozen=True, eq=False)
class Stored:
    """Whoever makes one vouches for it, because generated code trusts these arrays.

    They are one-dimensional, contiguous, aligned, native in byte order, and exactly as long as the format needs.
    Entries are sorted in level order, unique and in range. All positions have one dtype, and so have all coordinates.
    A level without positions or coordinates has None in their place. Index arrays that another tensor owns are
    read-only.
    """

    shape: tuple[int, ...]
    format: Format  # spelled out for this order; its index types are None unless the user declared them
    positions: tuple[Array | None, ...]
    coordinates: tuple[Array | None, ...]
    values: Array
    fill_value: Number

    @staticmethod
    def dense(shape: tuple[int, ...], format: Format, values: Array, fill_value: Number) -> Stored:
        return Stored(shape, format, (None,) * len(shape), (None,) * len(shape), values, fill_value)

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

    @cached_property
    def kind(self) -> str:
        """All that the choice and the checks of a kernel depend on, as one key. Equal ones are one object."""
        return _kind(self.shape, self.format, tuple([array.dtype for array in self.arrays]), repr(self.fill_value))

    @cached_property
    def pointers(self) -> tuple[Any, ...]:
        return tuple([pointer_to(array) for array in self.arrays])

    @property
    def arrays(self) -> list[Array]:
        """In the order of the generated C's structs: positions and coordinates level by level, then the values."""
        levels = zip(self.positions, self.coordinates)
        return [*[array for level in levels for array in level if array is not None], self.values]


@lru_cache(maxsize=1024)
def _kind(*facts: Hashable) -> str:
    return sys.intern(repr(facts))
