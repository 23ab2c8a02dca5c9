"""Finds and runs the C compiler."""

import os
import platform
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
    def built(
        self, source: str, extras: tuple[str, ...], *, is_linked: bool = True, more: Sequence[str] = ()
    ) -> Iterator[Path]:
        """`source` as a shared library, or as an object file for one, in a temporary folder.

        `more` sources for the library are compiled side by side with it.
        """
        with scratch_folder() as scratch:
            library = scratch / ("kernel.so" if is_linked else "kernel.o")
            files = [scratch / f"kernel{n or ''}.c" for n in range(1 + len(more))]
            for file, text in zip(files, (source, *more)):
                file.write_text(text, encoding="utf-8")
            command = [*self.command, *self.flags(extras), "-fPIC", "-fvisibility=hidden"]
            if more:
                self._compile([[*command, str(f), "-c", "-o", str(f.with_suffix(".o"))] for f in files], scratch)
                files = [file.with_suffix(".o") for file in files]
            ending = ["-shared", "-lm"] if is_linked else ["-c"]
            self._compile([[*command, *map(str, files), "-o", str(library), *ending]], scratch)
            if not library.exists():
                raise CompilerError(f"the C compiler {self.command[0]} failed with status 0: it wrote nothing")
            yield library

    def _compile(self, commands: Sequence[Sequence[str]], scratch: Path) -> None:
        with ExitStack() as running:
            processes = [running.enter_context(_started(command, TMPDIR=str(scratch))) for command in commands]
            for process in processes:
                said, _ = process.communicate()
                if status := process.returncode:
                    raise CompilerError(f"the C compiler {self.command[0]} failed with status {status}:\n{said[:3000]}")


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


@contextmanager
def _started(command: Sequence[str], **variables: str) -> Iterator[subprocess.Popen[str]]:
    """If the caller fails or is interrupted, the compiler and the programs that it started end with it."""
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
            yield process
        except BaseException:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            raise


def _programs(command: Sequence[str]) -> str:
    """Each file that a word of the command may name. ccache takes the compiler as an argument, or hides it on PATH."""
    paths = [shutil.which(word, path=folder) for word in command for folder in os.get_exec_path()]
    statuses = {os.path.realpath(path): os.stat(path) for path in dict.fromkeys(paths) if path}
    return " ".join(f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in statuses.items())


@cache
def _release(command: tuple[str, ...], programs: str) -> str:
    """Only the compiler itself can say what a script passes its work to."""
    with _started([*command, "--version"], LC_ALL="C") as process:
        return f"{programs} {process.communicate()[0]}"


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
