"""Finds and runs the C compiler."""

import os
import platform
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

from tcgen.errors import CompilerError

# No contraction and no fast math: a * b - a * b must be zero, and NaN must stay NaN, as in NumPy.
# Not -O3, which is slower to compile and turns branch-free code back into branches.
FLAGS = ("-std=c11", "-O2", "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno")
OPENMP, NATIVE = "-fopenmp", "-march=native"
# What to ask for, from the most to the least. A compiler gets the first that it accepts.
EXTRAS = ((OPENMP, NATIVE), (OPENMP,), (NATIVE,), ())


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    user_flags: tuple[str, ...]
    identity: str  # changes with the compiler and with the processor

    @staticmethod
    def from_environment() -> "Toolchain":
        command, flags = (_words(name) for name in ("CC", "TCGEN_CFLAGS"))
        program, *rest = command or ("cc",)
        path = shutil.which(program)
        if path is None:
            raise CompilerError(
                f"the C compiler {program!r} was not found. Install GCC or Clang, or set CC to the compiler to use"
            )
        command = (path, *rest)
        return Toolchain(command, flags, f"{_release(command, _programs((program, *rest)))} {_processor()}")

    def flags(self, extras: tuple[str, ...]) -> tuple[str, ...]:
        return (*FLAGS, *extras, *self.user_flags)

    @contextmanager
    def built(self, source: str, extras: tuple[str, ...], *, is_linked: bool = True) -> Iterator[Path]:
        """`source` as a shared library, or as an object file for one, in a temporary folder."""
        with scratch_folder() as scratch:
            file, library = scratch / "kernel.c", scratch / ("kernel.so" if is_linked else "kernel.o")
            file.write_text(source, encoding="utf-8")
            flags = [*self.flags(extras), "-fPIC", "-fvisibility=hidden"]
            ending = ["-shared", "-lm"] if is_linked else ["-c"]
            status, said = _run([*self.command, *flags, str(file), "-o", str(library), *ending], TMPDIR=str(scratch))
            if status or not library.exists():
                raise CompilerError(f"the C compiler {self.command[0]} failed with status {status}:\n{said[:3000]}")
            yield library


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="tcgen-") as scratch:
            yield Path(scratch)
    except OSError as error:
        raise CompilerError(
            f"nothing can be compiled, because the temporary folder cannot be written: {error}. "
            "Make room there, or set TMPDIR to another folder"
        ) from None


def _run(command: Sequence[str], **variables: str) -> tuple[int, str]:
    """The status and all the output. If that is interrupted, the programs that the compiler started end with it."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | variables,
            process_group=0,
        )
    except OSError as error:
        raise CompilerError(f"the C compiler {command[0]} could not be run: {error}") from None
    with process:
        try:
            said, _ = process.communicate()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
    return process.returncode, said


def _programs(command: Sequence[str]) -> str:
    """Each file that a word of the command may name. ccache takes the compiler as an argument, or hides it on PATH."""
    paths = [shutil.which(word, path=folder) for word in command for folder in os.get_exec_path()]
    statuses = {os.path.realpath(path): os.stat(path) for path in dict.fromkeys(paths) if path}
    return " ".join(f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in statuses.items())


@cache
def _release(command: tuple[str, ...], programs: str) -> str:
    """Only the compiler itself can say what a script passes its work to."""
    return f"{programs} {_run([*command, '--version'], LC_ALL='C')[1]}"


def _words(variable: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(os.environ.get(variable, "")))
    except ValueError as error:
        raise CompilerError(f"the environment variable {variable} cannot be split into words: {error}") from None


@cache
def _processor() -> str:
    """What `-march=native` depends on. Where the system does not list that, the machine's name stands in."""
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as listing:
            lines = list(takewhile(str.strip, listing))
    except OSError:
        lines = []
    wanted = ("model", "flags", "vendor_id", "cpu family", "Features", "CPU implementer", "CPU part", "isa", "cpu\t")
    return platform.machine() + ("".join(line for line in lines if line.startswith(wanted)) or platform.node())
