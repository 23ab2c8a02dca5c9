"""The cache, the C compiler, threads, forks and memory."""

import ctypes
import gc
import os
import re
import select
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen
from tcgen.runtime import cache, library, toolchain
from tcgen.threads import cpu_quota, default_threads
from tests.checks import as_bytes, sparse

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and limits the address space")
TOTAL = "print(tcgen.evaluate('r = x(i)', x=np.arange(5.0)))"
SQUARE = """
A = tcgen.Tensor.from_numpy(np.random.default_rng(0).random((400, 400)) < 0.05, "csr").astype(float)
square = tcgen.compile("C(i,j) = A(i,k) * A(k,j)")
"""


class Machine:
    """An empty cache, and a C compiler that counts its runs."""

    def __init__(self, folder, monkeypatch):
        self.log, self.compiler, self.monkeypatch = folder / "log", folder / "the compiler", monkeypatch
        self.log.touch()
        self.install("")
        monkeypatch.setenv("CC", f"'{self.compiler}'")
        monkeypatch.setenv("TCGEN_CACHE_DIR", str(folder / "cache"))

    def install(self, prelude):
        self.compiler.write_text(
            f'#!/bin/sh\n{prelude}\n[ "$1" = --version ] || echo "$*" >> "{self.log}"\nexec cc "$@"\n'
        )
        self.compiler.chmod(0o700)

    def builds(self, factor=1):
        """How often the compiler runs for a kernel, in a process that has not loaded it yet."""
        self.monkeypatch.setattr(library, "_loaded", {})
        before = len(self.runs)
        assert tcgen.compile(f"r = {factor} * x(i)")(x=np.arange(5.0)) == 10 * factor
        return len(self.runs) - before

    @property
    def runs(self):
        return self.log.read_text().splitlines()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


def test_the_cache_is_keyed_on_source_flags_compiler_and_processor(machine, monkeypatch):
    assert [machine.builds(), machine.builds(), machine.builds(2)] == [1, 0, 1]
    monkeypatch.setenv("TCGEN_CFLAGS", "-O0 -DOTHER")
    assert machine.builds() == 1
    machine.install("# a later release")
    assert machine.builds() == 1
    monkeypatch.setattr(toolchain, "_processor", lambda: "another")
    assert [machine.builds(), machine.builds()] == [1, 0]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:4000], lambda b: b[:5000] + b"\xff" * 9 + b[5009:]])
def test_a_damaged_library_is_built_again(machine, damage):
    machine.builds()
    ((path, _),) = cache.entries()
    content = path.read_bytes()
    path.unlink()  # this process has the file mapped
    path.write_bytes(damage(content))
    assert [machine.builds(), machine.builds()] == [1, 0]


def test_an_unusable_cache_costs_only_a_build(machine, monkeypatch):
    monkeypatch.setenv("TCGEN_CACHE_DIR", str(machine.log / "under a file"))
    assert [machine.builds(), machine.builds()] == [1, 1]


def test_the_cache_is_private_and_is_not_trusted_once_others_can_write_to_it(machine):
    machine.builds()
    assert cache.folder().stat().st_mode & 0o077 == 0
    cache.folder().chmod(0o777)
    assert machine.builds() == 1


def test_past_its_limit_the_cache_drops_what_was_used_longest_ago(machine, monkeypatch):
    machine.builds(2)
    monkeypatch.setattr(cache, "LIMIT", 2.5 * (cache.entries()[0][1] + cache.entries("*.plan")[0][1]))
    assert [machine.builds(factor) for factor in (3, 2, 4, 2, 3)] == [1, 0, 1, 0, 1]
    assert len(cache.entries()) == 2


def test_a_compiler_without_openmp_gives_serial_kernels_and_one_warning(machine):
    machine.install('case "$*" in *-fopenmp*) exit 1;; esac')
    with pytest.warns(tcgen.PerformanceWarning, match="no OpenMP") as caught:
        machine.builds()
        assert tcgen.compile("r = x(i) * x(i)")(x=np.ones(100_000), threads=4) == 100_000
    assert len(caught) == 1


def test_a_missing_or_failing_compiler_is_named(machine):
    machine.install("echo out of order >&2; exit 3")
    with pytest.raises(tcgen.Error, match=r"the compiler failed with status 3:\nout of order"):
        machine.builds()
    machine.compiler.unlink()
    with pytest.raises(tcgen.Error, match="the compiler' was not found"):
        machine.builds()


