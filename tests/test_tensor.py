"""Tensors in every format, against dense arrays and dictionaries of entries."""

import copy
import itertools
import pickle
import xml.etree.ElementTree as xml
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tcgen
from tcgen import Format, Tensor
from tcgen.data.picture import pattern_text

DENSE = np.array([[0, 0, 1.5], [0, 0, 0], [-2, 0, 3]])
quick = settings(max_examples=300, deadline=None, derandomize=True, database=None)


@st.composite
def formats(draw, order):
    letters = ""
    for _ in range(order):
        letters += draw(st.sampled_from("dsucq" if letters.endswith(("u", "c")) else "dsu"))
    modes = ",".join(map(str, draw(st.permutations(range(order)))))
    index_types = st.sampled_from([None, None, "uint8", "int16", "uint32", "int64", "uint64"])
    return Format(f"{letters}:{modes}" if order else "", draw(index_types), draw(index_types))


@st.composite
def cases(draw):
    """(coords, values, shape, format, fill value), with repeats and explicit zeros."""
    shape = tuple(draw(st.lists(st.integers(0, 3), max_size=4)))
    entry = st.tuples(st.tuples(*(st.integers(0, max(size - 1, 0)) for size in shape)), st.integers(-2, 2))
    entries = draw(st.lists(entry, max_size=12 * all(shape)))
    coords = [[key[mode] for key, _ in entries] for mode in range(len(shape))]
    values = np.array([value for _, value in entries], draw(st.sampled_from(["int8", "float64", "complex128"])))
    return coords, values, shape, draw(formats(len(shape))), draw(st.sampled_from([0, 0, 1]))


def summed(coords, values):
    entries = {}
    for *key, value in zip(*(np.asarray(row).tolist() for row in [*coords, values])):
        entries[tuple(key)] = entries.get(tuple(key), 0) + value
    return entries


def dense_of(entries, shape, fill):
    dense = np.full(shape, fill, complex)
    for key, value in entries.items():
        dense[key] = value
    return dense


def spelled(tensor):
    letters, _, modes = str(tensor.format).partition(":")
    return letters, [int(mode) for mode in modes.split(",")] if modes else list(range(len(letters)))


def walked(tensor):
    """The stored coordinates in level order, found by following the arrays as a kernel does."""
    letters, modes = spelled(tensor)
    paths = [()]
    for level, letter in enumerate(letters):
        if letter == "d":
            paths = [(*path, c) for path in paths for c in range(tensor.shape[modes[level]])]
            continue
        coordinates = tensor.coordinates(level).tolist()
        starts = tensor.positions(level).tolist() if letter in "su" else range(len(paths) + 1)
        assert (len(starts), starts[0], starts[-1]) == (len(paths) + 1, 0, len(coordinates))
        paths = [(*path, c) for n, path in enumerate(paths) for c in coordinates[starts[n] : starts[n + 1]]]
        if letters[level + 1 : level + 2] not in ("c", "q"):
            assert paths == sorted(set(paths))
    return paths


def assert_stores_just(tensor, keys):
    """Those entries, and what dense levels add to them; a sparse level has nothing more."""
    letters, modes = spelled(tensor)
    by_level = [tuple(key[mode] for mode in modes) for key in keys]
    depth = len(letters.rstrip("d"))
    below = list(itertools.product(*(range(tensor.shape[mode]) for mode in modes[depth:])))
    prefixes = sorted({key[:depth] for key in by_level}) if depth else [()]
    assert walked(tensor) == [prefix + rest for prefix in prefixes for rest in below]
    assert tensor.nnz == len(prefixes) * len(below)
    for level in range(depth):
        if letters[level] in "su" and letters[level + 1 : level + 2] not in ("c", "q"):
            assert len(tensor.coordinates(level)) == len({key[: level + 1] for key in by_level})


