"""What only large operands reach: widths that are compiled in, prefetching, and sorting in two passes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import tcgen
from tests.checks import dense

pytestmark = pytest.mark.usefixtures("real_flags")


def scattered(shape, count, format="csr", dtype="float64"):
    """The tensor, and its entries. A few columns have many of them."""
    rng = np.random.default_rng(0)
    coords = [rng.integers(size, size=count) for size in shape]
    coords[-1][: count // 4] = coords[-1][: count // 4] % 3 * (shape[-1] // 3)
    coords = np.unravel_index(np.unique(np.ravel_multi_index(coords, shape)), shape)
    values = dense(len(coords[0]), dtype=dtype)
    return tcgen.Tensor.from_coo(coords, values, shape, format), *coords, values


def summed(rows, terms, size):
    total = np.zeros((size, *terms.shape[1:]), terms.dtype)
    np.add.at(total, rows, terms)
    return total


@pytest.mark.parametrize("width, dtype", [(3, "float32"), (4, "float32"), (7, "float64"), (32, "float32")])
def test_a_narrow_width_is_compiled_in(width, dtype):
    n = 50_000
    A, i, j, a = scattered((n, n), 20_000, dtype=dtype)
    X, a = dense(n, width, dtype=dtype), a[:, None]
    kernel = tcgen.compile(
        "Y(i,k) = A(i,j) * X(j,k); Z(j,k) = A(i,j) * X(i,k); W(i,l) = A(i,j) * X(i,k) * X(j,k) * X(j,l)",
        outputs=["Y", "Z", "W"],
    )
    Y, Z, W = kernel(A=A, X=X)
    assert f"the size of k is compiled in, as {width}" in kernel.explain()
    assert_array_equal(Y, summed(i, a * X[j], n), strict=True)
    assert_array_equal(Z, summed(j, a * X[i], n), strict=True)
    assert_array_equal(W, summed(i, a * (X[i] * X[j]).sum(1, keepdims=True) * X[j], n), strict=True)


def test_other_widths_and_small_or_dense_operands_share_one_kernel():
    A, i, j, a = scattered((5000, 5000), 1000)
    kernel = tcgen.compile("Y(i,k) = A(i,j) * X(j,k)")
    for width, is_fixed in [(16, True), (17, False), (4, False), (32, True)]:
        X = dense(5000, width)
        assert_array_equal(kernel(A=A, X=X), summed(i, a[:, None] * X[j], 5000))
        assert (f"compiled in, as {width}" in kernel.explain()) == is_fixed
    kernel(A=dense(2, 5000), X=X)
    assert "compiled in" not in kernel.explain()
    with pytest.raises(tcgen.Error, match="j has size"):
        kernel(A=A, X=X[1:])


@pytest.mark.parametrize(
    "columns, dtype, format",
    [
        (20_011, "float64", "csr"),
        (5_000_000, "complex64", tcgen.Format("csr", "uint64", "uint16")),
    ],
)
def test_a_transpose_of_scattered_entries(columns, dtype, format):
    A, i, j, a = scattered((3000, columns), 400_000, dtype=dtype)
    kernel, order = tcgen.compile("C(j,i) = A(i,j)", {"C": format}), np.lexsort((i, j))
    for threads in (1, 3):
        C = kernel(A=A, threads=threads)
        assert_array_equal(C.positions(1), np.searchsorted(j[order], np.arange(columns + 1)))
        assert_array_equal(C.coordinates(1), i[order])
        assert_array_equal(C.values, a[order], strict=True)


def test_a_transpose_into_two_dense_levels():
    B, i, j, k, b = scattered((3000, 30, 1000), 400_000, "csf")
    coords, values = tcgen.compile("C(j,k,i) = B(i,j,k)", {"C": "dds"})(B=B).to_coo()
    order = np.lexsort((i, k, j))
    assert_array_equal(coords, np.array([j, k, i])[:, order])
    assert_array_equal(values, b[order])


def test_a_product_that_prefetches_fibers_up_to_the_last_entry():
    A, i, j, a = scattered((200_000, 200_000), 300_000)
    x, C = dense(200_000), tcgen.evaluate("C(i,j) = A(i,k) * A(k,j)", A=A)
    (rows, columns), values = C.to_coo()
    assert_array_equal(summed(rows, values * x[columns], len(x)), summed(i, a * summed(i, a * x[j], len(x))[j], len(x)))


@pytest.mark.parametrize("format", ["dia", "bsr3x3"])
def test_blocks_and_diagonals_are_prefetched_up_to_their_ends(format):
    size, offsets = 3000, [-2990, -1, 0, 70, 2999]
    diagonals, x = dense(len(offsets), size), dense(size)
    A = sp.dia_array((diagonals, offsets), shape=(size, size)).toarray()
    kernel = tcgen.compile("y(i) = A(i,j) * x(j)", {"A": format})
    assert "tcgen_prefetch(A_vals" in kernel.source
    assert_array_equal(kernel(A=tcgen.asarray(A, format), x=x), A @ x)


@pytest.mark.parametrize("size", [40_000, 1 << 40], ids=["dense workspace", "hashed workspace"])
def test_rows_of_a_product_are_sorted_at_every_length(size):
    """Row n of the product has the entries of the first n rows of B, which have one each."""
    columns, values = np.random.default_rng(0).choice(size, 100, replace=False), np.arange(1.0, 101)
    A = tcgen.Tensor.from_coo(np.tril_indices(100), np.ones(5050), (100, 100), "csr")
    B = tcgen.Tensor.from_coo((np.arange(100), columns), values, (100, size), "csr")
    (_, found), products = tcgen.evaluate("C(i,j) = A(i,k) * B(k,j)", A=A, B=B).to_coo()
    order = np.concatenate([np.argsort(columns[:n]) for n in range(1, 101)])
    assert_array_equal(found, columns[order])
    assert_array_equal(products, values[order])


def test_short_scattered_rows_of_a_product_are_sorted_beside_long_ones(monkeypatch):
    monkeypatch.setenv("TCGEN_CFLAGS", "-DTCGEN_L2_BYTES=4096")  # so that a dense workspace would miss it
    rng = np.random.default_rng(0)
    rows = np.r_[np.arange(18_000) // 3, [5] * 2000, [4000] * 20]
    A = sp.csr_array((np.ones(len(rows)), (rows, rng.integers(6000, size=len(rows)))), (6000, 6000))
    C, expected = tcgen.evaluate("C(i,j) = A(i,k) * A(k,j)", A=A, threads=2).to_scipy(), (A @ A).sorted_indices()
    assert all((getattr(C, name) == getattr(expected, name)).all() for name in ("indptr", "indices", "data"))


@pytest.mark.parametrize("offset", [0, 2])
def test_rows_that_are_read_many_times_are_right_wherever_they_start(offset):
    A, i, j, a = scattered((3000, 1000), 60_000)
    memory = dense(1000 * 16 + 16)
    X = memory[-memory.ctypes.data % 64 // 8 + offset :][: 1000 * 16].reshape(1000, 16)
    for threads in (1, 3):
        Y = tcgen.compile("Y(i,k) = A(i,j) * X(j,k)")(A=A, X=X, threads=threads)
        assert_array_equal(Y, summed(i, a[:, None] * X[j], 3000))
