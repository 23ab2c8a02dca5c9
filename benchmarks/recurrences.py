"""Times solves, sweeps and scans beside SciPy and NumPy, plain and prepared."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve_triangular

import tcgen
from benchmarks.matrices import Sparse, grid, network
from benchmarks.timing import median_ratio, print_table

SOLVE = "for i: x(i) = (b(i) - (j < i) * A(i,j) * x(j)) / A(i,i)"
SWEEP = "for i: x(i) = (b(i) - (j != i) * A(i,j) * x(j)) / A(i,i)"
SCAN = "for t: h(t,d) = a(t,d) * padded(h(t-1,d)) + u(t,d)"


def lead(peer: Callable[[], Any], ours: Callable[[], Any]) -> str:
    np.testing.assert_allclose(ours(), peer(), rtol=1e-4, atol=1e-9)
    return f"{median_ratio(peer, ours, budget=1):.1f}x"


def on_matrix(name: str, matrix: Sparse) -> Iterator[list[str]]:
    A = sp.csr_array(matrix + sp.diags_array(matrix.sum(axis=1) + 1))
    lower, upper = sp.tril(A, format="csr"), sp.triu(A, 1, format="csr")
    b, x = np.random.default_rng(0).random((2, A.shape[0]))
    jobs: list[tuple[str, str, Sparse, dict[str, Any], Callable[[], Any]]] = [
        ("solve", SOLVE, lower, {"b": b}, lambda: spsolve_triangular(lower, b)),
        ("Gauss-Seidel", SWEEP, A, {"b": b, "x": x}, lambda: spsolve_triangular(lower, b - upper @ x)),
    ]
    for job, text, operand, given, peer in jobs:
        kernel, kept = tcgen.compile(text), tcgen.asarray(operand)
        calls = partial(kernel, A=kept, **given), partial(kernel.prepare(A=kept), **given)
        yield [f"{job}, {name}", *(lead(peer, call) for call in calls)]


def rows(size: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    yield from on_matrix("grid", grid(rng, size))
    yield from on_matrix("network", network(rng, size, 12))
    a, u = rng.random((2, size // 50, 512), np.float32)

    def row_by_row() -> Any:
        h = u.copy()
        for t in range(1, len(h)):
            h[t] += a[t] * h[t - 1]
        return h

    yield ["linear scan", lead(row_by_row, partial(tcgen.compile(SCAN), a=a, u=u)), ""]


def main(size: int = 200_000) -> None:
    print_table(["lead over SciPy or NumPy", "plain", "prepared"], rows(size))
