"""Other libraries' arrays, in and out: borrowed when tidy, tidied in a copy when not, refused when unsound."""

import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
import sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tcgen
from tcgen import Format, Tensor
from tcgen.data.foreign import stored_of
from tcgen.storage.blocks import BLOCK

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS|BS|invariant)")

DENSE = np.array([[0, 0, 1.5, 4], [0, 0, 0, 0], [-2, 0, 3, 0]])
CUBE = np.arange(24.0).reshape(2, 3, 4) % 3


def csr(indptr, indices, data, shape=(2, 3)):
    """With no check by SciPy."""
    matrix = sp.csr_array(shape)
    matrix.indptr, matrix.indices, matrix.data = np.asarray(indptr), np.asarray(indices), np.asarray(data)
    return matrix


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


class TestNumPy:
    @pytest.mark.parametrize("axes, format", [((0, 1, 2), "ddd"), ((2, 1, 0), "ddd:2,1,0"), ((1, 2, 0), "ddd:2,0,1")])
    def test_contiguous_arrays_are_borrowed(self, axes, format):
        tensor = tcgen.asarray(CUBE.transpose(axes))
        assert str(tensor.format) == format and np.shares_memory(tensor.to_numpy(), CUBE)
        assert_array_equal(tensor.to_numpy(), CUBE.transpose(axes))

    @pytest.mark.parametrize(
        "x",
        [CUBE[:, ::-1, ::2], CUBE.astype(">f4").T, unaligned(CUBE), np.broadcast_to(CUBE[0], (2, 3, 4)), CUBE[:0],
         sp.csr_matrix(DENSE).todense(), [[1, 2], [3, 4]], [], 3, 2.5, 1j, True, np.float32(2)],
    )  # fmt: skip
    def test_any_layout_becomes_one_that_c_can_read(self, x):
        tensor = tcgen.asarray(x)
        assert_array_equal(tensor.to_numpy(), np.asarray(x))
        assert (tensor.shape, tensor.dtype.name) == (np.shape(x), np.asarray(x).dtype.name)
        assert tensor.values.flags.c_contiguous and tensor.values.flags.aligned and tensor.dtype.isnative

    def test_a_sparse_format_leaves_out_the_fill(self):
        assert tcgen.asarray(DENSE, "csr").nnz == 4
        tensor = tcgen.asarray(DENSE, "csc", fill_value=3)
        assert (tensor.nnz, tensor.fill_value) == (11, 3)
        assert_array_equal(tensor.to_numpy(), DENSE)

    def test_a_tensor_is_taken_as_it_is(self):
        tensor = Tensor.from_numpy(DENSE, "csr")
        assert tcgen.asarray(tensor) is tensor and tcgen.asarray(tensor, "csr", 0) is tensor

    @pytest.mark.parametrize(
        "x, words",
        [
            (np.ma.masked_equal(DENSE, 0), "masked"),
            (DENSE.astype(np.longdouble), "float128"),
            (DENSE.astype(object), "type"),
            (np.array(["a"]), "type"),
            ("abc", "abc"),
            (None, "None"),
            (2**64, "64 bits"),
            ([[1], [2, 3]], "not an array"),
            (np.ones((1,) * 33), "order 33"),
        ],
    )
    def test_what_is_not_numbers_is_refused_by_name(self, x, words):
        with pytest.raises(tcgen.Error, match=f"weights.*{words}"):
            stored_of(x, "weights")

    def test_no_other_library_is_imported(self):
        script = "import sys, tcgen; tcgen.asarray([[1]], 'csr'); "
        script += "assert not {'scipy', 'sparse', 'torch'} & {*sys.modules}"
        subprocess.run([sys.executable, "-c", script], check=True)


