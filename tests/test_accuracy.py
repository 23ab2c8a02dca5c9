"""Long sums keep their digits, and no rewrite undoes the care with which a line was written."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tcgen

LONG = 300_000  # a running float32 sum of so many equal terms is wrong in the third digit
TERM = np.float32(290.7)


def tall(format):
    return tcgen.asarray(np.full((LONG, 3), TERM), format)


@pytest.mark.parametrize(
    "text, format, terms",
    [
        ("r = A(i,j)", "dense", 3 * LONG),
        ("r = A(i,j)", "coo", 3 * LONG),
        ("m(j) = A(i,j)", "dense", LONG),
        ("m(j) = A(i,j)", "csr", LONG),
        ("m(j) = A(i,j)", "csc", LONG),
        ("C(j,k) = A(i,j) * stored(A(i,k))", "csr", LONG),
        ("C(j,k) = A(i,j) * (A(i,k) > 0)", "dense", LONG),
    ],
)
def test_a_long_float32_sum_does_not_drift(text, format, terms):
    for threads in (1, 3):
        result = np.asarray(tcgen.evaluate(text, A=tall(format), threads=threads))
        assert result.dtype == np.float32
        assert_allclose(result, terms * float(TERM), rtol=5e-6)


@pytest.mark.parametrize("text", ["Y(j,k) = A(i,j) * X(i,k)", "Y(seg(i),k) = X(i,k)"])
def test_rows_that_are_scattered_in_float32_do_not_drift(text):
    seg = np.where(np.arange(LONG) % 3, 7, np.arange(LONG) % 5000)  # one row gets most terms, and the others few
    A, X = sp.csr_array((np.ones(LONG, np.float32), (np.arange(LONG), seg))), np.full((LONG, 9), TERM)
    X[4, 1], X[[4, 200_002], 2] = np.inf, [np.inf, -np.inf]
    kernel = tcgen.compile(text, order="i,j,k" if "A" in text else "i,k")
    for threads in (1, 3):
        result = kernel({"A": A} if "A" in text else {"seg": seg}, X=X, threads=threads)
        assert_allclose(result, A.T.astype(float) @ X.astype(float), rtol=5e-6)
    assert "handed on to double precision" in kernel.explain()


def test_a_long_complex64_sum_does_not_drift():
    assert_allclose(tcgen.evaluate("r = z(i)", z=np.full(LONG, TERM * 1j, np.complex64)), LONG * 1j * float(TERM), 5e-6)


def test_a_long_sum_in_register_tiles_does_not_drift():
    A, X = sp.csr_array(np.full((2, LONG), TERM)), np.ones((LONG, 20), np.float32)
    assert_allclose(tcgen.evaluate("Y(i,k) = A(i,j) * X(j,k)", A=A, X=X), LONG * float(TERM), rtol=5e-6)


def test_inf_in_a_long_sum_in_register_tiles_stays_inf():
    A, X = sp.csr_array(np.ones((2, 1000), np.float32)), np.ones((1000, 20), np.float32)
    X[3, 0], X[700, 1], X[[3, 700], 2] = np.inf, -np.inf, [np.inf, -np.inf]
    assert_array_equal(tcgen.evaluate("Y(i,k) = A(i,j) * X(j,k)", A=A, X=X)[0, :4], [np.inf, -np.inf, np.nan, 1000])


def test_a_wider_result_widens_the_sum():
    x = np.float32([1e8, 1, 1, 1])
    assert tcgen.compile("r = x(i) / 2", dtypes={"r": "float64"})(x=x) == 50_000_001.5
    assert tcgen.evaluate("r = x(i)", x=x, out=np.zeros(())) == 100_000_003
    assert tcgen.evaluate("r += x(i)", x=x, out=np.ones(())) == 100_000_004


@pytest.mark.parametrize("size", [1e20, 1e-25])
@pytest.mark.parametrize(
    "text",
    [
        "m = max(i, abs(x(i))); u(i) = x(i) / m; r = m * sqrt(sum(i, u(i) * u(i)))",
        "m = max(i, abs(x(i))); s = 1 / m; r = m * sqrt(sum(i, (s * x(i)) * (s * x(i))))",
    ],
)
def test_a_scale_stays_where_it_keeps_a_sum_in_range(text, size):
    assert_allclose(tcgen.evaluate(text, x=np.full(100, size, np.float32)), 10 * size, rtol=1e-5)


def test_rows_that_were_scaled_give_their_cosines():
    X = np.float32([[3e30, 4e30], [4e-30, 3e-30]])
    text = "U(i,k) = X(i,k) / n(i); C(i,j) = U(i,k) * U(j,k)"
    assert_allclose(tcgen.evaluate(text, X=X, n=np.float32([5e30, 5e-30])), [[1, 0.96], [0.96, 1]], rtol=1e-6)


@pytest.mark.parametrize("format, fill", [("dense", 0), ("csr", 0), ("csc", 0), ("csr", 2)])
def test_a_product_is_taken_in_order(format, fill):
    A = tcgen.Tensor.from_numpy(np.tile(np.float32([2, 0.5]), (3, 20_000)), format, fill)
    assert_array_equal(tcgen.evaluate("y(i) = prod(j, A(i,j))", A=A, threads=3), [1, 1, 1])


@pytest.fixture(scope="module")
def rough():
    """A matrix with many gaps, one full column far from zero, and one entry that dwarfs its row."""
    rng = np.random.default_rng(0)
    X = rng.random((600, 500)) * (rng.random((600, 500)) < 0.01)
    X[:, 7], X[5, 9] = 1e12 + rng.integers(-8, 8, 600), 1e17
    centre = X.mean(0)
    centre[7], centre[9] = 1e12, 0.5
    return X, centre, rng.standard_normal(600), rng.standard_normal(500)


@pytest.mark.parametrize(
    "text, written",
    [
        ("y(j) = (X(i,j) - m(j)) * u(i)", lambda X, m, u, v: (X - m).T * u),
        ("y(i) = (X(i,j) - m(j)) * v(j)", lambda X, m, u, v: (X - m) * v),
        ("y(i) = (X(i,j) - m(j) - u(i)) * v(j)", lambda X, m, u, v: (X - m - u[:, None]) * v),
        ("y(i) = exp(-X(i,j)) * m(j)", lambda X, m, u, v: np.exp(-X) * m),
        ("y(j) = (X(i,j) - m(j)) * (X(i,7) - m(7))", lambda X, m, u, v: (X - m).T * (X[:, 7] - m[7])),
    ],
)
def test_a_sum_that_skips_its_gaps_is_as_exact_as_its_terms(rough, text, written):
    X, m, u, v = rough
    operands = {"X": sp.csr_array(X), "m": m, "u": u, "v": v}
    result = tcgen.evaluate(text, {name: x for name, x in operands.items() if f"{name}(" in text})
    terms = written(X, m, u, v)
    assert (abs(result - terms.sum(1)) <= 1e-12 * abs(terms).sum(1)).all()


@pytest.mark.parametrize("format", ["dense", "csr"])
def test_distances_between_sparse_rows_keep_the_digits_of_rows_that_nearly_agree(format):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 2000)) * (rng.random((300, 2000)) < 0.01)
    X[1], X[[5, 6]], X[9, 3] = X[0] * (1 + 1e-9), 0, np.inf
    kernel = tcgen.compile("C(a,b) = (X(a,j) - X(b,j)) ** 2", {"C": format})
    result = kernel(X=sp.csr_array(X))
    with np.errstate(invalid="ignore"):
        assert_allclose(np.asarray(result), [np.square(row - X).sum(1) for row in X], rtol=1e-13)
    assert "fallback" in kernel.explain()
    assert format == "dense" or result.nnz == 300**2 - 4  # two empty rows have no terms


def test_a_centred_covariance_keeps_the_digits_of_a_column_far_from_zero(rough):
    X, m, *_ = rough
    C = tcgen.evaluate("C(j,k) = (X(i,j) - m(j)) * (X(i,k) - m(k))", X=sp.csr_array(X), m=m)
    assert (abs(C - (X - m).T @ (X - m)) <= 1e-11 * abs(X - m).T @ abs(X - m)).all()


def test_inf_and_nan_reach_only_the_rows_whose_terms_have_them(rough):
    A, x = rough[0] != 0, rough[3].copy()
    x[[3, 7]] = np.inf, np.nan
    result = tcgen.evaluate("y(i) = sum(j, where(stored(A(i,j)), 0, x(j)))", A=sp.csr_array(A), x=x)
    assert_allclose(result, np.where(A, 0, x).sum(1))
    assert 0 < np.isfinite(result).sum() < len(result)


@pytest.mark.parametrize("error", [1.0, 1e-8])
def test_the_error_of_a_fit_is_right_however_close_it_is(error):
    rng = np.random.default_rng(0)
    U, V = (rng.random((700, 2)) * (rng.random((700, 1)) < 0.05) for _ in range(2))
    X = U @ V.T * (1 + error)
    result = tcgen.evaluate("r = (X(i,j) - sum(k, U(i,k) * V(j,k))) ** 2", X=sp.csr_array(X), U=U, V=V)
    assert_allclose(result, ((X - U @ V.T) ** 2).sum(), rtol=1e-6)


@pytest.mark.parametrize("format", ["dense", "csr", "csc"])
def test_the_mean_of_a_column_that_is_all_missing_is_nan(format):
    A = tcgen.Tensor.from_numpy(np.array([[1, np.nan], [3, np.nan]]), format, fill_value=np.nan)
    text = "K(i,j) = where(isnan(A(i,j)), 0, A(i,j)); t(j) = K(i,j); m(j) = t(j) / sum(i, logical_not(isnan(A(i,j))))"
    assert_array_equal(np.asarray(tcgen.evaluate(text, A=A)), [2, np.nan])
