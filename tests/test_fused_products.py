"""A product that a sum accumulates is fused with the addition, where the machine can. No other product is."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen

pytestmark = pytest.mark.usefixtures("real_flags")
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]


def machine_fuses(compiler):
    macros = subprocess.run([compiler, "-march=native", "-dM", "-E", "-"], input="", capture_output=True, text=True)
    return "__FMA__" in macros.stdout or "__ARM_FEATURE_FMA" in macros.stdout


@pytest.mark.parametrize("compiler, dtype", list(zip(COMPILERS, ["float32", "float64"])))
def test_only_the_products_of_a_sum_are_fused(compiler, dtype, monkeypatch):
    """The square of 1 + eps loses eps ** 2 when it is rounded. The three terms of each sum meet in one accumulator."""
    monkeypatch.setenv("CC", compiler)
    kernel = tcgen.compile("Y(i,k) = sum(j, A(i,j) * X(j,k)) + (u(k) * u(k) - w(k))")
    eps = np.finfo(dtype).eps
    A = tcgen.asarray(np.array([[-1, 1, 1 + eps]], dtype), "csr")
    for width in (1, 2, 3, 5, 9, 17, 40, 70, 130):
        u, w = np.full(width, 1 + eps, dtype), np.full(width, 1 + 2 * eps, dtype)
        wanted = np.full((1, width), eps**2 if machine_fuses(compiler) else 0, dtype)
        assert_array_equal(kernel(A=A, X=np.stack([w, 0 * w, u]), u=u, w=w), wanted, strict=True)


def test_passes_that_count_and_fill_prune_the_same_entries():
    """The terms cancel but for their rounding, so whether a sum is zero hangs on every bit."""
    rng = np.random.default_rng(0)
    kernel = tcgen.compile("C(i,j) = M(i,j) * U(i,k) * V(j,k)", {"C": "csr"}, prune=True)
    plain = tcgen.compile("C(i,j) = M(i,j) * U(i,k) * V(j,k)", {"C": "csr"})
    M = tcgen.asarray(np.ones((30, 30)), "csr")
    for half in (1, 3, 8, 21):
        U, V = rng.integers(1, 4, (2, 30, half)) / [[[1]], [[10]]]
        operands = {"M": M, "U": np.c_[U, -U], "V": np.c_[V, V]}
        pruned = kernel(**operands)
        assert pruned.values.all()
        assert_array_equal(pruned.to_numpy(), plain(**operands).to_numpy())