class TestSciPy:
    @pytest.mark.parametrize("name", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
    @pytest.mark.parametrize("kind", ["array", "matrix"])
    @pytest.mark.parametrize("dense", [DENSE, DENSE.astype(bool), DENSE * 1j, np.zeros((2, 2)), np.zeros((0, 3))])
    def test_every_format(self, name, kind, dense):
        tensor = tcgen.asarray(getattr(sp, f"{name}_{kind}")(dense))
        assert_array_equal(tensor.to_numpy(), dense, strict=True)
        assert_array_equal(tensor.to_scipy().toarray(), dense, strict=True)

    @pytest.mark.parametrize(
        "x", [sp.coo_array(CUBE), sp.coo_array(DENSE[0]), sp.csr_array(DENSE[0]), sp.dok_array(DENSE[0])]
    )
    def test_other_orders(self, x):
        assert_array_equal(tcgen.asarray(x).to_scipy().toarray(), x.toarray(), strict=True)

    @pytest.mark.parametrize("name", ["csr", "csc"])
    @pytest.mark.parametrize("width", [np.int32, np.int64])
    def test_compressed_arrays_come_and_go_without_a_copy(self, name, width):
        x = sp.coo_array(DENSE).asformat(name)
        x.indices, x.indptr = x.indices.astype(width), x.indptr.astype(width)
        back = tcgen.asarray(x, Format(name, coordinates=width)).to_scipy()
        assert back.format == name
        assert all(np.shares_memory(getattr(x, part), getattr(back, part)) for part in ("data", "indices", "indptr"))

    def test_checking_a_tidy_matrix_takes_little_memory(self):
        x = sp.csr_array(np.ones((2000, 2000), np.int8))
        tracemalloc.start()
        stored_of(x, "A")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < x.nnz / 4

    @settings(max_examples=300, deadline=None, derandomize=True, database=None)
    @given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=5), st.sampled_from(["i1", ">i4", "i8", "u8"]))
    def test_untidy_rows_are_tidied_in_a_copy(self, rows, width):
        indices = [column for row in rows for column in row]
        indptr, data = np.cumsum([0, *map(len, rows)]), np.arange(len(indices))
        x = csr(indptr.astype(width), np.array(indices, width), data.copy(), (len(rows), 4))
        expected = sp.csr_array((data.copy(), np.array(indices, int), indptr), x.shape)
        expected.sum_duplicates()
        tensor = tcgen.asarray(x)
        assert_array_equal(tensor.positions(1), expected.indptr)
        assert_array_equal(tensor.coordinates(1), expected.indices)
        assert_array_equal(tensor.values, expected.data)
        assert (x.indices.tolist(), x.data.tolist()) == (indices, data.tolist())

    @pytest.mark.parametrize("at", [BLOCK - 1, BLOCK, BLOCK + 1])
    def test_a_repeat_is_told_from_a_new_row_where_blocks_meet(self, at):
        indices, data = np.arange(2 * BLOCK), np.ones(2 * BLOCK)
        indices[at] -= 1
        assert tcgen.asarray(csr([0, 5, 2 * BLOCK], indices, data, (2, 2 * BLOCK))).nnz == 2 * BLOCK - 1
        assert np.shares_memory(tcgen.asarray(csr([0, at, 2 * BLOCK], indices, data, (2, 2 * BLOCK))).values, data)

    def test_strided_arrays_and_spare_room(self):
        tensor = tcgen.asarray(csr([0, 1, 2], np.array([2, 9, 0, 9, 99])[::2], np.arange(1.0, 7)[::2]))
        assert_array_equal(tensor.to_numpy(), [[0, 0, 1], [3, 0, 0]])
        assert tensor.nnz == 2 and tensor.coordinates(1).flags.c_contiguous

    @pytest.mark.parametrize(
        "x, words",
        [
            (csr([0, 1, 1], [99], [1.0]), "coordinate 99"),
            (csr([0, 1, 1], [-1], [1.0]), "coordinate -1"),
            (csr([0, 1], [0], [1.0]), "needs 3"),
            (csr([1, 1, 1], [0], [1.0]), "start at 0"),
            (csr([0, 9, 1], [0], [1.0]), "fall from 9 to 1"),
            (csr([0, 1, 9], [0], [1.0]), "call for 9"),
            (csr([0, 1, 2], [0, 1], [1.0]), "1 values"),
            (csr([0, 1, 1], [0.5], [1.0]), "integers"),
            (sp.bsr_array((np.ones((1, 2, 2)), [7], [0, 1]), (2, 4)), "coordinate 7"),
        ],
    )
    def test_unsound_indices_are_refused_by_name(self, x, words):
        with pytest.raises(tcgen.Error, match=f"weights.*{words}"):
            stored_of(x, "weights")

    @pytest.mark.parametrize("format", ["dense", "dcsc", "sd", Format("csr", "uint8", "uint64")])
    def test_any_format_goes_out(self, format):
        assert_array_equal(Tensor.from_numpy(DENSE, format).to_scipy() @ np.arange(4), DENSE @ np.arange(4))

    def test_a_fill_value_gives_the_gaps_a_meaning(self):
        tensor = tcgen.asarray(sp.csr_array(DENSE), fill_value=np.inf)
        assert_array_equal(tensor.to_numpy(), np.where(DENSE, DENSE, np.inf))
        for export in tensor.to_scipy, tensor.to_torch:
            with pytest.raises(tcgen.Error, match="fill value is inf"):
                export()
        assert_array_equal(tcgen.asarray(tensor, fill_value=0).to_scipy().toarray(), DENSE)


def dropping_zeros(matrix):
    matrix.data[0] = 0
    matrix.eliminate_zeros()


