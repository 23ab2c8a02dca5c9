"""What it costs to get from text to a first result, and to call a kernel."""

import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial

import numpy as np

import tcgen
from benchmarks.matrices import grid
from benchmarks.timing import median_ratio, median_seconds, peak_bytes, print_table
from tcgen.notation.program import read_program
from tcgen.notation.specialize import Traits, specialize
from tcgen.plan.planner import make_plan

SPMV = "y(i) = A(i,j) * x(j)"
FIRST_RESULT = f"""
import time, numpy, scipy.sparse, tcgen
A, x = scipy.sparse.eye_array(100, format="csr"), numpy.ones(100)
start = time.perf_counter()
tcgen.compile({SPMV!r})(A=A, x=x)
print(time.perf_counter() - start)
"""


def first_results() -> list[float]:
    """Seconds in a new process with an empty cache, and then in another with the cache that it filled."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TCGEN_CACHE_DIR": folder}
        return [float(subprocess.check_output([sys.executable, "-c", FIRST_RESULT], env=environment)) for _ in range(2)]


def planning_seconds() -> float:
    """For a chain of nine CSR matrices times a vector, whose contraction order matters more than any."""
    text = "y(i0) = " + " * ".join(f"A{n}(i{n},i{n + 1})" for n in range(9)) + " * x(i9)"
    typed = specialize(read_program(text), {f"A{n}": Traits(tcgen.Format("csr")) for n in range(9)})
    return timeit.timeit(partial(make_plan, typed), number=1)


def main() -> None:
    empty, filled = np.median([first_results() for _ in range(5)], axis=0) * 1000
    waits = {
        "SpMV from text to a first result, empty cache": empty,
        "the same, filled cache": filled,
        "planning a product of ten operands": 1000 * planning_seconds(),
    }
    print_table(["", "ms"], ([name, f"{milliseconds:.0f}"] for name, milliseconds in waits.items()))

    rng, kernel, rows = np.random.default_rng(0), tcgen.compile(SPMV), []
    small, large = grid(rng, 64), grid(rng, 250_000)
    kinds = {
        "a Tensor": [tcgen.asarray(small), tcgen.asarray(large)],
        "a SciPy matrix, checked at each call": [small, large],
    }
    for kind, matrices in kinds.items():
        calls = [partial(kernel, A=A, x=np.ones(A.shape[1])) for A in matrices]
        usual = [partial(A.__matmul__, np.ones(A.shape[1])) for A in (small, large)]
        ratios = [f"{median_ratio(*pair):.2f}x" for pair in zip(calls, usual)]
        rows.append([kind, f"{1e6 * median_seconds(calls[0]):.1f}", *ratios, f"{peak_bytes(calls[1]) / 1e6:.1f}"])
    megabytes = (large.data.nbytes + large.indices.nbytes) / 1e6
    print_table(
        ["A is", "64 by 64, µs", "over SciPy's time", f"{megabytes:.0f} MB, over SciPy's time", "peak memory, MB"], rows
    )
