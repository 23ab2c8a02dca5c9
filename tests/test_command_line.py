"""The `tcgen` command, run in this process wherever a process of its own is not the point."""

import os
import pty
import shlex
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from click.testing import CliRunner

import tcgen
from tcgen.cli import main

A = np.array([[0, 2, 0, 1 / 3], [0, 0, 0, 0], [5, 0, -1, 0]])
X = np.array([1, 2, 3, 4.0])
SPMV = '"y(i) = A(i,j) * x(j)"'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scipy.io.mmwrite("A.mtx", scipy.sparse.coo_array(A))
    Path("x.tns").write_text("1 1\n2 2\n3 3\n4 4\n")


def invoke(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def output(line):
    result = invoke(line)
    assert result.exit_code == 0, result.output
    return result.stdout


def dense(path):
    return tcgen.read(path).to_numpy()


def printed(line):
    """What `run` prints is a FROSTT file."""
    Path("printed.tns").write_text(output(line))
    return dense("printed.tns")


class TestRun:
    @pytest.mark.parametrize(
        "line",
        [
            f"run {SPMV} -f A:csr -i A:A.mtx -i x:x.tns -o y:y.tns",
            f"run {SPMV} -i A:A.mtx -i x:x.tns -o y:y.tns --threads 2",
            f"{SPMV} -f=A:ds -t=A:double -d=j:4 -i=A:A.mtx -i=x:x.tns -o=y:y.tns -nthreads=2",
            f"-f=A:ds -i=A:A.mtx -i=x:x.tns {SPMV} -o=y:y.tns",
        ],
    )
    def test_files_in_and_out(self, line):
        assert output(line) == ""
        np.testing.assert_allclose(dense("y.tns"), A @ X)

    def test_prints_every_digit(self):
        assert np.array_equal(printed('run "B(j,i) = A(i,j)" -i A:A.mtx'), A.T)

    def test_a_scalar_is_bare_and_last_even_when_timed(self):
        *before, last = output('run "r = alpha * x(j)" -i x:x.tns -i alpha:2.5 --time 3').splitlines()
        assert last == "25.0" and "ms" in before[0]

    @pytest.mark.parametrize("flag, calls", [("-time", 1), ("-time=3", 3), ("-time 2", 2)])
    def test_time_is_spelt_as_in_taco(self, flag, calls):
        assert f"of {calls} calls" in output(f'{flag} "r = x(j)" -i=x:x.tns')

    def test_what_is_printed_keeps_its_fill_value(self):
        assert np.array_equal(printed('run "B(i,j) = A(i,j) + 1" -i A:A.mtx'), A + 1)
        assert float(output('run "r = B(i,j)" -i B:printed.tns')) == pytest.approx((A + 1).sum())
        assert np.array_equal(tcgen.read("printed.tns", chunks=2).compute().todense(), A + 1)
        output("convert printed.tns B.mtx")
        assert np.array_equal(dense("B.mtx"), A + 1)
        assert "printed.tns has 1.0" in invoke('run "r = B(i,j)" -i B:printed.tns --fill B:2').stderr

    def test_a_graph_stays_square_as_it_grows(self):
        Path("g.csv").write_text("from,to\n1,2\n")
        assert np.array_equal(printed(f"run {SPMV} -i A:g.csv --kind A:edges --base A:1 -i x:x.tns"), [2, 0, 0, 0])

    def test_a_full_file_is_dense(self):
        assert "format d\n" in output('run "y(j) = 2 * x(j)" -i x:x.tns')

    def test_a_plain_file_grows_to_the_size_that_others_fix(self):
        Path("short.tns").write_text("2 10\n")
        assert np.array_equal(printed(f"run {SPMV} -f x:d -i A:A.mtx -i x:short.tns"), [20, 0, 0])
        assert np.array_equal(printed('run "y(j) = 2 * x(j)" -f x:d -i x:short.tns -d j:4'), [0, 20, 0, 0])

    def test_a_column_serves_as_a_vector_and_paths_may_be_odd(self):
        scipy.io.mmwrite("a b:c.mtx", X[:, None])
        np.testing.assert_allclose(printed(f"run {SPMV} -i A:A.mtx -i 'x:a b:c.mtx'"), A @ X)

    def test_fill_values(self):
        expected = (np.where(A, A, np.inf) + X).min(axis=1)
        line = 'run "y(i) = min(j, A(i,j) + x(j))" --fill A:inf -i A:A.mtx -i x:x.tns'
        assert np.array_equal(printed(line), expected)

    def test_a_fill_value_that_nobody_named_is_written_out(self):
        output('run "B(i,j) = A(i,j) + 1" -i A:A.mtx -o B:B.mtx')
        assert np.array_equal(dense("B.mtx"), A + 1)

    def test_accumulation_happens_once_however_often_it_is_timed(self):
        assert np.array_equal(printed('run "y(j) += x(j)" -i y:x.tns -i x:x.tns --time 3'), 2 * X)

    def test_several_results(self):
        assert output('run "s = x(j); z(j) = x(j) / s" -i x:x.tns --results s -o z:z.tns').split()[-1] == "10.0"
        assert np.array_equal(dense("z.tns"), X / 10)

    def test_gradient(self):
        assert np.array_equal(printed('run "r = x(j) * x(j)" --vjp x -i x:x.tns -i dr:1.0'), 2 * X)

    def test_a_warning_is_one_plain_line(self):
        result = invoke('generate "r = exp(x(j) * z(j))"')
        assert result.exit_code == 0 and result.stderr.startswith("Warning: j is summed outside")


class TestGenerate:
    def test_prints_one_file_that_compiles(self):
        source = output(f"generate {SPMV} -f A:csr --name spmv")
        subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)
        assert source.count("Generated by tcgen") == 1

    def test_taco_s_flags_for_running_are_idle_without_inputs(self):
        result = invoke(f"-f=A:ds -time=10 {SPMV} -nthreads=4 -time")
        assert result.stdout == output(f"generate {SPMV} -f A:ds") and "-nthreads=4 has no effect" in result.stderr

    def test_writes_the_code_that_python_runs(self):
        output(f"generate {SPMV} -f A:csr --name spmv --dir 'new/a b'")
        kernel = tcgen.compile(SPMV.strip('"'), {"A": "csr"}, name="spmv")
        written = {path.name: path.read_text() for path in Path("new/a b").iterdir()}
        assert written.keys() == {"spmv.h", "spmv.c"}
        for name, text in ("spmv.h", kernel.header), ("spmv.c", kernel.source):
            assert set(text.splitlines()) - set(written[name].splitlines()) == {" * Generated by tcgen."}

    def test_an_expression_stays_inside_its_comment(self):
        source = output("generate 'y(i) = x(i) # */ int injected; /* ??/'")
        code = subprocess.run(["cc", "-std=c11", "-E", "-xc", "-"], input=source, text=True, capture_output=True).stdout
        assert "injected" in source and "int kernel(" in code and "injected" not in code

    def test_types_are_named_as_in_c(self):
        source = output(f"{SPMV} -f=A:ds -t=A:float -t=x:int --index-type A:long,ushort")
        assert all(word in source for word in ["A: float32", "x: int32", "int64_t *pos1", "uint16_t *crd1"])

    def test_replaces_its_own_files_but_not_the_user_s(self):
        output(f"generate {SPMV} --dir . --project")
        output(f"generate {SPMV} --dir . --project")
        Path("Makefile").write_text("mine:\n")
        result = invoke(f"generate {SPMV} --name other --dir . --project")
        assert result.exit_code and "Makefile" in result.stderr
        assert Path("Makefile").read_text() == "mine:\n" and not list(Path().glob("other*"))


