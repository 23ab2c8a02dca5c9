"""Reads the operands of `tcgen run` from files."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tcgen.calls.recipe import Recipe
from tcgen.data.tensor import Tensor
from tcgen.dtypes import FLOAT64, fill_value_of, same_number
from tcgen.errors import ArgumentError, ShapeError, quoted
from tcgen.files.contents import Header
from tcgen.files.kinds import file_at
from tcgen.files.reading import assembled, default_format, open_contents
from tcgen.files.spelling import number_in
from tcgen.notation.nodes import Dimension, Symbol
from tcgen.notation.parser import square_brackets_for
from tcgen.notation.specialize import Traits
from tcgen.storage.assemble import from_coordinates, from_dense, without_map
from tcgen.storage.expand import to_coordinates, to_dense
from tcgen.storage.format import for_order
from tcgen.storage.stored import Stored


class Input(NamedTuple):
    text: str  # a path, or for a scalar perhaps its value
    kind: str | None
    name: str | None
    base: int | None


class _File(NamedTuple):
    stored: Stored
    header: Header
    modes: list[int]  # those that the operand has: a vector may come as a matrix of one column or one row
    is_ready: bool  # it was read straight into its final format

    @property
    def has_shape(self) -> bool:
        """A plain FROSTT file or a list of edges only shows how far its indices reach."""
        return self.header.shape is not None

    @property
    def shape(self) -> list[int]:
        return [self.stored.shape[mode] for mode in self.modes]


def read_operands(recipe: Recipe, inputs: Mapping[str, Input], sizes: Mapping[Dimension, int]) -> dict[str, Any]:
    """Each operand must have an input."""
    names = [operand.name for operand in recipe.program.operands]
    if set(inputs) < set(names):
        missing = next(name for name in names if name not in inputs)
        raise ArgumentError(f"the operand {missing} has no input; give -i {missing}:FILE")
    return read_given(recipe, inputs, sizes)


def read_given(recipe: Recipe, inputs: Mapping[str, Input], sizes: Mapping[Dimension, int]) -> dict[str, Any]:
    operands = {operand.name: operand for operand in recipe.program.operands}
    if surplus := [name for name in inputs if name not in operands]:
        takes = f"the operands are {quoted(list(operands), 300)}{square_brackets_for(surplus[0])}"
        raise ArgumentError(f"-i names {quoted(surplus[0])}, but {takes}")
    operands = {name: operand for name, operand in operands.items() if name in inputs}
    values: dict[str, Any] = {}
    for name, operand in operands.items():
        if not operand.shape:
            with suppress(ValueError):  # then it is a path
                values[name] = number_in(inputs[name].text)
    files = {o: _read(inputs[name], o, recipe.declared(name)) for name, o in operands.items() if name not in values}
    known = _sizes(files, sizes)
    for operand, file in files.items():
        shape = [size if file.has_shape else max(size, known[d]) for d, size in zip(operand.shape, file.shape)]
        for dimension, size in zip(operand.shape, shape):
            if sizes.get(dimension, size) != size:
                raise ShapeError(f"{operand.name} has the shape {tuple(shape)}, but -d asks for {sizes[dimension]}")
        stored = file.stored if file.is_ready else _rebuilt(file, tuple(shape), recipe.declared(operand.name), operand)
        values[operand.name] = Tensor._of(stored)
    return values


def _read(given: Input, operand: Symbol, declared: Traits) -> _File:
    file = file_at(given.text, given.kind)
    with open_contents(file, dtype=declared.dtype, base=given.base, name=given.name) as (source, contents):
        header = contents.header
        modes = list(range(header.order))
        for mode in reversed(range(header.order)):
            if len(modes) > len(operand.shape) and header.shape and header.shape[mode] == 1:
                modes.remove(mode)
        if len(modes) != len(operand.shape):
            subscripts = len(operand.shape)
            raise ShapeError(f"{operand.name} has {subscripts} subscripts, but {file.path} has order {header.order}")
        format = declared.format or header.format
        is_ready = header.shape is not None and len(modes) == header.order and format is not None
        is_ready = is_ready and (declared.fill is None or same_number(declared.fill, header.fill_value))
        stored = assembled(source, contents, format if is_ready else None, progress=True)
    if stored.fill_value != 0 and declared.fill is not None and not same_number(declared.fill, stored.fill_value):
        raise ArgumentError(f"--fill gives {operand.name} {declared.fill}, but {file.path} has {stored.fill_value}")
    return _File(stored, header, modes, is_ready)


def _sizes(files: Mapping[Symbol, _File], given: Mapping[Dimension, int]) -> dict[Dimension, int]:
    """The size that `-d` or a file states, or else the furthest that any reaches. A graph stays square."""
    stated, reached = {}, dict[Dimension, int]()
    for operand, file in files.items():
        for dimension, size in zip(operand.shape, file.shape):
            reached[dimension] = max(size, reached.get(dimension, 0))
            if file.has_shape:
                stated[dimension] = size
    stated |= given
    graphs = [operand.shape for operand, file in files.items() if file.header.square]
    for _ in graphs:  # a size may have to pass through all of them
        for dimensions in graphs:
            reached |= dict.fromkeys(dimensions, max((reached | stated)[dimension] for dimension in dimensions))
    return reached | stated


def _rebuilt(file: _File, shape: tuple[int, ...], declared: Traits, operand: Symbol) -> Stored:
    """In its final shape and format. Without a declared format, a file that lists every element is dense."""
    stored = without_map(file.stored)
    name, values = operand.name, stored.values
    if declared.dtype is None and values.dtype.kind in "biu" and isinstance(declared.fill, float):
        values = values.astype(FLOAT64)
    count, fill = len(values), fill_value_of(declared.fill or stored.fill_value, values.dtype, name)
    usual = "dense" if count == math.prod(shape) or not shape else default_format(shape, count)
    format = for_order(declared.format or usual, len(shape), name)
    if values is stored.values and (shape, format, fill) == (stored.shape, stored.format, stored.fill_value):
        return stored
    if not stored.is_sparse:
        return from_dense(to_dense(stored, name).astype(values.dtype, copy=False).reshape(shape), format, fill, name)
    coords = to_coordinates(stored)
    return from_coordinates([coords[mode] for mode in file.modes], values, shape, format, fill, name, borrow=True)
