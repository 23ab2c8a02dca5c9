"""Matrix Market and FROSTT files: as people write them, broken, and as tcgen writes them."""

import bz2
import gzip
import lzma
import os

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import tcgen
from tcgen import Tensor
from tcgen.files.kinds import file_at
from tcgen.files.reading import open_contents


def mtx(kind, body):
    return f"%%MatrixMarket {kind}\n{body}\n"


MTX, TNS = mtx("matrix coordinate real general", "2 3 2\n1 1 150.0\n2 3 -2.5"), "1 1 150.0\n2 3 -2.5\n"
DENSE = np.array([[150, 0, 0], [0, 0, -2.5]])
KINDS = [
    ("a.mtx", mtx("matrix coordinate pattern symmetric", "2 2 2\n2 1\n2 2"), [[0.0, 1], [1, 1]]),
    ("a.mtx", mtx("matrix coordinate integer skew-symmetric", "2 2 1\n2 1 7"), [[0, -7], [7, 0]]),
    ("a.mtx", mtx("matrix coordinate complex hermitian", "2 2 2\n1 1 3 0\n2 1 1 2"), [[3, 1 - 2j], [1 + 2j, 0]]),
    ("a.mtx", mtx("matrix coordinate double symmetric", "2 2 1\n1 2 5"), [[0.0, 5], [5, 0]]),
    ("a.mtx", mtx("matrix coordinate real general", "1 2 0"), [[0.0, 0]]),
    ("a.mtx", mtx("matrix array integer general", "2 2\n1\n2\n3\n4"), [[1, 3], [2, 4]]),
    ("a.mtx", mtx("matrix array real symmetric", "2 2\n1\n2\n3"), [[1.0, 2], [2, 3]]),
    ("a.mtx", mtx("matrix array real skew-symmetric", "3 3\n1\n2\n3"), [[0.0, -1, -2], [1, 0, -3], [2, 3, 0]]),
    ("a.mtx", mtx("vector coordinate real general", "3 2\n3 1\n3 1"), [0.0, 0, 2]),
    ("a.mtx", mtx("vector array complex general", "1\n1 -1"), [1 - 1j]),
    ("a.ttx", mtx("tensor coordinate real general", "1 2 1 1\n1 2 1 5"), [[[0.0], [5]]]),
    ("a.ttx", mtx("tensor array integer general", "2 1 2\n1\n2\n3\n4"), [[[1, 3]], [[2, 4]]]),
    ("a.tns", "2 5\n3 4\n", [0.0, 5, 4]),
    ("a.tns", "2 1\n3 4\n1 7\n", [7.0, 1, 4]),
    ("a.tns", "1 1\n3\n2 5\n", [0.0, 5, 0]),
    ("a.tns", "2 0\n1 2\n", [[0.0, 0]]),
    ("a.tns", "3 1\n1 1 2\n1 1 1 5\n", [[[5.0, 0]]]),
    ("a.tns", "# shape: 1 2\n1 1 5\n", [[5.0, 0]]),
    ("a.tns", "1 " * 9 + "5\n", np.full((1,) * 9, 5.0)),
    ("a.tns", "2.5\n", 2.5),
    ("a.tns", "sptensor\n1\n3\n1\n2 5\n", [0.0, 5, 0]),
    ("a.tns", "sptensor indices-start-at-zero\n1\n3\n1\n2 5\n", [0.0, 0, 5]),
    ("a.tns", "tensor\n2\n2 2\n1\n2\n3\n4\n", [[1.0, 3], [2, 4]]),
    ("a.tns", f"1 {2**53 + 1}\n2 -3.0\n", [2**53 + 1, -3]),
    ("a.tns", f"1 {2**64 - 1}\n", np.uint64([2**64 - 1])),
    ("a.tns", f"1 {2**60}\n2 0.5\n3 1e300\n", [2.0**60, 0.5, 1e300]),
    ("a.mm", "%MatrixMarket matrix coordinate integer general\n1e+00 2 1\n1.0 2e+00 1e+05\n", [[0, 100_000]]),
    (
        "a.mtx",
        mtx("matrix coordinate real symmetric", "3 3 3\n1 2 5\n3 1 1\n3 1 1"),
        [[0.0, 5, 2], [5, 0, 0], [2, 0, 0]],
    ),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="module")