class TestBuilding:
    @quick
    @given(cases())
    def test_from_coo_sums_repeats_and_keeps_zeros(self, case):
        coords, values, shape, _, fill = case
        tensor, entries = Tensor.from_coo(*case), summed(coords, values)
        assert (tensor.shape, tensor.ndim, tensor.dtype, tensor.fill_value) == (shape, len(shape), values.dtype, fill)
        assert_array_equal(tensor.to_numpy(), dense_of(entries, shape, fill))
        assert_stores_just(tensor, entries)
        listed, held = tensor.to_coo()
        assert [tuple(key) for key in listed[spelled(tensor)[1]].T.tolist()] == walked(tensor)
        assert_array_equal(held, tensor.values)

    @quick
    @given(cases())
    def test_from_numpy_stores_what_differs_from_the_fill(self, case):
        coords, values, shape, format, fill = case
        entries = summed(coords, values)
        dense = dense_of(entries, shape, fill)
        tensor = Tensor.from_numpy(dense, format, fill)
        assert_array_equal(tensor.to_numpy(), dense)
        assert_stores_just(tensor, [key for key, value in entries.items() if value != fill])
        assert not np.shares_memory(tensor.values, dense)

    @quick
    @given(st.data())
    def test_huge_dimensions_cost_nothing(self, data):
        shape = data.draw(st.lists(st.sampled_from([1, 5, 2**31, 2**31 + 1, 2**62]), min_size=1, max_size=5))
        keys = st.tuples(*(st.sampled_from([0, size - 1]) | st.integers(0, size - 1) for size in shape))
        coords = np.array(data.draw(st.lists(keys, min_size=1, max_size=30))).T
        values = np.arange(coords.shape[1])
        tensor = Tensor.from_coo(coords, values, shape, data.draw(st.sampled_from(["csf", "coo"])))
        assert list(summed(*tensor.to_coo()).items()) == sorted(summed(coords, values).items())
        assert tensor.coordinates(0).dtype == (np.int32 if max(shape) <= 2**31 else np.int64)
        assert tensor.positions(0).dtype == np.int32

    @pytest.mark.parametrize("columns", [50, 10**6, 2**50])
    @pytest.mark.parametrize("threads", ["1", "2"])
    def test_a_million_entries_agree_with_scipy(self, monkeypatch, columns, threads):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        rng, shape = np.random.default_rng(0), (20_000, columns)
        coords = [rng.integers(0, size, 1_100_000) for size in shape]
        values = rng.integers(1, 9, len(coords[0]))
        expected = sp.coo_array((values, coords), shape).tocsr()
        in_order = expected.tocoo()
        for entries in (coords, values), (in_order.coords, in_order.data):
            tensor = Tensor.from_coo(*entries, shape, "csr")
            assert_array_equal(tensor.positions(1), expected.indptr)
            assert_array_equal(tensor.coordinates(1), expected.indices)
            assert_array_equal(tensor.values, expected.data)

    @pytest.mark.parametrize("rows", [[0, 1], [1, 0], [1, 1]])
    def test_from_coo_neither_keeps_nor_changes_its_arguments(self, rows):
        coords, values = np.array([rows, [1, 1]], np.int32), np.array([1.0, 2.0])
        tensor = Tensor.from_coo(coords, values, (2, 2), "coo")
        assert (coords[0].tolist(), values.tolist()) == (rows, [1, 2])
        assert not np.shares_memory(tensor.values, values) and not np.shares_memory(tensor.coordinates(1), coords)

    def test_repeated_booleans_are_joined_by_or(self):
        tensor = Tensor.from_coo([[1, 0, 1, 0]], [True, False, True, False], 2, "s")
        assert tensor.values.view(np.uint8).tolist() == [0, 1]

    def test_nan_can_be_the_fill(self):
        tensor = Tensor.from_numpy([np.nan, 0, 2], "s", np.nan)
        assert tensor.values.tolist() == [0, 2]
        assert_array_equal(tensor.to_numpy(), [np.nan, 0, 2])

    def test_declared_index_types_are_filled_to_the_brim(self):
        tensor = Tensor.from_coo([range(1, 256)], np.ones(255), (256,), Format("s", "uint8", "uint8"))
        assert (tensor.positions(0).tolist(), tensor.coordinates(0)[-1]) == ([0, 255], 255)
        assert tensor.positions(0).dtype == tensor.coordinates(0).dtype == np.uint8

    @pytest.mark.parametrize(
        "mistake, words",
        [
            (lambda: Tensor(DENSE), "from_numpy"),
            (lambda: Tensor.from_coo([[0, 7]], [1, 2], (5,), "s"), "7 in mode 0, whose size is 5"),
            (lambda: Tensor.from_coo([np.int8([-1])], [1], (1000,), "s"), "-1"),
            (lambda: Tensor.from_coo([[0.5]], [1], (5,), "s"), "integers"),
            (lambda: Tensor.from_coo([[0, 1]], [1], (5,), "s"), "1 values, but 2 coordinates"),
            (lambda: Tensor.from_coo([[0, 1]] * 3, [1, 2], (5, 5), "csr"), "one row for each mode"),
            (lambda: Tensor.from_coo(None, [1], (5,), "s"), "a row for each mode"),
            (lambda: Tensor.from_coo([[0]], [[1]], (5,), "s"), "one-dimensional"),
            (lambda: Tensor.from_coo([[0]], [1], (-5,), "s"), "-5"),
            (lambda: Tensor.from_coo([[0]], [1], (2**62 + 1,), "s"), r"2\*\*62"),
            (lambda: Tensor.from_coo([[0]], [1], (5.0,), "s"), "integers"),
            (lambda: Tensor.from_coo([[0], [0]], [1], (2**62, 2**62), "csr"), "compressed levels"),
            (lambda: Tensor.from_coo([[0], [0]], [1], (2**62, 2**62), "dcsr").to_numpy(), "dense elements"),
            (lambda: Tensor.from_numpy(DENSE, "sss"), "order 2"),
            (lambda: Tensor.from_numpy([1, 2], "s", np.inf), "inf"),
            (lambda: Tensor.from_numpy(np.ones(256), Format("s", positions="uint8")), "positions.*256.*uint8"),
            (lambda: Tensor.from_numpy(np.ones(129), Format("s", coordinates="int8")), "coordinates.*128.*int8"),
            (lambda: Tensor.from_numpy(DENSE, "csr").positions(0), "no positions"),
            (lambda: Tensor.from_numpy(DENSE, "csr").coordinates(2), "no level 2"),
            (lambda: Tensor.from_numpy(DENSE, "csr").with_values([1.0]), "3 entries, but 1"),
            (lambda: Tensor.from_numpy(DENSE, "csr", np.inf).astype(int), "inf"),
            (lambda: Tensor.from_numpy(DENSE, "csr").astype("float16"), "float16"),
        ],
    )
    def test_mistakes_are_named(self, mistake, words):
        with pytest.raises(tcgen.Error, match=words):
            mistake()


