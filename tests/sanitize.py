"""Checks random kernels against the dense reference, under AddressSanitizer and UBSan, with warnings as errors."""

import faulthandler
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

import tcgen
from tests.programs import random_case

STRICT = "-O0 -Wall -Wextra -Wpedantic -Wshadow -Werror"
SANITIZERS = "-g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
SECONDS = 120  # for one kernel
CHECKOUT = Path(__file__).parents[1]


def runtime():
    """The sanitizers' library, which Python must load before any other, and the flags that link a kernel with it."""

    def answer(option):
        command = [*shlex.split(os.environ.get("CC", "cc")), option]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    if "clang" in answer("--version"):
        return answer(f"-print-file-name=libclang_rt.asan-{platform.machine()}.so"), "-shared-libasan"
    return answer("-print-file-name=libasan.so"), ""


def environment(cache, sanitized):
    found = os.environ | {"TCGEN_CACHE_DIR": cache, "TCGEN_CFLAGS": STRICT, "OMP_WAIT_POLICY": "passive"}
    if sanitized:
        found["LD_PRELOAD"], flags = runtime()
        found["ASAN_OPTIONS"] = "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2"  # Python leaks
        found["TCGEN_CFLAGS"] += f" {SANITIZERS} {flags}"
    return found


def work(seeds):
    """Runs in a process of its own, which names each seed as it starts on it and ends at the first failure."""
    os.environ.pop("LD_PRELOAD", None)  # the C compiler is not under test
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "the C compiler", tcgen.PerformanceWarning)
    for seed in seeds:
        print(seed, flush=True)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        random_case(seed).check()


def failures_among(seeds, variables):
    failed = []
    while seeds:
        command = [sys.executable, "-c", f"from tests.sanitize import work; work({seeds!r})"]
        done = subprocess.run(command, env=variables, cwd=CHECKOUT, capture_output=True, text=True, errors="replace")
        if not done.returncode:
            break
        if not done.stdout:
            raise click.ClickException(f"the checks could not start:\n{done.stderr}")
        failed.append(seed := int(done.stdout.split()[-1]))
        report = done.stderr if len(done.stderr) < 5000 else f"{done.stderr[:2000]}\n...\n{done.stderr[-3000:]}"
        click.echo(f"FAILED: python -m tests.sanitize 1 --first {seed}\n{random_case(seed)}\n{report}")
        seeds = seeds[seeds.index(seed) + 1 :]
    return failed


def failures(seeds, sanitized=True, jobs=1):
    with tempfile.TemporaryDirectory(prefix="tcgen-sanitize-") as cache, ThreadPoolExecutor(jobs) as pool:
        shares = pool.map(failures_among, [seeds[n::jobs] for n in range(jobs)], [environment(cache, sanitized)] * jobs)
        return sorted(seed for share in shares for seed in share)


@click.command(help=__doc__)
@click.argument("count", type=click.IntRange(1), default=2000)
@click.option("--first", default=0, help="The first seed.")
@click.option("--sanitizers/--no-sanitizers", default=True)
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count())
def main(count, first, sanitizers, jobs):
    failed = failures(range(first, first + count), sanitizers, jobs)
    ending = f"; the seeds {failed} failed" if failed else ""
    click.echo(f"{count - len(failed)} of {count} kernels ran clean{ending}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
