"""Times dense lines beside NumPy and its BLAS."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

import tcgen
from benchmarks.timing import best_seconds, median_seconds, print_table

PRODUCT = "C(i,j) = A(i,k) * B(k,j)"


class Line(NamedTuple):
    text: str
    shapes: dict[str, tuple[int, ...]]
    in_numpy: Callable[..., Any]
    dtype: str = "float64"


LINES = {
    "matrix product": Line(PRODUCT, {"A": (1200, 900), "B": (900, 1100)}, np.matmul),
    "the same, complex": Line(PRODUCT, {"A": (600, 500), "B": (500, 700)}, np.matmul, "complex128"),
    "few rows": Line(PRODUCT, {"A": (10, 1500), "B": (1500, 1500)}, np.matmul),
    "few columns": Line(PRODUCT, {"A": (50_000, 200), "B": (200, 12)}, np.matmul, "float32"),
    "Gram matrix": Line("G(i,j) = X(k,i) * X(k,j)", {"X": (80_000, 48)}, lambda X: X.T @ X),
    "linear layer": Line(
        "Y(i,j) = tanh(sum(k, X(i,k) * W(j,k)) + b(j))",
        {"X": (3000, 384), "W": (320, 384), "b": (320,)},
        lambda X, W, b: np.tanh(X @ W.T + b),
        "float32",
    ),
    "nearest centre": Line(
        "y(i) = argmin(j, sum(k, (X(i,k) - C(j,k)) ** 2))",
        {"X": (40_000, 20), "C": (100, 20)},
        lambda X, C: ((C**2).sum(1) - 2 * X @ C.T).argmin(1),
    ),
    "transpose": Line("B(i,j) = A(j,i)", {"A": (1500, 2000)}, lambda A: np.ascontiguousarray(A.T)),
    "softmax": Line(
        "m(i) = max(j, X(i,j)); E(i,j) = exp(X(i,j) - m(i)); Y(i,j) = E(i,j) / sum(k, E(i,k))",
        {"X": (3000, 1000)},
        partial(softmax, axis=1),
        "float32",
    ),
}


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    return median_seconds(call), call()


def assert_same(results: dict[str, Any]) -> None:
    np.testing.assert_allclose(results["tcgen"], results["NumPy"], rtol=1e-3, atol=1e-3)


def rows() -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    for name, line in LINES.items():
        operands = {key: random.standard_normal(shape).astype(line.dtype) for key, shape in line.shapes.items()}
        calls = {
            "tcgen": partial(tcgen.evaluate, line.text, operands),
            "NumPy": partial(line.in_numpy, *operands.values()),
        }
        seconds = best_seconds({who: partial(timed, call) for who, call in calls.items()}, assert_same)
        yield [name, line.dtype, f"{1000 * seconds['tcgen']:.2f}", f"{seconds['NumPy'] / seconds['tcgen']:.2f}x"]


def main() -> None:
    print_table(["line", "type", "ms", "lead over NumPy"], rows())
