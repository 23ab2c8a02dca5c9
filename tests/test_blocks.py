"""Dense stages that run in blocks: packed products with what follows them, and transpositions."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.notation.profile import Profile
from tests.checks import numbers


def operands_of(dtype="float64", **shapes):
    rng = np.random.default_rng(0)
    return {name: numbers(rng, shape, dtype) for name, shape in shapes.items()}


def blocked(text, operands, **options):
    """The result, from a plan that has blocks. The values are exact, so threads change nothing."""
    kernel = tcgen.compile(text, dtypes={name: x.dtype for name, x in operands.items()}, **options)
    results = [kernel(**operands, threads=threads) for threads in (1, 2, 5)]
    assert "in blocks that fit the caches" in kernel.explain()
    for other in results[1:]:
        assert_allclose(other, results[0], rtol=1e-13)
    return results[0]


@pytest.fixture(autouse=True)
def small_caches(monkeypatch):
    """Modest operands then have many blocks, chunks and layers."""
    monkeypatch.setenv("TCGEN_CFLAGS", "-O0 -DTCGEN_L1_BYTES=2048 -DTCGEN_L2_BYTES=16384")


SIZES = {"a": 3, "b": 4, "c": 5, "i": 131, "j": 77, "k": 93, "l": 19, "m": 1501}


@pytest.mark.parametrize(
    "subscripts, dtype",
    [
        ("ik,kj->ij", "float64"),
        ("ki,jk->ij", "float32"),
        ("ik,jk->ji", "complex128"),
        ("ki,kj->ij", "complex64"),
        ("ik,kj->ij", "int64"),
        ("ml,mj->lj", "float32"),  # threads share the depth
        ("aibk,akj->abij", "float64"),
        ("ailc,cjbl->aibj", "float64"),
        ("ilk,lj,kj->ij", "float64"),
    ],
)
def test_a_contraction_in_any_order_equals_einsum(subscripts, dtype):
    *inputs, output = subscripts.replace("->", ",").split(",")
    operands = operands_of(dtype, **{name: [SIZES[i] for i in one] for name, one in zip("ABC", inputs)})
    factors = (f"{name}({','.join(one)})" for name, one in zip(operands, inputs))
    result = blocked(f"Y({','.join(output)}) = {' * '.join(factors)}", operands)
    assert_array_equal(result, np.einsum(subscripts, *operands.values()), strict=True)


def test_a_few_rows_times_a_wide_matrix_go_in_thin_layers(monkeypatch):
    monkeypatch.setenv("TCGEN_CFLAGS", "-O0")  # small caches would make the layers thinner still
    operands = operands_of(A=(11, 301), B=(301, 1501))
    assert_array_equal(blocked("Y(i,j) = A(i,k) * B(k,j)", operands), operands["A"] @ operands["B"])


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Y(i,j) = maximum(sum(k, A(i,k) * B(j,k)) + b(j), 0)", lambda A, B, b: np.maximum(A @ B.T + b, 0)),
        ("Y(i,j) = abs(A(i,k)) * (B(j,k) - b(j)) * i", lambda A, B, b: abs(A) @ (B.T - b) * np.arange(131)[:, None]),
        ("Y(i,j) = min(k, A(i,k) + B(j,k)) * b(j)", lambda A, B, b: (A[:, None] + B).min(2) * b),
        (
            "y(i) = argmin(j, sum(k, (A(i,k) - B(j,k)) ** 2) + b(j))",
            lambda A, B, b: (((A[:, None] - B) ** 2).sum(2) + b).argmin(1),
        ),
        ("Y(i,j) = (j <= i) * A(i,k) * B(j,k) * b(j)", lambda A, B, b: np.tril(A @ B.T * b)),
        ("y(j) = sum(i, l, abs(sum(k, A(i,k) * B(j,k))) * b(l))", lambda A, B, b: abs(A @ B.T).sum(0) * b.sum()),
    ],
)
def test_what_comes_before_and_after_a_product_runs_in_its_blocks(text, expected):
    operands = operands_of(A=(131, 93), B=(277, 93), b=277)
    assert_array_equal(blocked(text, operands), expected(**operands))


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_an_operand_across_the_target_is_transposed_in_blocks(dtype):
    operands = operands_of(dtype, A=(2, 301, 275), B=(2, 275, 301))
    result = blocked("C(b,i,j) = A(b,i,j) - B(b,j,i)", operands)
    assert_array_equal(result, operands["A"] - operands["B"].swapaxes(1, 2), strict=True)


def test_an_empty_row_stays_zero_through_a_dense_product_with_inf():
    rng = np.random.default_rng(0)
    A, X, W = (
        sp.random_array((4000, 4000), density=5e-4, format="csr", rng=rng),
        rng.random((4000, 8)),
        np.ones((8, 200)),
    )
    W[0, 0] = np.inf
    kernel = tcgen.compile("Y(i,l) = A(i,j) * X(j,k) * W(k,l)")
    assert_array_equal(kernel(A=A, X=X, W=W)[:, 0], np.where(np.diff(A.indptr), np.inf, 0))
    assert "in blocks that fit the caches" in kernel.explain()


@pytest.mark.parametrize("name, dtype", [("argmin", "float64"), ("argmax", "float32")])
def test_a_search_in_vectors_finds_the_first_best_value_or_nan(name, dtype):
    X = operands_of(dtype, X=(500, 45))["X"]
    X[0, [44, 20]], X[1], X[2], X[3, 44], X[4, 44] = np.nan, np.inf, -np.inf, 9, -9
    kernel = tcgen.compile(f"y(i) = {name}(j, X(i,j))")
    assert_array_equal(kernel(X=X), getattr(X, name)(1), strict=True)
    assert kernel.explain().count("in vectors") == 2
    assert_array_equal(kernel(X=X[:3, :0]), [-1, -1, -1])


@pytest.mark.parametrize("rows, columns, depth", [(0, 5, 40_000), (40_000, 0, 3), (40_000, 7, 0), (1, 1, 40_000)])
def test_a_kernel_in_blocks_takes_sizes_that_it_was_not_planned_for(monkeypatch, rows, columns, depth):
    monkeypatch.setattr("tcgen.calls.caller.profile_of", lambda *_: Profile())  # as standalone C is planned
    operands = operands_of(A=(rows, depth), B=(depth, columns))
    assert_array_equal(blocked("C(i,j) = A(i,k) * B(k,j)", operands), operands["A"] @ operands["B"])


def test_small_operands_do_not_wait_for_the_code_of_blocks():
    kernel, operands = tcgen.compile("C(i,j) = A(i,k) * B(k,j)"), operands_of(A=(30, 40), B=(40, 50))
    assert_array_equal(kernel(**operands), operands["A"] @ operands["B"])
    assert "in blocks that fit the caches" not in kernel.explain()
