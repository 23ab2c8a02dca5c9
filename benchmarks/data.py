"""Building, reading and writing a large matrix, beside SciPy and NumPy in the same run."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

import tcgen
from benchmarks.timing import Call, peak_bytes


def best_times(ours: Callable[[], object], theirs: Callable[[], object], repeats: int) -> tuple[float, float]:
    """The two take turns, so that a change in the machine's load falls on both."""

    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    rounds = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    return min(mine for mine, _ in rounds), min(other for _, other in rounds)


def report(task: str, peer: str, figures: tuple[float, float], unit: str = "s") -> None:
    ours, theirs = figures
    print(f"{task:<20}{ours:8.3g} {unit:<5}{peer:<18}{theirs:8.3g} {unit:<5}ratio {ours / theirs:5.2f}")


def compare_from_coo(task: str, coords: Any, values: Any, shape: tuple[int, int]) -> None:
    # A new coo_array does not know that it is sorted, just as from_coo does not.
    listed = scipy.sparse.coo_array((values, tuple(coords)), shape=shape)
    times = best_times(lambda: tcgen.Tensor.from_coo(coords, values, shape, "csr"), listed.tocsr, repeats=5)
    report(task, "SciPy's tocsr", times)


def compare_files(matrix: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, copy = Path(folder, "matrix.mtx"), Path(folder, "copy.mtx")
        scipy.io.mmwrite(path, matrix.tocsc())  # by columns, as the collections have them
        entry = np.dtype("int64, int64, float64")
        read, write = partial(tcgen.read, path), partial(tcgen.write, copy, matrix)
        jobs: list[tuple[str, Call, str, Call]] = [
            ("read", read, "scipy.io.mmread", lambda: scipy.io.mmread(path, spmatrix=False).tocsr()),
            ("write", write, "scipy.io.mmwrite", partial(scipy.io.mmwrite, copy, matrix)),
        ]
        for task, ours, peer, theirs in jobs:
            report(task, peer, best_times(ours, theirs, repeats=2))
            report(f"{task}, peak memory", peer, (peak_bytes(ours) / 1e6, peak_bytes(theirs) / 1e6), "MB")
        report("read", "numpy.loadtxt", best_times(read, partial(np.loadtxt, path, entry, skiprows=3), repeats=1))


def main(entries: int = 10_000_000) -> None:
    rng = np.random.default_rng(0)
    shape = (entries // 10, entries // 10)
    coords, values = rng.integers(0, shape[0], (2, entries), dtype=np.int32), rng.random(entries)
    print(f"{entries:,} random float64 entries in a {shape[0]:,} x {shape[1]:,} matrix, to CSR")
    compare_from_coo("from_coo, shuffled", coords, values, shape)
    in_order = scipy.sparse.coo_array((values, tuple(coords)), shape=shape).tocsr().tocoo()
    compare_from_coo("from_coo, sorted", in_order.coords, in_order.data, shape)
    compare_files(in_order.tocsr())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000_000)
    main(parser.parse_args().entries)
