"""Times each workload beside the libraries that are installed, checks the results, and draws the chart."""

import importlib
import math
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import tcgen
from benchmarks.chart import draw
from benchmarks.peers import PEERS
from benchmarks.timing import best_seconds, median_seconds, print_table
from benchmarks.workloads import WORKLOADS, Operands, Workload

CHART = Path("build/speed.svg")


def fingerprint(result: Any) -> float:
    """The product of a result with random vectors, one for each mode. Infinite values count as zero."""
    result = result.to_scipy() if isinstance(result, tcgen.Tensor) else result
    if np.iscomplexobj(result):
        return fingerprint(result.real) + 2 * fingerprint(result.imag)
    result = result if sp.issparse(result) else np.nan_to_num(np.asarray(result, float), posinf=0)
    for size in reversed(result.shape):
        result = result @ np.random.default_rng(size).random(size)
    return float(result)


def measured(contender: str, workload: Workload, operands: Operands) -> tuple[float, float] | None:
    """Seconds and fingerprint; None if the library is not installed or has no such operation."""
    if contender == "tcgen":
        call = workload.call(operands)
        return median_seconds(call), fingerprint(call())
    try:
        peer = importlib.import_module(f"benchmarks.peers.{PEERS[contender]}")
    except ModuleNotFoundError:
        return None
    if not hasattr(peer, workload.operation):
        return None
    call = getattr(peer, workload.operation)(**operands)
    return median_seconds(call), fingerprint(peer.plain(call()))


def contest(workload: Workload) -> dict[str, float]:
    def check(fingerprints: dict[str, float]) -> None:
        for contender, value in fingerprints.items():
            if not math.isclose(value, fingerprints["SciPy"], rel_tol=1e-6):
                raise SystemExit(f"{contender} disagrees with SciPy on {workload.name}")

    operands = workload.operands()
    return best_seconds({name: partial(measured, name, workload, operands) for name in [*PEERS, "tcgen"]}, check)


def main() -> None:
    leads: dict[str, float] = {}

    def rows() -> Iterator[list[str]]:
        for workload in WORKLOADS:
            seconds = contest(workload)
            fastest = min((peer for peer in PEERS if peer in seconds), key=seconds.__getitem__)
            lead = leads[f"{workload.name} ({fastest})"] = seconds[fastest] / seconds["tcgen"]
            times = [f"{1000 * seconds[name]:.3g}" if name in seconds else "" for name in [*PEERS, "tcgen"]]
            yield [workload.name, *times, f"{lead:.2f}x"]

    print_table(["milliseconds", *PEERS, "tcgen", "lead"], rows())
    print(f"\nLead over the fastest peer: geometric mean {statistics.geometric_mean(leads.values()):.2f}x.")
    draw(leads, CHART)
    print(f"The chart is in {CHART}.")
