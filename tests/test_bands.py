"""Stages that take turns, a few rows at a time, so that temporaries stay in the cache."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import softmax

import tcgen

TAKES_TURNS, WINDOW = "takes turns with the stage before it", "only the rows at hand"


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    """Some rows then outgrow it."""
    monkeypatch.setenv("TCGEN_CFLAGS", "-O0 -DTCGEN_L1_BYTES=2048")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [(701, 53), (40, 5000)])
def test_a_softmax_keeps_only_a_few_rows_of_its_powers(shape, threads):
    kernel = tcgen.compile("m(i) = max(j, X(i,j)); E(i,j) = exp(X(i,j) - m(i)); Y(i,j) = E(i,j) / sum(k, E(i,k))")
    X = np.random.default_rng(0).standard_normal(shape)
    assert_allclose(kernel(X=X, threads=threads), softmax(X, 1), rtol=1e-13)
    assert TAKES_TURNS in kernel.explain() and WINDOW in kernel.explain()


@pytest.mark.parametrize("threads", [1, 3])
def test_sparse_rows_of_any_length_take_turns(threads):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 600)) * (rng.random((3000, 600)) < np.where(np.arange(3000) % 997, 0.03, 0.9)[:, None])
    X[7] = 0
    kernel = tcgen.compile("E(i,j) = stored(A(i,j)) * exp(A(i,j)); Y(i,j) = E(i,j) / sum(k, E(i,k))")
    E = np.exp(X) * (X != 0)
    assert_allclose(kernel(A=sp.csr_array(X), threads=threads).to_numpy(), E / E.sum(1, keepdims=True).clip(1), 1e-13)
    assert WINDOW in kernel.explain()


def test_a_result_that_a_later_stage_reads_is_whole():
    kernel = tcgen.compile("E(i,j) = exp(X(i,j)); s(i) = E(i,j)", outputs=["E", "s"])
    X = np.random.default_rng(0).random((900, 40))
    E, s = kernel(X=X)
    assert_allclose(E, np.exp(X), 1e-14), assert_allclose(s, np.exp(X).sum(1), 1e-14)
    assert TAKES_TURNS in kernel.explain() and WINDOW not in kernel.explain()


def test_an_update_in_place_waits_for_all_that_read_its_other_rows():
    rng = np.random.default_rng(0)
    A, H = sp.random_array((3000, 3000), density=0.002, format="csr", rng=rng), rng.random((3000, 24))
    E = np.exp(A @ H)
    expected = H + E / E.sum(1, keepdims=True)
    tcgen.evaluate("E(i,k) = exp(sum(j, A(i,j) * H(j,k))); H(i,k) += E(i,k) / sum(l, E(i,l))", A=A, out=H)
    assert_allclose(H, expected, rtol=1e-13)
