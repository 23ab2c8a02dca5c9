"""Calling kernels: arguments, out=, sizes=, declarations, einsum and pickles."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import tcgen
from tests.checks import check, dense, sparse

SPMV = "y(i) = A(i,j) * x(j)"
A, x = sparse((5, 5), "csr").tensor(), dense(5)
product = A.to_numpy() @ x


def test_what_a_call_returns():
    results = tcgen.compile("B(i,j) = 2 * A(i,j); y(i) = B(i,j); r = y(i)", outputs=["r", "y", "B"])(A=A)
    assert [type(result) for result in results] == [np.float64, np.ndarray, tcgen.Tensor]
    assert isinstance(tcgen.compile(SPMV, outputs=["y"])(A=A, x=x), tuple)


def test_operands_of_any_kind_and_layout():
    kernel, matrix = tcgen.compile(SPMV), A.to_numpy()
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1)
    for vector in (x, x.tolist(), np.repeat(x, 2)[::2], x[::-1].copy()[::-1], x.astype(">f8"), unaligned):
        for given in (A, sp.csr_matrix(matrix), matrix, np.asfortranarray(matrix)):
            assert_array_equal(kernel(A=given, x=vector), product)


def test_a_call_sees_values_and_shapes_that_changed_since_the_last():
    kernel, B = tcgen.compile(SPMV), A.astype("float64")
    kernel(A=B, x=x)
    B.values *= 2
    assert_array_equal(kernel(A=B, x=x), 2 * product)
    with pytest.raises(tcgen.Error, match="j has size 5 in mode 1 of A, but 4 in mode 0 of x"):
        kernel(A=B, x=x[:4])


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"A": A}, "x is missing"),
        ({"A": A, "x": x, "z": x}, "'z' is not an operand"),
        ({"A": x, "x": x}, "A has 2 subscripts"),
        ({"A": A, "x": None}, "x"),
        ({"A": A, "x": x, "threads": 0}, "threads must be"),
        ({"A": A, "x": x, "threads": 1.5}, "threads must be"),
        ({"A": A, "x": x, "sizes": {"j": 6}}, "j has size 5"),
        ({"A": A, "x": x, "sizes": {"k": 6}}, "'k', which is no index"),
        ({"A": A, "x": x, "sizes": {"j": -1}}, "size of j"),
        ({"A": A, "x": x, "sizes": [5]}, "sizes must map"),
        ({"A": A, "x": x, "out": np.zeros(4)}, "4 in mode 0 of out"),
        ({"A": A, "x": x, "out": np.zeros(5, int)}, "cannot hold"),
        ({"A": A, "x": x, "out": np.broadcast_to(0.0, 5)}, "read-only"),
        ({"A": A, "x": x, "out": np.zeros(5, "U9")}, "out"),
        ({"A": A, "x": x, "out": "y"}, "out must be"),
    ],
)
def test_a_mistaken_call_is_refused_even_after_a_right_one(arguments, cause):
    kernel = tcgen.compile(SPMV)
    kernel(A=A, x=x)
    with pytest.raises(tcgen.Error, match=cause):
        kernel(**arguments)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"formats": {"B": "csr"}}, "'B', which is not in the expression"),
        ({"formats": {"x": "csr"}}, "x has order 1"),
        ({"formats": "csr"}, "must be a dictionary"),
        ({"dtypes": {"A": "text"}}, "A has the type"),
        ({"dtypes": {"A": "int8"}, "fills": {"A": np.inf}}, "does not fit"),
        ({"outputs": ["A"]}, "not assigned"),
        ({"outputs": []}, "at least one"),
        ({"order": "i,k"}, "order must name"),
        ({"name": "f(); int g"}, "not a C identifier"),
        ({"fills": {"x": [1, [2]]}}, "fill value of x"),
        ({"order": np.array(["i", "j"])}, "order must"),
        ({"name": "main"}, "taken"),
    ],
)
def test_a_mistaken_declaration_is_refused(arguments, cause):
    with pytest.raises(tcgen.Error, match=cause):
        tcgen.compile(SPMV, **arguments)


def test_another_format_than_the_declared_one_is_converted_with_a_warning():
    with pytest.warns(tcgen.PerformanceWarning, match="A is converted") as caught:
        assert_array_equal(tcgen.compile(SPMV, {"A": "csr"})(A=sp.csc_array(A.to_numpy()), x=x), product)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("untidy", [lambda matrix: matrix[:, ::-1], sp.coo_array.transpose, sp.lil_array])
def test_a_large_operand_that_is_tidied_at_each_call_draws_a_warning(untidy, recwarn):
    kernel, matrix = tcgen.compile(SPMV), sp.coo_array(np.ones((300, 300)))
    matrix = untidy(matrix if untidy is sp.coo_array.transpose else matrix.tocsr())
    kernel(A=tcgen.asarray(matrix), x=np.ones(300))
    kernel(A=tcgen.asarray(matrix).to_scipy(), x=np.ones(300))
    assert not recwarn
    with pytest.warns(tcgen.PerformanceWarning, match=r"tcgen.asarray\(A\)"):
        assert kernel(A=matrix, x=np.ones(300)).tolist() == [300] * 300


@pytest.mark.parametrize("kind", [np.array, sp.csr_array, sp.csc_matrix, lambda line: tcgen.asarray(line, "coo")])
def test_one_column_or_row_serves_as_a_vector(kind):
    kernel = tcgen.compile(SPMV)
    for line in [x[:, None], x[None]] * 2:
        assert_array_equal(kernel(A=A, x=kind(line)), product)
    with pytest.raises(tcgen.Error, match="x has 1 subscripts"):
        kernel(A=A, x=kind(np.ones((5, 2))))


@pytest.mark.parametrize("size", [2**24, 2**40])
def test_a_dense_result_that_cannot_fit_names_a_format_that_does(size):
    text, operands = "Y(i,a,j) = X(i,j,k) * W(k,a)", {"W": np.ones((2, 2))}
    operands["X"] = tcgen.Tensor.from_coo([[0], [0], [0]], [1.0], (size, size, 2), "csf")
    for _ in range(2):
        with pytest.raises((MemoryError, tcgen.Error), match="'Y': 'ssd:0,2,1'"):
            tcgen.evaluate(text, operands)
    assert tcgen.compile(text, formats={"Y": "ssd:0,2,1"})(operands).nnz == 2


def test_the_choice_of_a_kernel_does_not_depend_on_earlier_calls():
    many = tcgen.asarray(np.ones((3000, 2, 12)), "dsd")
    few = tcgen.Tensor.from_coo([[0], [0], [0]], [1.0], many.shape, "dsd")
    fresh, used = (tcgen.compile("y(i) = E(i,j,f) * w(f)") for _ in range(2))
    used(E=few, w=np.ones(12))
    for_few = used.explain()
    for kernel in fresh, used:
        kernel(E=many, w=np.ones(12))
    assert used.explain() == fresh.explain() != for_few


def test_another_fill_value_than_the_declared_one_is_refused():
    with pytest.raises(tcgen.Error, match="fill value inf"):
        tcgen.compile(SPMV, {"A": "csr"}, fills={"A": np.inf})(A=A, x=x)


def test_out_is_filled_and_returned_in_any_layout():
    kernel = tcgen.compile(SPMV)
    for out in (np.full(5, np.nan), np.ones(10)[::-2], np.ones(5, complex), np.ones(5, ">f8")):
        assert kernel(A=A, x=x, out=out) is out
        assert_array_equal(out, product)


@pytest.mark.parametrize("sign", ["=", "+="])
@pytest.mark.parametrize("shift", [0, 2])
def test_out_may_overlap_an_operand(sign, shift):
    kernel = tcgen.compile(f"y(i) {sign} A(i,j) * x(j)")
    kernel(A=A, x=x, out=np.zeros(5))
    memory = np.append(x, [1, 2])
    out = memory[shift : shift + 5]
    wanted = product + out * (sign == "+=")
    assert_array_equal(kernel(A=A, x=memory[:5], out=out), wanted)


def test_adding_needs_out():
    with pytest.raises(tcgen.Error, match="out="):
        tcgen.evaluate("y(i) += x(i)", x=x)


def test_adding_to_a_diagonal_keeps_the_rest():
    check("C(i,i) += x(i)", out="C", C=dense(5, 5), x=x)
    check("C(i,i) += x(i)", out="C", C=sparse((5, 5), "csr"), x=sparse((5,), "s"))


def test_a_sparse_out_gets_new_arrays_and_its_relatives_keep_the_old():
    out = A.with_values(A.values.copy())
    assert tcgen.evaluate("C(i,j) += B(j,i)", B=out, out=out) is out
    assert_array_equal(out.to_numpy(), A.to_numpy() + A.to_numpy().T)
    assert_array_equal(A.to_numpy(), sparse((5, 5), "csr").value().numbers)


@pytest.mark.parametrize(
    "kind", [sp.csr_array, sp.csc_matrix, sp.coo_array, lambda M: sp.csr_array(M[:, ::-1])[:, ::-1]]
)
def test_a_scipy_out_has_its_values_written_in_place(kind):
    kernel, matrix = tcgen.compile("Y(i,j) = 2 * Y(i,j)"), kind(A.to_numpy())
    values = matrix.data
    kernel(Y=A, out=A.copy())
    assert kernel(Y=matrix, out=matrix) is matrix and matrix.data is values
    assert_array_equal(matrix.toarray(), 2 * A.to_numpy())
    with pytest.raises(tcgen.Error, match="pattern"):
        kernel(Y=kind(np.ones((5, 5))), out=matrix)
    assert_array_equal(matrix.toarray(), 2 * A.to_numpy())


def test_one_column_serves_as_out():
    out = np.zeros((5, 2))[:, :1]
    assert tcgen.evaluate(SPMV, A=A, x=x, out=out) is out
    assert_array_equal(out[:, 0], product)


def test_a_size_that_no_operand_fixes_comes_from_sizes_or_out():
    kernel = tcgen.compile("y(i) = 2 * i")
    assert kernel(sizes={"i": 3}).tolist() == kernel(out=np.zeros(3, int)).tolist() == [0, 2, 4]
    with pytest.raises(tcgen.Error, match="size of i"):
        kernel()


def test_an_open_index_takes_the_largest_size_that_stays_in_bounds():
    assert_array_equal(tcgen.evaluate("y(i) = x(i+1) - x(i)", x=x), np.diff(x))
    correlate = tcgen.compile("y(i) = x(i+k) * w(k)")
    assert_array_equal(correlate(x=x, w=x[:2]), np.correlate(x, x[:2]))
    assert correlate(x=x[:2], w=x).shape == (0,)


@pytest.mark.parametrize("subscript, size", [("i+1", 5), ("i-1", 2), ("5", 1), ("-1", 1), (f"{2**62}*i", 5)])
def test_a_subscript_that_could_leave_its_tensor_is_refused(subscript, size):
    with pytest.raises(tcgen.Error, match="of x reaches"):
        tcgen.evaluate(f"y(i) = x({subscript})", x=x, sizes={"i": size})


def test_operands_named_like_the_options_go_in_a_mapping():
    assert tcgen.evaluate("r = out * sizes - threads", {"out": 2, "sizes": 5, "threads": 1}) == 9


@pytest.mark.parametrize(
    "subscripts, shapes",
    [
        ("ab, bc", [(3, 4), (4, 2)]),
        ("bA", [(3, 4)]),
        ("ii", [(4, 4)]),
        ("iij->ji", [(3, 3, 2)]),
        ("i,->i", [(4,), ()]),
        ("ij,ij->j", [(3, 4), (1, 4)]),
        ("...ij,...j", [(2, 1, 3, 4), (5, 4)]),
        ("i...,i...->...", [(3, 2, 4), (3, 4)]),
    ],
)
def test_einsum_agrees_with_numpy(subscripts, shapes):
    first, rest = sparse(shapes[0], "s" * len(shapes[0])), [dense(*shape) for shape in shapes[1:]]
    wanted = np.einsum(subscripts, first.value().numbers, *rest)
    assert_array_equal(np.asarray(tcgen.einsum(subscripts, first.tensor(), *rest)), wanted, strict=True)


def test_einsum_gives_the_format_asked_for():
    assert str(tcgen.einsum("ij->ji", A, format="coo").format) == "uq"


@pytest.mark.parametrize("subscripts", ["ij,j,k", "i,j", "ij,j->k", "ij,j->ii", "i1,j", "ij,j->->", "...,j->j", 3])
def test_einsum_refuses_what_numpy_does(subscripts):
    with pytest.raises(tcgen.Error):
        tcgen.einsum(subscripts, A, x)


VERSION_1 = (
    b"\x80\x04\x95\xeb\x00\x00\x00\x00\x00\x00\x00\x8c\x05tcgen\x94\x8c\x06Kernel\x94\x93\x94)\x81\x94}\x94("
    b"\x8c\x07version\x94K\x01\x8c\x04text\x94\x8c\x1cy(i) = min(j, A(i,j) + x(j))\x94\x8c\x07formats\x94}\x94"
    b"\x8c\x01A\x94\x8c\x02ds\x94\x8c\x05int64\x94\x8c\x06uint16\x94\x87\x94s\x8c\x06dtypes\x94}\x94h\n"
    b"\x8c\x07float32\x94s\x8c\x05fills\x94}\x94h\nG\x7f\xf0\x00\x00\x00\x00\x00\x00s\x8c\x07outputs\x94\x8c\x01y"
    b"\x94\x85\x94\x8c\x05prune\x94\x89\x8c\x05order\x94\x8c\x01i\x94\x8c\x01j\x94\x86\x94\x8c\x08portable\x94\x89"
    b"\x8c\x04name\x94\x8c\x05relax\x94ub."
)


@pytest.mark.parametrize("trips", [0, 1])
def test_a_kernel_pickled_in_version_1_keeps_its_declarations(trips):
    kernel = pickle.loads(VERSION_1)
    kernel = pickle.loads(pickle.dumps(kernel)) if trips else kernel
    edges = np.float32([[np.inf, 2], [np.inf, np.inf]])
    matrix = tcgen.Tensor.from_numpy(edges, tcgen.Format("csr", "int64", "uint16"), np.inf)
    (y,) = kernel(A=matrix, x=np.ones(2))
    assert y.tolist() == [3, np.inf]
    assert "int relax(" in kernel.header and "uint16_t" in kernel.header
    assert "min(j, A(i,j) + x(j))" in repr(kernel)


def test_a_pickle_from_a_later_version_is_refused():
    with pytest.raises(tcgen.Error, match="newer"):
        pickle.loads(VERSION_1.replace(b"version\x94K\x01", b"version\x94K\x63"))


def test_a_repeated_call_still_checks_its_operands():
    kernel, dense = tcgen.compile("y(i) = A(i,j) * x(j)"), np.array([[0, 2.0], [1, 3]])
    A, x = tcgen.asarray(dense, "csr"), np.array([1.0, 10])
    others = [(A, x), (A, x.astype(np.int64)), (A, np.repeat(x, 2)[::2]), (tcgen.asarray(dense, "csc"), x), (dense, x)]
    for matrix, vector in others:
        for operands in [{"A": A, "x": x}] * 2 + [{"A": matrix, "x": vector}] * 2:
            assert kernel(**operands).tolist() == [20, 31]
    for wrong in [{"A": dense, "x": np.ones(3)}, {"A": dense, "z": x}, {"A": dense, "x": x, "z": x}]:
        with pytest.raises(tcgen.Error):
            kernel(**wrong)


def test_kinds_of_call_may_take_turns():
    kernel = tcgen.compile("y(i) = a * A(i,j) * x(j); r = y(i)", outputs=["y", "r"])
    matrices = [sparse((n, 5), "csr").tensor() for n in range(1, 21)]
    for a in (2, 3, 2.5, np.float32(0.5), True, 2):
        for matrix in [*matrices, *matrices[:3] * 2]:
            wanted, out = a * (matrix.to_numpy() @ x), np.empty(matrix.shape[0])
            for given, options in [(matrix, {}), (matrix.to_scipy(), {"threads": 2}), (matrix, {"out": [out, None]})]:
                y, r = kernel(a=a, A=given, x=x, **options)
                assert_array_equal(y, wanted)
                assert r == wanted.sum() and (y is out) == ("out" in options)
    with pytest.raises(tcgen.Error, match="does not fit"):
        kernel(a=2**70, A=matrices[2], x=x)
