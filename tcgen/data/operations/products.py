"""`@`, and the products that SciPy's solvers ask for."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tcgen.data.operations.elementwise import with_shape
from tcgen.data.operations.lines import Line, access, broadcast, contraction, line
from tcgen.dtypes import DType
from tcgen.errors import ShapeError
from tcgen.storage.format import Format, is_dense, letters_of, modes_of

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor

_ROWS_ALWAYS_DENSE, _ROWS_PER_ENTRY = 1 << 20, 16


_Side = tuple[tuple[int, ...], DType | None]  # the shape of an operand, and its type if NumPy has that


def product(left: Any, right: Any) -> Any:
    left, right = with_shape(left), with_shape(right)
    sides = _side_of(left), _side_of(right)
    return _line(*sides, _result_format(left, right))({"A": left, "B": right})


def with_array(tensor: Tensor, array: Any) -> Any:
    """`tensor @ array`, as a solver repeats it."""
    held = tensor._held if tensor._view is None else tensor._stored
    kernel = _line((held.shape, held.values.dtype), (array.shape, array.dtype), None)
    return kernel({"A": tensor, "B": array})


def adjoint_product(matrix: Tensor, x: Any) -> Any:
    """The conjugate transpose of `matrix`, times a vector or a matrix."""
    columns = ",j" if np.ndim(x) > 1 else ""
    return line(f"Y(i{columns}) = conj(A(k,i)) * B(k{columns})")({"A": matrix, "B": x})


def _side_of(x: Any) -> _Side:
    dtype = getattr(x, "dtype", None)
    return tuple(getattr(x, "shape", ())), dtype if isinstance(dtype, np.dtype) else None


def _result_format(left: Any, right: Any) -> str | None:
    """CSR for two sparse matrices, unless both are by columns or most rows must be empty."""
    if not (_is_sparse_matrix(left) and _is_sparse_matrix(right)) or (_is_csc(left) and _is_csc(right)):
        return None
    return "csr" if left.shape[0] <= max(_ROWS_ALWAYS_DENSE, _ROWS_PER_ENTRY * left.nnz) else None


def _is_sparse_matrix(x: Any) -> bool:
    if not hasattr(x, "nnz") or x.ndim != 2 or getattr(x, "fill_value", 0):
        return False
    return not (isinstance(x.format, Format) and is_dense(x.format))


def _is_csc(x: Any) -> bool:
    if isinstance(x.format, Format):
        return (letters_of(x.format), modes_of(x.format)) == ("ds", (1, 0))
    return bool(x.format == "csc")


@lru_cache(maxsize=1024)
def _line(left: _Side, right: _Side, format: str | None) -> Line:
    (left_shape, left_type), (right_shape, right_type) = left, right
    if not left_shape or not right_shape:
        raise ShapeError("@ takes no scalars; use *")
    if left_shape[-1] != (inner := right_shape[max(len(right_shape) - 2, 0)]):
        raise ShapeError(
            f"the shapes {left_shape} and {right_shape} do not fit in @, as {left_shape[-1]} is not {inner}"
        )
    batch, (left_batch, right_batch) = broadcast([left_shape[:-2], right_shape[:-2]])
    rows, columns = ["i"] if len(left_shape) > 1 else [], ["j"] if len(right_shape) > 1 else []
    a, b = access("A", [*left_batch, *rows, "k"]), access("B", [*right_batch, "k", *columns])
    dtype = np.dtype(float) if left_type is None or right_type is None else np.promote_types(left_type, right_type)
    value = contraction(["k"], a, b, dtype)
    return line(f"{access('Y', [*batch, *rows, *columns])} = {value}", format, dtype if dtype.kind in "iu" else None)
