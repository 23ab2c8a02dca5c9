"""The methods and operators that make a tensor work as a SciPy sparse array does."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tcgen.data.operations import elementwise, indexing, products, rearranging, reductions
from tcgen.errors import ArgumentError

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor


def _unary(name: str) -> Callable[[Any], Tensor]:
    def method(self: Tensor) -> Tensor:
        result: Tensor = elementwise.applied(name, self, [self])
        return result

    return method


def _binary(name: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        if not elementwise.is_operand(other):
            return NotImplemented
        return elementwise.applied(name, self, [other, self] if is_reflected else [self, other])

    return method


class ArrayMethods:
    __slots__ = ()

    __add__, __radd__ = _binary("add"), _binary("add", is_reflected=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", is_reflected=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", is_reflected=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", is_reflected=True)
    __pow__, __rpow__ = _binary("power"), _binary("power", is_reflected=True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")
    __hash__ = object.__hash__  # by identity, as PyTorch's tensors are
    __neg__, __abs__, conj = _unary("negative"), _unary("abs"), _unary("conj")

    def __matmul__(self: Any, other: Any) -> Any:
        if type(other) is np.ndarray and self._source is None:
            return products.with_array(self, other)
        return products.product(self, other) if elementwise.is_operand(other) else NotImplemented

    def __rmatmul__(self: Any, other: Any) -> Any:
        return products.product(other, self) if elementwise.is_operand(other) else NotImplemented

    def __bool__(self: Any) -> bool:
        if math.prod(self.shape) != 1:
            raise ArgumentError(f"a tensor of shape {self.shape} is neither true nor false; test its nnz or its max()")
        return bool(self.to_numpy().item())

    def __getitem__(self: Any, key: Any) -> Any:
        """A copy of a part, by integers, slices and at most one array of integers or bool."""
        return indexing.indexed(self, key)

    def __array_ufunc__(self: Any, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """A kernel where the notation has the function. Any other use is NumPy's, on a dense array."""
        if any(isinstance(out, ArrayMethods) for out in options.get("out", ())):
            return NotImplemented
        if method == "__call__" and not options and all(map(elementwise.is_operand, inputs)):
            if function is np.matmul:
                return products.product(*inputs)
            if function is np.square:
                return self**2
            if name := elementwise.name_of(function):
                return elementwise.applied(name, self, inputs)
        arrays = [np.asarray(x) if isinstance(x, ArrayMethods) else x for x in inputs]
        options = {key: np.asarray(x) if isinstance(x, ArrayMethods) else x for key, x in options.items()}
        return getattr(function, method)(*arrays, **options)

    @property
    def T(self: Any) -> Tensor:
        """The modes in reverse order, on the same arrays."""
        return rearranging.transposed(self, None)

    def transpose(self: Any, axes: Any = None, *more: int) -> Tensor:
        """The modes in the order of `axes`, on the same arrays."""
        return rearranging.transposed(self, (axes, *more) if more else axes)

    def reshape(self: Any, shape: Any, *more: int, order: str = "C") -> Tensor:
        """A copy in another shape, in which one size may be -1. A sparse tensor becomes a coordinate list."""
        return rearranging.reshaped(self, (shape, *more) if more else shape, order)

    def diagonal(self: Any, k: int = 0) -> Any:
        """The elements (i, i + k), as an array."""
        return rearranging.diagonal(self, k)

    def sum(self: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        return reductions.reduced("sum", self, axis, dtype, out, keepdims)

    def mean(self: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        return reductions.reduced("mean", self, axis, dtype, out, keepdims)

    def max(self: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        return reductions.reduced("max", self, axis, None, out, keepdims)

    def min(self: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        return reductions.reduced("min", self, axis, None, out, keepdims)

    def matvec(self: Any, x: Any) -> Any:
        """`self @ x`. With the three that follow, it is what `scipy.sparse.linalg` asks of an operator."""
        return self @ x

    def rmatvec(self: Any, x: Any) -> Any:
        """The conjugate transpose times `x`."""
        return products.adjoint_product(self, x)

    matmat, rmatmat = matvec, rmatvec
