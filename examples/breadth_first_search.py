"""Breadth-first search from many vertices at once. The frontiers are the rows of a sparse matrix."""

import numpy as np
from common import Array, Contenders, Matrix, compare, graph, pattern
from scipy.sparse.csgraph import shortest_path

import tcgen

SOURCES = 32

advance = tcgen.compile(
    "next(s,j) = any(i, logical_and(frontier(s,i), logical_and(stored(A(i,j)), hops(s,j) == inf)))",
    formats={"next": "csr"},
    prune=True,
)


def hops_from(edges: Matrix, sources: Array) -> Array:
    A, rows = tcgen.asarray(edges), np.arange(len(sources))
    hops = np.full((len(sources), edges.shape[0]), np.inf)
    frontier, level = tcgen.Tensor.from_coo([rows, sources], np.ones(len(sources), bool), hops.shape, "csr"), 0
    while frontier.nnz:
        hops[rows.repeat(np.diff(frontier.positions(1))), frontier.coordinates(1)] = level
        frontier, level = advance(A=A, frontier=frontier, hops=hops), level + 1
    return hops


def hops_from_usual(edges: Matrix, sources: Array) -> Array:
    hops: Array = shortest_path(edges, "D", unweighted=True, indices=sources)
    return hops


def contenders(path: str | None) -> Contenders:
    edges = pattern(graph(path))
    sources = np.random.default_rng(0).choice(edges.shape[0], SOURCES)
    return lambda: hops_from(edges, sources), lambda: hops_from_usual(edges, sources)


if __name__ == "__main__":
    compare(contenders, __doc__)