def read(folder):
    def read(name, text, *args, **options):
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tcgen.read(folder / name, *args, **options)

    return read


class TestReading:
    @pytest.mark.parametrize("name, text, expected", KINDS)
    def test_every_kind(self, read, name, text, expected):
        assert_array_equal(read(name, text).to_numpy(), np.array(expected), strict=True)
        assert_array_equal(read(name, text, "coo").to_numpy(), expected)

    @pytest.mark.parametrize(
        "name, text",
        [
            ("a.mtx", MTX.rstrip() + " "),
            ("a.mtx", "\ufeff\n  " + MTX.replace("\n", "\r\n")),
            ("a.mtx", MTX.replace("\n", "\r")),
            ("A.MTX", MTX.upper()),
            ("a.mtx", MTX.replace("150.0", "+1.5D+02").replace("-2.5", "-25d-1 % the last")),
            ("a.mtx", MTX.replace("\n", "\n\n % Zürich\n").encode("latin-1")),
            ("a.mtx.gz", gzip.compress(MTX.encode(), mtime=0)),
            ("a.mtx.BZ2", bz2.compress(MTX.encode())),
            ("a.tns.xz", lzma.compress(TNS.encode())),
            ("a.tns", "# a title\n\n" + TNS.replace(" ", "\t").replace("\n", " # a note\n; another\n")),
            ("a.tns", "; extended\n2 2\n2 3\n" + TNS),
            ("a.tns", "2 3 -2.5\n1 1 100\n1 1 50"),
        ],
    )
    def test_ordinary_spellings_read_alike(self, read, name, text):
        assert_array_equal(read(name, text).to_numpy(), DENSE)

    @pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
    @pytest.mark.parametrize("kind", [np.asarray, sp.coo_array])
    def test_long_files_from_scipy(self, tmp_path, symmetry, kind):
        half = np.random.default_rng(0).random((250, 500)).view(complex)
        dense = half + {"general": 0, "symmetric": half.T, "skew-symmetric": -half.T}.get(symmetry, half.conj().T)
        scipy.io.mmwrite(tmp_path / "a.mtx", kind(dense), symmetry=symmetry)
        assert_array_equal(tcgen.read(tmp_path / "a.mtx").to_numpy(), dense)

    def test_default_formats(self, read):
        assert str(read("a.mtx", MTX).format) == "ds"
        assert str(read("a.mtx", MTX.replace("2 3 2", f"{2**62} 3 2")).format) == "ss"
        assert str(read("a.tns", "1 1 1 5").format) == "sss"
        assert str(read("a.mtx", mtx("matrix array real general", "1 1\n5")).format) == "dd"

    def test_options(self, read):
        tensor = read("a.tns", "0 1 2.0\n", "csc", dtype="int8", shape=(2, 3), base=0)
        assert str(tensor.format) == "ds:1,0"
        assert_array_equal(tensor.to_numpy(), np.int8([[0, 2, 0], [0, 0, 0]]), strict=True)
        assert read("a.tns", "", shape=(2, 3)).nnz == 0
        assert read("a.mtx", MTX, dtype=bool).values.tolist() == [True, True]

    def test_indices_widen_partway(self, read):
        coords, values = read("a.tns", "1 1\n" * 200_000 + f"{2**62} 7\n").to_coo()
        assert (coords.tolist(), values.tolist()) == ([[0, 2**62 - 1]], [200_000, 7])

    @pytest.mark.parametrize("chunks", [None, 1])
    def test_values_become_integers_partway(self, read, chunks):
        tensor = read("a.tns", "1 1.0\n" * 100_000 + f"2 {2**63 - 1}\n", "dense", chunks=chunks)
        assert_array_equal(np.asarray(tensor), np.array([100_000, 2**63 - 1]), strict=True)

    def test_repeats_are_summed_after_the_cast(self, read):
        assert read("a.tns", f"1 {2**53}\n1 1\n", dtype="int64").values.tolist() == [2**53 + 1]
        assert (
            read("a.mtx", mtx("vector coordinate integer general", "1 2" + f"\n1 {2**62}" * 2), dtype=float).values
            == 2**63
        )
        with pytest.raises(tcgen.Error, match=r"a\.tns.*uint8"):
            read("a.tns", "1 200\n1 100\n", dtype="uint8")

    def test_a_pair_listed_twice_is_found_across_blocks_and_chunks(self, read):
        text = mtx("matrix coordinate pattern symmetric", "3 3 150002\n1 3" + "\n2 2" * 150_000 + "\n3 1")
        with pytest.raises(tcgen.Error, match=r"both \(3, 1\) and \(1, 3\)"):
            read("a.mtx", text, chunks=1)

    def test_entries_can_be_streamed(self, tmp_path):
        (tmp_path / "a.mtx").write_text(mtx("matrix coordinate integer symmetric", "2 2 200000" + "\n2 1 3" * 200_000))
        with open_contents(file_at(tmp_path / "a.mtx")) as (_, (header, blocks)):
            blocks = list(blocks)
        assert (header.shape, header.dtype) == ((2, 2), np.int64) and len(blocks) > 1
        assert sum(block.values[block.coords[0] == 0].sum() for block in blocks) == 600_000


