"""What a level stores: a mode, its quotient or remainder, or the difference of two modes.

Each is a coordinate from 0, so a tensor in any map has the arrays of a plain tensor with one mode for each axis.
The formulas serve numbers, arrays, and anything else that has their operators.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Axis:
    """The mode itself."""

    mode: int

    def size(self, shape: Sequence[int]) -> int:
        return shape[self.mode]

    def key(self, coords: Sequence[Any], shape: Sequence[Any]) -> Any:
        """The level's coordinate for an element."""
        return coords[self.mode]

    def spelled(self, names: Sequence[str]) -> str:
        return names[self.mode]

    def described(self) -> str:
        return f"mode {self.mode}"

    def size_in_words(self, shape: Sequence[str]) -> str:
        return shape[self.mode]

    def permuted(self, modes: Sequence[int]) -> Axis:
        """With `modes[n]` in the place of mode n."""
        return replace(self, mode=modes[self.mode])

    @property
    def is_plain(self) -> bool:
        return type(self) is Axis


@dataclass(frozen=True)
class Quotient(Axis):
    block: int

    def size(self, shape: Sequence[int]) -> int:
        return -(-shape[self.mode] // self.block)

    def key(self, coords: Sequence[Any], shape: Sequence[Any]) -> Any:
        return coords[self.mode] // self.block

    def spelled(self, names: Sequence[str]) -> str:
        return f"{names[self.mode]}//{self.block}"

    def described(self) -> str:
        return f"mode {self.mode} / {self.block}"

    def size_in_words(self, shape: Sequence[str]) -> str:
        return f"(({shape[self.mode]} + {self.block - 1}) / {self.block})"


@dataclass(frozen=True)
class Remainder(Axis):
    block: int

    def size(self, shape: Sequence[int]) -> int:
        return self.block

    def key(self, coords: Sequence[Any], shape: Sequence[Any]) -> Any:
        return coords[self.mode] % self.block

    def spelled(self, names: Sequence[str]) -> str:
        return f"{names[self.mode]}%{self.block}"

    def described(self) -> str:
        return f"mode {self.mode} % {self.block}"

    def size_in_words(self, shape: Sequence[str]) -> str:
        return str(self.block)


@dataclass(frozen=True)
class Difference(Axis):
    """The mode less another, counted from the least that this can be."""

    other: int

    def size(self, shape: Sequence[int]) -> int:
        return max(shape[self.mode] + shape[self.other] - 1, 0)

    def key(self, coords: Sequence[Any], shape: Sequence[Any]) -> Any:
        return coords[self.mode] - coords[self.other] + (shape[self.other] - 1)

    def spelled(self, names: Sequence[str]) -> str:
        return f"{names[self.mode]}-{names[self.other]}"

    def described(self) -> str:
        return f"mode {self.mode} - mode {self.other} + shape[{self.other}] - 1"

    def size_in_words(self, shape: Sequence[str]) -> str:
        both = f"{shape[self.mode]} + {shape[self.other]}"
        return f"({both} ? {both} - 1 : 0)"

    def permuted(self, modes: Sequence[int]) -> Axis:
        return Difference(modes[self.mode], modes[self.other])


@dataclass(frozen=True)
class Recovery:
    """A mode's coordinate, as a sum of multiples of the keys of levels and of the last coordinates of modes."""

    keys: tuple[tuple[int, int], ...]  # a level, and its factor
    lasts: tuple[tuple[int, int], ...] = ()  # a mode, and the factor of its size less one

    def plus(self, level: int, sign: int, other: int) -> Recovery:
        """With the difference that a level stores added or taken away."""
        return Recovery((*self.keys, (level, sign)), (*self.lasts, (other, -sign)))

    def coordinate(self, keys: Sequence[Any], shape: Sequence[Any]) -> Any:
        first, *rest = (keys[level] if times == 1 else times * keys[level] for level, times in self.keys)
        return sum([*rest, *(times * (shape[mode] - 1) for mode, times in self.lasts)], first)


def recoveries(axes: Sequence[Axis]) -> dict[int, Recovery]:
    """For each mode that the axes determine."""
    found = {axis.mode: Recovery(((level, 1),)) for level, axis in enumerate(axes) if axis.is_plain}
    for level, axis in enumerate(axes):
        if isinstance(axis, Quotient) and (remainder := Remainder(axis.mode, axis.block)) in axes:
            found.setdefault(axis.mode, Recovery(((level, axis.block), (axes.index(remainder), 1))))
    differences = [(level, axis) for level, axis in enumerate(axes) if isinstance(axis, Difference)]
    for level, axis in differences * len(differences):  # a chain of them may stand in any order
        if axis.other in found:
            found.setdefault(axis.mode, found[axis.other].plus(level, 1, axis.other))
        elif axis.mode in found:
            found[axis.other] = found[axis.mode].plus(level, -1, axis.other)
    return found


def spare_levels(axes: Sequence[Axis]) -> list[int]:
    """Those that the other levels determine. A place whose keys there disagree with them is no element."""
    used = {level for recovery in recoveries(axes).values() for level, _ in recovery.keys}
    return [level for level in range(len(axes)) if level not in used]
