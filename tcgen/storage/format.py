"""Formats: the kind of each level, the axis that it stores, and the types of the index arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tcgen.dtypes import DType
from tcgen.errors import FormatError, quoted
from tcgen.levels import KINDS
from tcgen.levels.axes import Axis, Difference, Remainder
from tcgen.levels.level import Level
from tcgen.storage import spelling
from tcgen.storage.spelling import ANY_BLOCKS, Parts

MAX_ORDER = spelling.MAX_ORDER


@dataclass(frozen=True, init=False, repr=False)
class Format:
    """How a tensor is stored: `Format("ds:1,0")`, `Format("bsr3x3+symmetric")`, `Format("csr", positions="int64")`."""

    _text: str  # one spelling for each format
    positions: DType | None
    coordinates: DType | None

    def __init__(self, text: str | Format, positions: Any = None, coordinates: Any = None) -> None:
        if isinstance(text, Format):
            positions = text.positions if positions is None else positions
            coordinates = text.coordinates if coordinates is None else coordinates
        elif not isinstance(text, str):
            raise FormatError(f"a format is text such as 'csr' or 'ds:1,0', or a tcgen.Format, not {quoted(text)}")
        object.__setattr__(self, "_text", _respelled(str(text)))
        object.__setattr__(self, "positions", _index_type(positions, "positions"))
        object.__setattr__(self, "coordinates", _index_type(coordinates, "coordinates"))

    def __str__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        types = {"positions": self.positions, "coordinates": self.coordinates}
        return f"Format({str(self)!r}{''.join(f', {k}={v.name!r}' for k, v in types.items() if v is not None)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Format, arguments_of(self)


_parsed = lru_cache(maxsize=4096)(spelling.parsed)


@lru_cache(maxsize=4096)
def _respelled(text: str) -> str:
    return spelling.spelled(_parsed(text))


def _parts(format: Format) -> Parts:
    return _parsed(format._text)


def _changed(format: Format, **changes: Any) -> Format:
    return Format(spelling.spelled(_parts(format)._replace(**changes)), format.positions, format.coordinates)


def for_order(format: Format | str, order: int, owner: str, like: Iterable[Format] | None = ()) -> Format:
    """`format` spelled out for a tensor of the given order. `owner` names the tensor in an error.

    Plain `bsr` takes its blocks from the first of `like` that has some, and stays as it is if `like` is None.
    """
    format = Format(format)
    letters, axes, _ = _parts(format)
    if order > MAX_ORDER:
        raise FormatError(f"{owner} has order {order}; the limit is {MAX_ORDER}")
    if (spelled := spelling.letters_for(letters, order)) is not None:
        return Format(spelled, format.positions, format.coordinates)
    if (modes := 2 if letters == ANY_BLOCKS else spelling.order_of(axes)) != order:
        role = "modes" if is_mapped(format) else "levels"
        raise FormatError(f"{owner} has order {order}, but its format {format} has {modes} {role}")
    if letters != ANY_BLOCKS or like is None:
        return format
    if model := next(filter(block_of, like), None):
        return _changed(format, letters=letters_of(model), axes=axes_of(model))
    raise FormatError(f"plain bsr takes its block size from a BSR matrix, and {owner} has none; give one, as in bsr2x2")


def arranged(letters: str, modes: Iterable[int], positions: Any = None, coordinates: Any = None) -> Format:
    return with_axes(letters, map(Axis, modes), positions, coordinates)


def with_axes(letters: str, axes: Iterable[Axis], positions: Any = None, coordinates: Any = None) -> Format:
    return Format(spelling.spelled(Parts(letters, tuple(axes))), positions, coordinates)


def permuted(format: Format, modes: Sequence[int]) -> Format:
    """Under which the same arrays hold mode n as mode `modes[n]`. It is not for a triangle."""
    return _changed(format, axes=tuple(axis.permuted(modes) for axis in axes_of(format)))


def letters_of(format: Format) -> str:
    return _parts(format).letters


def axes_of(format: Format) -> tuple[Axis, ...]:
    return _parts(format).axes


def symmetry_of(format: Format) -> str:
    """`symmetric` or `hermitian` if it holds only the upper triangle, and else nothing."""
    return _parts(format).symmetry


def without_symmetry(format: Format) -> Format:
    return _changed(format, symmetry="")


def block_of(format: Format) -> tuple[int, int] | None:
    """The rows and columns of a block, if the levels are those of BSR."""
    return spelling.block_in(_parts(format))


@lru_cache(maxsize=1024)
def is_mapped(format: Format) -> bool:
    """Whether its levels are anything but the modes of the whole tensor in some order."""
    letters, axes, symmetry = _parts(format)
    return bool(symmetry) or letters == ANY_BLOCKS or not spelling.is_permutation(axes)


def arguments_of(format: Format) -> tuple[str | None, ...]:
    """The words that make it again."""
    return str(format), *(None if dtype is None else dtype.name for dtype in (format.positions, format.coordinates))


@lru_cache(maxsize=1024)
def modes_of(format: Format) -> tuple[int, ...]:
    """The mode that each level stores, or stores a part of."""
    return tuple([axis.mode for axis in axes_of(format)])


def mode_order(format: Format) -> list[int]:
    """Each mode once, as the levels first name them."""
    named = ((axis.mode, axis.other if isinstance(axis, Difference) else axis.mode) for axis in axes_of(format))
    return list(dict.fromkeys(mode for pair in named for mode in pair))


@lru_cache(maxsize=1024)
def is_dense(format: Format) -> bool:
    """Whether its values are an array of the tensor's shape."""
    letters = letters_of(format)
    return letters == "dense" or (not is_mapped(format) and all(x in KINDS and KINDS[x].is_full for x in letters))


