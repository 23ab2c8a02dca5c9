"""Parts of a tensor, as products with conditions such as `(i == s*p + a)`. The numbers in them are operands.

Summing over i would gather each fiber in a workspace. Where it can, a line keeps i as a level of the result beside p.
Fibers are then appended as they are, and since each p has one i, that level can be taken out afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tcgen.data.operations.lines import Line, access, contraction, indices, line
from tcgen.dtypes import Array, DType, Number
from tcgen.storage.format import Format, arranged, is_dense, letters_of, levels_of, modes_of, sparse_depth
from tcgen.storage.layout import index_type
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor

T = TypeVar("T")

_ALWAYS_SHORT, _ELEMENTS_PER_ENTRY = 1 << 16, 16  # of a mode for which an array is worth making
_WITH_SINGLETON = {"s": "uq", "u": "uc", "c": "cc", "q": "cq"}  # a level, with one more coordinate for each of its own


def at_coordinates(tensor: Tensor, coordinates: tuple[int | None, ...]) -> Any:
    """Without the modes for which a coordinate is given."""
    kernel, format, names = _fixing(tuple([at is not None for at in coordinates]), tensor.format, tensor.dtype)
    operands: dict[str, Any] = dict(zip(names, [at for at in coordinates if at is not None]))
    if None not in coordinates:
        return kernel({"A": tensor, **operands})
    return _like(tensor, kernel({"A": _with_fill(tensor, 0), **operands}), format)


@lru_cache(maxsize=1024)
def _fixing(are_fixed: tuple[bool, ...], source: Format, dtype: DType) -> tuple[Line, Format, list[str]]:
    every = indices(len(are_fixed))
    fixed = [index for index, is_fixed in zip(every, are_fixed) if is_fixed]
    kept = [mode for mode, is_fixed in enumerate(are_fixed) if not is_fixed]
    condition, format = " * ".join(f"({index} == at_{index})" for index in fixed), _format_of(kept, source)
    value = contraction(fixed, condition, access("A", every), dtype) if fixed else "A"
    kernel = line(f"{access('Y', [every[mode] for mode in kept])} = {value}", format, dtype)
    return kernel, format, [f"at_{index}" for index in fixed]


def selected(tensor: Tensor, mode: int, picks: range | Array) -> Tensor:
    """Coordinate p of the mode in the result is coordinate `picks[p]` in `tensor`."""
    model = tensor._model
    level, size = modes_of(model.format).index(mode), model.shape[mode]
    if (stored := model.coordinates[level]) is None:
        return _fetched(tensor, level, picks)
    if level == 0 and (not isinstance(picks, range) or _ELEMENTS_PER_ENTRY * len(picks) < len(stored)):
        return _fetched(tensor, level, picks)  # a search for each beats a walk through all
    is_short = size <= max(_ALWAYS_SHORT, _ELEMENTS_PER_ENTRY * (len(model.values) + _count(picks)))
    if letters_of(model.format)[level] in _WITH_SINGLETON:
        if isinstance(picks, range) and picks.step == 1:
            return _filtered(tensor, level, "(i == p + a)", {"a": picks.start}, len(picks))
        if is_short and _rises(picks := _array_of(picks)):
            places = np.full(size, -1, index_type(size))
            places[picks] = np.arange(len(picks))
            return _filtered(tensor, level, "(p == P(i))", {"P": places}, len(picks))
    if is_short and letters_of(model.format) == "ds":  # two counting sorts cost less than a sort of each fiber
        turned = tensor.asformat(arranged("ds", modes_of(model.format)[::-1]))
        return _fetched(turned, 0, picks).asformat(str(model.format))
    selection = _selection(tensor, level, picks, is_short)
    kernel, format = _summing(model.format, level, "stored(S(p,i))", tensor.dtype)
    return _like(tensor, kernel({"A": _with_fill(tensor, 0), "S": selection}), format)


def _fetched(tensor: Tensor, level: int, picks: range | Array) -> Tensor:
    """For each p in turn, finds its i."""
    operands: dict[str, Any]
    if isinstance(picks, range):
        condition, operands = "(i == s * p + a)", {"a": picks.start, "s": picks.step}
    else:
        condition, operands = "(i == P(p))", {"P": picks}
    model, sizes = tensor._model, {"p": len(picks)}
    operands["A"] = _with_fill(tensor, 0)
    if level + 1 == len(model.shape) or model.positions[level + 1] is None:
        kernel, format = _summing(model.format, level, condition, tensor.dtype)
        return _like(tensor, kernel(operands, sizes), format)
    kernel, format = _appending(model.format, level, condition, "ds", is_p_first=True)
    found, values = kernel(operands, sizes)._parts()
    picked, fibers = found.positions[level + 1 : level + 3]
    positions = (*found.positions[: level + 1], fibers.take(picked), *found.positions[level + 3 :])
    pattern = Pattern(_without(found.pattern.sizes, level + 1), positions, _without(found.coordinates, level + 1))
    return tensor._joined(Stored(found.shape[:-1], format, pattern, found.values, model.fill_value), values)


def _filtered(tensor: Tensor, level: int, condition: str, operands: dict[str, Any], count: int) -> Tensor:
    """For each stored i in turn, finds its p if it has one. They must rise together."""
    model = tensor._model
    pair = _WITH_SINGLETON[letters_of(model.format)[level]]
    kernel, format = _appending(model.format, level, condition, pair, is_p_first=False)
    found, values = kernel({"A": _with_fill(tensor, 0), **operands}, {"p": count})._parts()
    sizes, coordinates = _without(found.pattern.sizes, level), _without(found.coordinates, level)
    pattern = Pattern(sizes, _without(found.positions, level + 1), coordinates)
    return tensor._joined(Stored(found.shape[:-1], format, pattern, found.values, model.fill_value), values)


@lru_cache(maxsize=1024)
def _appending(source: Format, level: int, condition: str, pair: str, is_p_first: bool) -> tuple[Line, Format]:
    """`Y(p,j,i) = condition * A(i,j)`, with `pair` for the levels of p and i; and the format once i is taken out."""
    letters, modes = letters_of(source), modes_of(source)
    mode, last = modes[level], len(modes)
    read, written = _subscripts(last, mode)
    stored = (*modes[:level], *((mode, last) if is_p_first else (last, mode)), *modes[level + 1 :])
    under, written = arranged(letters[:level] + pair + letters[level + 1 :], stored), [*written, "i"]
    text = f"{access('Y', written)} = {condition} * {access('A', read)}"
    format = arranged(letters[:level] + pair[0] + letters[level + 1 :] if is_p_first else letters, modes)
    return line(text, under, order=tuple(written[n] for n in stored)), format


@lru_cache(maxsize=1024)
def _summing(source: Format, level: int, condition: str, dtype: DType) -> tuple[Line, Format]:
    """`Y(p,j) = sum(i, condition * A(i,j))`, and its format."""
    modes = modes_of(source)
    (read, written), format = _subscripts(len(modes), modes[level]), _format_of(range(len(modes)), source)
    value = contraction(["i"], condition, access("A", read), dtype)
    return line(f"{access('Y', written)} = {value}", format, dtype), format


def _subscripts(order: int, mode: int) -> list[list[str]]:
    """Of the tensor, and of its part."""
    every = indices(order)
    return [[*every[:mode], index, *every[mode + 1 :]] for index in "ip"]


def _format_of(kept: Sequence[int], source: Format) -> Format:
    """For some modes of `source`: as like it as can be, and with no dense level that would store one of its gaps."""
    levels = levels_of(source)
    depth, left = sparse_depth(levels), [n for n, level in enumerate(levels) if level.mode in kept]
    last = max((n for n in left if n < depth), default=min(left, default=0)) if depth else None
    letters = "".join("d" if levels[n].is_full and n != last else "s" for n in left)
    return arranged(letters, [kept.index(levels[n].mode) for n in left])


def _selection(tensor: Tensor, level: int, picks: range | Array, is_short: bool) -> Tensor:
    """The matrix that has an entry at (p, picks[p]). Of a range over a long mode, it has only those that meet one."""
    size = tensor.shape[modes_of(tensor.format)[level]]
    if isinstance(picks, range):
        columns = np.unique(np.asarray(tensor._model.coordinates[level])).astype(np.int64)
        rows, rest = np.divmod(columns - picks.start, picks.step)
        inside = (rest == 0) & (rows >= 0) & (rows < len(picks))
        rows, columns = rows[inside], columns[inside]
    else:
        rows, columns = np.arange(len(picks)), picks
    format = "dcsr" if level == 0 else "csc" if is_short else "dcsc"
    return tensor.from_coo([rows, columns], np.ones(len(rows), bool), (len(picks), size), format)


def _with_fill(tensor: Tensor, fill_value: Number) -> Tensor:
    """Selecting is done with the fill value zero, so that the product has a gap where the tensor has one."""
    if tensor.fill_value == fill_value:
        return tensor
    model, values = tensor._parts()
    return tensor._joined(replace(model, fill_value=tensor.dtype.type(fill_value).item()), values)


def _like(tensor: Tensor, result: Any, format: Format) -> Tensor:
    return tensor._from_dense(result, format) if is_dense(format) else _with_fill(result, tensor.fill_value)


def _count(picks: range | Array) -> int:
    return 0 if isinstance(picks, range) else len(picks)


def _array_of(picks: range | Array) -> Array:
    return np.arange(picks.start, picks.stop, picks.step) if isinstance(picks, range) else picks


def _rises(picks: Array) -> bool:
    return bool((picks[1:] > picks[:-1]).all())


def _without(items: tuple[T, ...], n: int) -> tuple[T, ...]:
    return items[:n] + items[n + 1 :]
