"""Wraps the arrays that a kernel allocated for a sparse result. Each frees its memory when its last view goes."""

from typing import Any

from tcgen.dtypes import Array
from tcgen.levels.views import InPython
from tcgen.notation.nodes import Symbol
from tcgen.runtime.library import free
from tcgen.storage.buffers import array_at, ffi
from tcgen.storage.format import Format, levels_of
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored, level_sizes

_ADDRESSES = ffi.typeof("void *[]")


class Adoption:
    """For one output of a launch. All that the calls have in common is found once."""

    def __init__(self, output: Symbol, shape: tuple[int, ...]) -> None:
        self._output, self._shape, self._sizes = output, shape, level_sizes(shape, output.format)
        self._kinds = [level.kind for level in levels_of(output.format)]
        self._index_types = output.format.positions, output.format.coordinates

    def slots(self) -> Any:
        """For the kernel to fill with the addresses."""
        return ffi.new(_ADDRESSES, 2 * len(self._kinds) + 1)

    def stored(self, addresses: Any, format: Format, shared: Pattern | None) -> Stored:
        """`shared` has the index arrays, if those are an operand's."""
        memory = [ffi.gc(address, free) for address in addresses if address]
        pattern, count = self._pattern(memory, shared)
        return Stored(self._shape, format, pattern, array_at(memory[-1], count, self._output.dtype), self._output.fill)

    def _pattern(self, memory: list[Any], shared: Pattern | None) -> tuple[Pattern, int]:
        """And the number of values."""
        positions: list[Array | None] = []
        coordinates: list[Array | None] = []
        (position_type, coordinate_type), count, arrays = self._index_types, 1, 0
        for at, (kind, size) in enumerate(zip(self._kinds, self._sizes)):
            parents, starts, stored = count, None, None
            if kind.positions and position_type is not None:
                starts = shared.positions[at] if shared else array_at(memory[arrays], parents + 1, position_type)
                arrays += 1
            count = kind.first_child(view := InPython(size, starts), parents)
            if kind.coordinates and coordinate_type is not None:
                length = kind.coordinates_length(view, parents, count)
                stored = shared.coordinates[at] if shared else array_at(memory[arrays], length, coordinate_type)
                arrays += 1
            positions.append(starts)
            coordinates.append(stored)
        if shared and shared.sizes == self._sizes and len(shared.arrays) == arrays:
            return shared, count  # with all that is known of it
        return Pattern(self._sizes, tuple(positions), tuple(coordinates)), count
