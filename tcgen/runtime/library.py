"""From C source to a function that can be called."""

import ctypes
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cffi

from tcgen.c.render import TEMPLATES
from tcgen.errors import CompilerError, PerformanceWarning, warn
from tcgen.runtime import cache
from tcgen.runtime.toolchain import EXTRAS, OPENMP, Toolchain

ENTRY_DECLARATION = "int tcgen_entry(const int64_t *sizes, void **arrays, int threads);"

TEMPLATES.bytecode_cache = cache.CompiledTemplates()

_ffi = cffi.FFI()
_ffi.cdef(ENTRY_DECLARATION + "void free(void *);")
free = _ffi.dlopen(None).free

# Libraries are never unloaded: that could unload the OpenMP runtime under its waiting threads.
_loaded: dict[str, Any] = {}
_loading: dict[str, threading.Lock] = {}  # threads that want one library wait for one build
_accepted: dict[Toolchain, tuple[str, ...]] = {}

_PROBE = """#ifdef _OPENMP
#include <omp.h>
int threads(void) { return omp_get_max_threads(); }
#endif
int probe;
"""


def load(*units: str) -> Any:
    """The `tcgen_entry` of the library that these sources make, from the cache or compiled now."""
    toolchain = Toolchain.from_environment()
    with suppress(CompilerError):  # it may refuse a flag, or have failed just this once
        return _load_with(units, toolchain, _accepted.get(toolchain, EXTRAS[0]))
    if toolchain not in _accepted:
        _accepted[toolchain] = accepted_extras(toolchain, EXTRAS)
    return _load_with(units, toolchain, _accepted[toolchain])


def accepted_extras(toolchain: Toolchain, choices: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The first of `choices` with which the compiler builds a small library. Its failure with the last is raised."""

    def is_accepted(extras: tuple[str, ...]) -> bool:
        with suppress(CompilerError), toolchain.built(_PROBE, extras) as path:
            return _opened(path) is not None
        return False

    with toolchain.built(_PROBE, choices[-1]):
        pass
    # A flag is given up for the rest of the process, so one failure is not taken for a refusal.
    accepted = next((extras for extras in choices[:-1] if is_accepted(extras) or is_accepted(extras)), choices[-1])
    if OPENMP not in accepted:
        warn(f"the C compiler {toolchain.command[0]} has no OpenMP, so kernels run on one thread", PerformanceWarning)
    return accepted


def _load_with(units: Sequence[str], toolchain: Toolchain, extras: tuple[str, ...]) -> Any:
    key = cache.key_of(*units, toolchain.identity, *toolchain.command, *toolchain.flags(extras))
    with _loading.setdefault(key, threading.Lock()):
        if key not in _loaded:
            cached = cache.read(f"{key}.so")
            _loaded[key] = _opened(cached[0] if cached else None) or _built(units, toolchain, extras, key)
    return _loaded[key].tcgen_entry


def _opened(path: Path | None) -> Any:
    with suppress(OSError):
        return path and _ffi.dlopen(str(path))
    return None


def _built(units: Sequence[str], toolchain: Toolchain, extras: tuple[str, ...], key: str) -> Any:
    with toolchain.built(units[0], extras, more=units[1:]) as path:
        try:
            return _opened(cache.write(f"{key}.so", path.read_bytes())) or _ffi.dlopen(str(path))
        except OSError as error:
            raise CompilerError(f"what {toolchain.command[0]} built cannot be loaded: {error}") from None


def _release_threads() -> None:
    """After a fork, GNU OpenMP would wait for ever on the parent's threads, whichever library started them."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD).omp_pause_resource_all(1)


# A child must not inherit a lock from a thread that it does not have.
os.register_at_fork(before=_release_threads, after_in_child=_loading.clear)