def relabelling(matrix):
    matrix.indices[:] = min(matrix.shape) - 1 - matrix.indices % min(matrix.shape)
    matrix.has_canonical_format = matrix.has_sorted_indices = False
    matrix.sort_indices()


EDITS = {
    "eliminate_zeros": dropping_zeros,
    "through an alias": lambda matrix: dropping_zeros(matrix.T),
    "shrink": lambda matrix: matrix.resize(2, 3),
    "grow": lambda matrix: matrix.resize(5, 6),
    "setdiag": lambda matrix: matrix.setdiag(7),
    "relabel": relabelling,
}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
class TestViews:
    @pytest.mark.parametrize("edit", EDITS)
    @pytest.mark.parametrize("format", ["csr", "csc"])
    @pytest.mark.parametrize("way", ["in", "out", "in and out"])
    def test_a_view_follows_its_matrix_and_no_other_tensor_changes(self, edit, format, way):
        matrix = sp.coo_array(DENSE).asformat(format)
        view = tcgen.asarray(DENSE, format) if way == "out" else tcgen.asarray(matrix)
        alias, ones = tcgen.asarray(view, fill_value=-0.5), view.with_values(np.ones(4))
        matrix = matrix if way == "in" else view.to_scipy()
        view.to_scipy()  # a later export must not hide this one
        doubled = [tcgen.evaluate("C(i,j) = 2 * A(i,j)", A=A) for A in (view, view, matrix, matrix)]
        EDITS[edit](matrix)
        wanted = matrix.toarray()
        assert_array_equal(tcgen.evaluate("C(i,j) = 2 * A(i,j)", A=view).to_numpy(), 2 * wanted)
        assert_array_equal(alias.to_numpy(), np.where(wanted, wanted, -0.5))
        assert_array_equal(ones.to_numpy(), DENSE != 0)
        for result in doubled:
            assert_array_equal(result.to_numpy(), 2 * DENSE)

    def test_results_share_a_pattern_that_no_matrix_has(self):
        matrix = sp.csr_array(DENSE)
        view = tcgen.asarray(matrix)
        first, second = (tcgen.evaluate("C(i,j) = 2 * A(i,j)", A=view) for _ in range(2))
        assert first._stored.pattern is second._stored.pattern is view._stored.pattern
        assert not np.shares_memory(first.coordinates(1), matrix.indices)
        first.to_scipy().indices[:] = 0
        assert_array_equal(second.to_numpy(), 2 * DENSE)

    def test_an_index_written_out_of_range_never_reaches_a_kernel(self):
        matrix = sp.csr_array(np.ones((40, 40)))
        view, spmv = tcgen.asarray(matrix), tcgen.compile("y(i) = A(i,j) * x(j)")
        matrix.indices[1] = 2**31 - 1
        assert spmv(A=view, x=np.ones(40)).tolist() == [40] * 40
        matrix.indices[:] = 2**31 - 1
        with pytest.raises(tcgen.Error, match=r"view of.*2147483647"):
            spmv(A=view, x=np.ones(40))

    def test_new_values_for_the_matrix_are_not_the_views(self):
        tensor = tcgen.asarray(DENSE, "csr")
        matrix = tensor.to_scipy()
        matrix.data = np.ones(4)
        assert_array_equal(tensor.to_numpy(), DENSE)

    @pytest.mark.parametrize("indices", [np.int16([0, 2]), np.int64([0, 9, 2])[::2]])
    def test_an_export_that_cannot_share_every_array_shares_none(self, indices):
        matrix = csr(np.int64([0, 1, 2]), indices, [0.0, 5])
        tcgen.asarray(matrix).to_scipy().eliminate_zeros()
        assert matrix.data.tolist() == [0, 5] and matrix.indptr.tolist() == [0, 1, 2]

    def test_exports_that_are_gone_are_forgotten(self):
        tensor = tcgen.asarray(DENSE, "csr")
        first = weakref.ref(tensor.to_scipy())
        tensor.to_scipy()
        assert first() is None


