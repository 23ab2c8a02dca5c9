"""Transposes, other shapes and diagonals."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from tcgen.data.operations.lines import access, contraction, indices, line, modes_named
from tcgen.dtypes import Array
from tcgen.errors import ArgumentError, ShapeError, quoted
from tcgen.storage.format import for_order, is_mapped, modes_of, permuted, symmetry_of
from tcgen.storage.layout import MAX_SIZE, index_type, shape_of
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor


def transposed(tensor: Tensor, axes: Any) -> Tensor:
    """The same arrays, whose levels now store other modes."""
    shape, format = tensor.shape, tensor.format
    sources = tuple(reversed(range(len(shape)))) if axes is None else modes_named(axes, len(shape))
    if len(sources) != len(shape):
        raise ShapeError(f"the axes {quoted(axes)} must name each of the tensor's {len(shape)}")
    if symmetry_of(format):
        model, values = tensor._parts()
        is_conjugate = symmetry_of(format) == "hermitian" and tensor.dtype.kind == "c" and sources == (1, 0)
        return tensor._joined(model, values.conj()) if is_conjugate else tensor._alias()
    format = permuted(format, [sources.index(mode) for mode in range(len(shape))])
    return tensor._alias(shape=tuple(shape[source] for source in sources), format=format)


def reshaped(tensor: Tensor, sizes: Any, order: str) -> Tensor:
    """Entries in C order keep their order, so the values stay as they are and only the coordinates are new."""
    shape = _resolved(sizes, tensor.shape)
    if order not in ("C", "F"):
        raise ArgumentError(f"order must be 'C' or 'F', not {quoted(order)}")
    if order == "F":
        return reshaped(tensor.T, shape[::-1], "C").T
    if shape == tensor.shape:
        return tensor.copy()
    if not tensor._model.is_sparse or not shape:
        model, values = tensor.asformat("dense").copy()._parts()
        return tensor._joined(Stored.dense(shape, for_order("dense", len(shape), "the shape"), model.values, 0), values)
    is_in_order = modes_of(tensor.format) == tuple(range(tensor.ndim)) and not is_mapped(tensor.format)
    ordered = tensor.copy() if is_in_order else tensor.asformat("coo")
    model, values = ordered._parts()
    positions = np.array([0, len(values)], index_type(len(values)))
    pattern = Pattern(shape, (positions, *[None] * (len(shape) - 1)), _coordinates_in(shape, ordered))
    format = for_order("coo" if len(shape) > 1 else "csf", len(shape), "the shape")
    return tensor._joined(Stored(shape, format, pattern, model.values, model.fill_value), values)


def _resolved(sizes: Any, before: tuple[int, ...]) -> tuple[int, ...]:
    """With a size in place of -1."""
    given: list[int] = list(sizes) if np.iterable(sizes) else [sizes]
    count = math.prod(before)
    shape: list[int] = list(shape_of([1 if size == -1 else size for size in given], "the result"))
    known = math.prod(shape)
    if given.count(-1) == 1 and known:
        shape[given.index(-1)] = count // known
    if math.prod(shape) != count or given.count(-1) > (1 if all(given) else 0):
        raise ShapeError(f"a tensor of shape {before} cannot take the shape {quoted(sizes)}")
    if count > MAX_SIZE and tuple(shape) != before:
        raise ShapeError(f"a tensor of shape {before} has too many elements to reshape; the limit is 2**62")
    return tuple(shape)


def _coordinates_in(shape: tuple[int, ...], tensor: Tensor) -> tuple[Array, ...]:
    """For each mode of `shape`, the coordinate of every entry."""
    model, every, dtype = tensor._model, indices(tensor.ndim), index_type(max(shape) - 1)
    flat = reduce(lambda above, index: f"({above} * {index}.size + {index})", every)
    pattern = Stored(model.shape, model.format, model.pattern, np.empty(len(model.values), bool), False)
    coordinates = []
    for mode, size in enumerate(shape):
        text = flat
        operands: dict[str, Any] = {"A": tensor._of(pattern)}
        if mode < len(shape) - 1:
            text, operands["stride"] = f"{text} // stride", math.prod(shape[mode + 1 :])
        if mode:
            text, operands["n"] = f"{text} % n", size
        value = f"stored({access('A', every)}) * {dtype}({text})"
        coordinates.append(line(f"{access('Y', every)} = {value}", model.format)(operands).values)
    return tuple(coordinates)


def diagonal(tensor: Tensor, k: Any) -> Any:
    """Of the first two modes. It becomes the last mode, as in NumPy."""
    if tensor.ndim < 2:
        raise ShapeError(f"a diagonal needs two modes or more, and the tensor has {tensor.ndim}")
    if not hasattr(k, "__index__"):
        raise ArgumentError(f"k, the offset of the diagonal, must be an integer, not {quoted(k)}")
    a, b = (min(max(sign * operator.index(k), 0), size) for sign, size in zip((-1, 1), tensor.shape))
    every, length = indices(tensor.ndim), min(tensor.shape[0] - a, tensor.shape[1] - b)
    value = contraction(every[:2], "(i0 == d + a) * (i1 == d + b)", access("A", every), tensor.dtype)
    kernel = line(f"{access('Y', [*every[2:], 'd'])} = {value}", "dense", tensor.dtype)
    return kernel({"A": tensor, "a": a, "b": b}, {"d": length})
