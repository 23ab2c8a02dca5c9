"""What the examples share: their data, and running one beside the program that it replaces."""

import argparse
import inspect
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

import tcgen

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a SciPy CSR array
Contenders: TypeAlias = tuple[Callable[[], Any], Callable[[], Any]]  # with tcgen, and the usual way


def graph(path: str | None, vertices: int = 5000, degree: int = 12) -> Matrix:
    """The matrix in a file, made square, or a random graph in which a few vertices have most of the edges."""
    if path:
        matrix = tcgen.read(path, "csr", dtype="float64").to_scipy()
        matrix.resize((max(matrix.shape),) * 2)
        return matrix
    rng = np.random.default_rng(0)
    ends = (vertices * rng.random((2, vertices * degree)) ** 2).astype(np.int32)
    return sp.csr_array((rng.random(vertices * degree) + 0.5, tuple(ends)), (vertices, vertices))


def pattern(matrix: Matrix) -> Matrix:
    """Ones where `matrix` has entries."""
    return sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)


def compare(contenders: Callable[[str | None], Contenders], description: str | None) -> None:
    """The command line of an example that takes a file."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("path", nargs="?", help="a Matrix Market or FROSTT file; without it the data is random")
    try:
        race(contenders(parser.parse_args().path))
    except tcgen.Error as error:
        parser.exit(1, f"{error}\n")


def compare_at_size(contenders: Callable[..., Contenders], description: str | None) -> None:
    """The command line of an example that makes its own data."""
    (size,) = inspect.signature(contenders).parameters.values()
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("size", nargs="?", type=int, default=size.default, metavar=size.name, help="%(default)s")
    race(contenders(parser.parse_args().size))


def race(programs: Contenders) -> None:
    """Runs both programs, checks that they agree, and prints their times."""
    results = [program() for program in programs]  # this also compiles the kernels
    np.testing.assert_allclose(results[0], results[1], rtol=1e-4, atol=1e-7)
    print("Both give", np.array2string(np.asarray(results[0]), threshold=8, precision=4))
    for name, program in zip(("with tcgen", "the usual way"), programs):
        start = time.perf_counter()
        program()
        print(f"{1000 * (time.perf_counter() - start):10.2f} ms {name}")
