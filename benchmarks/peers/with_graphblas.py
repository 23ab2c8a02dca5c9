"""SuiteSparse:GraphBLAS. It may defer sorting a result, so each call waits for its own."""

from collections.abc import Callable
from typing import Any

import graphblas as gb
import numpy as np
import scipy.sparse as sp

from benchmarks.timing import Call


def plain(result: Any) -> Any:
    if isinstance(result, gb.Vector):
        return result.to_dense(0)
    return gb.io.to_scipy_sparse(result) if isinstance(result, gb.Matrix) else np.float64(result.value)


def _operation(formula: Callable[..., Any]) -> Callable[..., Call]:
    def converted(x: Any) -> Any:
        return gb.io.from_scipy_sparse(x) if sp.issparse(x) else (gb.Matrix if x.ndim == 2 else gb.Vector).from_dense(x)

    def prepare(**operands: Any) -> Call:
        own = {name: converted(x) for name, x in operands.items()}
        return lambda: formula(**own).new().wait()

    return prepare


def _at_entries(A: Any, left: Any, right: Any) -> Any:
    return left.mxm(right.T).new(mask=A.S)


spmv = _operation(lambda A, x: A.mxv(x))
spmv_transposed = _operation(lambda A, x: x.vxm(A))
spmm = _operation(lambda A, X: A.mxm(X))
sddmm = _operation(lambda A, U, V: _at_entries(A, U, V).ewise_mult(A))
spgemm = _operation(lambda A, B: A.mxm(B))
add = _operation(lambda A, B: A.ewise_add(B))
add_three = _operation(lambda A, B, D: D.ewise_add(A.ewise_add(B).new()))
transpose = _operation(lambda A: A.T)
triangles = _operation(lambda A: _at_entries(A, A, A).ewise_mult(A).reduce_scalar())
cross_entropy = _operation(lambda A, U, V: gb.unary.log(_at_entries(A, U, V)).ewise_mult(A).reduce_scalar())
attention = _operation(lambda A, U, V, W: _at_entries(A, U, V).ewise_mult(A).new().mxm(W))
min_plus = _operation(lambda A, x: A.mxv(x, gb.semiring.min_plus))
