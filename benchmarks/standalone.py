"""SpMM as a generated project's `make bench` times it, beside the same kernel called from Python.

Both matrices are uniformly random, with the same shape and number of entries, and both calls write into a result
that already exists.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse

import tcgen
from benchmarks.timing import isolated, median_seconds, print_table

SPMM = "Y(i,k) = A(i,j) * X(j,k)"
ROUNDS = 3


def standalone_run(folder: str) -> tuple[float, int]:
    """The median seconds of a call, and the entries of the driver's matrix."""
    report = subprocess.run(["make", "-s", "-C", folder, "bench"], check=True, capture_output=True, text=True).stdout
    (milliseconds,), (entries,) = re.findall(r"median (\S+) ms", report), re.findall(r"A: .*, (\d+) entries", report)
    return float(milliseconds) / 1e3, int(entries)


def python_seconds(rows: int, columns: int, entries: int) -> float:
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.random_array((rows, rows), density=entries / rows**2, format="csr", rng=rng)
    A = tcgen.asarray(matrix, tcgen.Format("csr", "int32", "int32"))  # the index types of the generated C
    X, Y = rng.random((rows, columns)), np.empty((rows, columns))
    spmm = tcgen.compile(SPMM)
    return median_seconds(lambda: spmm(A=A, X=X, out=Y), budget=1)


def comparisons(rows: int) -> Iterator[list[str]]:
    for columns in (8, 32):
        with tempfile.TemporaryDirectory() as folder:
            options = ["-f=A:csr", f"-d=A:{rows},{rows}", f"-d=k:{columns}", "--project", "--dir", folder]
            subprocess.run([sys.executable, "-m", "tcgen", "generate", SPMM, *options], check=True)
            in_c, in_python = [], []
            for _ in range(ROUNDS):  # in turns, so that a change in the machine's load falls on both
                seconds, entries = standalone_run(folder)
                in_c.append(seconds)
                in_python.append(isolated(partial(python_seconds, rows, columns, entries)))
        times = [f"{1e3 * min(seconds):.2f}" for seconds in (in_c, in_python)]
        yield [f"{rows:,} rows, {entries:,} entries, {columns} columns", *times, f"{min(in_c) / min(in_python):.2f}"]


def main(rows: int = 100_000) -> None:
    print_table(["SpMM", "standalone C, ms", "from Python, ms", "ratio"], comparisons(rows))