class TestArrays:
    def test_values_are_writable_and_indices_are_not(self):
        tensor = Tensor.from_numpy(DENSE, "csr")
        tensor.values *= 2
        tensor.values[0] = 9
        assert_array_equal(tensor.to_numpy(), [[0, 0, 9], [0, 0, 0], [-4, 0, 6]])
        assert not tensor.positions(1).flags.writeable and not tensor.coordinates(1).flags.writeable

    def test_with_values_shares_the_pattern(self):
        tensor, values = Tensor.from_numpy(DENSE, "csr"), np.array([7, 0, 9], np.int8)
        other = tensor.with_values(values)
        assert np.shares_memory(other.coordinates(1), tensor.coordinates(1)) and np.shares_memory(other.values, values)
        assert_array_equal(other.to_numpy(), np.int8([[0, 0, 7], [0, 0, 0], [0, 0, 9]]), strict=True)

    @pytest.mark.parametrize("dtype", [bool, "int16", "float32", "complex64"])
    def test_astype_casts_as_numpy_does(self, dtype):
        cast = Tensor.from_numpy(DENSE + 0.5, "dcsc", 0.5).astype(dtype)
        assert_array_equal(cast.to_numpy(), (DENSE + 0.5).astype(dtype), strict=True)

    def test_numpy_takes_a_tensor(self):
        sparse, dense = Tensor.from_numpy(DENSE, "csc"), Tensor.from_numpy(DENSE, "dd:1,0")
        assert_array_equal(np.asarray(sparse, np.float32), DENSE.astype(np.float32), strict=True)
        assert np.shares_memory(np.asarray(dense), dense.values) and not np.shares_memory(np.array(dense), dense.values)
        with pytest.raises(ValueError, match="copy"):
            np.asarray(sparse, copy=False)


