"""Counts the triangles of a graph. The product of the matrix with itself is never formed."""

import scipy.sparse as sp
from common import Contenders, Matrix, compare, graph, pattern

import tcgen


def triangles(lower: Matrix) -> int:
    return int(tcgen.evaluate("count = L(i,j) * L(i,k) * L(j,k)", L=lower))


def triangles_usual(lower: Matrix) -> int:
    return int((lower @ lower).multiply(lower).sum())


def contenders(path: str | None) -> Contenders:
    edges = pattern(graph(path))
    lower = pattern(sp.tril(edges + edges.T, -1, format="csr"))
    return lambda: triangles(lower), lambda: triangles_usual(lower)


if __name__ == "__main__":
    compare(contenders, __doc__)
