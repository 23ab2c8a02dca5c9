"""Gathers, scatters, boundaries and selection: values, shapes, errors, and the plans that make them cheap."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tests.checks import check, dense, sparse

P, V = np.array([3, 0, 3, 1]), np.array([1.0, -2, 4, 8])


@pytest.mark.parametrize(
    "text, operands, sizes",
    [
        ("Y(b,d) = E(ids(b,k), d)", {"E": dense(4, 37, dtype="float32"), "ids": P.reshape(2, 2).astype("uint8")}, {}),
        ("C(i,j) = A(p(i), p(j)) + 1", {"A": sparse((4, 5), "dcsr", fill=2), "p": P}, {}),
        ("y(i) = x(argmax(j, A(i,j)))", {"x": V, "A": sparse((6, 4), "csr")}, {}),
        ("y(i) = padded(x(i-2)) * x((i+3) % i.size) - x(maximum(i-1, 0))", {"x": dense(70)}, {"i": 70}),
        ("Y(i,j) = padded(X(i+p-1, j+q-1)) * W(p,q)", {"X": dense(5, 40), "W": dense(3, 3)}, {"i": 6, "j": 41}),
        ("C(i,j) = padded(A(i+1, j-1)) - A(i,j)", {"A": sparse((5, 6), "csr", fill=1)}, {}),
        ("y(i) = padded(x(p(i) - 1))", {"x": V[:2], "p": P}, {}),
        ("Y(p(e), d) = min(e, k, X(e,k,d))", {"X": sparse((4, 3, 5), "sss"), "p": P}, {"Y": (6, 5)}),
        ("C(i*k.size + k, j//2) = A(i,j) * x(k)", {"A": sparse((3, 5), "csr"), "x": V}, {"C": (12, 3)}),
        ("C(i,j) = topk(j, 3, sum(k, A(i,k) * A(k,j)))", {"A": sparse((9, 9), "csr", density=0.3)}, {}),
        ("C(i,j) = topk(j, 2, sum(k, A(i,k) * A(k,j)) > 0)", {"A": sparse((40, 40), "csr", density=0.1)}, {}),
        ("C(i,j) = topk(i, 3, A(i,j))", {"A": sparse((9, 7), "csr", density=0.3, fill=-1)}, {}),
    ],
)
def test_values_and_patterns_are_those_of_the_dense_reference(text, operands, sizes):
    check(text, sizes=sizes, **operands)


KRONECKER = "C(i*k.size + k, j*l.size + l) = A(i,j) * B(k,l)"


@pytest.mark.parametrize("format, order", [("csr", "csr"), ("csc", "dcsr"), ("dcsr", "coo"), ("dd", "dd")])
def test_a_target_whose_subscripts_rise_with_the_loops_is_written_in_order(format, order):
    A, B = sparse((60, 50), format, density=0.2), sparse((30, 20), "csr", density=0.1)
    kernel = tcgen.compile(KRONECKER, {"C": order})
    for threads, spare in (1, 0), (3, 2):
        C = kernel(A=A.tensor(), B=B.tensor(), sizes={"C": (1800 + spare, 1000 + spare)}, threads=threads)
        assert_array_equal(np.asarray(C), np.pad(np.kron(A.value().numbers, B.value().numbers), (0, spare)))
    assert "workspace" not in kernel.explain() and "inverse" not in kernel.explain()


@pytest.mark.parametrize("text", [KRONECKER, "C(2*i + 5, k*l.size + l) = A(i,j) * B(j,k) * B(j,l)"])
def test_a_target_that_is_written_in_order_is_refilled(text):
    A, B = sparse((90, 40), "csr", density=0.3).tensor(), sparse((40, 30), "csr", density=0.3).tensor()
    prepared, other = tcgen.compile(text, {"C": "csr"}).prepare(A=A, B=B), A.with_values(A.values + 1)
    spread, right = np.zeros((184, 30, 30)), B.to_numpy()
    spread[5::2] = np.einsum("ij,jk,jl->ikl", other.to_numpy(), right, right)
    expected = np.kron(other.to_numpy(), right) if text is KRONECKER else spread.reshape(184, -1)
    assert_array_equal(prepared(A=other, threads=3).to_numpy(), expected)


def test_pruning_a_scatter_drops_the_sums_that_cancel():
    y = tcgen.compile("y(p(e)) = v(e)", {"y": "s"}, prune=True)(p=P, v=np.array([4.0, 0, -4, 8]))
    assert y.coordinates(0).tolist() == [1] and y.values.tolist() == [8] and y.shape == (4,)


def test_a_scatter_that_adds_to_a_tensor_with_a_fill_value_stores_only_where_it_lands():
    y = tcgen.Tensor.from_coo([[2]], [5.0], (10**12,), "s", fill_value=1)
    tcgen.evaluate("y(p(e)) += v(e)", p=P, v=V, out=y)
    assert y.coordinates(0).tolist() == [0, 1, 2, 3] and y.values.tolist() == [-1, 9, 5, 6] and y.fill_value == 1


def test_a_condition_in_where_gives_an_unstored_zero():
    A = sp.csr_array([[1.0, 2], [3, 4]])
    y = tcgen.evaluate("y(i) = where(j <= i, A(i,j), 0) * x(j)", A=A, x=np.array([1, np.inf]))
    assert_array_equal(y, [1, np.inf])


def test_the_fill_value_of_a_dense_operand_lies_around_it():
    text, expected = "y(i) = minimum(padded(v(i+1)), v(i))", [-2, -2, 4, 8]
    assert_array_equal(tcgen.compile(text, fills={"v": np.inf})(v=V), expected)
    assert_array_equal(tcgen.evaluate(text, v=tcgen.Tensor.from_numpy(V, "d", np.inf)), expected)


def test_a_scatter_is_just_long_enough_for_the_values_of_each_call():
    kernel, p = tcgen.compile("y(p(e)) = v(e)"), P.copy()
    assert_array_equal(kernel(p=p, v=V), [-2, 8, 0, 5])
    p[0] = 5
    assert_array_equal(kernel(p=p, v=V), [-2, 8, 0, 4, 0, 1])
    assert kernel(p=p[:0], v=V[:0]).shape == (0,)
    with pytest.raises(tcgen.Error, match="1 subscripts"):
        kernel(p=p, v=V, sizes={"y": (6, 6)})


def test_an_open_index_takes_the_largest_size_that_stays_in_bounds():
    assert_array_equal(tcgen.evaluate("y(i) = v((i+1) % i.size)", v=V), np.roll(V, -1))
    assert_array_equal(tcgen.evaluate("y(i) = v(i // 3)", v=V), V.repeat(3))
    with pytest.raises(tcgen.Error, match="no operand fixes the size of i"):
        tcgen.evaluate("y(i) = v(i % 3)", v=V)


def test_a_function_that_does_not_exist_is_named():
    with pytest.raises(tcgen.Error, match=r"relu is missing.*none named relu"):
        tcgen.evaluate("y(i) = relu(v(i))", v=V)


def test_a_softmax_within_segments_has_a_temporary_that_only_subscripts_reach():
    y = tcgen.evaluate("s(p(e)) = exp(v(e)); y(e) = exp(v(e)) / s(p(e))", p=P, v=V)
    assert_allclose(y, np.exp(V) / np.bincount(P, np.exp(V))[P])


def test_the_first_best_value_is_located_and_nan_is_best():
    kernel = tcgen.compile("y(p(e)) = argmin(e, v(e))", {"y": "s"})
    y = kernel(p=[2, 2, 2, 0, 0, 0], v=[1, -1, -1, -np.inf, np.nan, np.nan], sizes={"y": (4,)})
    assert (y.nnz, y.to_numpy().tolist()) == (2, [4, -1, 1, -1])


@pytest.mark.parametrize("text", ["y(e) = v(p(p(e)))", "y(p(e)) -= v(e)", "y(e) = v(p(e) + k) * w(k)"])
def test_an_edited_index_array_is_refused_and_out_stays_as_it_was(text):
    kernel, p, out = tcgen.compile(text), P.copy(), np.zeros(4)
    operands = {"p": p, "v": V} | ({"w": V[:1]} if "w" in text else {})
    for value in (4, -1, 2**63 - 1):
        p[:] = P
        before = kernel(operands, out=out).copy()
        p[1] = value
        with pytest.raises(tcgen.Error, match=rf"subscript p\(e\).* reaches {value}, but mode 0 of \w has size 4"):
            kernel(operands, out=out)
        assert_array_equal(out, before)


def test_arithmetic_on_indices_is_checked_without_a_pass_through_all_of_them():
    kernel, n = tcgen.compile("y(i * j.size + j) = A(i,j)", {"y": "s"}), 10**9
    A = tcgen.Tensor.from_coo([[1, n - 1], [2, n - 1]], [5.0, 6], (n, n), "dcsr")
    y = kernel(A=A)
    assert (y.shape, y.to_coo()[0].tolist()) == ((n * n,), [[n + 2, n * n - 1]])
    with pytest.raises(tcgen.Error, match=f"reaches {n * n - 1}"):
        kernel(A=A, sizes={"y": (n,)})


def test_a_remainder_that_may_leave_its_mode_is_checked_at_each_point():
    kernel = tcgen.compile("y(i) = v((i + 1) % 9)")
    assert_array_equal(kernel(v=V, sizes={"i": 3}), V[1:])
    with pytest.raises(tcgen.Error, match="reaches 4"):
        kernel(v=V, sizes={"i": 5})


def test_a_subscript_and_a_count_are_integers():
    with pytest.raises(tcgen.Error, match=r"must be an integer, but p\(e\) is float64"):
        tcgen.evaluate("y(e) = v(p(e))", p=P * 1.0, v=V)
    with pytest.raises(tcgen.Error, match="count of topk, n, must be an integer from 0 up, but it is -1"):
        tcgen.evaluate("y(i) = topk(i, n, v(i))", n=-1, v=V)


def test_topk_ranks_nan_first_and_ties_by_index():
    y = tcgen.evaluate("y(i) = topk(i, n, v(i))", n=4, v=[1, np.inf, 1, np.nan, 1, np.nan])
    assert y.to_coo()[0].tolist() == [[0, 1, 3, 5]]


def test_large_scatters_and_selections_agree_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    n, k = rng.integers(3000, size=(9000, 4)), rng.integers(1, 9, size=(9000, 4, 4)) * 1.0
    K = sp.csr_array((k.ravel(), (np.repeat(n, 4, 1).ravel(), np.tile(n, 4).ravel())))
    kernel = tcgen.compile("K(n(e,a), n(e,b)) = k(e,a,b); N(i,j) = topk(j, 2, K(i,j))", outputs=["K", "N"])
    for threads in (1, 3):
        found, best = kernel(n=n, k=k, sizes={"K": K.shape}, threads=threads)
        assert (found.to_scipy() != K).nnz == 0
        assert_array_equal(best.to_scipy().sum(1), np.partition(K.toarray(), -2)[:, -2:].sum(1))


@pytest.mark.parametrize(
    "text, formats, phrase",
    [
        ("y(i) = padded(x(i-1)) + x((i+1) % i.size)", {}, "with its interior apart, in vectors"),
        ("C(i,j) = A(p(i), p(j))", {"A": "csr"}, "walks A[p(i),at1]"),
        ("Y(b,d) = E(ids(b,k), d)", {}, "prefetching E(ids(b,k),d)"),
        ("N(i,j) = topk(j, 3, exp(A(i,j)))", {"A": "csr"}, "every coordinate where j - entries(i) < 3"),
        ("C(i // 8, j // 8) = A(i,j)", {"A": "csr"}, "limited by at0 == i // 8"),
        ("N(i,j) = topk(j, 3, 2 * abs(sum(k, A(i,k) * A(k,j))))", {"A": "csr"}, "each sum is stored as"),
    ],
)
def test_plans_visit_only_what_they_must(text, formats, phrase):
    assert phrase in tcgen.compile(text, formats).explain()


@pytest.mark.parametrize(
    "text, gradient",
    [
        ("y(e) = v(p(e)) * padded(v(e+1))", [8, 8, 2, 46]),
        ("y(p(e)) = max(e, abs(v(e)))", [0, -1, 4, 2]),
        ("y(p(e)) = prod(e, v(e))", [16, 1, 4, 2]),
        ("y(e) = topk(e, 2, -v(e))", [-1, -2, 0, 0]),
    ],
)
def test_gradients_follow_the_subscripts(text, gradient):
    operands = {"v": V} | ({"p": P} if "p(e)" in text else {})
    assert_array_equal(tcgen.compile(text).vjp("v")(operands, dy=np.array([1.0, 2, 3, 4])), gradient)


def test_dask_operands_are_refused_with_advice():
    array = pytest.importorskip("dask.array")
    with pytest.raises(tcgen.Error, match=r"v\(p\(e\)\) may reach across chunks.*compute that first"):
        tcgen.evaluate("y(e) = v(p(e))", v=array.from_array(V, 2), p=P)