@lru_cache(maxsize=1024)
def levels_of(format: Format) -> tuple[Level, ...]:
    """The levels, outermost first, of a format that has been through `for_order`."""
    kinds = [KINDS[letter] for letter in letters_of(format)]
    repeats = [not below.branches for below in kinds[1:]] + [False]
    return tuple(map(Level, modes_of(format), kinds, repeats))


def by_axes(format: Format) -> Format:
    """Of the tensor that has the same arrays, and one mode for each level."""
    return Format(letters_of(format), format.positions, format.coordinates)


def unmapped(format: Format) -> Format:
    """`format` if it is not mapped, and else the most like it that is not, and can hold exactly the same entries."""
    if not is_mapped(format):
        return format
    axes, levels = axes_of(format), levels_of(format)
    is_skewed = any(isinstance(axis, Difference) for axis in axes)
    modes = sorted(mode_order(format)) if is_skewed else mode_order(format)
    if not sparse_depth(levels):
        return arranged("d" * len(modes), modes)
    full = (axis for axis, level in zip(axes, levels) if level.is_full and not isinstance(axis, Remainder))
    has_rows = len(modes) > 1 and any(is_skewed or axis.mode == modes[0] for axis in full)
    return arranged(("d" if has_rows else "s").ljust(len(modes), "s"), modes)


def leading_letters(format: Format, count: int) -> str:
    """Of the first `count` levels of a format, the last of which then has nothing to repeat for."""
    *above, last = list(letters_of(format)[:count])
    plain = replace(KINDS[last], may_repeat=False)
    return "".join([*above, next(letter for letter, kind in KINDS.items() if kind == plain)])


def sparse_depth(levels: Sequence[Level]) -> int:
    """How many levels there are down to the last one that is not full."""
    return max((n + 1 for n, level in enumerate(levels) if not level.is_full), default=0)


def _index_type(name: Any, role: str) -> DType | None:
    if name is None:
        return None
    try:
        dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.kind not in "iu":
        raise FormatError(f"{role} must be an integer type of 8 to 64 bits, not {quoted(name)}")
    native: DType = np.dtype(dtype.name)
    return native
