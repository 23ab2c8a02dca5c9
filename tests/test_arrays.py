"""A tensor as an array: its operations against NumPy's, and where SciPy users put a sparse array."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import linalg

import tcgen
from tcgen import Tensor

EXAMPLES = int(os.environ.get("TCGEN_EXAMPLES", "5"))  # each needs a kernel or two
few = settings(max_examples=EXAMPLES, phases=[Phase.generate])  # shrinking would compile hundreds
FORMATS = {
    0: [""],
    1: ["s", "d", "u"],
    2: ["csr", "csc", "coo", "dcsr", "sd", "sd:1,0", "du", "dd:1,0", "bsr2x3", "dia"],
    3: ["csf", "coo", "dsd", "sds:2,0,1", "dss:1,0,2", "uqd", "sdd", "ddd:1,2,0"],
}
DENSE = np.array([[0, 0, 1.5, 4], [0, 0, 0, 0], [-2, 0, 3, 0]])
A = tcgen.asarray(DENSE, "csr")
shapes = hnp.array_shapes(min_dims=1, max_dims=3, min_side=1, max_side=4)


@st.composite
def pairs(draw, shape, dtypes=("f8", "f4", "i2", "c16")):
    """A tensor, and the same as an array."""
    dtype, random = np.dtype(draw(st.sampled_from(dtypes))), np.random.default_rng(draw(st.integers(0, 99)))
    fill = dtype.type(draw(st.sampled_from([0, 0, 2])))
    values = random.integers(1, 5, shape) * random.choice([1, -1, 1j] if dtype.kind == "c" else [1, -1], shape)
    array = np.where(random.random(shape) < 0.5, values.astype(dtype), fill)
    return Tensor.from_numpy(array, draw(st.sampled_from(FORMATS[len(shape)])), fill.item()), array


def assert_agrees(result, wanted):
    assert_allclose(np.asarray(result), wanted, rtol=1e-5, atol=1e-6, strict=True)
    if isinstance(result, Tensor):  # a pickle checks every index, and tidies what is out of order
        assert_array_equal(copy_by_pickle(result).to_coo()[0], result.to_coo()[0])


def copy_by_pickle(tensor):
    again = object.__new__(Tensor)
    again.__setstate__(tensor.__getstate__())
    return again


class TestAgainstNumPy:
    @few
    @given(st.data(), hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
    def test_elementwise_with_broadcasting(self, data, shapes):
        (a, x), (b, y) = (data.draw(pairs(shape)) for shape in shapes.input_shapes)
        text = data.draw(st.sampled_from(["a + b", "b - a", "a * b", "b * a", "a != b", "np.maximum(a, b)"]))
        b = data.draw(st.sampled_from([b, y]))
        assert_agrees(eval(text, {"a": a, "b": b, "np": np}), eval(text, {"a": x, "b": y, "np": np}))

    @few
    @given(st.data(), shapes)
    def test_elementwise_with_numbers(self, data, shape):
        a, x = data.draw(pairs(shape))
        texts = ["a + 1", "2.5 - a", "a / 4", "-a", "abs(a)", "a ** 2", "a ** 3", "2.0 ** a", "a.conj()", "a * a"]
        text = data.draw(st.sampled_from([*texts, "np.exp(a)", "np.float32(3) * a", "a == 2", "np.square(a)"]))
        result = eval(text, {"a": a, "np": np})
        assert_agrees(result, eval(text, {"a": x, "np": np}))
        assert result.nnz == a.nnz

    @few
    @given(st.data(), hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=1, max_side=3))
    def test_products(self, data, shapes):
        (a, x), (b, y) = (data.draw(pairs(shape, ["f8", "i2", "?"])) for shape in shapes.input_shapes)
        a, b = data.draw(st.sampled_from([(a, b), (a, y), (x, b)]))
        assert_agrees(a @ b, x @ y)

    @few
    @given(st.data(), shapes, st.sampled_from(["sum", "mean", "max", "min"]), st.booleans())
    def test_reductions(self, data, shape, name, keepdims):
        a, x = data.draw(pairs(shape, ["f8", "f4", "i2", "?"]))
        axis = data.draw(st.none() | st.integers(-1, 0) | hnp.valid_tuple_axes(len(shape), min_size=1))
        assert_agrees(*(getattr(np, name)(one, axis=axis, keepdims=keepdims) for one in (a, x)))

    @few
    @given(st.data(), shapes)
    def test_rearranging(self, data, shape):
        a, x = data.draw(pairs(shape, ["f8", "?"]))
        axes, order = data.draw(st.permutations(range(len(shape)))), data.draw(st.sampled_from("CF"))
        sizes = data.draw(st.sampled_from([-1, (shape[-1], -1), (1, -1, shape[0]), shape[::-1]]))
        assert_agrees(a.transpose(axes).reshape(sizes, order=order), x.transpose(axes).reshape(sizes, order=order))
        if len(shape) > 1:
            k = data.draw(st.integers(-5, 5))
            assert_agrees(a.diagonal(k), x.diagonal(k))

    @settings(few, max_examples=2 * EXAMPLES)
    @given(st.data(), shapes)
    def test_indexing(self, data, shape):
        a, x = data.draw(pairs(shape, ["f8", "i2", "?"]))
        key = [data.draw(st.slices(size) | st.integers(-size, size - 1) | st.just(slice(None))) for size in shape]
        if data.draw(st.booleans()):
            size = shape[mode := data.draw(st.integers(0, len(shape) - 1))]
            picks = hnp.arrays("i1", hnp.array_shapes(max_dims=2, min_side=0), elements=st.integers(-size, size - 1))
            key[mode] = data.draw(picks | hnp.arrays(bool, size))
        at = data.draw(st.integers(0, len(key)))
        key[at:at] = data.draw(st.sampled_from([[], [], [None], [...]]))
        result = a[tuple(key)]
        assert_agrees(result, x[tuple(key)])
        assert not isinstance(result, Tensor) or not np.shares_memory(result.values, a.values)


def test_an_unstored_zero_stays_one_whatever_number_it_meets():
    assert (A * np.inf).fill_value == (A / 0).fill_value == 0
    assert ((A + 1).fill_value, (1 / A).fill_value) == (1, np.inf)


def test_a_hermitian_matrix_stays_one_only_where_the_result_is():
    dense = np.array([[1, 2j], [-2j, 0]])
    tensor = tcgen.asarray(dense, "csr+hermitian")
    assert [(2 * tensor).nnz, (1j * tensor).nnz] == [2, 3]
    assert_array_equal((1j * tensor).to_numpy(), 1j * dense)


def test_what_each_operation_gives():
    results = [A + DENSE, DENSE + A, A @ DENSE.T, A.sum(axis=0), A[0, 2], A * DENSE, np.sqrt(abs(A)), A[0]]
    assert [type(result) for result in results] == [np.ndarray] * 4 + [np.float64] + [Tensor] * 3
    assert (A.T @ A).to_scipy().format == "csr"
    assert_array_equal(np.add.reduce(A), DENSE.sum(axis=0))
    assert_array_equal([row.to_numpy() for row in A], DENSE)
    assert (A == "text") is False and A in {A}


def test_a_loop_over_rows_or_numbers_compiles_nothing_new(monkeypatch):
    def use(k):
        return [A[k], A[k : k + 1], A + k, A[[k, 0]]]

    use(0)
    monkeypatch.setattr("tcgen.runtime.variant.compile_program", None)
    for k in (1, 2):
        for result, wanted in zip(use(k), [DENSE[k], DENSE[k : k + 1], DENSE + k, DENSE[[k, 0]]]):
            assert_array_equal(result.to_numpy(), wanted)


def test_time_and_memory_follow_the_entries():
    n = 2**40
    vast = Tensor.from_coo([[5, n - 1], [n - 2, 7]], [1.0, 2], (n, n), "dcsr")
    assert vast[3:, ::-1].to_coo()[0].tolist() == [[2, n - 4], [1, n - 8]]
    assert vast[2::3, 1:].to_coo()[0].tolist() == [[1], [n - 3]] and vast[n - 1, 7] == 2
    assert vast[:, [7, 8, 7]].to_coo()[0].tolist() == [[n - 1, n - 1], [0, 2]]


def test_a_transpose_follows_an_edit_through_scipy():
    tensor = A.copy()
    transpose, matrix = tensor.T, tensor.to_scipy()
    matrix.data[0] = 0
    matrix.eliminate_zeros()
    assert np.shares_memory(transpose.values, tensor.values)
    assert_array_equal(transpose.to_numpy(), matrix.toarray().T)


def test_scipys_solvers_take_a_tensor():
    matrix = sp.diags_array([[1j] * 29, [4.0] * 30, [2.0] * 29], offsets=[-1, 0, 1], format="csr")
    tensor, b = tcgen.asarray(matrix), np.arange(30.0) + 0j
    for solve in linalg.gmres, linalg.lsqr:
        assert_allclose(matrix @ solve(tensor, b)[0], b, atol=1e-2)


def test_densifying_by_accident_draws_a_warning():
    with pytest.warns(tcgen.PerformanceWarning, match="128 MB"):
        np.asarray(Tensor.from_coo([[0], [0]], [1.0], (4000, 4000), "csr"))


@pytest.mark.parametrize(
    "text, words",
    [
        ("A + np.ones(3)", "cannot be broadcast"),
        ("A @ A", "4 is not 3"),
        ("A @ 2", "no scalars"),
        ("A[3]", "3 is outside mode 0"),
        ("A[:, [0, -5]]", "-5 is outside mode 1"),
        ("A[0, 0, 0]", "more subscripts"),
        ("A[[0], [1]]", "one array"),
        ("A[np.ones(2, bool)]", "mask has 2"),
        ("A[1.0]", "not 1.0"),
        ("A[::0]", "step"),
        ("A.sum(axis=2)", "has 2"),
        ("A.transpose(0, 0)", "at most once"),
        ("A.reshape(5, -1)", "cannot take"),
        ("A.diagonal(0.5)", "integer"),
        ("bool(A)", "neither"),
    ],
)
def test_mistakes_are_named(text, words):
    with pytest.raises(tcgen.Error, match=words):
        eval(text)
