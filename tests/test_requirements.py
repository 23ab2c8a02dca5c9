"""A value that an expression cannot take is an error that names it, and nothing is written."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen

BASE = np.array([1, -1, 3, 2])


def test_a_negative_power_in_an_array_is_named_and_out_stays_as_it_was():
    kernel, exponents, out = tcgen.compile("y(i) = a(i) ** b(i)"), np.array([3, 3, 0, 5]), np.zeros(4, int)
    for _ in range(2):  # a repeated call takes a shorter way
        assert_array_equal(kernel(a=BASE, b=exponents), BASE**exponents)
        kernel(a=BASE, b=exponents, out=out)
    before = out.copy()
    exponents[:] = 2, 2, 2, -(2**63)
    for target in (None, out):
        with pytest.raises(tcgen.Error, match=rf"negative integer power.*b\(i\) is {-(2**63)}"):
            kernel(a=BASE, b=exponents, out=target)
    assert_array_equal(out, before)


@pytest.mark.parametrize(
    "text, b",
    [
        ("y(i) = a(i) ** -7", None),
        ("y(i) = a(i) ** b", -7),
        ("y(i) = a(i) ** (i - 7)", None),
        ("y(i) = sum(j, a(j) ** b(i,j))", tcgen.Tensor.from_numpy(np.eye(4, dtype=int) * 8 - 7, "csr", fill_value=-7)),
        ("e(i) = sum(j, b(i,j)); y(i) = a(i) ** 3 + a(i) ** e(i)", tcgen.asarray(np.diag([1, 0, -7, 2]), "csc")),
    ],
)
def test_a_negative_power_is_found_wherever_it_comes_from(text, b):
    with pytest.raises(tcgen.Error, match=r"negative integer power.* is -7"):
        tcgen.evaluate(text, {"a": BASE} if b is None else {"a": BASE, "b": b})


def test_a_result_that_is_also_an_exponent_is_written_only_after_the_check():
    kernel, outs = tcgen.compile("e(i) += b(i); y(i) = a(i) ** e(i)", outputs=["e", "y"]), np.ones((2, 4), int)
    kernel(a=BASE, b=np.ones(4, int), out=tuple(outs))
    assert_array_equal(outs, [[2] * 4, BASE**2])
    with pytest.raises(tcgen.Error, match="is -1"):
        kernel(a=BASE, b=np.array([1, 1, 1, -3]), out=tuple(outs))
    assert_array_equal(outs, [[2] * 4, BASE**2])


def test_a_sparse_result_that_is_also_an_exponent_keeps_its_pattern():
    B = tcgen.Tensor.from_coo([[0, 2], [1, 3]], [0, 3], (4, 4), "csr")
    E, y = tcgen.compile("E(i,j) = 2 * B(i,j); y(i) = sum(j, a(j) ** E(i,j))", outputs=["E", "y"])(B=B, a=BASE)
    assert (E.values.tolist(), y.tolist()) == ([0, 6], (BASE ** (2 * B.to_numpy())).sum(1).tolist())


def test_an_exponent_that_cannot_be_negative_is_not_checked():
    def is_checked(dtype):
        return "BAD_VALUE" in tcgen.compile("y(i) = a(i) ** b(i) + a(i) ** i", dtypes={"a": "int32", "b": dtype}).source

    assert [is_checked(dtype) for dtype in ("int8", "uint8", "bool", "float32")] == [True, False, False, False]


def test_standalone_c_gives_a_status_and_a_built_module_an_error(tmp_path, monkeypatch):
    arguments = ["y(i) = a(i) ** b(i)", "-t", "a:int64", "-t", "b:int64", "-f", "b:s", "--name", "raised"]
    command = [sys.executable, "-m", "tcgen", "generate", *arguments, "--dir", tmp_path, "--project", "--python"]
    subprocess.run(command, check=True)
    subprocess.run(["make", "-s", "-C", tmp_path, "test"], check=True)  # its signed trials expect the status
    monkeypatch.syspath_prepend(tmp_path)
    raised = importlib.import_module("raised").raised
    assert_array_equal(raised(a=BASE, b=tcgen.asarray([0, 3, 0, 2], "s")), [1, -1, 1, 4])
    with pytest.raises(tcgen.Error, match="is -2"):
        raised(a=BASE, b=tcgen.asarray([0, 3, 0, -2], "s"))
