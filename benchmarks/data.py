"""Building and reading a large matrix, beside SciPy and NumPy in the same run."""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import tcgen


def best_times(ours: Callable[[], object], theirs: Callable[[], object], repeats: int) -> tuple[float, float]:
    """The two take turns, so that a change in the machine's load falls on both."""

    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    rounds = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    return min(mine for mine, _ in rounds), min(other for _, other in rounds)


def report(task: str, peer: str, times: tuple[float, float], target: float) -> None:
    ours, theirs = times
    print(f"{task:<20}{ours:8.3f} s   {peer:<16}{theirs:8.3f} s   ratio {ours / theirs:5.2f} (target {target})")


def compare_from_coo(task: str, coords: Any, values: Any, shape: tuple[int, int]) -> None:
    # A new coo_array does not know that it is sorted, just as from_coo does not.
    listed = scipy.sparse.coo_array((values, tuple(coords)), shape=shape)
    times = best_times(lambda: tcgen.Tensor.from_coo(coords, values, shape, "csr"), listed.tocsr, repeats=5)
    report(task, "SciPy's tocsr", times, 1.0)


def compare_read(coords: Any, values: Any, shape: tuple[int, int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shuffled.mtx")
        with path.open("w") as file:
            file.write(f"%%MatrixMarket matrix coordinate real general\n{shape[0]} {shape[1]} {len(values)}\n")
            file.writelines(f"{i + 1} {j + 1} {value!r}\n" for i, j, value in zip(*coords.tolist(), values.tolist()))
        times = best_times(lambda: tcgen.read(path), lambda: np.loadtxt(path, skiprows=2), repeats=2)
        report("read, shuffled", "numpy.loadtxt", times, 1.5)
        tracemalloc.start()
        tensor = tcgen.read(path)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    size = tensor.values.nbytes + tensor.positions(1).nbytes + tensor.coordinates(1).nbytes
    print(f"{'read, peak memory':<20}{peak / 1e6:7.0f} MB   {'the tensor':<16}{size / 1e6:7.0f} MB   ", end="")
    print(f"ratio {peak / size:5.2f} (target 4.0)")


def main(entries: int = 10_000_000) -> None:
    rng = np.random.default_rng(0)
    shape = (entries // 10, entries // 10)
    coords, values = rng.integers(0, shape[0], (2, entries), dtype=np.int32), rng.random(entries)
    print(f"{entries:,} random float64 entries in a {shape[0]:,} x {shape[1]:,} matrix, to CSR")
    compare_from_coo("from_coo, shuffled", coords, values, shape)
    in_order = scipy.sparse.coo_array((values, tuple(coords)), shape=shape).tocsr().tocoo()
    compare_from_coo("from_coo, sorted", in_order.coords, in_order.data, shape)
    compare_read(coords, values, shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000_000)
    main(parser.parse_args().entries)
