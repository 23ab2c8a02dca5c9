"""Generated C as a project's Makefile builds it: SpMM beside Python's, a product again, and building an operand.

Contenders take turns on the very same arrays. A kernel waits on memory, so where its data lies would otherwise decide.
"""

import ctypes
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import tcgen
from benchmarks.matrices import Array, Sparse, grid, network
from benchmarks.timing import median_ratio, median_seconds, print_table

SPMM = "Y(i,k) = A(i,j) * X(j,k)"
SPGEMM = "C(i,j) = A(i,k) * B(k,j)"


def built(text: str, *options: str) -> Any:
    """The project's own object file, as a library with the function `job`."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        arguments = [text, "-f=A:csr", "--name=job", "--project", "--dir=.", *options]
        run([sys.executable, "-m", "tcgen", "generate", *arguments])
        run(["make", "job.o", "CPPFLAGS=-fPIC"])
        run(["cc", "-shared", "-fopenmp", "job.o", "-lm", "-o", "job.so"])
        return ctypes.CDLL(f"{folder}/job.so")


def struct(shape: tuple[int, ...], *arrays: Array) -> Any:
    """As the header lays one out: the shape, and then the addresses of the arrays."""
    return np.array([*shape, *(array.ctypes.data for array in arrays)], np.int64).ctypes


def comparison(width: int) -> list[str]:
    rng = np.random.default_rng(0)
    A = network(rng, 100_000, 16)
    X, Y = rng.random((A.shape[1], width)), np.empty((A.shape[0], width))
    arguments = struct(Y.shape, Y), struct(A.shape, A.indptr, A.indices, A.data), struct(X.shape, X), 0
    in_c = [partial(built(SPMM, *options).job, *arguments) for options in ([f"--width=X:{width}"], [])]
    in_python = partial(tcgen.compile(SPMM), A=tcgen.asarray(A), X=X, out=Y)
    for call in in_c:
        Y.fill(0)
        if call() or not np.allclose(Y, A @ X):
            raise SystemExit("the standalone kernel disagrees with SciPy")
    ratios = (f"{median_ratio(call, in_python, 5):.2f}x" for call in in_c)
    return [f"{width} columns", f"{1e3 * median_seconds(in_python):.2f}", *ratios]


def unfilled(shape: tuple[int, ...]) -> Array:
    """The struct of a CSR matrix whose arrays the C will set."""
    return np.array([*shape, 0, 0, 0], np.int64)


def matrix_in(fields: Array) -> Sparse:
    def array(address: int, count: int, dtype: str) -> Array:
        return np.frombuffer(ctypes.string_at(int(address), count * np.dtype(dtype).itemsize), dtype)

    rows, columns, positions, coordinates, values = fields
    indptr = array(positions, rows + 1, "int32")
    count = int(indptr[-1])
    return sp.csr_array((array(values, count, "float64"), array(coordinates, count, "int32"), indptr), (rows, columns))


def require_equal(ours: Sparse, expected: Sparse) -> None:
    if ours.nnz != expected.nnz or abs(ours - expected).max() > 1e-12 * abs(expected).max():
        raise SystemExit("the standalone code disagrees with SciPy")


def product_again(library: Any, name: str, A: Sparse) -> list[str]:
    operand, kept, fresh = struct(A.shape, A.indptr, A.indices, A.data), unfilled(A.shape), unfilled(A.shape)

    def anew() -> None:
        library.job(fresh.ctypes, operand, operand, 0)
        library.job_free(fresh.ctypes)

    again = partial(library.job_again, kept.ctypes, operand, operand, 0)
    library.job(kept.ctypes, operand, operand, 0)
    A.data *= 2
    again()
    require_equal(matrix_in(kept), A @ A)
    row = [name, f"{1e3 * median_seconds(again):.1f}", f"{median_ratio(anew, again, 5):.2f}x"]
    library.job_free(kept.ctypes)
    return row


def building(library: Any, rows: int, count: int = 10_000_000) -> list[str]:
    rng = np.random.default_rng(0)
    coords, values, ours = rng.integers(rows, size=(2, count)), rng.random(count), unfilled((rows, rows))
    listed = sp.coo_array((values, coords.astype(np.int32)), (rows, rows))
    build = partial(library.job_A_from_entries, ours.ctypes, ctypes.c_int64(count), struct((), *coords), values.ctypes)

    def in_c() -> None:
        build()
        library.job_A_free(ours.ctypes)

    build()
    require_equal(matrix_in(ours), listed.tocsr())
    library.job_A_free(ours.ctypes)
    return [f"{rows:,} rows", f"{1e3 * median_seconds(in_c):.0f}", f"{median_ratio(listed.tocsr, in_c, 5):.2f}x"]


def main() -> None:
    header = ["SpMM", "from Python, ms", "the same kernel standalone", "standalone, for any width"]
    print_table(header, map(comparison, (8, 32)))
    library, rng = built(SPGEMM, "-f=B:csr", "-f=C:csr"), np.random.default_rng(0)
    matrices = {"grid": grid(rng, 30_000), "network": network(rng, 100_000, 8)}
    print()
    print_table(["SpGEMM", "job_again, ms", "lead over job"], (product_again(library, *m) for m in matrices.items()))
    print()
    header = ["CSR from ten million shuffled entries", "job_A_from_entries, ms", "lead over SciPy's tocsr()"]
    print_table(header, (building(library, rows) for rows in (10_000, 1_000_000, 10_000_000)))
