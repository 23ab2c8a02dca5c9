"""Blocks, diagonals and symmetry: as formats, as tensors, in kernels, and to and from other libraries."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tests.checks import check, dense, sparse, symmetric

TILES = "(i,j) -> (i//4: d, j-i: s, i%4: d)"
SPMV, SPGEMM = "y(i) = A(i,j) * x(j)", "C(i,j) = A(i,k) * B(k,j)"
FORMATS = ["bsr2x3", "dia", TILES, "(i,j) -> (j//2: d, i-j: u, j%2: q)", "(i,j) -> (i//2: d, i: s, j: d)"]
TRIANGLES = ["csr+symmetric", "coo+symmetric", "bsr2x2+symmetric", "dia+hermitian", "dense+symmetric"]

rng = np.random.default_rng(0)
M = rng.random((6, 6)) * (rng.random((6, 6)) < 0.4)
S = (M + M.T)[:5, :5]


class TestSpelling:
    @pytest.mark.parametrize(
        "one, other",
        [
            ("BSR2x3", "(a, b) -> (a // 2: d, b // 3: s, a % 2: d, b % 3: d)"),
            ("dia", "(row,column)->(column-row:s,column:d)"),
            ("csc+Hermitian", "(i,j) -> (j: d, i: s) + hermitian"),
            ("coo+symmetric", "uq+symmetric"),
        ],
    )
    def test_one_format_has_many_spellings_and_one_text(self, one, other):
        format = tcgen.Format(one)
        assert format == tcgen.Format(other) == tcgen.Format(str(format)) == pickle.loads(pickle.dumps(format))

    @pytest.mark.parametrize(
        "text, words",
        [
            ("(i,j) -> (i//2: d, j: s)", "i cannot be recovered"),
            ("(i,j) -> (i//2: d, j: s, i%3: d)", "i cannot be recovered"),
            ("(i,j) -> (i-j: d, j-i: s)", "cannot be recovered"),
            ("(i,j) -> (i*j: d, j: s)", "cannot store 'i\\*j'"),
            ("(i,j) -> (i: d, k: s)", "cannot store 'k'"),
            ("(i,j) -> (i: d, j: s, j: d)", "two levels store j"),
            ("(i,i) -> (i: d)", "one name"),
            ("(i,j) -> (i, j: s)", "must end in a colon"),
            ("(i,j) -> i", "not a map"),
            ("bsr0x2", "from 1 to"),
            ("sss+symmetric", "only a matrix"),
        ],
    )
    def test_an_impossible_format_is_refused_with_its_cause(self, text, words):
        with pytest.raises(tcgen.Error, match=words):
            tcgen.Format(text)

    def test_plain_bsr_needs_a_matrix_that_has_blocks(self):
        assert str(tcgen.asarray(sp.bsr_array(M, blocksize=(3, 2)), "bsr").format) == "bsr3x2"
        with pytest.raises(tcgen.Error, match="block size"):
            tcgen.asarray(M, "bsr")

    @pytest.mark.parametrize(
        "text, expected",
        [
            ("T(i,j) = 2 * A(i,j); C(i,j) = 2 * T(i,j)", 4 * M),
            ("for i: C(i,j) = A(i,j) + padded(C(i-1,j))", M.cumsum(axis=0)),
        ],
    )
    def test_a_result_in_plain_bsr_takes_the_blocks_of_an_operand_that_it_does_not_read_itself(self, text, expected):
        result = tcgen.compile(text, {"C": "bsr"})(A=tcgen.asarray(M, "bsr3x2"))
        assert str(result.format) == "bsr3x2"
        assert_allclose(result.to_numpy(), expected)


class TestTensors:
    @pytest.mark.parametrize("format", FORMATS + TRIANGLES)
    def test_every_way_out_gives_the_whole_matrix(self, format, tmp_path):
        tensor = tcgen.Tensor.from_numpy(S, format)
        coords, values = tensor.to_coo()
        assert_array_equal(S[tuple(coords)], values)
        for name in "a.mtx", "a.npz", "a.h5":
            tcgen.write(tmp_path / name, tensor)
            assert_array_equal(tcgen.read(tmp_path / name, format).values, tensor.values)
        assert tcgen.read(tmp_path / "a.h5").format == tensor.format
        copies = (
            tensor.to_scipy().toarray(),
            tensor.to_sparse().todense(),
            pickle.loads(pickle.dumps(tensor)).to_numpy(),
        )
        assert all(np.array_equal(copy, S) for copy in copies)

    @pytest.mark.parametrize("format", FORMATS)
    def test_a_transpose_shares_the_arrays(self, format):
        tensor = tcgen.Tensor.from_numpy(M[:5], format)
        assert_array_equal(tensor.T.to_numpy(), M[:5].T)
        assert np.shares_memory(tensor.T.values, tensor.values)

    def test_places_beyond_the_shape_or_the_triangle_are_no_entries(self):
        counts = {"bsr2x2": (9, 16), "dia": (9, 15), "bsr2x2+symmetric": (6, 12), "csr+symmetric": (6, 6)}
        for format, expected in counts.items():
            tensor = tcgen.Tensor.from_numpy(np.ones((3, 3)), format)
            assert (tensor.nnz, len(tensor.values)) == expected

    @pytest.mark.parametrize("format", ["csr+symmetric", "dia+hermitian"])
    def test_one_entry_off_by_one_bit_is_not_symmetric(self, format):
        near = S.copy()
        near[3, 1] = np.nextafter(near[1, 3], 9)
        with pytest.raises(tcgen.Error, match=r"is not (symmetric|hermitian).*\(1, 3\)"):
            tcgen.asarray(near, format)
        with pytest.raises(tcgen.Error, match=r"is not (symmetric|hermitian): row 1"):
            tcgen.asarray(sp.csr_array(near), format)
        with pytest.raises(tcgen.Error, match="square"):
            tcgen.asarray(sp.csr_array(M[:5]), format)

    def test_a_hermitian_matrix_conjugates_its_other_half(self):
        whole = S + 1j * (M - M.T)[:5, :5]
        tensor = tcgen.asarray(whole, "csc+hermitian")
        assert_array_equal(tensor.T.to_numpy(), whole.T)
        with pytest.raises(tcgen.Error, match="not hermitian"):
            tcgen.asarray(whole + 1j * np.eye(5), "csr+hermitian")


class TestOtherLibraries:
    @pytest.mark.parametrize("matrix", [sp.bsr_array(M, blocksize=(2, 3)).sorted_indices(), sp.dia_array(M + 1)])
    def test_scipys_arrays_are_borrowed_both_ways(self, matrix):
        tensor = tcgen.asarray(matrix)
        again = tensor.to_scipy()
        assert again.format == matrix.format and np.shares_memory(again.data, matrix.data)
        assert_array_equal(again.toarray(), matrix.toarray())

    @pytest.mark.parametrize("width", [2, 4, 7])
    def test_diagonals_may_be_unsorted_short_long_or_outside(self, width):
        matrix = sp.dia_array((rng.random((4, width)), [1, -9, -2, 0]), shape=(5, 4))
        assert_array_equal(tcgen.asarray(matrix).to_numpy(), matrix.toarray())

    def test_a_view_follows_scipys_edits_to_blocks(self):
        matrix = sp.bsr_array(M + 1, blocksize=(2, 2))
        tensor = tcgen.asarray(matrix)
        flipped = tensor.T
        matrix.data[0] = 0
        matrix.eliminate_zeros()
        assert_array_equal(flipped.to_numpy(), matrix.toarray().T)

    def test_a_repeated_call_checks_scipys_blocks_again(self):
        matrix, kernel = sp.bsr_array(M + 1, blocksize=(2, 2)).sorted_indices(), tcgen.compile(SPMV)
        for _ in range(2):
            assert_allclose(kernel(A=matrix, x=np.ones(6)), (M + 1).sum(axis=1))
        matrix.indices[-1] = 3
        with pytest.raises(tcgen.Error, match="coordinate 3"):
            kernel(A=matrix, x=np.ones(6))

    @pytest.mark.filterwarnings("ignore:Sparse")
    @pytest.mark.parametrize("method", ["to_sparse_bsr", "to_sparse_bsc"])
    def test_pytorchs_blocks_get_a_gradient_in_their_layout(self, method):
        torch = pytest.importorskip("torch")
        blocks = getattr(torch.from_numpy(M + 1), method)((2, 3)).requires_grad_()
        y = tcgen.evaluate(SPMV, A=blocks, x=np.arange(6.0))
        (gradient,) = torch.autograd.grad(y.sum(), blocks)
        assert gradient.layout == blocks.layout
        assert_array_equal(gradient.to_dense(), np.tile(np.arange(6.0), (6, 1)))

    def test_dask_chunks_need_not_start_on_a_block_or_the_diagonal(self):
        da = pytest.importorskip("dask.array")
        A = tcgen.asarray(S, "bsr2x2+symmetric")
        result = tcgen.evaluate(SPMV, A=A, x=da.arange(5.0, chunks=3))
        assert_allclose(result.compute(scheduler="sync"), S @ np.arange(5.0))


def spoilt(operand):
    """Its tensor, with NaN in every place that is no entry."""
    tensor = operand.tensor()
    marked = tensor.with_values(np.arange(len(tensor.values), dtype=float))
    is_void = ~np.isin(marked.values, marked.to_coo()[1])
    assert is_void.any()
    tensor.values[is_void] = np.nan
    return tensor


class TestKernels:
    @pytest.mark.parametrize("format", ["bsr3x4", "dia", TILES, "bsr3x3+symmetric", "dia+symmetric"])
    def test_a_product_walks_the_format_and_never_uses_a_void_place(self, format):
        stem, _, kind = format.partition("+")
        A, x = sparse((301, 301), stem, density=0.2), dense(301)
        A = symmetric(A) if kind else A
        kernel = tcgen.compile(SPMV)
        for threads in 1, 3:
            assert_array_equal(kernel(A=spoilt(A), x=x, threads=threads), A.value().numbers @ x)
        assert "Stage 2" not in kernel.explain()

    @pytest.mark.parametrize(
        "text, format, dtype, width",
        [
            ("Y(i,k) = A(i,j) * X(j,k)", "bsr3x3", "float64", 8),
            ("Y(i,k) = maximum(sum(j, A(i,j) * X(j,k)), 0)", "bsr16x16", "float32", 70),
            ("Y(j,k) = A(i,j) * X(i,k)", "bsr4x2", "float32", 19),
            ("Y(k,i) = A(i,j) * X(j,k)", "bsr5x3", "float64", 11),
        ],
    )
    def test_a_product_with_several_columns_keeps_the_rows_of_a_block_in_tiles(self, text, format, dtype, width):
        A, X = sparse((301, 301), format, dtype, density=0.01), dense(301, width, dtype=dtype)
        check(text, A=A, X=X, threads=(1, 3))
        kernel = tcgen.compile(text)
        assert_array_equal(kernel(A=spoilt(A), X=X), kernel(A=A.tensor(), X=X))
        assert "in register tiles" in kernel.explain() and "steps at once" in kernel.explain()

    @pytest.mark.parametrize("text", ["Y(k,i) = X(k,j) * A(i,j)", "Y(k,i) = X(k,j) * A(j,i)"])
    def test_a_dense_result_is_not_searched_for_in_its_parts(self, text):
        cost = tcgen.compile(text, {"A": "bsr2x2"}).explain().rpartition("Cost:")[2]
        assert "size(i)" in cost and not re.search(r"size\(i\)\*size\(i_block\)", cost)

    def test_a_transposed_product_of_blocks_lists_no_terms(self):
        A, text = sparse((122, 131), "bsr2x3", density=0.03), "C(i,j) = A(k,i) * A(k,j)"
        assert str(check(text, A=A).format) == "bsr3x3"
        assert "C_list" not in tcgen.compile(text, {"A": "bsr2x3"}).explain()

    def test_a_dense_product_beside_blocks_still_runs_in_tiles_for_the_caches(self):
        kernel = tcgen.compile("y(i) = A(i,j) * x(j); Z(a,b) = U(a,c) * V(c,b)", {"A": "bsr2x2"}, outputs=["y", "Z"])
        assert "in blocks that fit the caches" in kernel.explain()

    def test_a_triangle_in_rows_is_read_once_on_several_threads(self):
        A = symmetric(sparse((400, 400), "csr", "complex128"), "hermitian")
        check("Y(i,k) = A(i,j) * X(j,k)", A=A, X=dense(400, 3), threads=(1, 3))
        assert "Stage 2" not in tcgen.compile(SPMV, {"A": "csr+symmetric"}).explain()

    def test_a_triangle_takes_scalar_factors(self):
        A = symmetric(sparse((9, 9), "csr"))
        check("y(i) = s * A(i,j) * x(j)", s=np.float64(3), A=A, x=dense(9))
        check("y(j) = s * (A(l,i) * X(k,j))", s=np.float64(3), A=symmetric(sparse((3, 3), "sd")), X=dense(7, 5))

    def test_a_condition_keeps_its_pattern_where_a_part_of_it_could_be_computed_beforehand(self):
        text = "T(k) = sum(j, where(k // 2 != 2, A(j), 0))"
        A = sparse((2,), "(i) -> (i//2: s, i%2: u)", density=0)
        assert check(text, A=A, formats={"T": "s"}, sizes={"k": 2}).nnz == 0

    def test_a_product_of_blocks_is_assembled_by_blocks(self):
        A, B = sparse((131, 122), "bsr2x3", density=0.03), sparse((122, 141), "bsr3x4", density=0.03)
        assert str(check(SPGEMM, A=A, B=B, threads=(1, 3)).format) == "bsr2x4"
        text = tcgen.compile(SPGEMM, dict.fromkeys("ABC", "bsr2x2")).explain()
        assert "Stage 2" not in text and "written in place" in text

    def test_plain_levels_are_assembled_by_blocks_too(self):
        A, B = sparse((9, 8, 2, 3), "dsdd", density=0.05), sparse((8, 7, 3, 2), "dsdd", density=0.05)
        check("C(i,j,a,b) = A(i,k,a,c) * B(k,j,c,b)", A=A, B=B, formats={"C": "dsdd"})

    @pytest.mark.parametrize(
        "text, formats, fill",
        [
            ("C(i,j) = A(i,j) + B(j,i)", ["bsr2x2", "bsr2x2", "bsr2x2"], 1),
            ("C(i,j) = A(i,j) * B(i,j)", ["dia", "bsr2x3", TILES], 0),
            ("C(i,j) = A(i,j) - B(i,j)", ["dia", "dia", "dia"], 2),
            ("C(i) = min(j, A(i,j) + B(j,i))", ["bsr2x2", "dd", "s"], np.inf),
            ("C(j) = argmax(i, A(i,j)) + B(j,j)", [TILES, "(i,j) -> (j-i: d, j: d)", "d"], 0),
        ],
    )
    def test_formats_mix_with_fill_values_and_ragged_edges(self, text, formats, fill):
        A, B = sparse((7, 7), formats[0], fill=fill, density=0.15), sparse((7, 7), formats[1], density=0.15, seed=1)
        check(text, A=A, B=B, formats={"C": formats[2]})

    def test_a_row_that_no_diagonal_meets_is_an_unstored_zero(self):
        A = tcgen.Tensor.from_numpy(np.eye(4, k=2), "dia")
        result = tcgen.evaluate(
            "t(i) = A(i,j) * x(j); y(i) = t(i) / d(i)", A=A, x=np.ones(4), d=np.array([1.0, 1, 0, 0])
        )
        assert np.asarray(result).tolist() == [1, 1, 0, 0]

    def test_a_result_that_shows_its_symmetry_is_not_checked(self):
        B = sparse((5, 6), "csr", "complex128")
        kernel = tcgen.compile("S(i,j) = conj(B(k,i)) * B(k,j)", {"S": "bsr2x2+hermitian"})
        numbers = B.value().numbers
        assert_array_equal(kernel(B=B.tensor()).to_numpy(), numbers.conj().T @ numbers)
        assert "fail" not in kernel.explain()

    def test_any_other_result_may_differ_from_its_mirror_image_only_by_rounding(self):
        kernel = tcgen.compile("S(i,j) = A(i,j) * w", {"S": "csr+symmetric"})
        near = np.where(np.tri(5, dtype=bool), S * (1 + 1e-15), S)
        assert_allclose(kernel(A=near, w=2.0).to_numpy(), 2 * S)
        with pytest.raises(tcgen.Error, match="S is not symmetric"):
            kernel(A=np.where(np.tri(5, dtype=bool), S * (1 + 1e-9), S), w=2.0)
        with pytest.raises(tcgen.Error, match=r"S has the shape .* square"):
            kernel(A=M[:5], w=2.0)

    def test_a_gradient_adds_the_two_places_of_an_entry(self):
        A, x, dy = tcgen.asarray(S, "csr+symmetric"), rng.random(5), rng.random(5)
        gradient, each = tcgen.compile(SPMV).vjp("A")(A=A, x=x, dy=dy), np.outer(dy, x)
        assert gradient.format == A.format
        assert_allclose(gradient.to_numpy(), (S != 0) * (each + each.T - np.diag(each.diagonal())))

    def test_a_symmetric_seed_counts_once(self):
        kernel = tcgen.compile("S(i,j) = x(i) * x(j)", {"S": "csr+symmetric"})
        x, upper = rng.random(5), np.triu(S)
        assert_allclose(kernel.vjp("x")(x=x, dS=tcgen.asarray(S, "csr+symmetric")), (upper + upper.T) @ x)


def test_a_result_shares_the_pattern_of_a_map_whose_last_level_is_sparse():
    format, x = "(i) -> (i//3: d, i%3: s)", np.array([0, 1.0, 0, 0, 0, 2, 0, 0.25])
    y = tcgen.compile("y(i) = minimum(x(i), 0.5)", {"x": format, "y": format})(x=tcgen.asarray(x, format))
    assert y.to_numpy().tolist() == np.minimum(x, 0.5).tolist() and y.nnz == 3


def test_a_triangle_with_dense_rows_has_no_entries_in_a_row_that_it_lacks():
    upper = np.array([[0, 0, 0], [0, 0, 2.0], [0, 0, 3]])
    A = tcgen.Tensor.from_numpy(upper + np.triu(upper, 1).T, "sd+symmetric")
    result = tcgen.evaluate("C(i,j) = A(i,j) * X(j, 2-i)", A=A, X=np.full((3, 3), np.nan))
    assert_array_equal(np.isnan(np.asarray(result)), [[0, 0, 0], [0, 1, 1], [0, 1, 1]])
