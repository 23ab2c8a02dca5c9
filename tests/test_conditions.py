"""Conditions on indices: where they hold, what they mask, and that they limit their loops."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tests.checks import check, dense, sparse

N = 9
I, J = np.indices((N, N))  # noqa: E741
rng = np.random.default_rng(0)
M, x, ends = rng.random((N, N)) * (rng.random((N, N)) < 0.5), rng.random(N), rng.integers(-3, 12, N)


@pytest.mark.parametrize(
    "condition",
    [
        "(i == 2 * j + 1)",
        "(3 * j < 2 * i - 4) * (j != 1)",
        "(abs(i - 2 * j) <= w)",
        "(j < minimum(i, 6)) * (-j <= w - i)",
        "(i // 4 == j // 4)",
        "(j >= ends[i]) | (i + j == 4)",
        "(j ** 2 < i)",
    ],
)
@pytest.mark.parametrize("format", ["dense", "csr"])
def test_a_sum_takes_the_places_where_a_condition_holds(condition, format):
    known = {"i": I, "j": J, "w": 2, "ends": ends, "minimum": np.minimum}
    operands = {name: known[name] for name in ("w", "ends") if name in condition}
    text = f"y(i) = ({condition}) * A(i,j) * x(j) + sum(j, where({condition}, x(j), 0))"
    expected = (eval(condition, known) * (M + 1)) @ x
    assert_allclose(tcgen.evaluate(text, A=tcgen.asarray(M, format), x=x, **operands), expected)


def test_a_limit_from_the_data_may_be_any_integer():
    for w, expected in (2**63 - 1, x.sum()), (-(2**63), 0):
        assert_allclose(tcgen.evaluate("y(i) = (abs(i - j) <= w) * x(j)", x=x, w=w, sizes={"i": 3}), [expected] * 3)


def test_a_false_condition_masks_inf_and_nan():
    X = np.where(J < I, M, np.nan)
    assert_array_equal(tcgen.evaluate("L(i,j) = (j < i) * X(i,j)", X=X), np.tril(X, -1))
    assert_array_equal(tcgen.evaluate("L(i,j) = (j < i) * X(i,j)", X=sp.csr_array(X)).to_numpy(), np.tril(X, -1))


def test_a_sparse_factor_keeps_its_pattern_unless_it_is_pruned():
    A, text = sp.csr_array(M), "L(i,j) = (j < i) * A(i,j)"
    assert tcgen.evaluate(text, A=A).nnz == A.nnz
    assert tcgen.compile(text, prune=True)(A=A).nnz == np.count_nonzero(np.tril(M, -1))


def test_a_band_and_a_shifted_diagonal_cost_only_their_entries():
    n = 300_000
    u, A = np.arange(n) % 7.0, sp.eye_array(n, k=5, format="csr")
    C = tcgen.compile("C(i,j) = (j >= i - 1) * (j <= i) * u(j) + A(i,j) + 2 * (i == j)", {"C": "csr"})(u=u, A=A)
    assert C.nnz == 3 * n - 6
    assert abs(C.to_scipy() - (sp.diags_array([u[:-1], u + 2], offsets=[-1, 0]) + A)).max() == 0


@pytest.mark.parametrize("condition", ["i == j", "abs(i - j) <= 2", "j >= 2*i", "j == p(i)"])
def test_a_fiber_is_walked_around_the_range_that_it_is_added_to(condition):
    operands = {"A": sparse((9, 12), "csr"), "x": dense(12)} | ({"p": np.arange(9) * 3 - 5} if "p" in condition else {})
    check(f"C(i,j) = A(i,j) + ({condition}) * x(j)", formats={"C": "csr"}, **operands)
    check(f"y(i) = max(j, (j > 1) * (A(i,j) + ({condition}) * x(j)))", **operands)
    assert "leaps" not in tcgen.compile(f"C(i,j) = A(i,j) + ({condition})", {"A": "csr", "C": "csr"}).explain()
