"""SciPy and NumPy."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.matrices import Array, Sparse
from benchmarks.timing import Call

BATCH = 2048  # entries whose gathered rows stay in the cache


def plain(result: Any) -> Any:
    return result


def _holding(A: Sparse, values: Array) -> Sparse:
    return sp.csr_array((values, A.indices, A.indptr), A.shape)


def _inner_products(A: Sparse, U: Array, V: Array) -> Call:
    rows, products = A.tocoo().row, np.empty(A.nnz)

    def call() -> Array:
        for start in range(0, A.nnz, BATCH):
            batch = slice(start, start + BATCH)
            np.vecdot(U.take(rows[batch], axis=0), V.take(A.indices[batch], axis=0), out=products[batch])
        return products

    return call


def _by_fiber(A: Sparse) -> tuple[Sparse, Sparse]:
    """Where a tensor of order 3 has fibers, and a matrix with a row for each of them."""
    i, j, k = A.coords
    places, fiber = np.unique(i.astype(np.int64) * A.shape[1] + j, return_inverse=True)
    where = sp.csr_array((np.ones(len(places)), np.divmod(places, A.shape[1])), A.shape[:2])
    return where, sp.csr_array((A.data, (fiber.astype(np.int32), k.astype(np.int32))), (len(places), A.shape[2]))


def spmv(A: Sparse, x: Array) -> Call:
    return lambda: A @ x


def spmv_transposed(A: Sparse, x: Array) -> Call:
    return spmv(A.T, x)


def spmm(A: Sparse, X: Array) -> Call:
    return lambda: A @ X


def sddmm(A: Sparse, U: Array, V: Array) -> Call:
    products = _inner_products(A, U, V)
    return lambda: _holding(A, A.data * products())


def spgemm(A: Sparse, B: Sparse) -> Call:
    def call() -> Sparse:
        product = A @ B
        product.sort_indices()
        return product

    return call


def add(A: Sparse, B: Sparse) -> Call:
    return lambda: A + B


def add_three(A: Sparse, B: Sparse, D: Sparse) -> Call:
    return lambda: A + B + D


def transpose(A: Sparse) -> Call:
    return lambda: A.T.tocsr()


def ttv(A: Sparse, x: Array) -> Call:
    where, fibers = _by_fiber(A)
    return lambda: _holding(where, fibers @ x)


def mttkrp(A: Sparse, U: Array, V: Array) -> Call:
    where, fibers = _by_fiber(A)
    adder = sp.csr_array((where.data, np.arange(where.nnz), where.indptr))
    return lambda: adder @ (U.take(where.indices, axis=0) * (fibers @ V))


def triangles(A: Sparse) -> Call:
    return lambda: (A * (A @ A)).sum()


def cross_entropy(A: Sparse, U: Array, V: Array) -> Call:
    products = _inner_products(A, U, V)
    return lambda: np.log(products()) @ A.data


def attention(A: Sparse, U: Array, V: Array, W: Array) -> Call:
    weights = sddmm(A, U, V)
    return lambda: weights() @ W


def min_plus(A: Sparse, x: Array) -> Call:
    rows = np.flatnonzero(np.diff(A.indptr))

    def call() -> Array:
        least = np.full(A.shape[0], np.inf)
        least[rows] = np.minimum.reduceat(x.take(A.indices) + A.data, A.indptr[rows])
        return least

    return call
