"""Other libraries' arrays, in and out: borrowed when tidy, tidied in a copy when not, refused when unsound."""

import subprocess
import sys
import tracemalloc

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
            (DENSE.astype(np.float16), "float16"),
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

    def test_editing_an_export_harms_no_other_tensor(self):
        x = sp.csr_array(DENSE)
        first = tcgen.asarray(x)
        second = first.with_values([0.0, 1, 0, 2])
        second.to_scipy().eliminate_zeros()
        first.to_scipy().indices[:] = 0
        assert_array_equal(first.to_numpy(), DENSE)
        assert second.coordinates(1).tolist() == [2, 3, 0, 2] and x.indices.flags.writeable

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
            (lambda: torch.ones(2, dtype=torch.bfloat16), "bfloat16"),
            (lambda: torch.ones(2, device="meta"), "device"),
            (lambda: torch.ones(2, 2).to_sparse_bsr((1, 1)), "to_sparse_coo"),
            (lambda: torch.sparse_csr_tensor([0, 1], [9], [1.0], (1, 3), check_invariants=False), "coordinate 9"),
        ],
    )
    def test_what_cannot_be_taken_is_refused_by_name(self, make, words):
        with pytest.raises(tcgen.Error, match=f"weights.*{words}"):
            stored_of(make(), "weights")
