"""A prepared kernel keeps its operands, stores them as suits them, and gives the plain kernel's answers."""

import ctypes
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.c.render import render_helper
from tcgen.c.target import INTERLEAVE
from tcgen.prepare import preparation, slicing
from tcgen.runtime.toolchain import Toolchain

SPMV, PRODUCT = "y(i) = A(i,j) * x(j)", "C(i,j) = A(i,k) * B(k,j)"
spmv = tcgen.compile(SPMV)


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    """So that matrices which are quick to test are stored as large ones are."""
    monkeypatch.setattr(slicing, "CACHED_BYTES", 0)


def vector(size, seed=1):
    return np.random.default_rng(seed).random(size) + 0.5


def with_values(matrix, values):
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def laplacian(side=123):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(line, line))


def stencil():
    matrix = laplacian()
    return with_values(matrix, vector(matrix.nnz))


def scattered(rows=9001, columns=9001, entries=80_000, seed=0):
    """With rows of very different lengths, and many that are empty."""
    random = np.random.default_rng(seed)
    coords = (
        (rows * random.random(entries) ** 1.5).astype(np.int32),
        random.integers(columns, size=entries, dtype=np.int32),
    )
    return sp.csr_array((vector(entries, seed), coords), (rows, columns))


def stencil_with_strays():
    """Some rows are long, and one stored value is zero."""
    matrix = stencil()
    matrix = sp.csr_array(matrix + sp.vstack([scattered(40, 123**2, 3000), sp.csr_array((123**2 - 40, 123**2))]))
    matrix.data[5000] = 0
    return matrix


def in_blocks(side, has_gaps=False):
    matrix = sp.csr_array(sp.kron(scattered(1003, 1003, 9000), np.ones((side, side))))
    matrix.data = vector(matrix.nnz) * (vector(matrix.nnz, 2) > 0.55 if has_gaps else 1)
    matrix.eliminate_zeros()
    return matrix


