"""From C source to a function that can be called."""

import ctypes
import os
import tempfile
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
_accepted: dict[Toolchain, tuple[str, ...]] = {}


def load(source: str) -> Any:
    """The `tcgen_entry` of `source`, from the cache or compiled now."""
    toolchain = Toolchain.from_environment()
    failures = []
    for extras in [_accepted[toolchain]] if toolchain in _accepted else EXTRAS:
        try:
            entry = _load_with(source, toolchain, extras)
        except CompilerError as failure:
            failures.append(failure)
            continue
        is_first, _accepted[toolchain] = toolchain not in _accepted, extras
        if is_first and OPENMP not in extras:
            message = f"the C compiler {toolchain.command[0]} has no OpenMP, so kernels run on one thread"
            warn(message, PerformanceWarning)
        return entry
    raise failures[-1]


def _load_with(source: str, toolchain: Toolchain, extras: tuple[str, ...]) -> Any:
    key = cache.key_of(source, toolchain.identity, *toolchain.command, *toolchain.flags(extras))
    if key not in _loaded:
        _loaded[key] = _opened(cached[0] if (cached := cache.read(f"{key}.so")) else None) or _built(
            source, toolchain, extras, key
        )
    return _loaded[key].tcgen_entry


def _opened(path: Path | None) -> Any:
    with suppress(OSError):
        return path and _ffi.dlopen(str(path))
    return None


def _built(source: str, toolchain: Toolchain, extras: tuple[str, ...], key: str) -> Any:
    with tempfile.TemporaryDirectory(prefix="tcgen-") as scratch:
        path = Path(scratch, "kernel.so")
        toolchain.build(source, path, extras)
        try:
            return _opened(cache.write(f"{key}.so", path.read_bytes())) or _ffi.dlopen(str(path))
        except OSError as error:
            raise CompilerError(f"what {toolchain.command[0]} built cannot be loaded: {error}") from None


def _release_threads() -> None:
    """After a fork, GNU OpenMP would wait for ever on the parent's threads, whichever library started them."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD).omp_pause_resource_all(1)


os.register_at_fork(before=_release_threads)