class TestBrokenFiles:
    @pytest.mark.parametrize(
        "name, text, words",
        [
            ("a.mtx", "", "empty"),
            ("a.mtx", TNS, "line 1: expected a line like"),
            ("a.mtx", MTX.replace("real", "reel"), "line 1: 'reel'"),
            ("a.mtx", MTX.splitlines()[0], "ends before"),
            ("a.mtx", MTX.replace("2 3 2", "2 3"), "line 2: .*number of entries"),
            ("a.mtx", MTX.replace("2 3 2", "-2 3 2"), "line 2"),
            ("a.mtx", MTX.replace("2 3 2", f"{2**64} 3 2"), "limit"),
            ("a.mtx", MTX.replace("2 3 2", "2 3 1000000000000"), "1000000000000 entries, but the file ends after 2"),
            ("a.mtx", MTX.replace("2 3 2", "2 3 1"), "line 4: one entry too many"),
            ("a.mtx", MTX.replace("-2.5", "-2,5"), "line 4: '-2,5' is not a number"),
            ("a.mtx", MTX.replace("-2.5", "-2.5 0"), "line 4: expected 2 indices and a value"),
            ("a.mtx", MTX.replace("real", "integer"), "line 4: '-2.5' is not an integer"),
            ("a.mtx", mtx("vector array integer general", "1\n1.2345678901234567e18"), "line 3: .*not an integer"),
            ("a.mtx", mtx("vector array integer general", "1\n1e19"), "line 3: '1e19' does not fit"),
            ("a.mtx", mtx("matrix coordinate real symmetric", "3 3 3\n1 3 5\n2 1 1\n3 1 5"), r"both \(3, 1\) and"),
            ("a.mtx", mtx("matrix coordinate complex hermitian", "1 1 1\n1 1 5 1"), "line 3: .*must be real"),
            ("a.mtx", mtx("matrix array complex hermitian", "1 1\n5 1"), "line 3: .*must be real"),
            ("a.tns", "# Nodes: 3 Edges: 2\n1\t2\n2\t3\n", "line 1: .*kind='edges'"),
            ("a.tns", f"1 {2**53 + 1}\n2 0.5\n", "line 1: float64 would round"),
            ("a.tns", f"1 -1\n2 {2**64 - 1}\n", "line 2: float64 would round"),
            ("a.tns", "1 1 5\n2 2 0 #shape-only\n3 3 5\n", r"line 2: .*reach \(3, 3\)"),
            ("a.tns", "# shape: 2\n1 5\n# shape: 2\n1 5\n", "line 3: a second tensor"),
            ("a.tns", "sptensor\n2\n2 3 4\n", "line 3: expected the 2 sizes"),
            ("a.tns", "sptensor\n2\n2 3\n3\n" + TNS, "promises 3"),
            ("a.mtx", MTX.replace("2 3 -", "\n% c\n2 4 -"), "line 6: the index 4 in column 2 is beyond the size 3"),
            ("a.mtx", MTX.replace("general", "symmetric"), "square"),
            ("a.mtx", mtx("matrix coordinate real skew-symmetric", "2 2 1\n1 1 5"), "line 3: the diagonal"),
            ("a.mtx", mtx("matrix coordinate integer skew-symmetric", f"2 2 1\n2 1 {-(2**63)}"), "negative"),
            ("a.mtx", mtx("matrix array pattern general", "1 1"), "pattern"),
            ("a.mtx", mtx("matrix array real symmetric", "1000000000 1000000000\n1"), "ends after 1"),
            ("a.tns", "", "shape"),
            ("a.tns", TNS + "1 2\n", "line 3"),
            ("a.tns", "0 1 2.0\n", "base=0"),
            ("a.tns", "1.5 1 2.0\n", "'1.5' is not an integer"),
            ("a.tns", f"{2**63} 1 2.0\n", "does not fit"),
            ("a.tns", "1;1;2.0\n", "line 1"),
            ("a.tns", "1.0\n2.0\n", "line 2: .*scalar"),
            ("a.tns", "2 3\n2 3\n" + TNS, "promises 3"),
            ("a.tns", "# shape: 2\n" + TNS, "shape comment"),
            ("a.tns", "1 " * 40, "order 39"),
            pytest.param("a.tns", "1 1 1\n" * 200_000 + "1 1 x\n", "line 200001", id="late"),
            pytest.param("a.tns", "1" * 3_000_000, "line 1: the line is longer", id="endless"),
            ("a.mtx.gz", MTX, "cannot be read"),
            ("a.mtx.gz", gzip.compress(MTX.encode(), mtime=0)[:-9], "cannot be read"),
            ("a.txt", MTX, "kind= as one of mtx"),
        ],
    )
    def test_the_file_the_line_and_the_cause_are_named(self, read, name, text, words):
        with pytest.raises(tcgen.Error, match=f"{name}.*{words}"):
            read(name, text)

    @pytest.mark.parametrize(
        "text, options, words",
        [
            (MTX, {"dtype": "int32"}, "line 4: the value -2.5"),
            (MTX, {"dtype": "int8"}, "line 3: the value 150"),
            (MTX.replace("150.0", "1e300"), {"dtype": "float32"}, "line 3"),
            (mtx("vector array complex general", "1\n1 -1"), {"dtype": float}, "line 3"),
            (MTX, {"shape": (3, 3)}, r"\(2, 3\)"),
            (MTX, {"format": "sss"}, "order 2"),
            (MTX, {"base": 2}, "0 or 1"),
        ],
    )
    def test_options_that_do_not_fit(self, read, text, options, words):
        with pytest.raises(tcgen.Error, match=words):
            read("a.mtx", text, **options)

    def test_a_missing_file(self, tmp_path):
        with pytest.raises(tcgen.Error, match=r"missing\.mtx.*No such file"):
            tcgen.read(tmp_path / "missing.mtx")

    @pytest.mark.filterwarnings("error")
    @settings(
        max_examples=int(os.environ.get("TCGEN_FUZZ_EXAMPLES", 600)), deadline=None, derandomize=True, database=None
    )
    @given(st.data())
    def test_any_bytes_give_a_tensor_or_an_error(self, read, data):
        name, text, _ = data.draw(st.sampled_from(KINDS))
        words = [0, -1, 2**31, 2**62, 2**63, "9" * 5000, "nan", "1e999", " ", "\n", "\r", "\0", "%", "#", "٣", "\x85"]
        pieces = st.sampled_from([str(word).encode() for word in words]) | st.binary(max_size=3)
        content = bytearray(text.encode())
        for _ in range(data.draw(st.integers(1, 3))):
            at = len(content) - data.draw(st.integers(0, len(content)))
            content[at : at + data.draw(st.integers(0, 2))] = data.draw(pieces)
        try:
            tensor = read(name, content, dtype=data.draw(st.sampled_from([None, "uint8", "int64", "float32"])))
        except tcgen.Error as error:
            assert name in str(error) and len(str(error)) < 1000
        else:
            assert all(((key >= 0) & (key < size)).all() for key, size in zip(tensor.to_coo()[0], tensor.shape))


