"""PageRank by power iteration. One kernel is a whole step, and also says how far the ranks moved."""

import numpy as np
from common import Array, Contenders, Matrix, compare, graph, pattern

import tcgen

DAMPING, TOLERANCE = 0.85, 1e-10

step = tcgen.compile(
    """
    stranded = is_sink(i) * rank(i)
    new(j) = damping * sum(i, A(i,j) * (rank(i) * share(i))) + (damping * stranded + 1 - damping) / n
    change = abs(new(j) - rank(j))
    """,
    outputs=["new", "change"],
)


def pagerank(links: Matrix) -> Array:
    A, n = tcgen.asarray(links), links.shape[0]
    degree = tcgen.evaluate("degree(i) = A(i,j)", A=A)
    constants = {"A": A, "share": 1 / np.maximum(degree, 1), "is_sink": 1.0 * (degree == 0), "damping": DAMPING, "n": n}
    rank, change = np.full(n, 1 / n), 1.0  # it takes too few steps to repay `step.prepare`
    while change > TOLERANCE:
        rank, change = step(constants | {"rank": rank})
    return rank


def pagerank_usual(links: Matrix) -> Array:
    n, degree = links.shape[0], links.sum(axis=1)
    share, sinks, backward = 1 / np.maximum(degree, 1), np.flatnonzero(degree == 0), links.T
    rank, change = np.full(n, 1 / n), 1.0
    while change > TOLERANCE:
        new = DAMPING * (backward @ (rank * share)) + (DAMPING * rank[sinks].sum() + 1 - DAMPING) / n
        rank, change = new, np.abs(new - rank).sum()
    return rank


def contenders(path: str | None) -> Contenders:
    links = pattern(graph(path))
    return lambda: pagerank(links), lambda: pagerank_usual(links)


if __name__ == "__main__":
    compare(contenders, __doc__)
