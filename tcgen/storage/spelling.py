"""The text of a format, read and written."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tcgen.errors import FormatError, quoted
from tcgen.levels import KINDS
from tcgen.levels.axes import Axis, Difference, Quotient, Remainder, recoveries

MAX_ORDER = 32
MAX_BLOCK = 1 << 16

ANY_ORDER_NAMES = ("dense", "coo", "csf")
ANY_BLOCKS = "bsr"
SYMMETRIES = ("symmetric", "hermitian")
_MATRIX_NAMES = {"csr": "ds", "csc": "ds:1,0", "dcsr": "ss", "dcsc": "ss:1,0", "dia": "(i,j)->(j-i:s,j:d)"}
_NAME = r"[^\W\d]\w*"


class Parts(NamedTuple):
    letters: str  # or a name that still lacks the order or the size of the blocks; it then has no axes
    axes: tuple[Axis, ...]
    symmetry: str = ""


def parsed(text: str) -> Parts:
    plain = "".join(text.split())
    stem, _, suffix = plain.rpartition("+")
    if suffix.lower() not in SYMMETRIES or not stem:
        return _levels(plain, text)
    letters, axes, _ = _levels(letters_for(stem.lower(), 2) or stem, text)
    if letters != ANY_BLOCKS and order_of(axes) != 2:
        raise FormatError(f"the format {quoted(text)} has order {order_of(axes)}, but only a matrix can be {suffix}")
    return Parts(letters, axes, suffix.lower())


def spelled(parts: Parts) -> str:
    letters, axes, symmetry = parts
    modes = [axis.mode for axis in axes]
    if is_permutation(axes):
        stem = letters if modes == sorted(modes) else f"{letters}:{','.join(map(str, modes))}"
    elif block := block_in(parts):
        stem = f"bsr{block[0]}x{block[1]}"
    elif parts[:2] == parsed("dia")[:2]:
        stem = "dia"
    else:
        names = mode_names(order_of(axes))
        levels = ", ".join(f"{axis.spelled(names)}: {letter}" for axis, letter in zip(axes, letters))
        stem = f"({','.join(names)}) -> ({levels})"
    return f"{stem}+{symmetry}" if symmetry else stem


def letters_for(name: str, order: int) -> str | None:
    """Of a name that fits any order."""
    coordinate_list = "u" + "c" * (order - 2) + "q" if order > 1 else "u" * order
    return {"dense": "d" * order, "csf": "s" * order, "coo": coordinate_list}.get(name)


def order_of(axes: Sequence[Axis]) -> int:
    return len(recoveries(axes))


def is_permutation(axes: Sequence[Axis]) -> bool:
    return all(axis.is_plain for axis in axes)


def mode_names(order: int) -> list[str]:
    return list("ijkl"[:order]) if order <= 4 else [f"i{mode}" for mode in range(order)]


def block_in(parts: Parts) -> tuple[int, int] | None:
    """The rows and columns of a block, if the levels are those of BSR."""
    match parts.axes:
        case (Quotient(0, rows), Quotient(1, columns), _, _) if parts[:2] == _blocks(rows, columns)[:2]:
            return rows, columns
    return None


def _blocks(rows: int, columns: int) -> Parts:
    return Parts("dsdd", (Quotient(0, rows), Quotient(1, columns), Remainder(0, rows), Remainder(1, columns)))


def _levels(plain: str, text: str) -> Parts:
    if plain.lower() in (*ANY_ORDER_NAMES, ANY_BLOCKS):
        return Parts(plain.lower(), ())
    if match := re.fullmatch(r"bsr([0-9]{1,20})x([0-9]{1,20})", plain.lower()):
        return _blocks(_block(match[1], text), _block(match[2], text))
    plain = _MATRIX_NAMES.get(plain.lower(), plain)
    parts = _map(plain, text) if "->" in plain else _listed(plain.lower(), text)
    if any(
        not KINDS[letter].branches and not KINDS[above].may_repeat for above, letter in pairwise("d" + parts.letters)
    ):
        raise FormatError(
            f"in the format {quoted(text)}, a singleton level (c or q) must follow a level with repeats (u or c), "
            "as in 'uq' or 'ucq'; otherwise a parent could not have several children"
        )
    return parts


def _listed(plain: str, text: str) -> Parts:
    match = re.fullmatch(rf"([{''.join(KINDS)}]*)(?::([0-9]{{1,3}}(?:,[0-9]{{1,3}})*))?", plain)
    if not match:
        raise FormatError(
            f"{quoted(text)} is not a format. Give one of {', '.join(KINDS)} for each level, as in 'ds' or 'ds:1,0'; "
            f"or one of {', '.join([*_MATRIX_NAMES, 'bsr2x3', *ANY_ORDER_NAMES])}; "
            "or a map such as '(i,j) -> (j-i: s, j: d)'. A matrix may add '+symmetric' or '+hermitian'"
        )
    letters = match[1]
    _check_depth(len(letters), text)
    modes = tuple(map(int, match[2].split(","))) if match[2] else tuple(range(len(letters)))
    if sorted(modes) != list(range(len(letters))):
        raise FormatError(f"the format {quoted(text)} must list each mode from 0 to {len(letters) - 1} once")
    return Parts(letters, tuple(map(Axis, modes)))


def _map(plain: str, text: str) -> Parts:
    match = re.fullmatch(rf"\(({_NAME}(?:,{_NAME})*),?\)->\(([^()]+?),?\)", plain)
    if not match:
        raise FormatError(
            f"{quoted(text)} is not a map. Name the modes, and then give what each level stores and its letter, "
            "as in '(i,j) -> (i//2: d, j: s, i%2: d)'"
        )
    names, levels = match[1].split(","), [level.rpartition(":") for level in match[2].split(",")]
    _check_depth(max(len(names), len(levels)), text)
    if len(set(names)) < len(names):
        raise FormatError(f"the format {quoted(text)} gives two modes one name")
    for stored, colon, letter in levels:
        if not colon or letter.lower() not in KINDS:
            raise FormatError(
                f"in the format {quoted(text)}, the level {quoted(stored + colon + letter)} must end in a colon "
                f"and one of {', '.join(KINDS)}"
            )
    axes = tuple(_axis(stored, names, text) for stored, _, _ in levels)
    if repeated := [axis for axis in axes if axes.count(axis) > 1]:
        raise FormatError(f"in the format {quoted(text)}, two levels store {repeated[0].spelled(names)}")
    if lost := [name for mode, name in enumerate(names) if mode not in recoveries(axes)]:
        raise FormatError(
            f"{lost[0]} cannot be recovered from the levels of the format {quoted(text)}. Store it, or both its "
            "quotient and its remainder by one number, or its difference from a mode that can be recovered"
        )
    return Parts("".join(letter.lower() for _, _, letter in levels), axes)


def _axis(stored: str, names: list[str], text: str) -> Axis:
    match = re.fullmatch(rf"({_NAME})(?:(//|%)([0-9]{{1,20}})|-({_NAME}))?", stored)
    if not match or match[1] == match[4] or not {match[1], match[4] or match[1]} <= set(names):
        raise FormatError(
            f"in the format {quoted(text)}, a level cannot store {quoted(stored)}. It can store one of the modes "
            f"({', '.join(names)}), a quotient or remainder such as {names[0]}//2 or {names[0]}%2, "
            "or the difference of two modes"
        )
    mode = names.index(match[1])
    if match[2]:
        return (Quotient if match[2] == "//" else Remainder)(mode, _block(match[3], text))
    return Difference(mode, names.index(match[4])) if match[4] else Axis(mode)


def _block(digits: str, text: str) -> int:
    if not 1 <= int(digits) <= MAX_BLOCK:
        raise FormatError(f"the format {quoted(text)} has blocks of {digits}; their size must be from 1 to {MAX_BLOCK}")
    return int(digits)


def _check_depth(levels: int, text: str) -> None:
    if levels > MAX_ORDER:
        raise FormatError(f"the format {quoted(text)} has {levels} levels; the limit is {MAX_ORDER}")
