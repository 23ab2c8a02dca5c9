"""Vector code is right at every width, and threads at every count. These kernels are built as users' are."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen
from tests.checks import Case, Sparse, as_bytes, dense, sparse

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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_reduction_of_a_dense_row_at_every_width(dtype):
    kernel = tcgen.compile("s = x(i); p = prod(i, x(i)); low = min(i, x(i) * i)", outputs=["s", "p", "low"])
    plain = tcgen.compile("high = max(i, x(i))")
    for width in WIDTHS[1:]:
        x = np.random.default_rng(width).choice([-2, -1, 0.5, 1], width).astype(dtype)
        assert kernel(x=x) == (x.sum(), x.prod(), (x * np.arange(width)).min())
        assert plain(x=x) == x.max()


@pytest.mark.parametrize("rows", [40, 20_000], ids=["ends one by one", "masked ends"])
@pytest.mark.parametrize(
    "stored, gathered", [("float64",) * 2, ("float32",) * 2, ("int8", "float32"), ("float64", "float32")]
)
def test_a_reduction_along_a_fiber_takes_nothing_from_the_next(rows, stored, gathered):
    """Some columns are infinite or NaN, which would spoil a row that looked at them and multiplied by zero."""
    rng = np.random.default_rng(0)
    is_stored = rng.random((rows, 50)) < rng.random((rows, 1)) ** 2
    numbers, x = rng.choice([-2, -1, 1], (rows, 50)).astype(stored), rng.choice([-2, 0.5, 1], 50).astype(gathered)
    x[[7, 31]] = np.inf, np.nan
    A = Sparse(numbers, is_stored, tcgen.Format("ds")).tensor()
    kernel = tcgen.compile("s(i) = A(i,j) * x(j); t(i) = A(i,j) * A(i,j) * y(j + 2)", outputs=["s", "t"])
    y = np.r_[1, 1, np.nan_to_num(x, posinf=3)].astype(gathered)
    with np.errstate(invalid="ignore"):
        wanted = np.sum(numbers * x, 1, where=is_stored), np.sum(numbers**2 * y[2:], 1, where=is_stored)
    for result, right in zip(kernel(A=A, x=x, y=y), wanted):
        assert_array_equal(result, right, strict=True)


def test_explain_tells_vectors_from_unrolling():
    assert "walks A[i,j], gathered into vectors" in tcgen.compile("y(i) = A(i,j) * x(j)", {"A": "csr"}).explain()
    assert "walks A[i,j], 8 steps at once" in tcgen.compile("y(j) = A(i,j) * x(i)", {"A": "csr"}).explain()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("reducer, gap", [("min", np.inf), ("max", -np.inf), ("prod", 1)])
def test_masked_lanes_count_for_nothing_in_any_reduction(reducer, gap, dtype):
    rng = np.random.default_rng(0)
    is_stored = rng.random((20_000, 50)) < rng.random((20_000, 1)) ** 2
    numbers = rng.choice([-2, -1, 0.5, 1, np.nan], is_stored.shape, p=[0.05, 0.3, 0.05, 0.59, 0.01]).astype(dtype)
    A = Sparse(numbers, is_stored, tcgen.Format("ds"), gap).tensor()
    wanted = getattr(np, reducer)(numbers, 1, where=is_stored, initial=gap)
    assert_array_equal(tcgen.compile(f"y(i) = {reducer}(j, A(i,j))")(A=A), wanted, strict=True)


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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dense_rows_that_share_their_loads_at_every_height(dtype):
    kernel = tcgen.compile("C(i,j) = A(i,k) * B(k,j); G(k,l) = A(i,k) * A(i,l)", outputs=["C", "G"])
    for height, width in zip(itertools.cycle(range(11)), WIDTHS):
        A, B = dense(height, width % 19, dtype=dtype), dense(width % 19, width, dtype=dtype)
        for result, wanted in zip(kernel(A=A, B=B), (A @ B, A.T @ A)):
            assert_array_equal(result, wanted, strict=True)


def test_any_and_all_find_one_element_wherever_it_is():
    kernel = tcgen.compile("some = any(i, x(i) > 0); every = all(i, x(i) <= 0)", outputs=["some", "every"])
    for at in (0, 1, 255, 256, 257, 511, 599, 600):
        assert kernel(x=1.0 * (np.arange(600) == at)) == (at < 600, at == 600)


@pytest.mark.parametrize("format", ["ddd", "dss", "sss", "ssd", "dds"])
def test_loops_that_run_through_whole_arrays(format):
    operand = sparse((9, 7, 11), format)
    operand.stored[[0, 4, 8]] = False
    text = "r = A(i,j,k) * A(i,j,k); y(k) = A(i,j,k); B(i,j,k) = 3 * A(i,j,k); top = max(i, j, k, A(i,j,k))"
    Case(text, {"A": operand}, {"outputs": ["r", "y", "B", "top"]}).check()


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_operands_whose_patterns_agree_wholly_or_at_first(format):
    A, B, D = (sparse((30, 30), format, seed=seed) for seed in range(3))
    agreeing = np.arange(30) <= np.arange(30)[:, None]
    B.stored, D.stored = (np.where(agreeing, A.stored, other.stored) for other in (B, D))
    text = "S(i,j) = A(i,j) - B(i,j) + D(i,j); P(i,j) = A(i,j) * B(i,j)"
    Case(text, {"A": A, "B": B, "D": D}, {"outputs": ["S", "P"]}).check()