def test_the_cache_is_keyed_on_the_compiler_behind_a_wrapper(machine, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", f"env '{machine.compiler}'")
    assert [machine.builds(), machine.builds()] == [1, 0]
    machine.install("# a later release")
    assert machine.builds() == 1
    (tmp_path / "version").write_text("1")
    machine.install(f'[ "$1" = --version ] && exec cat "{tmp_path}/version"')
    machine.builds()
    (tmp_path / "version").write_text("2")
    toolchain._release.cache_clear()  # as in a new process
    assert [machine.builds(), machine.builds()] == [1, 0]


def test_a_passing_failure_of_the_compiler_costs_no_flag(machine, tmp_path):
    machine.install(f'[ "$1" != --version ] && mkdir "{tmp_path}/failed" && exit 1')
    machine.builds()
    machine.builds(2)
    assert (tmp_path / "failed").exists()
    assert all("-fopenmp -march=native" in run for run in machine.runs[-2:])


def test_other_threads_compile_while_the_compiler_runs(machine, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    machine.install(f'[ "$1" != --version ] && mkdir "{tmp_path}/first" && cat "{pipe}"')
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(tcgen.evaluate, "r = 5 * x(i)", x=np.ones(2))
        with pipe.open("w"):  # the first compiler waits from when this opens until it closes
            assert pool.submit(tcgen.evaluate, "r = 7 * x(i)", x=np.ones(2)).result(60) == 14
        assert first.result() == 10


def test_an_interrupted_compile_leaves_no_process_and_no_file(machine, python, tmp_path):
    (tmp_path / "temporary").mkdir()
    os.mkfifo(pipe := tmp_path / "pipe")
    machine.install(f'[ "$1" = --version ] || {{ mktemp; exec 3>"{pipe}"; sleep 200 & kill -INT $PPID; wait; }}')
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    assert (
        python(f"{script}try: {TOTAL}\nexcept KeyboardInterrupt: print('stopped')", TMPDIR=tmp_path / "temporary")
        == "stopped"
    )
    assert select.select([reader], [], [], 60)[0] and os.read(reader, 1) == b""  # all that held it open have ended
    os.close(reader)
    assert list((tmp_path / "temporary").iterdir()) == []


def test_an_unusable_temporary_folder_is_named(machine, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(machine.log))
    with pytest.raises(tcgen.Error, match="TMPDIR"):
        machine.builds()


def test_clearing_the_cache_removes_only_its_own_files(machine, tmp_path):
    machine.builds()
    ((library_file, _),) = cache.entries()
    (cache.folder() / "mine.so").touch()
    cache.folder().rename(elsewhere := tmp_path / "elsewhere")
    cache.folder().symlink_to(elsewhere)
    cache.shrink(0)
    assert library_file.exists() and "link" in cache.why_unusable()
    cache.folder().unlink()
    elsewhere.rename(cache.folder())
    cache.shrink(0)
    assert [path.name for path in cache.folder().iterdir()] == ["mine.so"]


def test_the_like_stages_of_a_long_program_are_compiled_once(machine, monkeypatch):
    texts, built = [], toolchain.Toolchain.built

    def watched(self, source, extras, **options):
        texts.extend([source, *options.get("more", ())])
        return built(self, source, extras, **options)

    monkeypatch.setattr(toolchain.Toolchain, "built", watched)
    operands = {f"A{n}": sparse((6, 7), "csr", seed=n).tensor() for n in range(43)}
    total = tcgen.evaluate("C(i,j) = " + " + ".join(f"{name}(i,j)" for name in operands), operands)
    assert_array_equal(total.to_numpy(), sum(x.to_numpy() for x in operands.values()))
    bodies = re.findall(r"void fill_\w+\([^;{]*\{", "".join(texts))
    assert 0 < len(bodies) <= 3  # of six stages: the first, the last, and one for those between


def test_processes_race_on_one_cache(python, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: python(TOTAL, TCGEN_CACHE_DIR=tmp_path / "cache"), range(4))) == {"10.0"}
    suffixes = sorted(path.suffix for path in (tmp_path / "cache").glob("*/*") if path.suffix != ".template")
    assert suffixes == [".plan", ".so"]


def test_threads_share_a_kernel_from_its_first_call():
    kernel = tcgen.compile("C(i,j) = A(i,k) * A(k,j)")
    matrices = [sparse((100 + n % 3,) * 2, "csr").tensor() for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        for A, C in zip(matrices, pool.map(lambda A: kernel(A=A, threads=2), matrices)):
            assert_array_equal(C.to_numpy(), A.to_numpy() @ A.to_numpy())


def test_a_forked_child_runs_parallel_kernels_and_compiles_new_ones(python):
    script = f"""{SQUARE}
import os, signal
count = square(A=A, threads=2).nnz
if not os.fork():
    signal.alarm(100)
    os._exit(square(A=A, threads=2).nnz != count or bool(tcgen.evaluate("r = A(i,j)", A=A) != A.nnz))
print(os.wait()[1], square(A=A, threads=2).nnz == count)"""
    assert python(script) == "0 True"


def test_the_default_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert default_threads() == 7
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    assert 1 <= default_threads() <= os.cpu_count()


@on_linux
def test_threads_that_cannot_be_created_are_refused_or_by_default_done_without(python):
    script = """
import os, resource, warnings
total, x = tcgen.compile("r = x(i) * x(i)"), np.ones(4_000_000)
total(x=x, threads=1)
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    total(x=x, threads=1024)
except tcgen.Error as error:
    print("ulimit" in str(error))
os.environ["OMP_NUM_THREADS"] = "1024"
with warnings.catch_warnings(record=True) as caught:
    print(total(x=x[1:]), [warning.category.__name__ for warning in caught])"""
    assert python(script, OMP_STACKSIZE="16 m") == "True\n3999999.0 ['PerformanceWarning']"


@on_linux
def test_binding_threads_leaves_the_default_count(python, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    script = f"{TOTAL}; print(tcgen.threads.default_threads())"
    assert python(script, OMP_PROC_BIND="true") == f"10.0\n{default_threads()}"


@pytest.mark.parametrize(
    "groups, files, cores",
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("2:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 4),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota_bounds_the_default(tmp_path, monkeypatch, groups, files, cores):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == cores
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(tcgen.threads, "cpu_quota", lambda root: 1)
    assert default_threads() == 1


def test_fewer_threads_than_asked_for_still_do_all_the_work(python):
    script = f"{SQUARE}print((square(A=A, threads=4).to_numpy() == A.to_numpy() @ A.to_numpy()).all())"
    assert python(script, OMP_THREAD_LIMIT=1) == "True"


def test_the_source_does_not_depend_on_the_hash_seed(python):
    text = "T(i,j) = A(k,i) * B(k,l) * A(l,j); C(i,j) = T(i,j) + T(j,i) * max(k, B(i,k))"
    script = f"print(tcgen.compile({text!r}, dict.fromkeys('ABC', 'csr')).source)"
    assert python(script, PYTHONHASHSEED=1) == python(script, PYTHONHASHSEED=2)


def test_results_outlive_their_kernel_and_their_operands():
    kernel, A = tcgen.compile("C(i,j) = A(i,k) * A(k,j); D(i,j) = -A(i,j)", outputs="C,D"), sparse((60, 60), "csr")
    C, D = kernel(A=A.tensor())
    view, before = C.values[1:], (C.values[1:].tobytes(), as_bytes(D))
    kernel(A=sparse((60, 60), "csr", seed=1).tensor())
    del kernel, C
    gc.collect()
    for size in range(1, 4000, 7):  # overwrites whatever was freed
        np.full(size, -1)
    assert (view.tobytes(), as_bytes(D)) == before


ALLOCATOR = """
#include <stdatomic.h>
#include <stdlib.h>
#pragma GCC visibility push(default)
atomic_int made, freed, countdown;
#pragma GCC visibility pop
static void *counted(void *memory) { made += memory != NULL; return memory; }
static void *failing_realloc(void *old, size_t size) {
  if (--countdown == 0) return NULL;
  return old ? realloc(old, size) : counted(realloc(old, size));
}
static void counted_free(void *memory) { freed += memory != NULL; free(memory); }
#define malloc(size) (--countdown == 0 ? NULL : counted(malloc(size)))
#define calloc(count, size) (--countdown == 0 ? NULL : counted(calloc(count, size)))
#define realloc failing_realloc
#define free counted_free
"""


@pytest.mark.parametrize(
    "text, format, kept",
    [
        ("C(i,j) = A(i,k) * A(k,j) + A(j,i)", "csr", 3),
        ("C(i,j) = A(k,i) * A(k,j)", "dcsr", 5),
        ("C(j) = A(i,j)", "csr", 0),
    ],
)
def test_whichever_allocation_fails_the_call_raises_and_leaks_nothing(
    machine, monkeypatch, tmp_path, text, format, kept
):
    (tmp_path / "allocator.h").write_text(ALLOCATOR)
    monkeypatch.setenv("TCGEN_CFLAGS", f"-O0 -D_DEFAULT_SOURCE -include '{tmp_path}/allocator.h'")
    kernel, A = tcgen.compile(text), sparse((250, 250), format).tensor()
    wanted = as_bytes(kernel(A=A, threads=3))
    ((path, _),) = cache.entries()
    made, freed, countdown = (ctypes.c_int.in_dll(ctypes.CDLL(path), name) for name in ("made", "freed", "countdown"))
    assert made.value - freed.value == kept  # the arrays of the result, which Python frees
    refusals = 0
    for failing in range(1, made.value + 1):
        made.value, freed.value, countdown.value = 0, 0, failing
        try:
            assert as_bytes(kernel(A=A, threads=3)) == wanted
        except MemoryError:
            refusals += 1
            assert made.value == freed.value
    assert refusals


@on_linux
def test_memory_is_given_back_and_running_out_of_it_is_an_exception(python):
    script = """
import resource
outer = tcgen.compile("C(i,j) = a(i) * a(j)", {"C": "csr"})
small, large = (tcgen.Tensor.from_numpy(np.ones(size), "s") for size in (1000, 20_000))
outer(a=small, threads=2)
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 200_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    outer(a=large, threads=2)
except MemoryError:
    print(sum(outer(a=small, threads=2).nnz for _ in range(40)))"""
    assert python(script) == "40000000"


def test_a_result_too_large_to_address_is_an_exception():
    with pytest.raises((MemoryError, tcgen.Error)):
        tcgen.evaluate("C(i,j) = i + j", sizes={"i": 2**40, "j": 2**40})
