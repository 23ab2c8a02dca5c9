"""Dense contractions of awkward shapes and types, beside NumPy and its BLAS."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.ordinary import Line, report, singles

PRODUCT = "C(i,j) = A(i,k) * B(k,j)"


def doubles(rng: Generator, **shapes: tuple[int, ...]) -> dict[str, Any]:
    return {name: rng.standard_normal(shape) for name, shape in shapes.items()}


def complex_factors(rng: Generator) -> dict[str, Any]:
    return {name: x.view(complex) for name, x in doubles(rng, A=(600, 1000), B=(500, 1400)).items()}


def product(o: Any) -> Any:
    return o.A @ o.B


LINES = (
    Line("a product in float64", PRODUCT, partial(doubles, A=(1200, 900), B=(900, 1100)), product),
    Line("a complex product", PRODUCT, complex_factors, product),
    Line("few rows", PRODUCT, partial(doubles, A=(10, 1500), B=(1500, 1500)), product),
    Line("few columns", PRODUCT, partial(singles, A=(50_000, 200), B=(200, 12)), product),
    Line("a Gram matrix", "G(i,j) = X(k,i) * X(k,j)", partial(doubles, X=(80_000, 48)), lambda o: o.X.T @ o.X),
    Line(
        "the nearest centre",
        "y(i) = argmin(j, sum(k, (X(i,k) - C(j,k)) ** 2))",
        partial(doubles, X=(40_000, 20), C=(100, 20)),
        lambda o: ((o.C**2).sum(1) - 2 * o.X @ o.C.T).argmin(1),
    ),
    Line("a transpose", "B(i,j) = A(j,i)", partial(doubles, A=(1500, 2000)), lambda o: np.ascontiguousarray(o.A.T)),
)


def main() -> None:
    report(LINES)
