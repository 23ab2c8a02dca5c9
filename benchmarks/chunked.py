"""MTTKRP on two single-threaded Dask workers: beside one two-threaded call, and on a tensor that no worker can hold."""

import time
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import sparse
from distributed import Client, wait

import tcgen
from benchmarks.timing import Call, median_ratio, median_seconds, print_table

MTTKRP = tcgen.compile("Y(j,r) = B(i,j,k) * U(i,r) * V(k,r)")
SHAPE, RANK = (9_600, 10_000, 10_000), 32
ENTRY_BYTES = 32  # in a pydata/sparse COO: three int64 coordinates and a float64
WORKER_BYTES = 1_000_000_000


def slab(count: int, slabs: int, block_id: tuple[int, ...]) -> Any:
    """One chunk along the first mode, with `count` entries at sorted random places."""
    rng, shape = np.random.default_rng(block_id), (SHAPE[0] // slabs, *SHAPE[1:])
    places = rng.integers(1, int(1.9 * np.prod(shape) / count), count).cumsum()
    coords = np.array(np.unravel_index(places, shape))
    return sparse.COO(coords, rng.random(count), shape, has_duplicates=False, sorted=True)


def chunked_tensor(entries: int, slabs: int) -> Any:
    chunks = (SHAPE[0] // slabs,) * slabs, SHAPE[1:2], SHAPE[2:]
    meta = sparse.zeros((0, 0, 0))
    return da.map_blocks(slab, entries // slabs, slabs, chunks=chunks, meta=meta)  # type: ignore[no-untyped-call]


def factors() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    return {"U": rng.random((SHAPE[0], RANK)), "V": rng.random((SHAPE[2], RANK))}


def error_of(result: Any, entries: int, slabs: int) -> float:
    """Against NumPy, a slab at a time. Both sides are multiplied by a random vector, which keeps it quick."""
    held, expected = factors(), np.zeros(SHAPE[1])
    weights = np.random.default_rng(1).random(RANK)
    for n in range(slabs):
        part = slab(entries // slabs, slabs, (n, 0, 0))
        (i, j, k), rows = part.coords, part.shape[0]
        products = (held["U"][n * rows : (n + 1) * rows] * weights) @ held["V"].T
        expected += np.bincount(j, part.data * products[i, k], SHAPE[1])
    error = float(np.abs(result @ weights - expected).max() / expected.max())
    if not error < 1e-10:
        raise AssertionError(f"the result is wrong by {error:.1e}")
    return error


def in_one_call(entries: int, slabs: int) -> Call:
    parts = [slab(entries // slabs, slabs, (n, 0, 0)) for n in range(slabs)]
    tensor = tcgen.asarray(sparse.concatenate(parts), "csf")
    return partial(MTTKRP, B=tensor, threads=2, **factors())


def two_workers(memory_limit: int) -> Any:
    return Client(  # type: ignore[no-untyped-call]
        n_workers=2, threads_per_worker=1, memory_limit=memory_limit, host="127.0.0.1", dashboard_address=None
    )


def beside_one_call(entries: int, slabs: int = 4) -> list[str]:
    """The tensor is persisted, as for an iterative solver. The time includes the graph and fetching the result."""
    with two_workers(memory_limit=0):
        tensor, held, alone = chunked_tensor(entries, slabs).persist(), factors(), in_one_call(entries, slabs)
        wait(tensor)  # type: ignore[no-untyped-call]

        def on_workers() -> Any:
            return MTTKRP(B=tensor, **held).compute()

        ratio, error = median_ratio(on_workers, alone), error_of(on_workers(), entries, slabs)
        return [f"{entries:,}", f"{median_seconds(alone):.3f}", f"{ratio:.2f}", f"{error:.0e}"]


def beyond_memory(entries: int, slabs: int = 96) -> list[str]:
    """Workers make the chunks as they need them, so the time includes that."""
    with two_workers(WORKER_BYTES) as client:
        before, start = set(client.nthreads()), time.perf_counter()
        result = MTTKRP(B=chunked_tensor(entries, slabs), **factors()).compute()
        seconds, lost = time.perf_counter() - start, len(before - set(client.nthreads()))
    sizes = [f"{size / 1e9:.1f}" for size in (entries * ENTRY_BYTES, WORKER_BYTES)]
    return [f"{entries:,}", *sizes, f"{seconds:.1f}", str(lost), f"{error_of(result, entries, slabs):.0e}"]


def main(fitting: int = 24_000_000, large: int = 96_000_000) -> None:
    header = ["entries", "one call, 2 threads (s)", "2 workers, over that (target 2)", "error"]
    print_table(header, [beside_one_call(fitting)])
    header = ["entries", "tensor (GB)", "a worker's limit (GB)", "time (s)", "workers lost", "error"]
    print_table(header, [beyond_memory(large)])
