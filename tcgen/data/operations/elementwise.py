"""Operators and NumPy's elementwise functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tcgen.data.foreign import is_dask, stored_of
from tcgen.data.operations.lines import Line, access, broadcast, line
from tcgen.data.torch_tensors import is_torch
from tcgen.dtypes import Number, fill_value_of
from tcgen.notation.operators import OPERATORS
from tcgen.storage.format import symmetry_of, without_symmetry
from tcgen.storage.layout import zero_of

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor

_NUMBERS = (bool, int, float, complex, np.bool_, np.number)
_HERMITIAN = ("add", "subtract", "multiply", "divide", "negative", "conj", "abs", "real")  # they keep a matrix so
_FROM_SCIPY = ("erf", "erfc", "expit")  # in scipy.special, under the names that the notation has


@cache
def name_of(function: np.ufunc) -> str | None:
    """The operator of the notation that computes a NumPy function, if one does."""
    if function.__name__ in _FROM_SCIPY and function.__name__ in OPERATORS:
        return function.__name__
    return next((name for name, known in OPERATORS.items() if known.public and known.numpy is function), None)


def is_operand(x: Any) -> bool:
    """Whether it is for a tensor's operators to take. A Dask array has operators of its own."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "biufc"
    return isinstance(x, (*_NUMBERS, list, tuple)) or (hasattr(x, "shape") and hasattr(x, "dtype") and not is_dask(x))


def with_shape(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, list | tuple) else x


def applied(name: str, tensor: Tensor, operands: Sequence[Any]) -> Any:
    """The operator on `operands`, of which `tensor` is one."""
    if all(operand is tensor or isinstance(operand, _NUMBERS) for operand in operands):
        return _on_values(name, tensor, operands)
    operands = [with_shape(operand) for operand in operands]
    kernel = _broadcasting(name, tuple(tuple(getattr(operand, "shape", ())) for operand in operands))
    result = kernel(dict(zip("ABC", operands)))
    if not isinstance(result, np.ndarray | np.generic):
        return result
    if OPERATORS[name].symbol and not all(hasattr(operand, "_held") for operand in operands):
        return result  # sparse + array is an array, as in SciPy
    return tensor._of(stored_of(result, "the result"))


@lru_cache(maxsize=1024)
def _broadcasting(name: str, shapes: tuple[tuple[int, ...], ...]) -> Line:
    every, subscripts = broadcast(shapes)
    return line(f"{access('Y', every)} = {_spelled(name, list(map(access, 'ABC', subscripts)))}")


def _on_values(name: str, tensor: Tensor, operands: Sequence[Any]) -> Tensor:
    """The pattern stays, so the line is over the values, and then over the fill value. Numbers are not compiled in."""
    numbers = {letter: operand for letter, operand in zip("BC", operands) if operand is not tensor}
    arguments = ["A(e)" if operand is tensor else letter for letter, operand in zip("BC", operands)]
    if name == "power" and type(exponent := operands[1]) in (int, float) and exponent in (2, 0.5):
        arguments[1], numbers = repr(exponent), {}  # these become a product and a root
    if symmetry_of(tensor.format) == "hermitian" and (
        name not in _HERMITIAN or any(map(np.iscomplexobj, numbers.values()))
    ):
        whole = tensor.asformat(without_symmetry(tensor.format))
        return _on_values(name, whole, [whole if operand is tensor else operand for operand in operands])
    kernel, (model, values) = line(f"Y(e) = {_spelled(name, arguments)}"), tensor._parts()
    results = kernel({"A": values, **numbers})
    fill: Number = 0
    if model.is_sparse:
        places = [n for n, operand in enumerate(operands) if operand is tensor]
        if any((n, model.fill_value) in OPERATORS[name].annihilators for n in places):
            fill = model.fill_value
        else:
            fill = kernel({"A": np.full(1, model.fill_value, tensor.dtype), **numbers}).item()
    if not is_torch(results):
        fill = fill_value_of(fill, results.dtype, "the result") if fill else zero_of(results.dtype)
    return tensor._joined(replace(model, fill_value=fill), results)


def _spelled(name: str, arguments: Sequence[str]) -> str:
    symbol = OPERATORS[name].symbol
    if not symbol:
        return f"{name}({', '.join(arguments)})"
    return f" {symbol} ".join(arguments) if len(arguments) > 1 else symbol + arguments[0]
