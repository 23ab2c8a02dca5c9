"""Generates, compiles, checks and times a few sparse kernels beside SciPy."""

import argparse
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from common import graph

import tcgen

SPMV = "y(i) = A(i,j) * x(j)"
MOST_PRODUCTS = 2e8  # a matrix whose square takes more multiplications is not squared


def milliseconds(call: Callable[[], Any]) -> float:
    return 1000 * min(timeit.repeat(call, number=1, repeat=7))


def show_loops() -> None:
    source = tcgen.compile(SPMV, formats={"A": "csr"}, portable=True).source
    start = source.index("static void compute_y")
    print(f"{SPMV}, with A in CSR, has these loops before they are tuned:\n")
    print(source[start : source.index("\n}\n", start) + 3])


def main(path: str | None) -> None:
    matrix, rng = graph(path, vertices=50_000, degree=6), np.random.default_rng(0)
    A, x, X = tcgen.asarray(matrix), rng.random(matrix.shape[1]), rng.random((matrix.shape[1], 16))
    contests: list[tuple[str, dict[str, Any], Callable[[], Any]]] = [
        (SPMV, {"x": x}, lambda: matrix @ x),
        ("Y(i,k) = A(i,j) * X(j,k)", {"X": X}, lambda: matrix @ X),
        ("C(i,j) = A(i,j) + 2 * A(j,i)", {}, lambda: matrix + 2 * matrix.T),
    ]
    if np.diff(matrix.indptr)[matrix.indices].sum() <= MOST_PRODUCTS:
        contests.append(("C(i,j) = A(i,k) * A(k,j)", {}, lambda: (matrix @ matrix).sorted_indices()))
    show_loops()
    print(f"A is {path or 'a random graph'}: {A}\n")
    print(f"{'':32}{'first call':>12}{'tcgen':>12}{'SciPy':>12}{'lead':>8}{'error':>10}")
    for text, others, usual in contests:
        kernel, start = tcgen.compile(text), time.perf_counter()
        result = kernel(A=A, **others)
        first, expected = 1000 * (time.perf_counter() - start), usual()
        error = abs((result.to_scipy() if sp.issparse(expected) else result) - expected).max() / (
            abs(expected).max() or 1
        )
        if error > 1e-10:
            raise SystemExit(f"{text} differs from SciPy's result by {error:.1e}")
        ours, theirs = milliseconds(partial(kernel, A=A, **others)), milliseconds(usual)
        print(f"{text:32}{first:9.0f} ms{ours:9.3f} ms{theirs:9.3f} ms{theirs / ours:7.1f}x{error:10.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a Matrix Market file; without it the matrix is random")
    try:
        main(parser.parse_args().path)
    except tcgen.Error as error:
        parser.exit(1, f"{error}\n")
