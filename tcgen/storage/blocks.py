"""NumPy work on long arrays, in blocks that stay in the cache and on threads where that pays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tcgen.threads import default_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK = 1 << 17
_ENTRIES_PER_THREAD = 1 << 19
_MOST_THREADS = 8  # more only queue for the GIL


def blocks(count: int) -> list[slice]:
    return [slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK)]


def threads_for(count: int) -> int:
    """How many threads should share work on `count` entries."""
    if count < 2 * _ENTRIES_PER_THREAD:
        return 1
    return min(default_threads(), count // _ENTRIES_PER_THREAD, _MOST_THREADS)


def mapped(work: Callable[[Item], Result], items: Sequence[Item], count: int) -> list[Result]:
    """`work` on each item, where all of them together cover `count` entries."""
    threads = min(threads_for(count), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    shares = [items[len(items) * n // threads : len(items) * (n + 1) // threads] for n in range(threads)]
    with ThreadPoolExecutor(threads) as pool:  # a pool that outlived the call would not survive a fork
        return [result for share in pool.map(lambda share: list(map(work, share)), shares) for result in share]


def in_blocks(work: Callable[[slice], Result], count: int) -> list[Result]:
    return mapped(work, blocks(count), count)
