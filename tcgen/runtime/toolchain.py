"""Finds and runs the C compiler."""

import os
import platform
import shlex
import shutil
import subprocess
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
        status = os.stat(path)
        return Toolchain(
            (path, *rest), flags, f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns} {_processor()}"
        )

    def flags(self, extras: tuple[str, ...]) -> tuple[str, ...]:
        return (*FLAGS, *extras, *self.user_flags)

    def build(self, source: str, library: Path, extras: tuple[str, ...]) -> None:
        """Compiles `source` to a shared library."""
        file = library.with_suffix(".c")
        file.write_text(source, encoding="utf-8")
        command = [
            *self.command,
            *self.flags(extras),
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            str(file),
            "-o",
            str(library),
            "-lm",
        ]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise CompilerError(f"the C compiler {self.command[0]} could not be run: {error}") from None
        if done.returncode or not library.exists():
            raise CompilerError(
                f"the C compiler {self.command[0]} failed with status {done.returncode}:\n{done.stderr[:3000]}"
            )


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
