"""Builds the kernels in this folder with $CC, strictly and under sanitizers, and runs each against dense loops."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from generate import KERNELS, generate

WARNINGS = "-Wall -Wextra -Wpedantic -Wshadow -Werror"
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


def check() -> int:
    with tempfile.TemporaryDirectory(prefix="tcgen-") as folder:
        for name in KERNELS:
            generate(name, Path(folder), "--project")
            for file in (f"{name}.h", f"{name}.c"):  # the files that are checked are the ones that are kept here
                shutil.copy(Path(__file__).with_name(file), folder)
        flags = f"CFLAGS=-std=c11 -O1 -g -ffp-contract=off {WARNINGS} {SANITIZERS}"
        # Under `make check-c`, the outer make's flags are not for this one.
        environment = os.environ | {"MAKEFLAGS": "", "GNUMAKEFLAGS": ""}
        return subprocess.run(
            ["make", "-s", f"-j{os.cpu_count()}", flags, "test"], cwd=folder, env=environment
        ).returncode


if __name__ == "__main__":
    sys.exit(check())
