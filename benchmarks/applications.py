"""Times each whole example beside the usual program. Those that take a file get each in the folder TCGEN_BENCH_DATA."""

import importlib
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import best_seconds, median_seconds, print_table

EXAMPLES = Path(__file__).parents[1] / "examples"
BESIDE = {
    "finite_elements": "SciPy and Numba",
    "multigrid": "PyAMG",
    "nearest_neighbours": "sparse_dot_topn",
    "graph_attention": "PyTorch",
    "road_network": "python-graphblas",
}
ON_FILES = {"*.mtx*": ("pagerank", "triangles", "poisson_factorisation"), "*.tns*": ("cp_als",)}


def measured(example: str, arguments: tuple[str | None, ...], side: int) -> tuple[float, object]:
    program = importlib.import_module(example).contenders(*arguments)[side]
    result = np.asarray(program())
    return median_seconds(program), result


def check(results: dict[str, object]) -> None:
    np.testing.assert_allclose(np.asarray(results["tcgen"]), np.asarray(results["usual"]), rtol=1e-4, atol=1e-7)


def times_and_lead(example: str, *arguments: str | None) -> list[str]:
    jobs = {name: partial(measured, example, arguments, side) for side, name in enumerate(["tcgen", "usual"])}
    ours, usual = best_seconds(jobs, check).values()
    return [f"{1000 * ours:.0f}", f"{1000 * usual:.0f}", f"{usual / ours:.1f}x"]


def main() -> None:
    sys.path.insert(0, str(EXAMPLES))
    for example in BESIDE:  # so that a missing library is found here
        importlib.import_module(example)
    rows = ([example, peer, *times_and_lead(example)] for example, peer in BESIDE.items())
    print_table(["example", "beside", "tcgen (ms)", "usual (ms)", "lead"], rows)
    folder = os.environ.get("TCGEN_BENCH_DATA")
    for pattern, examples in ON_FILES.items():
        paths = {p.name.partition(".")[0]: str(p) for p in sorted(Path(folder).glob(pattern))} if folder else {}
        columns: list[str | None] = [*paths.values()] or [None]
        rows = ([example, *(times_and_lead(example, path)[-1] for path in columns)] for example in examples)
        print_table(["lead over the usual program", *(paths or ["random data"])], rows)