def test_explain():
    kernel = tcgen.compile(SPMV.strip('"'), {"A": "csc"})
    assert output(f"explain {SPMV} -f A:csc").strip() == kernel.explain().strip()
    assert output(f"explain {SPMV} -f A:csc --graphviz").startswith("digraph")


def test_convert():
    output("convert A.mtx A.tns.gz")
    assert np.array_equal(dense("A.tns.gz"), A)
    Path("edges.tns").write_text("0 1 7\n")
    output("convert edges.tns edges.mtx --base 0 --shape 2,3 -t int")
    edges = scipy.io.mmread("edges.mtx")
    assert edges.toarray().tolist() == [[0, 7, 0], [0, 0, 0]] and edges.dtype.kind == "i"


def test_convert_keeps_large_integers():
    Path("a.tns").write_text(f"1 {2**62 + 1}\n")
    output("convert a.tns b.tns")
    assert Path("b.tns").read_text() == Path("a.tns").read_text()


@pytest.mark.parametrize("array", [X, A, np.arange(24.0).reshape(2, 3, 4) % 7 // 5, np.zeros((2, 2))])
def test_info_counts_the_bytes_that_each_format_would_take(array):
    tcgen.write("t.ttx", tcgen.asarray(array, "coo"))
    facts, sizes, *pattern = output("info t.ttx").split("\n\n")
    assert " x ".join(map(str, array.shape)) in facts and f"entries  {np.count_nonzero(array)}" in facts
    for name, size in map(str.split, sizes.splitlines()[1:]):
        assert int(size) == sum(part.nbytes for part in tcgen.asarray(array, name)._stored.arrays), name
    assert ("#" in "".join(pattern)) == (array.ndim > 1 and array.any())


def test_info_builds_nothing_of_the_full_size():
    Path("huge.tns").write_text(f"{10**12} {10**12} 1\n")
    assert f"{8 * 10**24:,}" in output("info huge.tns")


def test_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TCGEN_CACHE_DIR", str(tmp_path / "cache"))
    output('run "r = 271828 * x(j)" -i x:x.tns')
    assert "kernels  1\n" in output("cache") and str(tmp_path) in output("cache")
    assert "kernels  0\n" in output("cache --clear")


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help_has_examples(command):
    assert f"  tcgen {command}" in output(f"{command} --help").partition("Example")[2]


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ('generate "y(i) = A(i,j) *" --dir out', "^"),
        (f"generate {SPMV} -f Z:s --dir out", "'Z'"),
        (f"generate {SPMV} -f A", "TENSOR:FORMAT"),
        (f"generate {SPMV} -f A:xyz", "not a format"),
        (f"generate {SPMV} -f A:csr -f A:csc", "twice"),
        (f"generate {SPMV} -t A:quad", "quad"),
        (f"generate {SPMV} --fill A:big", "not a number"),
        (f"generate {SPMV} --index-type A:int64", "-f"),
        (f"generate {SPMV} -d q:3", "'q'"),
        (f"generate {SPMV} -d i:-3", "'-3'"),
        (f"generate {SPMV} --vjp z", "'z'"),
        (f"generate {SPMV} --project", "--dir"),
        (f"generate {SPMV} --dir A.mtx/out", "A.mtx"),
        (f"generate {SPMV} --name 'a b;' --dir out", "a b;"),
        *((f"generate {SPMV} --name {name} --dir out", name) for name in ["div", "time", "y0", "main", "math", "int"]),
        *((f"generate {SPMV} --name {name} --dir out --python", name) for name in ["lambda", "json", "numpy"]),
        ('generate "t(i) = x(i)" --name size --dir out', "size_t"),
        ('generate "y(i) = x(i-1)" --dir out --project', "subscript"),
        (f"generate {SPMV} -f A:csr --index-type A:int8 -d j:999 --dir out --project", "index types"),
        (f"run {SPMV} -i A:A.mtx", "-i x:FILE"),
        (f"run {SPMV} -i A:A.mtx -i x:x.tns -i z:x.tns", "'z'"),
        (f"run {SPMV} -i A:A.mtx -i x:missing.tns", "missing.tns"),
        (f"run {SPMV} -i A:x.tns -i x:x.tns", "order 1"),
        (f"run {SPMV} -i A:A.mtx -i x:x.tns -o y:y.txt", "y.txt"),
        (f"run {SPMV} -i A:A.mtx -i x:x.tns -o z:z.tns", "'z'"),
        (f"run {SPMV} -i A:A.mtx -i x:x.tns -d i:7", "7"),
        ('run "y(j) = A(i,j) * x(i)" -i A:A.mtx -i x:x.tns', "size 3"),
        ('run "y(j) = j"', "-d j:10"),
        ('run "y(j) = x(j); z(j) = 2 * x(j)" -i x:x.tns -o y:o.tns -o z:./o.tns', "both y and z"),
        ('run "r = x(j)" -i x:x.txt', "give --kind TENSOR:KIND as one of mtx"),
        ('run "r = x(j)" -i x:x.tns --kind z:tns', "'z'"),
        ("info A.mtx --kind matrix", "the kinds are mtx"),
        ("info A.mtx --name A", "is for the kinds"),
        ("convert A.mtx A.edges", "read only"),
        ("convert A.mtx A.csv", "A.csv"),
        ("convert A.mtx B.mtx --shape 1,x", "1,x"),
        ("info missing.mtx", "missing.mtx"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(line, word):
    result = invoke(line)
    assert result.exit_code and word in result.stderr and not result.stdout
    assert sorted(os.listdir()) == ["A.mtx", "x.tns"]


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    result = invoke(f"generate {SPMV} --dir out --python")
    assert result.exit_code and "no-such-cc" in result.stderr and not Path("out").exists()


def test_progress_shows_on_a_terminal_only():
    """The bar waits a second before it shows, so the child's clock runs fast."""
    script = (
        "import itertools, runpy, tqdm.std; tqdm.std.time = itertools.count(0, 5).__next__;"
        "runpy.run_module('tcgen', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, "convert", "A.mtx", "B.mtx"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        termios.tcsetwinsize(terminal, (24, 80))
        subprocess.run(command, stderr=stderr, check=True)
        os.set_blocking(screen, False)
        text = shown.read(4096)
    assert b"A.mtx: 100%" in text and b"B.mtx: 100%" in text