class TestConversion:
    @pytest.mark.parametrize("source", ["dense", "csr", "dcsc", "coo", "sd"])
    @pytest.mark.parametrize("target", ["csc", "coo"])
    def test_asformat_keeps_every_value(self, source, target):
        converted = Tensor.from_numpy(DENSE + 1, source, 1).asformat(target)
        assert (converted.format, converted.fill_value) == (Tensor.from_numpy(DENSE, target).format, 1)
        assert_array_equal(converted.to_numpy(), DENSE + 1)

    def test_asformat_of_a_dense_tensor_leaves_out_the_fill(self):
        assert Tensor.from_numpy(DENSE + 1, "dense", 1).asformat("csr").nnz == 3

    def test_asarray_converts_a_sparse_array(self):
        tensor = tcgen.asarray(sp.csc_array(DENSE), Format("csr", coordinates="uint8"))
        assert (str(tensor.format), tensor.coordinates(1).dtype) == ("ds", np.uint8)
        assert_array_equal(tensor.to_numpy(), DENSE)

    def test_prune_drops_the_fill_and_empty_rows(self):
        pruned = Tensor.from_numpy(DENSE, "dcsr").with_values([0.0, 4, 0]).prune()
        assert_stores_just(pruned, [(2, 0)])
        assert pruned.values.tolist() == [4]


