"""Times the operations of a `Tensor` beside the same lines on SciPy's CSR array."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import tcgen
from benchmarks.timing import median_ratio, median_seconds, print_table

DEGREE = 10
LINES = (
    "A @ x", "x @ A", "A @ X", "A @ B", "A.T @ A",
    "A + B", "A - B.T", "A * B", "A * x", "2 * A", "A / 3", "-A", "abs(A)", "A ** 2", "np.sqrt(A)", "A > 0.5",
    "A.T", "A.conj()", "A.copy()", "A.reshape(n // 2, -1)", "A.diagonal()", "A.diagonal(1)",
    "A.sum()", "A.sum(axis=0)", "A.sum(axis=1)", "A.mean(axis=0)", "A.max()", "A.max(axis=0)", "A.min(axis=1)",
    "A[7, 9]", "A[7]", "A[:, 7]", "A[7:71]", "A[7 : n // 2]", "A[:, 7 : n // 2]", "A[::2]", "A[::-1]", "A[:, ::2]",
    "A[p]", "A[:, p]", "A[:, ::-1]", "A[mask]", "A[:, mask]",
)  # fmt: skip


def assert_same(ours: Any, theirs: Any) -> None:
    if isinstance(ours, tcgen.Tensor):
        difference = ours.astype(float).to_scipy() - theirs.astype(float)
        assert abs(difference.data).max(initial=0) <= 1e-9 * abs(theirs.data.astype(float)).max(initial=0)
    else:
        np.testing.assert_allclose(ours, theirs.toarray() if sp.issparse(theirs) else theirs, rtol=1e-9)


def rows(n: int, lines: tuple[str, ...], budget: float) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    matrices = {name: sp.random_array((n, n), density=DEGREE / n, format="csr", rng=random) for name in "AB"}
    arrays = {"x": random.random(n), "X": random.random((n, 16)), "p": random.integers(0, n, n // 2), "np": np, "n": n}
    arrays["mask"] = random.random(n) < 0.5
    tensors = {name: tcgen.asarray(matrix) for name, matrix in matrices.items()}
    for line in lines:
        ours, theirs = (partial(eval, compile(line, line, "eval"), arrays | one) for one in (tensors, matrices))
        assert_same(ours(), theirs())
        lead = median_ratio(theirs, ours, budget)
        yield [f"`{line}`", f"{1000 * median_seconds(ours, budget / 10):.3f}", f"{lead:.2f}x"]


def main(n: int = 100_000, lines: tuple[str, ...] = LINES, budget: float = 1) -> None:
    print(f"Random matrices of {n} rows and {DEGREE * n} entries")
    print_table(["operation", "ms", "lead over SciPy"], rows(n, lines, budget))
