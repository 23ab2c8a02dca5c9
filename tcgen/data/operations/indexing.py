"""Subscripts as NumPy reads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tcgen.data.operations.selecting import at_coordinates, selected
from tcgen.dtypes import Array
from tcgen.errors import IndexingError, quoted
from tcgen.storage.format import Format, is_mapped, modes_of, unmapped

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor

_PLAIN = frozenset([int, slice])


def indexed(tensor: Tensor, key: Any) -> Any:
    subscripts, is_array_first = _subscripts(key, tensor.shape)
    result = tensor = tensor._joined(*tensor._parts())  # a view is checked only this once
    if is_mapped(format := tensor.format):
        result = tensor.asformat(unmapped(format))  # a part of it would not start on a block or on the diagonal
    real = [subscript for subscript in subscripts if subscript is not None]
    kept = [subscript for subscript in real if type(subscript) is not int]
    if len(kept) < len(real) or not real:
        part = at_coordinates(result, tuple([one if type(one) is int else None for one in real]))
        if not kept:
            order = len(subscripts) - len(real)
            return tensor._from_dense(part.reshape((1,) * order), Format("d" * order)) if order else part
        result = part
    for mode in modes_of(result.format):  # from the outermost level, which leaves the least for the others
        if isinstance(subscript := kept[mode], np.ndarray):
            result = selected(result, mode, subscript.ravel())
        elif subscript != range(result.shape[mode]):
            result = selected(result, mode, subscript)
    result = result.copy() if result is tensor else result
    is_plain = len(real) == len(subscripts) and not any(isinstance(subscript, np.ndarray) for subscript in kept)
    return result if is_plain else _arranged(result, subscripts, is_array_first)


def _subscripts(key: Any, shape: tuple[int, ...]) -> tuple[list[Any], bool]:
    """An integer, range or array for each mode, and None for a new one; and whether the array's modes go first."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    if len(items) <= len(shape) and _PLAIN.issuperset(map(type, items)):
        return [*map(_within, items, range(len(shape)), shape), *map(range, shape[len(items) :])], False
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
            span = range(*item.indices(size))
            return span if len(span) > 1 else range(span.start, span.start + len(span))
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
    picks = item.astype(np.int64, copy=False)
    return picks % size if lowest < 0 else picks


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