class TestRepeats:
    @pytest.mark.parametrize(
        "make",
        [
            lambda values: sp.coo_array((values, ([0, 0], [0, 0]))),
            lambda values: csr([0, 2], [0, 0], values, (1, 1)),
            lambda values: sp.bsr_array((values.reshape(2, 1, 1), [0, 0], [0, 2]), (1, 1)),
            lambda values: torch.sparse_coo_tensor([[0, 0], [0, 0]], values, (1, 1)),
        ],
    )
    def test_they_are_summed_in_the_declared_type(self, make):
        total = tcgen.compile("r = A(i,j)", dtypes={"A": "int64"})
        assert total(A=make(np.uint8([200, 100]))) == 300
        with pytest.raises(tcgen.Error, match=r"add up to 300.*uint8"):
            tcgen.asarray(make(np.uint8([200, 100])))

    @settings(max_examples=200, deadline=None, derandomize=True, database=None)
    @given(st.sampled_from(["i1", "u1", "i4", "i8", "u8"]), st.data())
    def test_a_sum_is_exact_or_an_error(self, dtype, data):
        limits = np.iinfo(dtype)
        numbers = st.sampled_from([limits.min, limits.max, limits.max // 2, 0, 1, max(limits.min, -1)])
        entries = data.draw(st.lists(st.tuples(st.integers(0, 1), numbers), min_size=1, max_size=5))
        keys, values = zip(*entries)
        sums = [sum(value for key, value in entries if key == n) for n in range(2)]
        if all(limits.min <= total <= limits.max for total in sums):
            assert Tensor.from_coo([keys], np.array(values, dtype), (2,), "s").to_numpy().tolist() == sums
        else:
            with pytest.raises(tcgen.Error, match="does not fit"):
                Tensor.from_coo([keys], np.array(values, dtype), (2,), "s")


class TestPydata:
    @pytest.mark.parametrize("name", ["coo", "gcxs", "dok"])
    @pytest.mark.parametrize("dense", [DENSE[0], DENSE, CUBE])
    def test_every_format_keeps_its_fill(self, name, dense):
        tensor = tcgen.asarray(sparse.COO.from_numpy(dense + 1, fill_value=1.0).asformat(name))
        assert (tensor.fill_value, tensor.nnz) == (1, np.count_nonzero(dense))
        assert_array_equal(tensor.to_numpy(), dense + 1)

    @pytest.mark.parametrize("axes", [(1,), (0, 2)])
    def test_any_compressed_axes(self, axes):
        assert_array_equal(tcgen.asarray(sparse.GCXS.from_numpy(CUBE, compressed_axes=axes)).to_numpy(), CUBE)

    def test_coo_is_borrowed(self):
        x = sparse.COO.from_numpy(CUBE)
        assert np.shares_memory(tcgen.asarray(x).values, x.data)

    @pytest.mark.parametrize("format", ["csr", "csc", "dcsc", "coo", "dense"])
    def test_going_out(self, format):
        tensor = Tensor.from_numpy(DENSE + 1, format, 1)
        x = tensor.to_sparse()
        assert x.fill_value == 1 and np.shares_memory(x.data, tensor.values) == (format in ("csr", "csc"))
        assert_array_equal(x.todense(), DENSE + 1)


class TestPyTorch:
    @pytest.mark.parametrize("layout", [torch.strided, torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
    def test_every_layout_is_borrowed_and_comes_back(self, layout):
        x = torch.tensor(DENSE) if layout == torch.strided else torch.tensor(DENSE).to_sparse(layout=layout)
        tensor = tcgen.asarray(x)
        assert np.shares_memory(tensor.values, (x if layout == torch.strided else x.values()).numpy())
        back = tensor.to_torch()
        assert back.layout == layout
        assert_array_equal(back.to_dense().numpy(), DENSE)
        if layout != torch.sparse_coo:
            assert np.shares_memory(tensor.values, (back if layout == torch.strided else back.values()).numpy())

    @pytest.mark.parametrize(
        "make",
        [
            lambda: torch.tensor(DENSE, requires_grad=True).T,
            lambda: torch.tensor(DENSE * 1j).conj(),
            lambda: torch.tensor(CUBE).to_sparse(1),
            lambda: torch.tensor(2.0).to_sparse(),
            lambda: torch.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], [1.0, 2, 4], (2, 3)),
        ],
    )
    def test_views_hybrids_and_repeats(self, make):
        assert_array_equal(tcgen.asarray(make()).to_numpy(), make().to_dense().numpy(force=True), strict=True)

    def test_permuted_formats_go_out_coalesced(self):
        x = Tensor.from_numpy(CUBE, "sds:2,0,1").to_torch()
        assert_array_equal(x.indices().numpy(), np.nonzero(CUBE))

    @pytest.mark.parametrize(
        "make, words",
        [
            (lambda: torch.empty(2, dtype=torch.float8_e5m2), "float8"),
            (lambda: torch.ones(2, device="meta"), "device"),
            (lambda: torch.ones(2, 2, 2).to_sparse_bsr((1, 1)), "to_sparse_coo"),
            (lambda: torch.sparse_csr_tensor([0, 1], [9], [1.0], (1, 3), check_invariants=False), "coordinate 9"),
        ],
    )
    def test_what_cannot_be_taken_is_refused_by_name(self, make, words):
        with pytest.raises(tcgen.Error, match=f"weights.*{words}"):
            stored_of(make(), "weights")
