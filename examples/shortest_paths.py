"""Shortest paths to many vertices at once, by Bellman and Ford: a matrix product in which + is min and * is +."""

import numpy as np
from common import Array, Contenders, Matrix, compare, graph
from scipy.sparse.csgraph import dijkstra

import tcgen

TARGETS = 32

relax = tcgen.compile(
    """
    new(i,t) = minimum(old(i,t), min(j, A(i,j) + old(j,t)))
    changed = any(i, t, new(i,t) != old(i,t))
    """,
    outputs=["new", "changed"],
)


def distances_to(lengths: Matrix, targets: Array) -> Array:
    A = tcgen.asarray(lengths, fill_value=np.inf)  # where there is no edge, the way is endless
    distances, changed = np.full((lengths.shape[0], len(targets)), np.inf, A.dtype), True
    distances[targets, np.arange(len(targets))] = 0
    while changed:
        distances, changed = relax(A=A, old=distances)
    return distances


def distances_to_usual(lengths: Matrix, targets: Array) -> Array:
    distances: Array = dijkstra(lengths.T, indices=targets).T
    return distances


def contenders(path: str | None) -> Contenders:
    lengths, rng = graph(path), np.random.default_rng(0)
    lengths.data = rng.random(lengths.nnz, np.float32) + 1
    targets = rng.choice(lengths.shape[0], TARGETS)
    return lambda: distances_to(lengths, targets), lambda: distances_to_usual(lengths, targets)


if __name__ == "__main__":
    compare(contenders, __doc__)
