"""Conjugate gradients on a graph's Laplacian plus the identity. One kernel is a whole iteration."""

import numpy as np
import scipy.sparse as sp
from common import Array, Contenders, Matrix, compare, graph, pattern
from scipy.sparse.linalg import cg

import tcgen

TOLERANCE = 1e-10

iteration = tcgen.compile(
    """
    q(i) = A(i,j) * p(j)
    alpha = rho / sum(i, p(i) * q(i))
    x(i) = x(i) + alpha * p(i)
    r(i) = r(i) - alpha * q(i)
    rho_next = r(i) * r(i)
    p(i) = r(i) + rho_next / rho * p(i)
    """,
    formats={"q": "dense"},
    outputs=["x", "r", "p", "rho_next"],
)


def solve(matrix: Matrix, b: Array) -> Array:
    A, x, r, p = tcgen.asarray(matrix), np.zeros_like(b), b, b
    rho = tcgen.evaluate("rho = b(i) * b(i)", b=b)
    goal = TOLERANCE**2 * rho
    while rho > goal:
        x, r, p, rho = iteration(A=A, x=x, r=r, p=p, rho=rho)
    return x


def solve_usual(matrix: Matrix, b: Array) -> Array:
    x: Array = cg(matrix, b, rtol=TOLERANCE)[0]
    return x


def contenders(path: str | None) -> Contenders:
    edges = pattern(graph(path))
    edges = edges + edges.T
    matrix = sp.csr_array(sp.diags_array(edges.sum(axis=1) + 1) - edges)
    b = np.random.default_rng(0).random(matrix.shape[0])
    return lambda: solve(matrix, b), lambda: solve_usual(matrix, b)


if __name__ == "__main__":
    compare(contenders, __doc__)
