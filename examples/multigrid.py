"""Algebraic multigrid by smoothed aggregation, from given aggregates: set-up, then conjugate gradients on V-cycles."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyamg
import scipy.sparse as sp
from common import Array, Contenders, Matrix, compare_at_size
from finite_elements import assemble_usual
from inputs import mesh

import tcgen

TOLERANCE, OMEGA = 1e-8, 4 / 3

# T reproduces the smooth vector v on each aggregate, and a step of Jacobi makes the prolongator P of it.
coarsen = tcgen.compile(
    """
    square(aggregate(i)) = v(i) ** 2
    coarse_v(c) = sqrt(square(c))
    T(i, aggregate(i)) = v(i) / coarse_v(aggregate(i))
    P(i,c) = T(i,c) - omega / sum(j, abs(A(i,j))) * sum(j, A(i,j) * T(j,c))
    coarse_A(c,d) = P(i,c) * A(i,j) * P(j,d)
    """,
    formats={"T": "csr", "coarse_A": "csr"},
    outputs=["P", "coarse_A", "coarse_v"],
)
# On the way down and on the way up, a symmetric sweep of Gauss-Seidel. The first starts from zero.
descend = tcgen.compile(
    """
    for i: x(i) = (b(i) - (j < i) * A(i,j) * x(j)) / A(i,i)
    for i descending: x(i) = (b(i) - (j != i) * A(i,j) * x(j)) / A(i,i)
    coarse_b(c) = P(i,c) * (b(i) - sum(j, A(i,j) * x(j)))
    """,
    outputs=["x", "coarse_b"],
)
ascend = tcgen.compile(
    """
    x(i) = x(i) + P(i,c) * correction(c)
    for i: x(i) = (b(i) - (j != i) * A(i,j) * x(j)) / A(i,i)
    for i descending: x(i) = (b(i) - (j != i) * A(i,j) * x(j)) / A(i,i)
    """
)
iteration = tcgen.compile(
    """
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


def v_cycle(A: tcgen.Tensor, v: Array, aggregates: list[Array]) -> Callable[[Array], Any]:
    """A function that roughly solves A x = b."""
    if not aggregates:
        return np.linalg.inv(A.to_numpy()).dot
    P, coarse_A, coarse_v = coarsen(A=A, v=v, aggregate=aggregates[0], omega=OMEGA)
    down, below, up = descend.prepare(A=A, P=P), v_cycle(coarse_A, coarse_v, aggregates[1:]), ascend.prepare(A=A, P=P)

    def cycle(b: Array) -> Any:
        x, coarse_b = down(b=b)
        return up(x=x, b=b, correction=below(coarse_b))

    return cycle


def solve(matrix: Matrix, b: Array, aggregates: list[Array]) -> Array:
    A = tcgen.asarray(matrix)
    cycle = v_cycle(A, np.ones_like(b), aggregates)
    x: Array = np.zeros_like(b)
    r, p = b, np.zeros_like(b)
    rho = error = np.square(b).sum()
    goal = TOLERANCE**2 * error
    while error > goal:
        x, r, p, rho, error = iteration(A=A, x=x, r=r, p=p, z=cycle(r), last_rho=rho)
    return x


def hierarchy_usual(matrix: Matrix, aggregates: list[Array]) -> Any:
    members = [sp.eye_array(each.max() + 1, format="csr")[each] for each in aggregates]
    smoother = ("gauss_seidel", {"sweep": "symmetric"})
    return pyamg.smoothed_aggregation_solver(
        matrix,
        strength=None,
        aggregate=[("predefined", {"AggOp": each}) for each in members],
        smooth=("jacobi", {"omega": OMEGA, "weighting": "local"}),
        presmoother=smoother,
        postsmoother=smoother,
        improve_candidates=None,
    )


def solve_usual(matrix: Matrix, b: Array, aggregates: list[Array]) -> Array:
    x: Array = hierarchy_usual(matrix, aggregates).solve(b, tol=TOLERANCE, accel="cg")
    return x


def problem(points: int) -> tuple[Matrix, Array, list[Array]]:
    """Poisson's equation on a mesh, and for each level the aggregate of each unknown."""
    matrix, b = assemble_usual(*mesh(points))
    levels = pyamg.smoothed_aggregation_solver(matrix.copy(), keep=True).levels
    return matrix, b, [level.AggOp.indices for level in levels[:-1]]


def contenders(points: int = 200_000) -> Contenders:
    given = problem(points)
    return lambda: solve(*given), lambda: solve_usual(*given)


if __name__ == "__main__":
    compare_at_size(contenders, __doc__)
