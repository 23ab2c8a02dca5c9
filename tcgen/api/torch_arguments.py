"""A call as the arguments of a PyTorch operator, which are text, numbers and strided tensors; and back again.

The text has a line for each thing, which says what it is and how many of the numbers and tensors are its own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch

from tcgen.data.layouts import extended, features_of, with_dense_levels
from tcgen.data.tensor import Tensor, asarray
from tcgen.data.torch_tensors import has_tangent, type_of
from tcgen.dtypes import Number, fill_value_of
from tcgen.errors import ArgumentError
from tcgen.gradients.autograd import Part
from tcgen.storage.format import Format, is_dense, modes_of
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored, level_sizes
from tcgen.storage.validate import from_arrays

# The patterns that tcgen itself has passed to the operator, which need no check, by their sizes and their memory.
_checked: WeakValueDictionary[tuple[Any, ...], Pattern] = WeakValueDictionary()


def arguments_of(operands: Mapping[str, Any], sizes: Any, threads: Any) -> tuple[str, list[Any], list[torch.Tensor]]:
    """torch.compile traces this, so for the kinds of operand that it allows this must stay plain Python."""
    layout, arrays = "", []
    numbers: list[Any] = []
    for name, operand in operands.items():
        if isinstance(operand, (bool, int, float, torch.SymInt)) and not isinstance(operand, np.generic):
            layout, numbers = f"{layout}number\t{name}\n", [*numbers, operand]
        elif type(operand) is complex:
            layout, numbers = f"{layout}complex\t{name}\n", [*numbers, operand.real, operand.imag]
        else:
            model, values, theirs = _split(operand, name)
            if model is None:
                layout += f"dense\t{name}\n"
            else:
                levels = [*model.pattern.positions, *model.pattern.coordinates]
                present = "".join(["-" if array is None else "+" for array in levels])
                layout += f"sparse\t{name}\t{model.format.__str__()}\t{len(model.shape)}\t{present}\t{len(theirs)}\n"
                fill = model.fill_value
                fill_parts = [fill.real, fill.imag] if isinstance(fill, complex) else [fill, 0]
                numbers += [*model.shape, len(model.values), *fill_parts]
                arrays += [_tensor(array) for array in (*levels, *theirs) if array is not None]
            if torch.compiler.is_compiling() and has_tangent(values):
                raise ArgumentError(f"{name} has a tangent, and forward mode does not work under torch.compile")
            arrays.append(values)
    for name, size in (sizes or {}).items():
        layout, numbers = f"{layout}size\t{name}\n", [*numbers, size]
    if threads is not None:
        layout, numbers = f"{layout}threads\tthreads\n", [*numbers, threads]
    return layout, numbers, arrays


def _split(operand: Any, name: str) -> tuple[Stored | None, torch.Tensor, list[Any]]:
    """The model of a sparse operand; the values; and the index arrays of a matrix that it is a view of, if traced."""
    if isinstance(operand, torch.Tensor) and operand.layout == torch.strided:
        return None, operand, []
    if not torch.compiler.is_compiling():
        if not isinstance(operand, Part):
            tensor = asarray(operand)
            is_sparse = tensor._stored.is_sparse
            operand = Part(tensor._stored, _tensor(tensor.values)) if is_sparse else Part(None, tensor.to_torch())
        if (model := operand.model) is not None and not model.pattern.is_borrowed:
            _checked[_identity(model.pattern.sizes, model.positions, model.coordinates)] = model.pattern
        return model, operand.values, []
    if isinstance(operand, (np.ndarray, np.generic)):
        return None, torch.as_tensor(operand), []
    if not isinstance(operand, Tensor) or (operand._source is not None and operand._source.layout != torch.strided):
        raise ArgumentError(f"under torch.compile, {name} must be strided or a tcgen.Tensor; use asarray beforehand")
    held = operand._held
    values = _tensor(held.values) if operand._source is None else operand._source
    theirs = None if operand._view is None else operand._view.theirs
    if theirs is None:
        return held, values, []
    return held, values, [array for array in (*theirs.positions, *theirs.coordinates) if array is not None]


def _tensor(array: Any) -> torch.Tensor:
    if torch.compiler.is_compiling() or array.flags.writeable:
        return torch.from_numpy(array)
    return torch.from_numpy(array.copy())  # PyTorch has no read-only tensors


def _identity(sizes: Sequence[int], positions: Sequence[Any], coordinates: Sequence[Any]) -> tuple[Any, ...]:
    places = (None if a is None else (a.ctypes.data, a.dtype, a.shape, a.strides) for a in (*positions, *coordinates))
    return *sizes, *places


class Described(NamedTuple):
    """An operand, as far as it can be known without reading its arrays."""

    values: torch.Tensor
    place: int  # of the values among the operator's tensors
    outer: tuple[int, ...]  # the shape, without the modes that a row of values for each entry adds
    format: Format | None = None
    fill: Number | None = None
    entries: int = 0
    levels: Sequence[torch.Tensor | None] = ()  # the positions of each, and then the coordinates of each
    theirs: Sequence[torch.Tensor] = ()

    @property
    def features(self) -> tuple[int, ...]:
        if self.format is None:
            return ()
        sizes = level_sizes(self.outer, self.format)
        return features_of(self.entries, sizes, not sizes or self.levels[-1] is None, tuple(self.values.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outer + self.features

    @property
    def full_format(self) -> Format | None:
        return self.format and with_dense_levels(self.format, len(self.features))

    def part(self, name: str) -> Part:
        if self.format is None:
            return Part(None, self.values)
        modes, sizes = modes_of(self.format), level_sizes(self.outer, self.format)
        order = len(sizes)
        if is_dense(self.format):
            by_level = self.values.reshape(*sizes, *self.features)
            return Part(None, by_level.permute(*np.argsort(modes), *range(order, by_level.ndim)))
        if not all(map(torch.equal, (array for array in self.levels if array is not None), self.theirs)):
            raise ArgumentError(f"{name} is a view of a matrix that was edited; make it again with tcgen.asarray")
        levels = [None if array is None else array.numpy() for array in self.levels]
        blank, fill = np.empty(self.entries, bool), fill_value_of(self.fill, type_of(self.values, name), name)
        if pattern := _checked.get(_identity(sizes, levels[:order], levels[order:])):
            model = Stored(self.outer, self.format, pattern, blank, fill)
        else:
            model = from_arrays(self.outer, self.format, levels[:order], levels[order:], blank, fill, name)
            if len(model.values) != self.entries or not model.pattern.is_borrowed:
                raise ArgumentError(f"the entries of {name} are not in order, or not as many as its values")
        return Part(extended(model, self.features), self.values.reshape(-1))


@dataclass
class Given:
    tensors: dict[str, Described] = field(default_factory=dict)
    numbers: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, int] | None = None
    threads: int | None = None

    @staticmethod
    def of(layout: str, numbers: Sequence[Any], arrays: Sequence[torch.Tensor]) -> Given:
        given, number, place = Given(), iter(numbers), iter(range(len(arrays)))
        for kind, name, *facts in (line.split("\t") for line in layout.splitlines()):
            match kind:
                case "number":
                    given.numbers[name] = next(number)
                case "complex":
                    given.numbers[name] = complex(next(number), next(number))
                case "size":
                    given.sizes = {**(given.sizes or {}), name: next(number)}
                case "threads":
                    given.threads = next(number)
                case "dense":
                    at = next(place)
                    given.tensors[name] = Described(arrays[at], at, tuple(arrays[at].shape))
                case "sparse":
                    format, order, present, copies = facts
                    *shape, count, real, imaginary = islice(number, int(order) + 3)
                    fill = complex(real, imaginary) if imaginary else _fixed(real)
                    levels = [arrays[next(place)] if mark == "+" else None for mark in present]
                    theirs, at = [arrays[at] for at in islice(place, int(copies))], next(place)
                    described = arrays[at], at, tuple(shape), Format(format), fill, count, levels, theirs
                    given.tensors[name] = Described(*described)
        return given


def _fixed(number: Number | torch.SymInt | torch.SymFloat) -> Number:
    """A fill value is compiled in, so it cannot stay symbolic."""
    if isinstance(number, torch.SymInt):
        return int(number)
    return float(number) if isinstance(number, torch.SymFloat) else number
