"""How many threads a call may use."""

import ctypes
import math
import operator
import os
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tcgen.errors import ArgumentError, PerformanceWarning, quoted, warn

MOST_THREADS = 1024
_OPENMP_RUNTIMES = ("libgomp.so.1", "libomp.so.5", "libomp.so")
_Opaque = ctypes.c_int64 * 64  # larger than any system's pthread_attr_t or pthread_rwlock_t


class _Tried(threading.local):
    """OpenMP keeps a team for each thread that calls it."""

    largest = 1  # team that this thread was seen to be able to start
    default: tuple[int, int] = (1, 1)  # the default as it was last asked for, and as it was granted


_tried = _Tried()


def default_threads() -> int:
    """Read here and passed to the kernel, because PyTorch changes OpenMP's own default."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = min(int(asked) if asked.isdecimal() and int(asked) else _cores(), MOST_THREADS)
    if wanted != _tried.default[0]:
        _tried.default = wanted, (granted := _largest_team(wanted))
        if granted < wanted:
            warn(f"this process has no room for {wanted} threads, so kernels use {granted}", PerformanceWarning)
    return _tried.default[1]


def checked_threads(threads: Any) -> int:
    if not hasattr(threads, "__index__") or not 1 <= (wanted := operator.index(threads)) <= MOST_THREADS:
        raise ArgumentError(f"threads must be an integer from 1 to {MOST_THREADS}, not {quoted(threads)}")
    if wanted > _tried.largest and (granted := _largest_team(wanted)) < wanted:
        raise ArgumentError(
            f"threads is {wanted}, but this process has room for only {granted}. "
            "Ask for fewer, or raise its limit on memory (ulimit -v) or on processes (ulimit -u)"
        )
    return wanted


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(_cores_of_places() or allowed, cpu_quota(Path("/")) or MOST_THREADS)


def _cores_of_places() -> int:
    """With OMP_PROC_BIND or OMP_PLACES, OpenMP pins the thread that loaded it, whose affinity then shows one place."""
    for name in _OPENMP_RUNTIMES:
        with suppress(OSError):
            openmp = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
            if places := openmp.omp_get_num_places():
                return int(min(sum(map(openmp.omp_get_place_num_procs, range(places))), openmp.omp_get_num_procs()))
    return 0


@cache
def cpu_quota(root: Path) -> int | None:
    """The cores' worth of time that a container allows: the least over the process's cgroup and those above it."""
    quotas = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, group = line.split(":", 2)
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # versions 1 and 2
            relative = Path(group.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / controllers / part for part in [relative, *relative.parents]):
                with suppress(OSError):
                    quota, period = " ".join((folder / file).read_text() for file in files).split()
                    if quota.isdecimal():
                        quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _largest_team(wanted: int) -> int:
    """OpenMP ends the process if it cannot create a thread, so they are tried beforehand.

    Each gets twice its stack, which leaves the kernel as much memory as the stacks take. They are not Python's threads,
    for each of which malloc would set aside far more, and for good.
    """
    if wanted <= _tried.largest:
        return wanted
    libc, attributes, gate, stack = ctypes.CDLL(None), _Opaque(), _Opaque(), ctypes.c_size_t()
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_getstacksize(attributes, ctypes.byref(stack))
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2 * (_stack_bytes() or stack.value)))
    libc.pthread_rwlock_init(gate, None)
    libc.pthread_rwlock_wrlock(gate)
    started: list[ctypes.c_void_p] = []
    try:
        for thread in (ctypes.c_void_p() for _ in range(wanted - 1)):
            if libc.pthread_create(ctypes.byref(thread), attributes, libc.pthread_rwlock_rdlock, gate):
                break
            started.append(thread)
    finally:
        libc.pthread_rwlock_unlock(gate)
        for thread in started:
            libc.pthread_join(thread, None)
        libc.pthread_attr_destroy(attributes)
    if len(started) + 1 == wanted:
        _tried.largest = wanted
    return len(started) + 1


def _stack_bytes() -> int | None:
    """What the user asked of OpenMP, in its own spelling: a number of kilobytes, or of the unit that follows it."""
    for variable in ("OMP_STACKSIZE", "GOMP_STACKSIZE"):
        if found := re.fullmatch(r"\s*(\d+)\s*([BKMG]?)\s*", os.environ.get(variable, "").upper()):
            return int(found[1]) << 10 * "BKMG".index(found[2] or "K")
    return None
