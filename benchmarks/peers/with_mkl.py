"""Intel's MKL, through its inspector-executor interface. It is told to expect many calls, and inspects beforehand."""

import ctypes
from functools import partial
from importlib.metadata import files
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.matrices import Array, Sparse
from benchmarks.timing import Call

_PATH = next(str(file.locate()) for file in files("mkl") or () if file.name.startswith("libmkl_rt.so"))
_MKL = ctypes.CDLL(_PATH)
# From mkl_spblas.h.
_AS_IS, _TRANSPOSED, _ROW_MAJOR, _ZERO_BASED, _EXPECTED_CALLS = 10, 11, 101, 0, 10_000


class _Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int))


_GENERAL = _Description(20, 40, 50)


class _Result:
    """A sorted matrix of float64 that a routine of MKL's makes. It stays in MKL's memory, and is never copied."""

    def __init__(self, routine: Any, *arguments: Any) -> None:
        self.handle = ctypes.c_void_p()
        if status := routine(*arguments, ctypes.byref(self.handle)) or _MKL.mkl_sparse_order(self.handle):
            raise RuntimeError(f"{routine.__name__} failed with status {status}")

    def __del__(self) -> None:
        _MKL.mkl_sparse_destroy(self.handle)


def plain(result: Any) -> Any:
    if not isinstance(result, _Result):
        return result
    base, rows, columns = (ctypes.c_int() for _ in range(3))
    starts, ends, indices = (ctypes.POINTER(ctypes.c_int)() for _ in range(3))
    values = ctypes.POINTER(ctypes.c_double)()
    exported: list[Any] = [base, rows, columns, starts, ends, indices, values]
    _MKL.mkl_sparse_d_export_csr(result.handle, *map(ctypes.byref, exported))
    indptr = np.append(0, np.ctypeslib.as_array(ends, (rows.value,)))
    arrays = (np.ctypeslib.as_array(values, (indptr[-1],)), np.ctypeslib.as_array(indices, (indptr[-1],)), indptr)
    return sp.csr_array(arrays, (rows.value, columns.value), copy=True)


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
    return partial(_Result, _MKL.mkl_sparse_spmm, _AS_IS, _handle(A), _handle(B))


def _sum(left: ctypes.c_void_p, right: ctypes.c_void_p) -> _Result:
    return _Result(_MKL.mkl_sparse_d_add, _AS_IS, left, ctypes.c_double(1), right)


def add(A: Sparse, B: Sparse) -> Call:
    return partial(_sum, _handle(A), _handle(B))


def add_three(A: Sparse, B: Sparse, D: Sparse) -> Call:
    first_two, third = add(A, B), _handle(D)

    def call() -> _Result:
        partial_sum = first_two()
        return _sum(partial_sum.handle, third)

    return call


def transpose(A: Sparse) -> Call:
    return partial(_Result, _MKL.mkl_sparse_convert_csr, _handle(A), _TRANSPOSED)
