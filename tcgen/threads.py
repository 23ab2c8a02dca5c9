"""How many threads a call may use."""

import operator
import os
from typing import Any

from tcgen.errors import ArgumentError, quoted

MOST_THREADS = 1024


def default_threads() -> int:
    """Read here and passed to the kernel, because PyTorch changes OpenMP's own default."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        return min(int(asked), MOST_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checked_threads(threads: Any) -> int:
    if not hasattr(threads, "__index__") or not 1 <= operator.index(threads) <= MOST_THREADS:
        raise ArgumentError(f"threads must be an integer from 1 to {MOST_THREADS}, not {quoted(threads)}")
    return operator.index(threads)
