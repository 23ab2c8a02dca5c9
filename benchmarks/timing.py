"""How everything is measured: each contender in a process of its own, so that no two thread pools share the cores."""

import ctypes
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Call = Callable[[], Any]
ROUNDS = 2


def isolated(job: Callable[[], T]) -> T:
    """What `job` returns in a forked child."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(job()))
    process.start()
    sender.close()
    try:
        result: T = receiver.recv()
    finally:
        process.join()
    return result


def best_seconds(
    jobs: Mapping[str, Callable[[], tuple[float, T] | None]], check: Callable[[dict[str, T]], None]
) -> dict[str, float]:
    """Each job's best time over rounds in which they take turns. `check` is given every round's results.

    A job returns its time and its result, or None if it does not take part.
    """
    rounds = []
    for _ in range(ROUNDS):
        outcomes = {name: outcome for name, job in jobs.items() if (outcome := isolated(job))}
        check({name: result for name, (_, result) in outcomes.items()})
        rounds.append({name: seconds for name, (seconds, _) in outcomes.items()})
    return {name: min(times[name] for times in rounds) for name in rounds[0]}


def median_seconds(call: Call, budget: float = 0.5) -> float:
    """Of at least three calls, after one that warms the caches."""
    call()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def median_ratio(call: Call, other: Call, budget: float = 2) -> float:
    """The time of `call` over that of `other`. They take turns, so that a change in the machine's load meets both."""
    ratios: list[float] = []
    deadline = time.perf_counter() + budget
    while len(ratios) < 5 or time.perf_counter() < deadline:
        ratios.append(median_seconds(call, budget / 100) / median_seconds(other, budget / 100))
    return statistics.median(ratios)


def peak_bytes(call: Call) -> int:
    """How far one call raises the resident memory of the process. It reads Linux's own count, which sees C's too."""
    call()
    before = resident_bytes()
    Path("/proc/self/clear_refs").write_text("5")
    call()
    return _reading("VmHWM") - before


def resident_bytes() -> int:
    ctypes.CDLL(None).malloc_trim(0)  # or what follows would reuse freed memory, unseen
    return _reading("VmRSS")


def _reading(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown, a row at a time."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
