"""Subscripts, as products with sparse tensors that select. Offsets are data, so a loop over rows needs one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tcgen.data.operations.lines import Line, access, contraction, indices, line
from tcgen.errors import IndexingError, quoted
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.dtypes import Array, Number
from tcgen.storage.format import Format, arranged, letters_of, modes_of, unmapped
from tcgen.storage.layout import index_type
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored, level_sizes

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor

_ALWAYS_SHORT, _ELEMENTS_PER_ENTRY = 1 << 16, 16  # of a mode for which an array is worth making
_TRUE, _ONE_CHILD, _CSR = np.ones(1, bool), np.array([0, 1], np.int32), Format("csr")


def indexed(tensor: Tensor, key: Any) -> Any:
    shape = tensor.shape
    subscripts, is_array_first = _subscripts(key, shape)
    tensor = tensor.asformat(unmapped(tensor.format))  # a part of it would not start on a block or on the diagonal
    real = [subscript for subscript in subscripts if subscript is not None]
    spans = [range(size) if isinstance(one, np.ndarray) else _rising(one) for one, size in zip(real, shape)]
    result = tensor if spans == list(map(range, shape)) and shape else _window(tensor, spans)
    kept = [subscript for subscript in real if not isinstance(subscript, int)]
    if not kept:
        order = len(subscripts) - len(real)
        return tensor._from_dense(result.reshape((1,) * order), Format("d" * order)) if order else result
    for mode, subscript in enumerate(kept):
        if isinstance(subscript, np.ndarray):
            result = _gathered(result, mode, subscript.ravel())
        elif subscript.step < 0 and len(subscript) > 1:
            result = _reversed(result, mode)
    return _arranged(result.copy() if result is tensor else result, subscripts, is_array_first)


def _subscripts(key: Any, shape: tuple[int, ...]) -> tuple[list[Any], bool]:
    """An integer, range or array for each mode, and None for a new one; and whether the array's modes go first."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    arrays = sum(isinstance(item, np.ndarray) for item in items)
    ellipses = [n for n, item in enumerate(items) if item is ...]
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    if spare < 0 or len(ellipses) > 1:
        raise IndexingError(f"{quoted(key)} has more subscripts than a tensor of shape {shape} takes")
    if arrays > 1:
        raise IndexingError("a tensor takes one array among its subscripts; for a block, index twice, as in A[p][:, q]")
    picking = [n for n, item in enumerate(items) if isinstance(item, int | np.ndarray)] if arrays else []
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * spare
    sizes = iter(enumerate(shape))
    subscripts = [None if item is None else _within(item, *next(sizes)) for item in items]
    return subscripts, bool(picking) and picking[-1] - picking[0] >= len(picking)  # NumPy's rule, if they stand apart


def _item(item: Any) -> Any:
    if type(item) is int or item is None or item is ... or isinstance(item, slice):
        return item
    array = np.asarray(item)
    if array.dtype.kind in "iu" or (isinstance(item, list) and not array.size):
        return array if array.ndim else int(array)
    if array.dtype.kind == "b" and array.ndim == 1:
        return array
    raise IndexingError(
        f"a subscript is an integer, a slice, an array of integers or a vector of bool, not {quoted(item)}"
    )


def _within(item: int | slice | Array, mode: int, size: int) -> int | range | Array:
    if isinstance(item, slice):
        try:
            return range(*item.indices(size))
        except (TypeError, ValueError):
            raise IndexingError(f"{quoted(item)} must have integers or None, and a step other than 0") from None
    if not isinstance(item, int) and item.dtype.kind == "b":
        if len(item) != size:
            raise IndexingError(f"the mask has {len(item)} elements, but mode {mode} has size {size}")
        return np.flatnonzero(item)
    lowest, highest = (item, item) if isinstance(item, int) else (int(item.min(initial=0)), int(item.max(initial=0)))
    if (lowest < -size or highest >= size) and np.size(item):
        raise IndexingError(f"{lowest if lowest < -size else highest} is outside mode {mode}, whose size is {size}")
    if isinstance(item, int):
        return item % size
    return (item.astype(np.int64) % size if lowest < 0 else item).astype(index_type(size - 1))


def _rising(subscript: int | range) -> int | range:
    return subscript[::-1] if isinstance(subscript, range) and subscript.step < 0 else subscript


