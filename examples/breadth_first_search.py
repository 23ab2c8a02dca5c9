"""Breadth-first search from many vertices at once. Each search has a lane of the machine's vectors."""

import numpy as np
from common import Array, Contenders, Matrix, compare, graph, pattern
from scipy.sparse.csgraph import shortest_path

import tcgen

SOURCES = 32

advance = tcgen.compile(
    """
    new(j,s) = minimum(old(j,s), 1 + min(i, where(stored(backward(j,i)), old(i,s), inf)))
    grew = any(j, s, new(j,s) != old(j,s))
    """,
    outputs=["new", "grew"],
)


def hops_from(edges: Matrix, sources: Array) -> Array:
    backward = tcgen.asarray(edges.T, "csr")
    hops, grew = np.full((edges.shape[0], len(sources)), np.inf, np.float32), True  # exact up to 2**24 hops
    hops[sources, np.arange(len(sources))] = 0
    while grew:
        hops, grew = advance(backward=backward, old=hops)
    return hops.T


def hops_from_usual(edges: Matrix, sources: Array) -> Array:
    hops: Array = shortest_path(edges, "D", unweighted=True, indices=sources)
    return hops


def contenders(path: str | None) -> Contenders:
    edges = pattern(graph(path))
    sources = np.random.default_rng(0).choice(edges.shape[0], SOURCES)
    return lambda: hops_from(edges, sources), lambda: hops_from_usual(edges, sources)


if __name__ == "__main__":
    compare(contenders, __doc__)
