"""Parts of a tensor, as lines with computed subscripts or with conditions. The numbers in them are operands."""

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
    if (stored := model.coordinates[level]) is None or (isinstance(picks, range) and picks.step == 1):
        return _fetched(tensor, mode, picks)
    if level == 0 and (not isinstance(picks, range) or _ELEMENTS_PER_ENTRY * len(picks) < len(stored)):
        return _fetched(tensor, mode, picks)  # a search for each beats a walk through all
    if isinstance(picks, range) and picks.step < 0 and 0 < level == len(model.shape) - 1:
        return _reversed(tensor if len(picks) == size else selected(tensor, mode, picks[::-1]), mode)
    is_short = size <= max(_ALWAYS_SHORT, _ELEMENTS_PER_ENTRY * (len(model.values) + _count(picks)))
    if is_short and letters_of(model.format)[level] in _WITH_SINGLETON and _rises(listed := _array_of(picks)):
        return _filtered(tensor, level, listed)
    if is_short and letters_of(model.format) == "ds":  # two counting sorts cost less than a sort of each fiber
        return _fetched(tensor.asformat(arranged("ds", modes_of(model.format)[::-1])), mode, picks, model.format)
    kernel, format = _summing(model.format, level, tensor.dtype)
    return _like(tensor, kernel({"A": _with_fill(tensor, 0), "S": _selection(tensor, level, picks, is_short)}), format)


def _fetched(tensor: Tensor, mode: int, picks: range | Array, like: Format | None = None) -> Tensor:
    operands: dict[str, Any]
    if not isinstance(picks, range):
        subscript, operands = "P(p)", {"P": picks}
    elif picks.step == 1:
        subscript, operands = "p + a()", {"a": picks.start}
    else:
        subscript, operands = "s() * p + a()", {"a": picks.start, "s": picks.step}
    return _copied(tensor, like, (mode, "p", subscript), operands, {"p": len(picks)})


def _reversed(tensor: Tensor, mode: int) -> Tensor:
    return _copied(tensor, None, (mode, "i.size - 1 - i", "i"), {}, {"Y": tensor.shape})


def _copied(
    tensor: Tensor, like: Format | None, how: tuple[int, str, str], operands: dict[str, Any], sizes: dict[str, Any]
) -> Tensor:
    model = tensor._model
    kernel, format = _copying(like or model.format, *how, tensor.dtype)
    if model.fill_value == 0 and model.is_sparse:
        result: Tensor = kernel({"A": tensor, **operands}, sizes)
        return result
    return _like(tensor, kernel({"A": _with_fill(tensor, 0), **operands}, sizes), format)


@lru_cache(maxsize=1024)
def _copying(like: Format, mode: int, written: str, read: str, dtype: DType) -> tuple[Line, Format]:
    """`Y(written,j) = A(read,j)`, and its format."""
    order = len(modes_of(like))
    target, source = (access(name, _subscripts(order, mode, at)) for name, at in zip("YA", (written, read)))
    format = _format_of(range(order), like)
    return line(f"{target} = {source}", format, dtype), format


def _filtered(tensor: Tensor, level: int, picks: Array) -> Tensor:
    """For picks that rise: each stored coordinate i looks up its place p, if it has one."""
    model = tensor._model
    places = np.full(size := model.pattern.sizes[level], -1, index_type(size))
    places[picks] = np.arange(len(picks))
    kernel, format = _appending(model.format, level)
    found, values = kernel({"A": _with_fill(tensor, 0), "P": places}, {"p": len(picks)})._parts()
    sizes, coordinates = _without(found.pattern.sizes, level), _without(found.coordinates, level)
    pattern = Pattern(sizes, _without(found.positions, level + 1), coordinates)
    return tensor._joined(Stored(found.shape[:-1], format, pattern, found.values, model.fill_value), values)


@lru_cache(maxsize=1024)
def _appending(source: Format, level: int) -> tuple[Line, Format]:
    """`Y(j,p,i) = (p == P(i)) * A(j,i)`, and the format once i is taken out.

    Summing over i would gather each fiber in a workspace. With i as a level beside p, fibers are appended as they are.
    """
    letters, modes = letters_of(source), modes_of(source)
    mode, order = modes[level], len(modes)
    read, written = _subscripts(order, mode, "i"), [*_subscripts(order, mode, "p"), "i"]
    stored = (*modes[:level], order, *modes[level:])
    under = arranged(letters[:level] + _WITH_SINGLETON[letters[level]] + letters[level + 1 :], stored)
    text = f"{access('Y', written)} = (p == P(i)) * {access('A', read)}"
    return line(text, under, order=tuple(written[n] for n in stored)), arranged(letters, modes)


@lru_cache(maxsize=1024)
def _summing(source: Format, level: int, dtype: DType) -> tuple[Line, Format]:
    """`Y(p,j) = sum(i, stored(S(p,i)) * A(i,j))`, and its format."""
    modes = modes_of(source)
    read, written = (_subscripts(len(modes), modes[level], index) for index in "ip")
    value = contraction(["i"], "stored(S(p,i))", access("A", read), dtype)
    format = _format_of(range(len(modes)), source)
    return line(f"{access('Y', written)} = {value}", format, dtype), format


def _subscripts(order: int, mode: int, subscript: str) -> list[str]:
    return [subscript if n == mode else index for n, index in enumerate(indices(order))]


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