def with_one_value(matrix, value):
    matrix.data[matrix.nnz // 2] = value
    return matrix


def whole_numbers(matrix, most):
    return with_values(matrix, np.random.default_rng(0).integers(1, most, matrix.nnz).astype(float))


MATRICES = {
    "constant coefficients": (laplacian, ["one value for each diagonal"]),
    "but for one": (
        lambda: with_one_value(laplacian(), 1 / 3),
        ["one value for each diagonal", "1 diagonals, and values"],
    ),
    "stencil": (stencil, ["diagonals, and values in float64"]),
    "with a remainder": (stencil_with_strays, ["diagonals", "32-bit columns"]),
    "not square": (lambda: stencil()[:14_001], ["diagonals"]),
    "scattered": (scattered, ["sorted by length", "16-bit columns"]),
    "wide": (lambda: scattered(columns=200_000), ["32-bit columns"]),
    "blocks": (lambda: in_blocks(3), ["3x3 blocks"]),
    "blocks with gaps": (lambda: in_blocks(4, has_gaps=True), ["4x4 blocks"]),
    "unweighted": (lambda: whole_numbers(scattered(), 2), ["one value for all"]),
    "small numbers": (lambda: whole_numbers(scattered(), 100), ["values in int8"]),
    "and a negative zero": (lambda: with_one_value(whole_numbers(scattered(), 100), -0.0), ["values in float32"]),
}


def with_specials(x):
    x = x.copy()
    x[::97], x[30::199], x[-1] = np.inf, np.nan, -np.inf
    return x


@pytest.mark.parametrize("name", MATRICES)
def test_a_layout_follows_from_the_matrix_and_its_padding_never_shows(name):
    make, words = MATRICES[name]
    A = make()
    fast, x = spmv.prepare(A=A), vector(A.shape[1])
    assert all(word in fast.explain() for word in words), fast.explain()
    assert_allclose(fast(x=x), A @ x, atol=1e-12)
    for threads in (1, 3):
        assert_allclose(fast(x=with_specials(x), threads=threads), A @ with_specials(x), atol=1e-12)


@pytest.mark.parametrize(("name", "interleaves"), [("stencil", True), ("blocks", True), ("scattered", False)])
def test_values_are_asked_for_from_several_pages_where_few_columns_are_fetched(name, interleaves, monkeypatch):
    sources, load = [], preparation.load
    monkeypatch.setattr(preparation, "load", lambda *units: sources.extend(units) or load(*units))
    A = MATRICES[name][0]()
    x = vector(A.shape[1])
    assert_allclose(tcgen.compile(SPMV).prepare(A=A)(x=x), A @ x)
    assert ("tcgen_interleave(A_" in "".join(sources)) == interleaves


def test_interleaving_asks_once_for_each_later_line_and_goes_round_the_pages():
    helpers = "\n".join(map(render_helper, (*INTERLEAVE.needs, INTERLEAVE)))
    source = f"""#include <stddef.h>
        #include <stdint.h>
        #define __AVX512VL__ 1
        #define __AMX_TILE__ 1
        #define __builtin_prefetch(line) (*asked++ = (uintptr_t)(line))
        static uint64_t *asked;
        {helpers}
        __attribute__((visibility("default"))) void record(uint64_t *lines) {{
          asked = lines;
          for (int at = 0; at < 8192; at += 32) tcgen_interleave(NULL, at, 32, sizeof(double));
        }}"""
    lines = np.zeros(1024, np.uint64)
    with Toolchain.from_environment().built(source, ()) as library:
        ctypes.CDLL(library).record(lines.ctypes)
    assert_array_equal(np.sort(lines), 32768 + 64 * np.arange(1024))
    assert_array_equal(lines[:16] // 4096, 8 + np.arange(16) % 8)


def row_maxima(A, x):
    terms = with_values(A, -A.data * x[A.indices])
    return np.array([row.max(initial=-np.inf) for row in np.split(terms.data, A.indptr[1:-1])])


EXPRESSIONS = {
    "y(j) = A(i,j) * x(i)": lambda A, x: A.T @ x,
    "r = x(i) * A(i,j) * x(j)": lambda A, x: x @ A @ x,
    "y(i) = x(i) - stored(A(i,j)) * x(j)": lambda A, x: x - with_values(A, np.ones(A.nnz)) @ x,
    "y(i) = max(j, where(stored(A(i,j)), -A(i,j) * x(j), -inf))": row_maxima,
    "y(i) = sum(j, (j < i) * A(i,j) * x(j)) / (1 + sum(j, A(i,j) * x(i)))": lambda A, x: (
        sp.tril(A, -1) @ x / (1 + A.sum(axis=1) * x)
    ),
}


@pytest.mark.parametrize("make", [stencil_with_strays, lambda: in_blocks(3, has_gaps=True)])
@pytest.mark.parametrize("text", EXPRESSIONS)
def test_any_reduction_along_rows_runs_on_the_layout(text, make):
    A = make()
    fast, x = tcgen.compile(text).prepare(A=A), vector(A.shape[0])
    assert_allclose(fast(x=x), EXPRESSIONS[text](A, x), atol=1e-12)
    assert "for each slice" in fast.explain() and fast.explain(graphviz=True).startswith("digraph")


@pytest.mark.parametrize("side, has_gaps", [(3, False), (4, False), (3, True)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_product_with_several_columns_goes_by_whole_blocks(side, has_gaps, is_transposed):
    A = in_blocks(side, has_gaps) + in_blocks(side, has_gaps).T * has_gaps
    X = vector(A.shape[0] * 5).reshape(-1, 5)
    X[7, 2] = np.inf  # which a gap in a block would spread
    fast = tcgen.compile(f"Y(i,k) = A({'j,i' if is_transposed else 'i,j'}) * X(j,k)").prepare(A=A)
    assert_allclose(fast(X=X), (A.T if is_transposed else A) @ X)
    assert ("the rows of a block share" in fast.explain()) != has_gaps


def test_tables_and_slices_serve_beside_a_matrix_in_blocks():
    A, M, x = stencil(), sp.bsr_array(laplacian(), blocksize=(3, 3)), vector(123**2)
    kernel = tcgen.compile("C(i,j) = B(i,j) + B(j,i); y(i) = M(i,j) * x(j); z(i) = A(i,j) * x(j)", outputs=list("Cyz"))
    fast = kernel.prepare(A=A, B=A, M=M)
    C, y, z = fast(B=2 * A, x=x)
    assert abs(C.to_scipy() - 2 * (A + A.T)).max() < 1e-12
    assert_allclose(y, M @ x, atol=1e-12)
    assert_allclose(z, A @ x)
    assert "knows the places" in fast.explain() and "stored in slices" in fast.explain()


def test_single_precision_integers_and_other_formats(real_flags):
    A, x = stencil(), vector(123**2).astype(np.float32)
    for matrix in (A.astype(np.float32).tocoo(), whole_numbers(A, 9).astype(np.int16).tocsc()):
        fast = spmv.prepare(A=matrix)
        assert fast(x=x).dtype == np.float32 and "for each slice" in fast.explain()
        assert_allclose(fast(x=x), matrix.astype(float) @ x, rtol=1e-6)


def test_it_adds_to_out_in_place():
    A, y = stencil(), np.ones(123**2)
    fast, x = tcgen.compile("y(i) += A(i,j) * x(j)").prepare(A=A), vector(123**2)
    assert fast(x=x, out=y) is y and fast(x=x, out=y) is y
    assert_allclose(y, 1 + 2 * (A @ x))


def test_it_holds_a_copy_and_takes_new_values_for_one_call():
    A, x = laplacian(), vector(123**2)
    fast, before = spmv.prepare(A=A), A @ x
    for _ in range(3):
        A.data *= vector(A.nnz)
        assert_allclose(fast(A=A, x=x), A @ x, atol=1e-12)
        assert_allclose(fast(x=x), before, atol=1e-12)
    assert_allclose(fast(A=A.tocsc(), x=x), A @ x, atol=1e-12)


def test_another_pattern_or_shape_is_refused_even_after_good_calls():
    A, x = laplacian(5), vector(25)
    fast, other = spmv.prepare(A=A), A.copy()
    other.indices[1] = 2
    for kind in (lambda matrix: matrix, tcgen.asarray):
        fast(A=kind(A), x=x), fast(A=kind(A), x=x)
        for wrong in (kind(other), kind(laplacian(4)), A.toarray()[::-1]):
            with pytest.raises(tcgen.Error, match=r"^A (has another pattern|was prepared with the shape)"):
                fast(A=wrong, x=x)


@pytest.mark.parametrize(
    ("text", "operands", "message"),
    [
        (SPMV, {"B": np.eye(2)}, "'B' is not an operand"),
        (SPMV, {"A": np.ones(2)}, "A has 2 subscripts"),
        ("y(i) += x(i)", {"y": np.ones(2)}, "adds to y"),
    ],
)
def test_what_cannot_be_kept_is_refused_at_once(text, operands, message):
    with pytest.raises(tcgen.Error, match=message):
        tcgen.compile(text).prepare(operands)


def test_what_reads_only_kept_operands_is_computed_once_and_as_written():
    A, d, x = stencil(), vector(123**2, 2), vector(123**2)
    d[:2] = 1e200
    fast = tcgen.compile("y(i) = d(i) * A(i,j) * d(j) * x(j)").prepare(A=A).prepare(d=d)
    with np.errstate(over="ignore"):
        expected = with_values(A, d[A.tocoo().row] * A.data * d[A.indices]) @ x
    assert_allclose(fast(x=x), expected)
    assert np.isinf(expected[0]) and "d(i) * A(i,j) * d(j) reads only kept operands" in fast.explain()
    assert_allclose(fast(x=x, d=x), x * (A @ x**2))


def test_a_diagonal_is_found_once_and_python_numbers_may_be_kept():
    A, x = stencil(), vector(123**2)
    fast = tcgen.compile("y(i) = x(i) + w / 2 * sum(j, A(i,j) * x(j)) / A(i,i)").prepare(A=A, w=3)
    assert_allclose(fast(x=x), x + 1.5 * (A @ x) / A.diagonal())
    assert "A(i,i) reads only kept" in fast.explain() and "for each slice" in fast.explain()
    assert_allclose(fast(x=x, w=2), x + (A @ x) / A.diagonal())


PATTERNS = {
    PRODUCT: lambda A, B: A @ B,
    "C(i,j) = B(k,i) * A(k,l) * B(l,j)": lambda A, B: B.T @ A @ B,
    "C(i,j) = A(i,j) - 2 * B(j,i)": lambda A, B: A - 2 * B.T,
}


@pytest.mark.parametrize("text", PATTERNS)
def test_results_share_a_pattern_that_is_found_once(text):
    A, B = (scattered(4000, 4000, 12_000, seed) for seed in (1, 2))
    fast, results = tcgen.compile(text, {"C": "csr"}).prepare(A=A, B=B), []
    for seed in (3, 4):
        A = with_values(A, vector(A.nnz, seed))
        results.append((fast(A=A), PATTERNS[text](A, B)))
    assert "counted" not in fast.explain().partition("Stage 1")[2]
    assert np.shares_memory(results[0][0].coordinates(1), results[1][0].coordinates(1))
    for found, expected in results:
        assert found.nnz == expected.nnz and abs(found.to_scipy() - expected).max() < 1e-9


def test_a_pattern_that_follows_from_values_is_found_anew():
    A = tcgen.asarray([[1.0, 5], [0, 2]], "csr")
    fast = tcgen.compile("C(i,j) = where(A(i,j) > 3, A(i,j), 0)", prune=True).prepare(A=A)
    assert [fast().nnz, fast(A=A.with_values(4 * A.values)).nnz, fast(A=A.with_values(-A.values)).nnz] == [1, 3, 0]


def test_an_index_array_is_checked_and_sorted_once_and_must_stay():
    n = np.random.default_rng(0).integers(50, size=(40, 3))
    kernel, k = tcgen.compile("K(n(e,a), n(e,b)) = k(e,a,b)"), vector((40, 3, 3))
    fast, expected = kernel.prepare(n=n), np.zeros((n.max() + 1,) * 2)
    np.add.at(expected, (n[:, :, None], n[:, None, :]), k)
    assert_allclose(fast(k=k).to_numpy(), expected)
    assert "fail with" not in fast.explain()
    assert_allclose(fast(k=2 * k, n=n.copy()).to_numpy(), 2 * expected)
    with pytest.raises(tcgen.Error, match="index array n"):
        fast(k=k, n=n[::-1])
    with pytest.raises(tcgen.Error, match="-1"):
        kernel.prepare(n=np.where(n == n[0, 0], -1, n))(k=k)


def test_it_takes_at_most_twice_the_memory_of_its_operands_and_a_result():
    A, x = stencil(), vector(123**2)
    kernel = tcgen.compile("y(i) = A(j,i) * sum(k, A(j,k) * x(k))")
    kernel.prepare(A=A)(x=x)
    gc.collect()
    tracemalloc.start()
    fast = kernel.prepare(A=A)
    fast(x=x), fast(x=x, out=np.empty_like(x))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert_allclose(fast(x=x), A.T @ (A @ x))
    freed = weakref.ref(fast._kept["A"])
    del fast
    assert freed() is None
    assert held <= 2 * (A.data.nbytes + A.indices.nbytes + A.indptr.nbytes + x.nbytes) + x.nbytes


def test_a_pickle_holds_the_plain_kernel_and_operands():
    A, x = laplacian(), vector(123**2)
    fast = spmv.prepare(A=A)
    before, y = pickle.dumps(fast), fast(x=x)
    assert pickle.dumps(fast) == before and b"tcgen.prepare" not in before
    assert_array_equal(pickle.loads(before)(x=x), y)


def test_gradients_keep_the_same_operands():
    A, x = stencil(), vector(123**2)
    fast = spmv.prepare(A=A)
    assert_allclose(fast.vjp("x")(x=x, dy=x), A.T @ x)
    assert_allclose(fast.vjp("A")(x=x, dy=x).values, x[A.tocoo().row] * x[A.indices])
    torch = pytest.importorskip("torch")
    for call in (fast, fast.to_torch()):
        trained = torch.tensor(x, requires_grad=True)
        call(x=trained).sum().backward()
        assert_allclose(trained.grad, A.sum(axis=0))


def test_a_result_that_is_dealt_into_its_rows_is_refilled():
    B, C = np.array([[0, 2.0, 0], [3, 0, 4]]), np.arange(6.0).reshape(2, 3)
    kernel = tcgen.compile("A(i,j) = B(i,j) * C(i,j)", {"A": "csr", "B": "dcsc", "C": "dd:1,0"})
    prepared = kernel.prepare(B=tcgen.asarray(B, "dcsc"))
    assert_array_equal(prepared(C=np.asfortranarray(C)).to_numpy(), B * C)
