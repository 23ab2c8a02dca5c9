"""Vector code is right at every width, and threads at every count. These kernels are built as users' are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen
from tests.checks import Case, as_bytes, dense, sparse

pytestmark = pytest.mark.usefixtures("real_flags")
WIDTHS = [*range(71), 100, 300]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "text, wanted",
    [
        ("Y(i,k) = A(i,j) * X(j,k)", lambda A, X: A @ X),
        ("Y(j,k) = A(i,j) * X(i,k)", lambda A, X: A.T @ X),
        ("Y(i,j) = A(i,j) * X(i,k) * X(j,k)", lambda A, X: A * (X @ X.T)),
        ("Y(i,k) = max(j, A(i,j) + X(j,k))", lambda A, X: (A[:, :, None] + X).max(1)),
    ],
    ids=["tile", "scatter", "inner product", "max"],
)
def test_every_width(text, wanted, dtype):
    kernel, A = tcgen.compile(text), sparse((13, 13), "csr", dtype, density=0.5).tensor()
    for width in WIDTHS:
        X = dense(13, width, dtype=dtype)
        assert_array_equal(np.asarray(kernel(A=A, X=X)), wanted(A.to_numpy(), X), strict=True, err_msg=str(width))


def test_a_tile_writes_nothing_beside_out():
    kernel, A = tcgen.compile("Y(i,k) += A(i,j) * X(j,k)"), sparse((3, 13), "csr").tensor()
    for width in WIDTHS:
        memory, X = np.full((5, width), 7.0), dense(13, width)
        kernel(A=A, X=X, out=memory[1:4])
        assert_array_equal(memory, 7 + np.pad(A.to_numpy() @ X, [(1, 1), (0, 0)]))


def test_a_vector_reduction_meets_nan_in_any_lane():
    kernel = tcgen.compile("low = min(i, x(i)); at = argmax(i, x(i))", outputs=["low", "at"])
    for at in range(70):
        assert_array_equal(kernel(x=np.where(np.arange(70) == at, np.nan, 1)), (np.nan, at))


def skewed(format):
    """A few rows hold most of the entries, and some hold none."""
    A = sparse((400, 400), format)
    A.stored = np.random.default_rng(0).random((400, 400)) < 30 / np.arange(1, 401)[:, None]
    A.stored[100:120] = A.stored[-3:] = False
    return A


@pytest.mark.parametrize(
    "text, format, result",
    [
        ("R(i) = A(i,j) * A(i,j)", "csr", "d"),
        ("R(j) = A(i,j)", "coo", "d"),
        ("R(j) = min(i, A(i,j))", "csr", "d"),
        ("R = A(i,j) * A(i,j)", "dcsr", ""),
        ("R(i,j) = A(i,j) - A(j,i)", "csr", "csr"),
        ("R(i,j) = A(j,i)", "dcsr", "dcsr"),
        ("R(i,j) = A(i,j) * (j < i)", "coo", "coo"),
    ],
)
def test_any_number_of_threads_gives_the_right_result_and_the_same_bits_each_time(text, format, result):
    case = Case(text, {"A": skewed(format)}, {"formats": {"R": result}}, threads=(1, 2, 3, 5, 8))
    case.check(kernel := tcgen.compile(text, **case.options))
    A = case.given()["A"]
    A.values = np.random.default_rng(1).standard_normal(A.nnz)
    assert len({as_bytes(kernel(A=A, threads=3)) for _ in range(10)}) == 1
    assert "cut into parts" in kernel.explain()


def test_a_sparse_product_on_any_number_of_threads():
    kernel, A = tcgen.compile("C(i,j) = A(i,k) * A(k,j)"), skewed("csr")
    numbers, stored = A.value().numbers, A.stored.astype(float)
    for threads in (1, 2, 3, 5, 64):
        C = kernel(A=A.tensor(), threads=threads)
        assert_array_equal(C.to_numpy(), numbers @ numbers)
        assert_array_equal(C.to_coo()[0], np.nonzero(stored @ stored))
