"""SpMM as a generated project's Makefile builds it, beside the same kernel called from Python.

The two take turns on the very same arrays. The kernel waits on memory, so where its data lies would otherwise decide.
"""

import ctypes
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import numpy as np

import tcgen
from benchmarks.matrices import Array, network
from benchmarks.timing import median_ratio, median_seconds, print_table

SPMM = "Y(i,k) = A(i,j) * X(j,k)"


def built(*options: str) -> Any:
    """The C function of the project's own object file."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        arguments = [SPMM, "-f=A:csr", "--name=spmm", "--project", "--dir=.", *options]
        run([sys.executable, "-m", "tcgen", "generate", *arguments])
        run(["make", "spmm.o", "CPPFLAGS=-fPIC"])
        run(["cc", "-shared", "-fopenmp", "spmm.o", "-lm", "-o", "spmm.so"])
        return ctypes.CDLL(f"{folder}/spmm.so").spmm


def struct(shape: tuple[int, ...], *arrays: Array) -> Any:
    """As the header lays one out: the shape, and then the addresses of the arrays."""
    return np.array([*shape, *(array.ctypes.data for array in arrays)], np.int64).ctypes


def comparison(width: int) -> list[str]:
    rng = np.random.default_rng(0)
    A = network(rng, 100_000, 16)
    X, Y = rng.random((A.shape[1], width)), np.empty((A.shape[0], width))
    arguments = struct(Y.shape, Y), struct(A.shape, A.indptr, A.indices, A.data), struct(X.shape, X), 0
    in_c = [partial(built(*options), *arguments) for options in ([f"--width=X:{width}"], [])]
    in_python = partial(tcgen.compile(SPMM), A=tcgen.asarray(A), X=X, out=Y)
    for call in in_c:
        Y.fill(0)
        if call() or not np.allclose(Y, A @ X):
            raise SystemExit("the standalone kernel disagrees with SciPy")
    ratios = (f"{median_ratio(call, in_python, 5):.2f}x" for call in in_c)
    return [f"{width} columns", f"{1e3 * median_seconds(in_python):.2f}", *ratios]


def main() -> None:
    header = ["SpMM", "from Python, ms", "the same kernel standalone", "standalone, for any width"]
    print_table(header, map(comparison, (8, 32)))
