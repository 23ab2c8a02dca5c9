"""SpMM as a generated project's Makefile builds it, beside the same kernel called from Python.

The two take turns on the very same arrays. The kernel waits on memory, so where its data lies would otherwise decide.
"""

import ctypes
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from typing import Any

import numpy as np

import tcgen
from benchmarks.matrices import Array, network
from benchmarks.timing import print_table

SPMM = "Y(i,k) = A(i,j) * X(j,k)"
TURNS = 60


def built() -> Any:
    """The C function of the project's own object file."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        run([sys.executable, "-m", "tcgen", "generate", SPMM, "-f=A:csr", "--name=spmm", "--project", "--dir=."])
        run(["make", "spmm.o", "CPPFLAGS=-fPIC"])
        run(["cc", "-shared", "-fopenmp", "spmm.o", "-lm", "-o", "spmm.so"])
        return ctypes.CDLL(f"{folder}/spmm.so").spmm


def struct(shape: tuple[int, ...], *arrays: Array) -> Any:
    """As the header lays one out: the shape, and then the addresses of the arrays."""
    return np.array([*shape, *(array.ctypes.data for array in arrays)], np.int64).ctypes


def comparison(function: Any, width: int) -> list[str]:
    rng = np.random.default_rng(0)
    A = network(rng, 100_000, 16)
    X, Y = rng.random((A.shape[1], width)), np.empty((A.shape[0], width))
    in_c = partial(function, struct(Y.shape, Y), struct(A.shape, A.indptr, A.indices, A.data), struct(X.shape, X), 0)
    in_python = partial(tcgen.compile(SPMM), A=tcgen.asarray(A), X=X, out=Y)
    if in_c() or not np.allclose(Y, A @ X):
        raise SystemExit("the standalone kernel disagrees with SciPy")
    turns = [[timeit.timeit(call, number=1) for call in (in_c, in_python)] for _ in range(TURNS)]
    c_time, python_time = map(statistics.median, zip(*turns))
    return [f"{width} columns", f"{1e3 * c_time:.2f}", f"{1e3 * python_time:.2f}", f"{c_time / python_time:.2f}"]


def main() -> None:
    rows = map(partial(comparison, built()), (8, 32))
    print_table(["SpMM", "standalone C, ms", "from Python, ms", "ratio"], rows)
