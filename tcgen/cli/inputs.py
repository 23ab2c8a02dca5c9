"""Reads the operands of `tcgen run` from files."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tcgen.calls.recipe import Recipe
from tcgen.cli.options import number
from tcgen.data.tensor import Tensor
from tcgen.errors import ArgumentError, ShapeError, quoted
from tcgen.files.reading import default_format, open_entries, read_stored
from tcgen.notation.nodes import Dimension, Symbol
from tcgen.notation.specialize import Traits
from tcgen.storage.assemble import from_coordinates, from_dense
from tcgen.storage.dtypes import FLOAT64, fill_value_of
from tcgen.storage.expand import to_coordinates, to_dense
from tcgen.storage.format import for_order
from tcgen.storage.stored import Stored


class _File(NamedTuple):
    stored: Stored
    modes: list[int]  # those that the operand has: a vector may come as a matrix of one column or one row
    has_shape: bool  # a plain FROSTT file only shows how far its indices reach
    is_ready: bool  # it was read straight into the declared format

    @property
    def shape(self) -> list[int]:
        return [self.stored.shape[mode] for mode in self.modes]


def read_operands(recipe: Recipe, inputs: Mapping[str, str], sizes: Mapping[Dimension, int]) -> dict[str, Any]:
    operands = {operand.name: operand for operand in recipe.program.operands}
    if surplus := [name for name in inputs if name not in operands]:
        raise ArgumentError(f"-i names {quoted(surplus[0])}, but the operands are {quoted(list(operands), 300)}")
    if missing := [name for name in operands if name not in inputs]:
        raise ArgumentError(f"the operand {missing[0]} has no input; give -i {missing[0]}:FILE")

    values: dict[str, Any] = {}
    for name in (name for name in inputs if not operands[name].shape):
        with suppress(ValueError):
            values[name] = number(inputs[name])
    files = {o: _read(inputs[name], o, recipe.declared(name)) for name, o in operands.items() if name not in values}
    known = _sizes(files) | dict(sizes)
    for operand, file in files.items():
        shape = [size if file.has_shape else max(size, known[d]) for d, size in zip(operand.shape, file.shape)]
        for dimension, size in zip(operand.shape, shape):
            if sizes.get(dimension, size) != size:
                raise ShapeError(f"{operand.name} has the shape {tuple(shape)}, but -d asks for {sizes[dimension]}")
        stored = file.stored if file.is_ready else _rebuilt(file, tuple(shape), recipe.declared(operand.name), operand)
        values[operand.name] = Tensor._of(stored)
    return values


def _read(path: str, operand: Symbol, declared: Traits) -> _File:
    with open_entries(path) as (header, _):
        modes = list(range(header.order))
    for mode in reversed(range(header.order)):
        if len(modes) > len(operand.shape) and header.shape and header.shape[mode] == 1:
            modes.remove(mode)
    if len(modes) != len(operand.shape):
        raise ShapeError(f"{operand.name} has {len(operand.shape)} subscripts, but {path} has order {header.order}")
    dtype = declared.dtype
    if dtype is None and header.dtype.kind in "iu" and isinstance(declared.fill, float):
        dtype = FLOAT64
    has_shape = header.shape is not None
    is_ready = has_shape and len(modes) == header.order and declared.format is not None and not declared.fill
    stored = read_stored(path, declared.format if is_ready else None, dtype=dtype, progress=True)
    return _File(stored, modes, has_shape, is_ready)


def _sizes(files: Mapping[Symbol, _File]) -> dict[Dimension, int]:
    """The size that a file states, or else the furthest that any reaches."""
    sizes: dict[Dimension, int] = {}
    for operand, file in sorted(files.items(), key=lambda pair: pair[1].has_shape):
        for dimension, size in zip(operand.shape, file.shape):
            sizes[dimension] = size if file.has_shape else max(size, sizes.get(dimension, 0))
    return sizes


def _rebuilt(file: _File, shape: tuple[int, ...], declared: Traits, operand: Symbol) -> Stored:
    """In its final shape and format. Without a declared format, a file that lists every element is dense."""
    stored, name = file.stored, operand.name
    count, fill = len(stored.values), fill_value_of(declared.fill or 0, stored.values.dtype, name)
    usual = "dense" if count == math.prod(shape) or not shape else default_format(shape, count)
    format = for_order(declared.format or usual, len(shape), name)
    if (shape, format, fill) == (stored.shape, stored.format, stored.fill_value):
        return stored
    if not stored.is_sparse:
        return from_dense(to_dense(stored, name).reshape(shape), format, fill, name)
    coords = to_coordinates(stored)
    return from_coordinates(
        [coords[mode] for mode in file.modes], stored.values, shape, format, fill, name, borrow=True
    )
