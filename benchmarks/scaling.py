"""How time follows threads and entries, and how much memory a call takes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tcgen
from benchmarks.timing import isolated, median_ratio, peak_bytes, print_table
from benchmarks.workloads import WORKLOADS, Workload
from tcgen.threads import default_threads


def size_of(result: Any) -> int:
    arrays = result._stored.arrays if isinstance(result, tcgen.Tensor) else [np.asarray(result)]
    return sum(array.nbytes for array in arrays)


def row(workload: Workload) -> list[str]:
    operands = workload.operands()
    call = workload.call(operands)
    peak, result = peak_bytes(call), size_of(call())
    gain = median_ratio(workload.call(operands, threads=1), call)
    growth = ""
    if workload.is_linear:
        larger = workload.operands(10)
        more_entries = larger["A"].nnz / operands["A"].nnz  # short of ten, where random entries coincide
        growth = f"{median_ratio(workload.call(larger), call) * 10 / more_entries:.1f}x"
    return [workload.name, f"{gain:.2f}x", growth, f"{result / 1e6:.1f}", f"{peak / 1e6:.1f}"]


def main() -> None:
    rows: Iterator[list[str]] = (isolated(partial(row, workload)) for workload in WORKLOADS)
    header = ["", f"gain from {default_threads()} threads", "time at 10x the entries", "result, MB", "peak memory, MB"]
    print_table(header, rows)