class TestPickles:
    VERSION_1 = (
        b"\x80\x04\x95\xfa\x00\x00\x00\x00\x00\x00\x00\x8c\x05tcgen\x94\x8c\x06Tensor\x94\x93\x94)\x81\x94}\x94("
        b"\x8c\x07version\x94K\x01\x8c\x05shape\x94K\x02K\x03\x86\x94\x8c\x06format\x94\x8c\x06ss:1,0\x94\x8c\x05uint8"
        b"\x94N\x87\x94\x8c\tpositions\x94]\x94(\x8c\x03|u1\x94C\x02\x00\x02\x94\x86\x94\x8c\x03|u1\x94C\x03\x00\x01"
        b"\x02\x94\x86\x94e\x8c\x0bcoordinates\x94]\x94(\x8c\x03<i4\x94C\x08\x00\x00\x00\x00\x02\x00\x00\x00\x94\x86"
        b"\x94\x8c\x03<i4\x94C\x08\x01\x00\x00\x00\x00\x00\x00\x00\x94\x86\x94e\x8c\x06values\x94\x8c\x03<f8\x94C\x10"
        b"\x00\x00\x00\x00\x00\x00\x00\xc0\x00\x00\x00\x00\x00\x00\xf8?\x94\x86\x94\x8c\nfill_value\x94\x8c\x03<f8"
        b"\x94C\x08\x00\x00\x00\x00\x00\x00\xf0\x7f\x94\x86\x94ub."
    )

    def test_the_first_version_still_opens(self):
        tensor = pickle.loads(self.VERSION_1)
        assert tensor.format == Format("dcsc", positions="uint8")
        assert_array_equal(tensor.to_numpy(), [[np.inf, np.inf, 1.5], [-2, np.inf, np.inf]])

    def test_the_releases_pickles_of_every_kind_open(self):
        tensors = pickle.loads((Path(__file__).parent / "pickles" / "tensors-1.pickle").read_bytes())
        wanted = [DENSE, (DENSE * 1j).astype("c8"), DENSE.T, DENSE != 0, np.int8(3)]
        assert [str(tensor.format) for tensor in tensors] == ["ds", "uq", "dd:1,0", "sd", ""]
        assert tensors[3].fill_value is True
        for tensor, array in zip(tensors, wanted, strict=True):
            assert_array_equal(tensor.to_numpy(), array, strict=True)
            assert tensor.values.flags.writeable

    def test_protocol_5_passes_the_arrays_as_buffers(self):
        tensor, buffers = Tensor.from_numpy(np.ones((100, 100)), "csr"), []
        data = pickle.dumps(tensor, 5, buffer_callback=buffers.append)
        again = pickle.loads(data, buffers=buffers)
        assert len(data) < 1000 and [buffer.raw().readonly for buffer in buffers] == [True, True, False]
        assert all(map(np.shares_memory, again._stored.arrays, tensor._stored.arrays))
        assert pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers]).values.flags.writeable

    @quick
    @given(cases(), st.integers(0, pickle.HIGHEST_PROTOCOL))
    def test_round_trip(self, case, protocol):
        tensor = Tensor.from_coo(*case)
        again = pickle.loads(pickle.dumps(tensor, protocol))
        assert (again.format, again.fill_value, walked(again)) == (tensor.format, tensor.fill_value, walked(tensor))
        assert_array_equal(again.values, tensor.values, strict=True)
        assert again.values.flags.writeable

    @pytest.mark.parametrize(
        "old, new, words",
        [
            (b"version\x94K\x01", b"version\x94K\x09", "version 9"),
            (b"\x02\x00\x00\x00\x94", b"\x63\x00\x00\x00\x94", "coordinate 99"),
            (b"\x00\x01\x02\x94", b"\x00\x01\x09\x94", "call for 9"),
            (b"values", b"valued", "damaged"),
            (b"uint8", b"int16", "declared"),
        ],
    )
    def test_damage_is_refused(self, old, new, words):
        with pytest.raises(tcgen.Error, match=words):
            pickle.loads(self.VERSION_1.replace(old, new))

    def test_a_coordinate_with_nothing_under_it_is_dropped(self):
        tensor = pickle.loads(self.VERSION_1.replace(b"\x00\x01\x02\x94", b"\x00\x01\x01\x94"))
        assert_stores_just(tensor, [(1, 0)])

    def test_a_copy_is_independent(self):
        tensor = Tensor.from_numpy(DENSE, "csr")
        copy.deepcopy(tensor).values[:] = 0
        copy.copy(tensor).values[:] = 0
        assert_array_equal(tensor.to_numpy(), DENSE)


class TestDisplay:
    def test_repr(self):
        expected = "<Tensor shape=(3, 3), dtype=float64, format='ds:1,0', nnz=8, fill_value=3.0>"
        assert repr(Tensor.from_numpy(DENSE, "csc", 3)) == expected

    def test_text_shows_the_pattern(self):
        picture = pattern_text(Tensor.from_numpy(DENSE, "csc")._stored)
        assert picture.splitlines() == ["+------+", "|    ##|", "|      |", "|##  ##|", "+------+"]

    @pytest.mark.parametrize("shape", [(3, 3), (1, 2**62), (2**62, 2**62), (0, 5), (0, 0)])
    def test_a_notebook_shows_any_matrix(self, shape):
        count = int(all(shape))
        tensor = Tensor.from_coo([[size - 1] * count for size in shape], np.ones(count), shape, "dcsr")
        assert len(xml.fromstring(tensor._repr_svg_()).findall("{*}path")) == count
        assert tensor._repr_svg_() in tensor._repr_html_()

    def test_other_orders_have_no_picture(self):
        tensor = tcgen.asarray([1, 2])
        assert tensor._repr_svg_() is None and "&lt;Tensor" in tensor._repr_html_()