def one_hot(place: Sequence[int], shape: tuple[int, ...]) -> Stored:
    """A tensor that stores one entry."""
    dtype = index_type(max(shape) - 1)
    pattern = Pattern(shape, (_ONE_CHILD,) * len(shape), tuple([np.array([at], dtype) for at in place]))
    return Stored(shape, _compressed(len(shape)), pattern, _TRUE, False)


@lru_cache
def _compressed(order: int) -> Format:
    return Format("s" * order)


def _window(tensor: Tensor, spans: Sequence[int | range]) -> Any:
    """`Y(k,p,j) = stored(S(k)) * A(p+k,j)`, where S stores only the offset. Y is then the window, under one entry."""
    model = tensor._model
    if not model.shape:
        return tensor.sum()
    steps = tuple(map(_step_of, spans, model.shape))
    kernel, format = _windowing(steps, model.format)
    shape, offsets, sizes = [], [], []
    for span, step, size in zip(spans, steps, model.shape):
        length, start = (1, span) if isinstance(span, int) else (len(span), span.start)
        shape += [] if step == 0 else [length]
        if step is not None:  # the offset ranges over all that leave room, so that equal windows are one kind of call
            offsets.append(start)
            sizes.append(size - (length - 1) * step)
    if 0 in shape:
        return _empty(tensor, tuple(shape), format)
    found, values = kernel({"A": _with_fill(tensor, 0), "S": tensor._of(one_hot(offsets, tuple(sizes)))})._parts()
    if not shape:
        return values[0] if len(values) else values.sum(dtype=values.dtype) + tensor.dtype.type(model.fill_value)
    if not len(values):
        return _empty(tensor, tuple(shape), format)
    top = len(offsets)
    pattern = Pattern(found.pattern.sizes[top:], found.positions[top:], found.coordinates[top:])
    return tensor._joined(Stored(tuple(shape), format, pattern, found.values, model.fill_value), values)


def _step_of(span: int | range, size: int) -> int | None:
    """None for a whole mode, and 0 for one coordinate."""
    if isinstance(span, int):
        return 0
    return None if span == range(size) else span.step if len(span) > 1 else 1


@lru_cache(maxsize=1024)
def _windowing(steps: tuple[int | None, ...], source: Format) -> tuple[Line, Format]:
    """The line, and the format of the window."""
    every, kept = indices(len(steps)), [mode for mode, step in enumerate(steps) if step != 0]
    offsets = [f"k{mode}" for mode, step in enumerate(steps) if step is not None]
    subscripts = [
        index if step is None else f"{step}*{index}+k{mode}" if step else f"k{mode}"
        for mode, (index, step) in enumerate(zip(every, steps))
    ]
    format, top = _format_of(kept, source), len(offsets)
    under = arranged("s" * top + letters_of(format), [*range(top), *(top + mode for mode in modes_of(format))])
    target = access("Y", [*offsets, *(every[mode] for mode in kept)])
    order = (*offsets, *(every[mode] for mode in modes_of(source) if mode in kept))
    return line(f"{target} = stored({access('S', offsets)}) * {access('A', subscripts)}", under, order=order), format


def _format_of(kept: Sequence[int], source: Format) -> Format:
    """For some modes of `source`: as like it as can be, and with no dense level that would store one of its gaps."""
    letters, modes = letters_of(source), modes_of(source)
    if len(kept) == len(modes):
        return arranged(letters, modes)
    levels = [level for level, mode in enumerate(modes) if mode in kept]
    depth = len(letters.rstrip("d"))
    last = max((level for level in levels if level < depth), default=min(levels, default=0)) if depth else None
    spelled = "".join("d" if letters[level] == "d" and level != last else "s" for level in levels)
    return arranged(spelled, [kept.index(modes[level]) for level in levels])


def _with_fill(tensor: Tensor, fill_value: Number) -> Tensor:
    """Selecting is done with the fill value zero, so that the product has a gap where the tensor has one."""
    if tensor.fill_value == fill_value:
        return tensor
    model, values = tensor._parts()
    return tensor._joined(replace(model, fill_value=tensor.dtype.type(fill_value).item()), values)


