"""Where the entries of a tensor are: its index arrays, apart from its values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tcgen.dtypes import Array
from tcgen.storage.buffers import pointer_to


@dataclass(frozen=True, eq=False)
class Pattern:
    """Whoever makes one vouches for it, because generated code trusts these arrays.

    They are one-dimensional, contiguous, aligned, native in byte order, and exactly as long as the levels need.
    Entries are sorted in level order, unique and in range. All positions have one dtype, and so have all coordinates.
    A level without positions or coordinates has None in their place.

    Everything here is by level, not by mode, so a tensor shares its pattern with its transpose. Nothing writes to the
    arrays, so what is found out about them may be kept here.
    """

    sizes: tuple[int, ...]
    positions: tuple[Array | None, ...]
    coordinates: tuple[Array | None, ...]
    is_borrowed: bool = False  # another library can write to the arrays, so they are good for one call only

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """In the order of the generated C's structs: positions and coordinates, level by level."""
        return tuple([array for level in zip(self.positions, self.coordinates) for array in level if array is not None])

    @cached_property
    def found(self) -> dict[type, Any]:
        """What has been found out about it, by its type."""
        return {}

    @cached_property
    def pointers(self) -> tuple[Any, ...]:
        return tuple([pointer_to(array) for array in self.arrays])

    def kept(self) -> Pattern:
        """The pattern for whatever outlives the call: itself, or a copy if it is borrowed."""
        if not self.is_borrowed:
            return self
        return Pattern(self.sizes, _copies(self.positions), _copies(self.coordinates))


def _copies(arrays: tuple[Array | None, ...]) -> tuple[Array | None, ...]:
    return tuple([None if array is None else array.copy() for array in arrays])
