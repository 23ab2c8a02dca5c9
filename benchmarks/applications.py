"""Times each whole example beside the usual program, on the files in the folder TCGEN_BENCH_DATA or on random data."""

import importlib
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import best_seconds, median_seconds, print_table

EXAMPLES = Path(__file__).parents[1] / "examples"
ON_MATRICES = (
    "conjugate_gradients",
    "pagerank",
    "breadth_first_search",
    "shortest_paths",
    "triangles",
    "poisson_factorisation",
    "graph_attention",
)


def measured(example: str, path: str | None, side: int) -> tuple[float, object]:
    sys.path.insert(0, str(EXAMPLES))
    program = importlib.import_module(example).contenders(path)[side]
    return median_seconds(program), np.asarray(program())


def check(results: dict[str, object]) -> None:
    np.testing.assert_allclose(np.asarray(results["tcgen"]), np.asarray(results["usual"]), rtol=1e-4, atol=1e-7)


def lead(example: str, path: str | None) -> str:
    jobs = {name: partial(measured, example, path, side) for side, name in enumerate(["tcgen", "usual"])}
    seconds = best_seconds(jobs, check)
    return f"{seconds['usual'] / seconds['tcgen']:.1f}x"


def main() -> None:
    importlib.import_module("torch")  # one example needs it
    folder = os.environ.get("TCGEN_BENCH_DATA")
    for examples, pattern in [(ON_MATRICES, "*.mtx*"), (("cp_als",), "*.tns*")]:
        paths = {p.name.partition(".")[0]: str(p) for p in sorted(Path(folder).glob(pattern))} if folder else {}
        columns: list[str | None] = [*paths.values()] or [None]
        rows = ([example, *(lead(example, path) for path in columns)] for example in examples)
        print_table(["lead over the usual program", *(paths or ["random data"])], rows)
