"""Intel's MKL, through its inspector-executor interface. It is told to expect many calls, and inspects beforehand."""

import ctypes
import os
from importlib.metadata import files
from typing import Any

import numpy as np

from benchmarks.matrices import Array, Sparse
from benchmarks.timing import Call

_PATH = next(str(file.locate()) for file in files("mkl") or () if file.name.startswith("libmkl_rt.so"))
_MKL = ctypes.CDLL(_PATH)
# From mkl_spblas.h.
_AS_IS, _TRANSPOSED, _ROW_MAJOR, _ZERO_BASED, _EXPECTED_CALLS = 10, 11, 101, 0, 10_000


class _Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int))


_GENERAL = _Description(20, 40, 50)


def plain(result: Any) -> Any:
    return result


def _routine(A: Sparse, name: str) -> Any:
    return getattr(_MKL, f"mkl_sparse_{'d' if A.dtype == np.float64 else 's'}_{name}")


def _handle(A: Sparse) -> ctypes.c_void_p:
    handle, arrays = ctypes.c_void_p(), (A.indptr[:-1], A.indptr[1:], A.indices, A.data)
    _routine(A, "create_csr")(ctypes.byref(handle), _ZERO_BASED, *A.shape, *(array.ctypes for array in arrays))
    return handle


def _product(
    A: Sparse, shape: tuple[int, ...], name: str, operation: int, handle: ctypes.c_void_p, *given: Any
) -> Call:
    routine, number = _routine(A, name), np.ctypeslib.as_ctypes_type(A.dtype)
    _MKL.mkl_sparse_optimize(handle)

    def call() -> Array:
        result = np.empty(shape, A.dtype)
        routine(operation, number(1), handle, _GENERAL, *given, number(0), result.ctypes, *shape[1:])
        return result

    return call


def spmv(A: Sparse, x: Array) -> Call:
    _MKL.mkl_sparse_set_mv_hint(handle := _handle(A), _AS_IS, _GENERAL, _EXPECTED_CALLS)
    return _product(A, A.shape[:1], "mv", _AS_IS, handle, x.ctypes)


def spmv_transposed(A: Sparse, x: Array) -> Call:
    """Without a hint, with which MKL would keep a transposed copy and so do another job."""
    return _product(A, A.shape[1:], "mv", _TRANSPOSED, _handle(A), x.ctypes)


def spmm(A: Sparse, X: Array) -> Call:
    width = X.shape[1]
    _MKL.mkl_sparse_set_mm_hint(handle := _handle(A), _AS_IS, _GENERAL, _ROW_MAJOR, width, _EXPECTED_CALLS)
    return _product(A, (A.shape[0], width), "mm", _AS_IS, handle, _ROW_MAJOR, X.ctypes, width, width)


def spgemm(A: Sparse, B: Sparse) -> Call:
    os.environ["MKL_RT"] = _PATH  # where the wrapper looks, as it is imported
    import sparse_dot_mkl

    return lambda: sparse_dot_mkl.dot_product_mkl(A, B, reorder_output=True)
