"""Poisson matrix factorisation, counts ~ U @ V.T, by multiplicative updates made from the cross-entropy's gradients.

The model's rates are computed only where there are counts, and are never stored.
"""

import numpy as np
import scipy.sparse as sp
from common import Array, Contenders, Matrix, compare, graph

import tcgen

RANK, ITERATIONS, TINY = 16, 10, 1e-9

cross_entropy = tcgen.compile("r = X(i,j) * log(sum(k, U(i,k) * V(j,k)))")
by_U, by_V = cross_entropy.vjp("U"), cross_entropy.vjp("V")


def factorise(counts: Matrix, U: Array, V: Array) -> float:
    """The log-likelihood that is reached, up to a constant."""
    X = tcgen.asarray(counts)
    for _ in range(ITERATIONS):
        U = U * by_U(X=X, U=U, V=V, dr=1.0) / V.sum(axis=0) + TINY
        V = V * by_V(X=X, U=U, V=V, dr=1.0) / U.sum(axis=0) + TINY
    return float(cross_entropy(X=X, U=U, V=V) - U.sum(axis=0) @ V.sum(axis=0))


def factorise_usual(counts: Matrix, U: Array, V: Array) -> float:
    rows, columns = counts.tocoo().coords

    def rates() -> Array:
        at_counts: Array = np.einsum("ek,ek->e", U[rows], V[columns])
        return at_counts

    def ratios() -> Matrix:
        return sp.csr_array((counts.data / rates(), counts.indices, counts.indptr), counts.shape)

    for _ in range(ITERATIONS):
        U = U * (ratios() @ V) / V.sum(axis=0) + TINY
        V = V * (ratios().T @ U) / U.sum(axis=0) + TINY
    return float(counts.data @ np.log(rates()) - U.sum(axis=0) @ V.sum(axis=0))


def contenders(path: str | None) -> Contenders:
    counts, rng = abs(graph(path)), np.random.default_rng(0)
    counts.data = np.ceil(3 * counts.data / counts.data.mean())
    U, V = (rng.uniform(0.5, 1.5, (size, RANK)) for size in counts.shape)
    return lambda: factorise(counts, U, V), lambda: factorise_usual(counts, U, V)


if __name__ == "__main__":
    compare(contenders, __doc__)
