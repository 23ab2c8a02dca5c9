"""Poisson's equation on an unstructured mesh: assembly, a fixed boundary, and conjugate gradients with ILU(0)."""

from collections.abc import Callable
from functools import partial

import numba
import numpy as np
import scipy.sparse as sp
from common import Array, Contenders, Matrix, compare_at_size
from inputs import mesh
from scipy.sparse.linalg import LinearOperator, cg

import tcgen

TOLERANCE = 1e-8
compiled: Callable[[Callable[..., Array]], Callable[..., Array]] = numba.njit

# The three sides of triangle e give its area and its stiffness. `inner` lists the points that are free to move.
assemble = tcgen.compile(
    """
    side(e,a,d) = X(corner(e, (a+2) % 3), d) - X(corner(e, (a+1) % 3), d)
    area(e) = abs(side(e,0,0) * side(e,1,1) - side(e,0,1) * side(e,1,0)) / 2
    K(corner(e,a), corner(e,b)) = side(e,a,d) * side(e,b,d) / (4 * area(e))
    load(corner(e,a)) = area(e) / 3
    A(i,j) = K(inner(i), inner(j))
    b(i) = load(inner(i))
    """,
    outputs=["A", "b"],
)
factorise = tcgen.compile(
    "for i, j: F(i,j) = (F(i,j) - (k < minimum(i,j)) * F(i,k) * F(k,j)) / where(j < i, F(j,j), 1)"
)
iteration = tcgen.compile(
    """
    for i: y(i) = r(i) - (j < i) * F(i,j) * y(j)
    for i descending: z(i) = (y(i) - (j > i) * F(i,j) * z(j)) / F(i,i)
    rho = r(i) * z(i)
    p(i) = z(i) + rho / last_rho * p(i)
    q(i) = A(i,j) * p(j)
    alpha = rho / sum(i, p(i) * q(i))
    x(i) = x(i) + alpha * p(i)
    r(i) = r(i) - alpha * q(i)
    error = r(i) * r(i)
    """,
    outputs=["x", "r", "p", "rho", "error"],
)


def solve(points: Array, corners: Array, inner: Array) -> Array:
    A, b = assemble(X=points, corner=corners, inner=inner, sizes={"a": 3})
    step = iteration.prepare(A=A, F=factorise(F=A))
    x: Array = np.zeros_like(b)
    r, p = b, np.zeros_like(b)
    rho = error = np.square(b).sum()
    goal = TOLERANCE**2 * error
    while error > goal:
        x, r, p, rho, error = step(x=x, r=r, p=p, last_rho=rho)
    return x


def assemble_usual(points: Array, corners: Array, inner: Array) -> tuple[Matrix, Array]:
    x, y = (along[corners[:, [2, 0, 1]]] - along[corners[:, [1, 2, 0]]] for along in points.T)
    area = abs(x[:, 0] * y[:, 1] - y[:, 0] * x[:, 1]) / 2
    stiffness = (x[:, :, None] * x[:, None] + y[:, :, None] * y[:, None]) / (4 * area[:, None, None])
    K = sp.csr_array((stiffness.ravel(), (corners.repeat(3, axis=1).ravel(), np.tile(corners, 3).ravel())))
    return K[inner][:, inner], np.bincount(corners.ravel(), area.repeat(3) / 3)[inner]


@compiled
def factorise_usual(starts: Array, columns: Array, values: Array) -> Array:
    """In place. It returns where each row's diagonal lies."""
    diagonal, place = np.empty_like(starts[1:]), np.full(len(starts) - 1, -1)
    for i in range(len(diagonal)):
        row = range(starts[i], starts[i + 1])
        for p in row:
            place[columns[p]] = p
        diagonal[i] = place[i]
        for p in range(starts[i], diagonal[i]):
            k = columns[p]
            values[p] /= values[diagonal[k]]
            for q in range(diagonal[k] + 1, starts[k + 1]):
                if place[columns[q]] >= 0:
                    values[place[columns[q]]] -= values[p] * values[q]
        for p in row:
            place[columns[p]] = -1
    return diagonal


@compiled
def precondition_usual(starts: Array, columns: Array, values: Array, diagonal: Array, r: Array) -> Array:
    z = np.empty_like(r)
    for i in range(len(r)):
        rest = r[i]
        for p in range(starts[i], diagonal[i]):
            rest -= values[p] * z[columns[p]]
        z[i] = rest
    for i in range(len(r) - 1, -1, -1):
        rest = z[i]
        for p in range(diagonal[i] + 1, starts[i + 1]):
            rest -= values[p] * z[columns[p]]
        z[i] = rest / values[diagonal[i]]
    return z


def solve_usual(points: Array, corners: Array, inner: Array) -> Array:
    A, b = assemble_usual(points, corners, inner)
    values = A.data.copy()
    diagonal = factorise_usual(A.indptr, A.indices, values)
    inverse = LinearOperator(A.shape, partial(precondition_usual, A.indptr, A.indices, values, diagonal), dtype=float)
    x: Array = cg(A, b, rtol=TOLERANCE, M=inverse)[0]
    return x


def contenders(points: int = 100_000) -> Contenders:
    problem = mesh(points)
    return lambda: solve(*problem), lambda: solve_usual(*problem)


if __name__ == "__main__":
    compare_at_size(contenders, __doc__)