class TestWriting:
    @settings(max_examples=200, deadline=None, derandomize=True, database=None)
    @given(st.data())
    def test_every_digit_and_the_shape_survive(self, folder, data):
        dtype = data.draw(st.sampled_from(["bool", "int8", "int64", "uint64", "float32", "float64", "complex128"]))
        dense = data.draw(hnp.arrays(dtype, hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)))
        kinds = ["ttx"] + ["mtx"] * (dense.ndim in (1, 2)) + ["tns"] * (dtype != "complex128")
        path = folder / f"b.{data.draw(st.sampled_from(kinds))}"
        tcgen.write(path, tcgen.asarray(dense, data.draw(st.sampled_from(["dense", "csf", "coo"]))))
        assert_array_equal(tcgen.read(path, dtype=dtype).to_numpy(), dense, strict=True)

    @pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz", "a.mtx.bz2"])
    @pytest.mark.parametrize("x", [DENSE / 3, DENSE.T * 1j, sp.csc_array(DENSE / 3), sp.eye_array(2, dtype=int)])
    def test_scipy_reads_it(self, tmp_path, name, x):
        tcgen.write(tmp_path / name, x)
        assert abs(scipy.io.mmread(tmp_path / name, spmatrix=False) - x).max() == 0

    def test_frostt_is_plain_and_its_corner_keeps_the_shape(self, tmp_path):
        tcgen.write(tmp_path / "a.tns.xz", sp.csr_array(DENSE))
        assert lzma.decompress((tmp_path / "a.tns.xz").read_bytes()).decode() == TNS
        tcgen.write(tmp_path / "a.tns", sp.csr_array(np.pad(DENSE, (0, 1))))
        assert (tmp_path / "a.tns").read_text() == TNS + "3 4 0.0\t#shape-only\n"
        assert (tcgen.read(tmp_path / "a.tns").shape, tcgen.read(tmp_path / "a.tns").nnz) == ((3, 4), 2)
        assert tcgen.read(tmp_path / "a.tns", chunks=2).shape == (3, 4)

    @pytest.mark.parametrize("format", ["d", "s"])
    def test_a_vector_is_a_column_to_scipy(self, tmp_path, format):
        tcgen.write(tmp_path / "a.mtx", tcgen.asarray([0, 2.5, 0], format))
        assert sp.coo_array(scipy.io.mmread(tmp_path / "a.mtx", spmatrix=False)).toarray().tolist() == [[0], [2.5], [0]]
        assert tcgen.read(tmp_path / "a.mtx").to_numpy().tolist() == [0, 2.5, 0]

    def test_a_vector_is_not_mistaken_for_a_header(self, tmp_path):
        tcgen.write(tmp_path / "a.tns", Tensor.from_coo([[1, 2]], [0, 4], (3,), "s"))
        assert tcgen.read(tmp_path / "a.tns").to_numpy().tolist() == [0, 0, 4]

    @pytest.mark.parametrize(
        "name, x, words",
        [
            ("a.mtx", Tensor.from_numpy(DENSE, "csr", np.inf), "fill value is inf"),
            ("a.mtx", np.ones((2, 2, 2)), r"\.ttx"),
            ("a.tns", DENSE * 1j, "complex"),
            ("a.csv", DENSE, "kind= as one of mtx"),
            ("missing/a.mtx", DENSE, "cannot be written"),
        ],
    )
    def test_what_cannot_be_written_leaves_nothing(self, tmp_path, name, x, words):
        with pytest.raises(tcgen.Error, match=words):
            tcgen.write(tmp_path / name, x)
        assert not list(tmp_path.iterdir())

    def test_a_failure_leaves_the_old_file(self, tmp_path, monkeypatch):
        def full(_):
            raise OSError(28, "No space left on device")

        (tmp_path / "a.tns").write_text(TNS)
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(tcgen.Error, match="No space"):
            tcgen.write(tmp_path / "a.tns", np.ones(3))
        assert [path.read_text() for path in tmp_path.iterdir()] == [TNS]

    def test_links_and_permissions_are_kept(self, tmp_path):
        (tmp_path / "a.tns").touch(0o600)
        (tmp_path / "link.tns").symlink_to("a.tns")
        tcgen.write(tmp_path / "link.tns", sp.csr_array(DENSE))
        assert (tmp_path / "a.tns").read_text() == TNS and (tmp_path / "a.tns").stat().st_mode & 0o777 == 0o600