def _empty(tensor: Tensor, shape: tuple[int, ...], format: Format) -> Tensor:
    nowhere, (model, values) = [np.empty(0, np.int32) for _ in shape], tensor._parts()
    empty = from_coordinates(nowhere, np.empty(0, tensor.dtype), shape, format, model.fill_value, "the result")
    return tensor._joined(empty, values[:0])


def _gathered(tensor: Tensor, mode: int, picks: Array) -> Tensor:
    """A product with the matrix that has one entry in each row, in the column that `picks` gives."""
    model, count = tensor._model, len(picks)
    size, letters, modes = model.shape[mode], letters_of(model.format), modes_of(model.format)
    picks = picks.astype(index_type(size - 1), copy=False)
    pattern = Pattern((count, size), (None, np.arange(count + 1, dtype=index_type(count))), (None, picks))
    selection = tensor._of(Stored((count, size), _CSR, pattern, np.ones(count, bool), False))
    if mode != modes[0]:
        return _selected(tensor, mode, selection.asformat("csc" if _is_short(size, tensor.nnz + count) else "dcsc"))
    if len(modes) == 1 or model.positions[1] is None:
        return _selected(tensor, mode, selection)
    # With the picked coordinate kept as a level, there is no sum, and whole fibers are appended. That level then goes.
    every, shape = indices(len(modes)), (*model.shape[:mode], count, *model.shape[mode + 1 :])
    target = access("Y", [*every[:mode], "p", *every[mode + 1 :], every[mode]])
    under = arranged("ds" + letters[1:], (mode, len(modes), *modes[1:]))
    kernel = line(f"{target} = stored(S(p,{every[mode]})) * {access('A', every)}", under)
    found, values = kernel({"A": _with_fill(tensor, 0), "S": selection})._parts()
    _, picked, fibers, *below = found.positions
    format = arranged("d" + letters[1:], modes)
    pattern = Pattern(level_sizes(shape, format), (None, fibers[picked], *below), (None, *found.coordinates[2:]))
    return tensor._joined(Stored(shape, format, pattern, found.values, model.fill_value), values)


def _selected(tensor: Tensor, mode: int, selection: Tensor) -> Tensor:
    """`Y(i,p) = sum(j, stored(S(p,j)) * A(i,j))`, where S has at most one entry in each row."""
    every, letters = indices(tensor.ndim), letters_of(tensor.format)
    format = arranged("".join("d" if letter == "d" else "s" for letter in letters), modes_of(tensor.format))
    value = contraction([every[mode]], f"stored(S(p,{every[mode]}))", access("A", every), tensor.dtype)
    kernel = line(f"{access('Y', [*every[:mode], 'p', *every[mode + 1 :]])} = {value}", format, tensor.dtype)
    result = kernel({"A": _with_fill(tensor, 0), "S": selection})
    return _with_fill(result, tensor.fill_value) if tensor._model.is_sparse else tensor._from_dense(result, format)


def _reversed(tensor: Tensor, mode: int) -> Tensor:
    size, level = tensor.shape[mode], modes_of(tensor.format).index(mode)
    if _is_short(size, tensor.nnz) or (coordinates := tensor._model.coordinates[level]) is None:
        return _gathered(tensor, mode, np.arange(size - 1, -1, -1))
    used = np.unique(coordinates).astype(np.int64)
    format = "dcsc" if level else "dcsr"
    return _selected(
        tensor, mode, tensor.from_coo([size - 1 - used, used], np.ones(len(used), bool), (size, size), format)
    )


def _is_short(size: int, entries: int) -> bool:
    return size <= max(_ALWAYS_SHORT, _ELEMENTS_PER_ENTRY * entries)


def _arranged(result: Tensor, subscripts: Sequence[Any], is_array_first: bool) -> Tensor:
    """Gives the array's modes their shape and their place, and adds the new modes."""
    shapes = [
        (1,) if one is None else one.shape if isinstance(one, np.ndarray) else (len(one),)
        for one in subscripts
        if not isinstance(one, int)
    ]
    if (shape := sum(shapes, ())) != result.shape:
        result = result.reshape(shape)
    if not is_array_first:
        return result
    at = next(n for n, one in enumerate(s for s in subscripts if not isinstance(s, int)) if isinstance(one, np.ndarray))
    moved = range(at, at + len(shapes[at]))
    return result.transpose([*moved, *(mode for mode in range(len(shape)) if mode not in moved)])
