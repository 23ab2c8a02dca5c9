"""Formats: the kind of each level, the mode that it stores, and the types of the index arrays."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tcgen.errors import FormatError, quoted
from tcgen.levels import KINDS
from tcgen.levels.level import Level
from tcgen.storage.dtypes import DType

MAX_ORDER = 32


_MATRIX_NAMES = {"csr": "ds", "csc": "ds:1,0", "dcsr": "ss", "dcsc": "ss:1,0"}
_ANY_ORDER_NAMES = ("dense", "coo", "csf")


@dataclass(frozen=True, init=False, repr=False)
class Format:
    """How a tensor is stored: `Format("ds:1,0")`, `Format("csr", positions="int64", coordinates="uint16")`."""

    _letters: str
    _modes: tuple[int, ...]
    positions: DType | None
    coordinates: DType | None

    def __init__(self, text: str | Format, positions: Any = None, coordinates: Any = None) -> None:
        if isinstance(text, Format):
            positions = text.positions if positions is None else positions
            coordinates = text.coordinates if coordinates is None else coordinates
        elif not isinstance(text, str):
            raise FormatError(f"a format is text such as 'csr' or 'ds:1,0', or a tcgen.Format, not {quoted(text)}")
        letters, modes = _parse(str(text))
        object.__setattr__(self, "_letters", letters)
        object.__setattr__(self, "_modes", modes)
        object.__setattr__(self, "positions", _index_type(positions, "positions"))
        object.__setattr__(self, "coordinates", _index_type(coordinates, "coordinates"))

    def __str__(self) -> str:
        return _spell(self._letters, self._modes)

    def __repr__(self) -> str:
        types = {"positions": self.positions, "coordinates": self.coordinates}
        return f"Format({str(self)!r}{''.join(f', {k}={v.name!r}' for k, v in types.items() if v is not None)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Format, (str(self), *(None if t is None else t.name for t in (self.positions, self.coordinates)))


def for_order(format: Format | str, order: int, owner: str) -> Format:
    """`format` spelled out for a tensor of the given order. `owner` names the tensor in an error."""
    format = Format(format)
    if order > MAX_ORDER:
        raise FormatError(f"{owner} has order {order}; the limit is {MAX_ORDER}")
    coordinate_list = "u" + "c" * (order - 2) + "q" if order > 1 else "u" * order
    spelled = {"dense": "d" * order, "csf": "s" * order, "coo": coordinate_list}.get(format._letters)
    if spelled is not None:
        return Format(spelled, format.positions, format.coordinates)
    if len(format._letters) != order:
        raise FormatError(f"{owner} has order {order}, but its format {format} has {len(format._letters)} levels")
    return format


def arranged(letters: str, modes: Iterable[int], positions: Any = None, coordinates: Any = None) -> Format:
    return Format(_spell(letters, tuple(modes)), positions, coordinates)


def letters_of(format: Format) -> str:
    return format._letters


def modes_of(format: Format) -> tuple[int, ...]:
    """The mode that each level stores."""
    return format._modes


def is_dense(format: Format) -> bool:
    return format._letters == "dense" or all(letter in KINDS and KINDS[letter].is_full for letter in format._letters)


def levels_of(format: Format) -> tuple[Level, ...]:
    """The levels, outermost first, of a format that has been through `for_order`."""
    kinds = [KINDS[letter] for letter in format._letters]
    repeats = [not below.branches for below in kinds[1:]] + [False]
    return tuple(map(Level, format._modes, kinds, repeats))


def leading_letters(format: Format, count: int) -> str:
    """Of the first `count` levels of a format, the last of which then has nothing to repeat for."""
    *above, last = list(format._letters[:count])
    plain = replace(KINDS[last], may_repeat=False)
    return "".join([*above, next(letter for letter, kind in KINDS.items() if kind == plain)])


def sparse_depth(levels: Sequence[Level]) -> int:
    """How many levels there are down to the last one that is not full."""
    return max((n + 1 for n, level in enumerate(levels) if not level.is_full), default=0)


def _spell(letters: str, modes: tuple[int, ...]) -> str:
    return letters if list(modes) == sorted(modes) else f"{letters}:{','.join(map(str, modes))}"


def _parse(text: str) -> tuple[str, tuple[int, ...]]:
    plain = "".join(text.lower().split())
    if plain in _ANY_ORDER_NAMES:
        return plain, ()
    match = re.fullmatch(
        rf"([{''.join(KINDS)}]*)(?::([0-9]{{1,3}}(?:,[0-9]{{1,3}})*))?", _MATRIX_NAMES.get(plain, plain)
    )
    if not match:
        raise FormatError(
            f"{quoted(text)} is not a format. Give one of {', '.join(KINDS)} for each level, "
            f"as in 'ds' or 'ds:1,0', or one of {', '.join([*_MATRIX_NAMES, *_ANY_ORDER_NAMES])}"
        )
    letters = match[1]
    if len(letters) > MAX_ORDER:
        raise FormatError(f"the format {quoted(text)} has {len(letters)} levels; the limit is {MAX_ORDER}")
    modes = tuple(map(int, match[2].split(","))) if match[2] else tuple(range(len(letters)))
    if sorted(modes) != list(range(len(letters))):
        raise FormatError(f"the format {quoted(text)} must list each mode from 0 to {len(letters) - 1} once")
    if any(not KINDS[letter].branches and not KINDS[above].may_repeat for above, letter in pairwise("d" + letters)):
        raise FormatError(
            f"in the format {quoted(text)}, a singleton level (c or q) must follow a level with repeats (u or c), "
            "as in 'uq' or 'ucq'; otherwise a parent could not have several children"
        )
    return letters, modes


def _index_type(spelling: Any, role: str) -> DType | None:
    if spelling is None:
        return None
    try:
        dtype = np.dtype(spelling)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.kind not in "iu":
        raise FormatError(f"{role} must be an integer type of 8 to 64 bits, not {quoted(spelling)}")
    native: DType = np.dtype(dtype.name)
    return native
