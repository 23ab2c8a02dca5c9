"""Fits a sum of outer products to a sparse tensor of order 3, by alternating least squares."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from common import Array, Contenders, compare

import tcgen

RANK, SWEEPS = 16, 10

# One for each factor. The tensor keeps its one format; the compiler finds the loops for each mode.
MTTKRP = [
    tcgen.compile("M(i,r) = X(i,j,k) * first(j,r) * second(k,r)"),
    tcgen.compile("M(j,r) = X(i,j,k) * first(i,r) * second(k,r)"),
    tcgen.compile("M(k,r) = X(i,j,k) * first(i,r) * second(j,r)"),
]


def alternate(shape: tuple[int, ...], mttkrp: Callable[[int, Array, Array], Array]) -> Array:
    """The weight of each outer product."""
    rng = np.random.default_rng(0)
    factors = [rng.random((size, RANK)) for size in shape]
    grams = [factor.T @ factor for factor in factors]
    for mode in [0, 1, 2] * SWEEPS:
        first, second = (other for other in range(3) if other != mode)
        factors[mode] = mttkrp(mode, factors[first], factors[second]) @ np.linalg.pinv(grams[first] * grams[second])
        grams[mode] = factors[mode].T @ factors[mode]
    weights: Array = np.sqrt(np.diagonal(grams[0] * grams[1] * grams[2]))
    return weights


def decompose(X: tcgen.Tensor) -> Array:
    return alternate(X.shape, lambda mode, first, second: MTTKRP[mode](X=X, first=first, second=second))


def decompose_usual(coords: Array, values: Array, shape: tuple[int, ...]) -> Array:
    adders = [
        sp.csr_array((values, (row, np.arange(len(values)))), (size, len(values))) for row, size in zip(coords, shape)
    ]

    def mttkrp(mode: int, first: Array, second: Array) -> Array:
        rows = [row for other, row in enumerate(coords) if other != mode]
        product: Array = adders[mode] @ (first[rows[0]] * second[rows[1]])
        return product

    return alternate(shape, mttkrp)


def contenders(path: str | None) -> Contenders:
    rng, shape = np.random.default_rng(0), (300, 200, 400)
    random = [rng.integers(size, size=50_000) for size in shape], rng.random(50_000)
    X = tcgen.read(path, "csf", dtype="float64") if path else tcgen.Tensor.from_coo(*random, shape, "csf")
    coords, values = X.to_coo()
    return lambda: decompose(X), lambda: decompose_usual(coords, values, X.shape)


if __name__ == "__main__":
    compare(contenders, __doc__)
