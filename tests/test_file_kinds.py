"""The kinds of file beyond Matrix Market and FROSTT, and open files."""

import gzip
import io
import os
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import sparse
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import tcgen
from tcgen.cli import main
from tcgen.files.kinds import KINDS
from tests.file_samples import BINARIES, CSR, CUBE, LOWER, RUA, TEXTS, M, S, binsparse, boeing, matlab73, saved


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, content, /, *args, **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tcgen.read(name, *args, **options)


def short(value):
    return value if isinstance(value, str) and len(value) < 40 else ""


def npy_claiming(shape):
    return saved(np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": shape})


def with_unwritten_values():
    stream = io.BytesIO(binsparse("DVEC", [10**12], {}, {"values": "float64"}))
    with h5py.File(stream, "r+") as root:
        root.create_dataset("values", (10**12,), float, chunks=(1000,))
    return stream.getvalue()


class TestReading:
    @pytest.mark.parametrize("name, content, expected", TEXTS + BINARIES, ids=short)
    def test_every_kind(self, name, content, expected):
        assert_array_equal(read(name, content).to_numpy(), np.array(expected), strict=True)
        cast = read(name, content, "coo", dtype="complex128", shape=np.shape(expected))
        assert_array_equal(cast.to_numpy(), np.array(expected, complex), strict=True)
        assert_array_equal(read(name, content, "dense", chunks=2).compute(), np.array(expected), strict=True)

    @pytest.mark.parametrize("name, text, expected", TEXTS, ids=short)
    def test_text_reads_alike_as_people_save_it(self, name, text, expected):
        for variant in (text.replace("\n", "\r\n"), "\ufeff" + text, text.replace(" ", "\t"), text + "\n \n\n"):
            assert_array_equal(read(name.upper(), variant).to_numpy(), expected)
        assert_array_equal(read(f"{name}.gz", gzip.compress(text.encode())).to_numpy(), expected)

    def test_long_files(self):
        A = sp.random_array((300, 300), density=0.8, format="csc", rng=0, data_sampler=np.random.default_rng(0).normal)
        scipy.io.hb_write("a.hb", A)
        assert_array_equal(tcgen.read("a.hb").to_numpy(), A.toarray())
        pattern = sp.csr_array((A + A.T != 0).toarray() & ~np.eye(300, dtype=bool))
        lists = [" ".join(map(str, row + 1)) for row in np.split(pattern.indices, pattern.indptr[1:-1])]
        graph = "\n".join([f"300 {pattern.nnz // 2}", *lists])
        assert_array_equal(read("a.graph", graph).to_numpy(), pattern.toarray())
        wide = f"1, 200000, 200000\n0 200000\n{' '.join(map(str, range(200_000)))}"
        assert_array_equal(read("a.smtx", wide).to_numpy(), np.ones((1, 200_000)))

    def test_a_name_chooses_among_several(self):
        files = {"a.npz": saved(np.savez, M=M, S=S), "a.mat": saved(scipy.io.savemat, {"M": M, "S": S})}
        for name, content in (files | {"b.mat": matlab73({"M": M, "S": S})}).items():
            assert_array_equal(read(name, content, name="S").to_numpy(), S)
            with pytest.raises(tcgen.Error, match="holds M, S; choose one"):
                tcgen.read(name)
            with pytest.raises(tcgen.Error, match="named 'T'; the file has M, S"):
                tcgen.read(name, name="T")
        assert_array_equal(read("a.mat", saved(scipy.io.savemat, {"Problem": {"A": M, "b": S}}), name="Problem.b"), S)

    def test_repeats_are_summed_after_the_cast(self):
        content = saved(sp.save_npz, sp.coo_array((np.uint8([200, 100]), ([0, 0], [0, 0]))))
        assert read("a.npz", content, dtype="int64").values.tolist() == [300]
        with pytest.raises(tcgen.Error, match=r"a\.npz.*uint8"):
            tcgen.read("a.npz")

    def test_a_vast_shape_costs_nothing(self):
        assert read("a.edges", f"0 {10**15}\n").shape == (10**15 + 1,) * 2
        assert read("a.npz", saved(sp.save_npz, sp.dia_array(([[1.0]], [0]), (10**15, 10**15)))).nnz == 1

    def test_hdf5_names_its_extra(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "h5py", None)
        with pytest.raises(tcgen.Error, match=r"tcgen-compiler\[hdf5\]"):
            read("a.h5", b"")


class TestBrokenFiles:
    @pytest.mark.parametrize(
        "name, content, words",
        [
            ("a.rua", RUA[:-4], "line 8: the file ends in the middle"),
            ("a.rua", RUA[: RUA.rindex("   4.0")], "promises 3 values, but the file ends after 2"),
            ("a.rua", RUA.replace("  -2.500E+00", ""), "line 7: expected 2 values"),
            ("a.rua", RUA.replace("-2.500", "-2,500"), "line 7: .*'-2,500E.00' is not a number"),
            ("a.rua", RUA.replace("1    2    2", "1    2    3"), "line 6: the index 3 is beyond the size 2"),
            ("a.rua", RUA.replace("2    3    4", "3    2    4"), "line 5: the pointers fall"),
            ("a.rua", RUA.replace("3    4", "3    5"), "line 5: the last pointer is 5"),
            ("a.rua", RUA.replace("RUA", "RUE"), "line 3: .*elemental"),
            ("a.rua", RUA.replace("RUA", "RSA"), "square"),
            ("a.rua", RUA.replace("2E12.3", "2A12"), "line 4: expected formats"),
            ("a.psa", boeing("PSA", (2, 2), 2, "(4I2) (4I2)", " 1 2 3\n 2 1\n"), r"both \(2, 1\) and \(1, 2\)"),
            (
                "a.rra",
                boeing("rra", (2, 1), 2, "(9i8) (9i8) (8f10.3)", "1 3\n1 2\n2 0.5\n"),
                "line 7: '2' has no point",
            ),
            ("a.pua", boeing("PUA", (1, 10**12), 10**12, "(2I2) (2I2)", " 1 2\n"), "ends after 2"),
            ("a.edges", "alice bob\nbob carol\n", "line 2: 'bob' is not an integer"),
            ("a.edges", "0 1\n1 2 5\n", "line 2"),
            ("a.edges", "0 1 1 1700000000\n", "line 1: expected two vertex numbers"),
            ("a.edges", ",u,v\n0,1,2\n", "line 1: name the vertices"),
            ("a.edges", "from,to,year,count\n0,1,2,3\n", "line 1: name one column weight"),
            ("a.edges", "to,from,weight\n0,1,2\n0,1,2,5\n", "line 3: expected the 3 columns"),
            ("a.edges", "0;1;2,5\n", "'2,5' is not a number"),
            ("a.edges", "0 -1\n", "below 0"),
            ("a.edges", "from,to\n", "no edges"),
            ("a.graph", f"{10**12} 1\n2\n1\n", "ends after 2"),
            ("a.graph", "2 1\n2\n1\n1\n", "line 4: one vertex too many"),
            ("a.graph", "2 2\n2\n1\n", "promises 2 edges"),
            ("a.graph", "3 1\n2\n\n1\n", "vertex 1: its edge to 2"),
            ("a.graph", "2 1 1\n2 5\n1 6\n", "vertex 1: its edge to 2"),
            ("a.graph", "2 1 1\n2 5\n1\n", "line 3: .*weight"),
            ("a.graph", "2 1\n2\n3\n", "line 3: the index 3 is beyond"),
            ("a.graph", "2 1 2\n2\n1\n", "line 1"),
            ("a.smtx", "1, 2, 2\n0 2\n0\n", "line 3: the header calls for 2 columns"),
            ("a.smtx", "1, 2, 2\n0 2\n0 2\n", "line 3, number 2: the index 2"),
            ("a.npy", saved(np.save, np.array([{}])), "never loaded"),
            ("a.npy", saved(np.save, np.array(["text"])), "the types are"),
            ("a.npy", npy_claiming((10**15,)), "calls for 8000000000000000 bytes"),
            ("a.npy.gz", b"", "only text"),
            ("a.npz", saved(np.savez, np.array([{}])), "array arr_0: .*never loaded"),
            (
                "a.npz",
                saved(np.savez, format="csr", shape=(1, 2), indptr=[0, 1], indices=[9], data=[1]),
                "coordinate 9",
            ),
            ("a.npz", saved(np.savez, format="coo", shape=(1, 2), row=[0.5], col=[0], data=[1]), "integers"),
            ("a.npz", saved(np.savez, coords=[[-1]], data=[5], shape=[3]), "coordinate -1"),
            ("a.mat", "# Created by Octave", "-v7"),
            ("a.mat", saved(scipy.io.savemat, {"title": "text"}), "holds no matrix"),
            ("a.mat", saved(scipy.io.savemat, {"A": M})[:-8], "variable 1: an element promises"),
            (
                "a.mat",
                saved(scipy.io.savemat, {"A": M}).replace(b"\t\0\0\x000", b"\0\0\0\x000"),
                "variable A: .*type 0",
            ),
            ("a.h5", matlab73({"A": M}), "no Binsparse tensor"),
            ("a.h5", binsparse("CSR", [2, 2], CSR), "coordinate 2"),
            ("a.h5", binsparse("CSR", [10**12, 3], CSR), "3 positions"),
            ("a.h5", binsparse("CSR", [2, 3], CSR, number_of_stored_values=4), "promises 4"),
            ("a.h5", binsparse("CSR", [2, 3], CSR | {"values": [1.0]}), "array values"),
            ("a.h5", binsparse("CSR", [2, 3], CSR, version="1.0"), "version"),
            ("a.h5", binsparse("ELL", [2, 3], CSR), "'ELL'"),
            ("a.h5", binsparse("COO", [3, 3], LOWER, structure="skew_symmetric_lower"), "diagonal"),
            ("a.h5", binsparse("DVEC", [10**12], {"values": [1]}, {"values": "iso[int64]"}), "the limit"),
            ("a.h5", binsparse("CSR", [2, 3], CSR).replace(b"\x19\x01\x01\x00", b"\x19\x07\x01\x00"), "must be text"),
            ("a.h5", with_unwritten_values(), "does not hold"),
        ],
        ids=short,
    )
    def test_the_file_the_place_and_the_cause_are_named(self, name, content, words):
        with pytest.raises(tcgen.Error, match=f"{name}.*{words}"):
            read(name, content)

    @pytest.mark.parametrize("name, content, _", BINARIES, ids=short)
    def test_half_a_binary_file(self, name, content, _):
        with pytest.raises(tcgen.Error, match=name):
            read(name, content[: len(content) // 2])

    def test_damaged_files_give_a_tensor_or_an_error(self, python):
        examples = os.environ.get("TCGEN_FUZZ_EXAMPLES", 1000)
        script = f"from tests.fuzz_files import fuzz; print(*fuzz({examples}))"
        tensors, errors = map(int, python(script, PYTHONPATH=Path(__file__).parents[1]).split())
        assert tensors > 0 and errors > 0


class TestWriting:
    @settings(max_examples=80)
    @given(st.data())
    def test_values_types_and_fill_values_survive(self, data):
        dtype = data.draw(st.sampled_from(["bool", "int8", "uint64", "float32", "complex64", "complex128"]))
        dense = data.draw(hnp.arrays(dtype, hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)))
        letters = data.draw(
            st.sampled_from([[""], ["d", "s", "u"], ["dd", "ds", "sd", "uq"], ["ucq", "duq", "sds"]][dense.ndim])
        )
        modes = ",".join(map(str, data.draw(st.permutations(range(dense.ndim)))))
        format = tcgen.Format(f"{letters}:{modes}".rstrip(":"), *data.draw(st.sampled_from([(), ("uint8", "int16")])))
        tensor = tcgen.Tensor.from_numpy(dense, format, data.draw(st.integers(0, 1)))
        for name in ("a.npy", "a.npz", "a.h5"):
            tcgen.write(name, tensor)
            again = tcgen.read(name)
            assert_array_equal(again.to_numpy(), dense, strict=True)
        assert (again.format, again.fill_value, again.nnz) == (format, tensor.fill_value, tensor.nnz)

    def test_other_libraries_read_it(self):
        tcgen.write("a.npy", sp.csr_array(M))
        assert_array_equal(np.load("a.npy"), M)
        tcgen.write("a.npz", sp.csc_array(M))
        assert_array_equal(sp.load_npz("a.npz").toarray(), M)
        tcgen.write("a.npz", tcgen.asarray(CUBE, "csf", fill_value=1))
        assert_array_equal(sparse.load_npz("a.npz").todense(), CUBE)
        tcgen.write("a.h5", sp.csr_array(M))
        with h5py.File("a.h5") as root:
            assert {name: root[name][:].tolist() for name in root} == {name: list(CSR[name]) for name in CSR}
            assert b'"format": "CSR"' in root.attrs["binsparse"]

    def test_a_full_disk_leaves_the_old_file(self, python):
        names = ["a.mtx", "a.tns.gz", "a.npy", "a.npz", "a.h5"]
        for name in names:
            Path(name).write_text("old")
        script = (
            "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
            f"for name in {names}:\n"
            "    try: tcgen.write(name, np.random.default_rng(0).random(50_000))\n"
            "    except tcgen.Error as error: print(error)"
        )
        assert [line.partition(" cannot be written")[0] for line in python(script).splitlines()] == names
        assert [path.read_text() for path in Path().iterdir()] == ["old"] * len(names)


class TestOpenFiles:
    @pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.write])
    def test_they_are_used_from_where_they_stand_and_stay_open(self, kind):
        for stream in [io.BytesIO(), io.StringIO()] if KINDS[kind].is_text else [io.BytesIO()]:
            stream.seek(5)
            tcgen.write(stream, sp.csr_array(M), kind=kind)
            stream.seek(5)
            assert_array_equal(tcgen.read(stream, kind=kind).to_numpy(), M)
            assert not stream.closed

    @pytest.mark.parametrize("opener, mode", [(open, "b"), (gzip.open, "b"), (gzip.open, "t")])
    def test_the_name_gives_the_kind_and_nothing_is_compressed_twice(self, opener, mode):
        with opener("a.mtx.gz", f"w{mode}") as stream:
            tcgen.write(stream, M)
        assert_array_equal(scipy.io.mmread("a.mtx.gz"), M)
        with opener("a.mtx.gz", f"r{mode}") as stream:
            assert_array_equal(tcgen.read(stream).to_numpy(), M)

    def test_text_with_a_bom_and_other_line_ends(self):
        text = "\ufeff# " + "ü" * 20_000 + "\r0 1\r\n"
        assert tcgen.read(io.StringIO(text), kind="edges").to_numpy().tolist() == [[0, 1], [0, 0]]

    @pytest.mark.parametrize("kind, words", [(None, "give kind= as one of mtx"), ("npy", "open for text")])
    def test_mistakes(self, kind, words):
        with pytest.raises(tcgen.Error, match=f"the open file.*{words}"):
            tcgen.read(io.StringIO(), kind=kind)


def test_the_command_line_follows_the_table():
    def output(line):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    scipy.io.savemat("two.data", {"M": sp.csc_array(M), "S": S}, appendmat=False)
    output("convert two.data m.npz --kind mat --name M")
    assert_array_equal(sp.load_npz("m.npz").toarray(), M)
    assert "3 x 3" in output("info two.data --kind mat --name S")
    output('run "B(i,j) = A(i,j) + 1" -i A:two.data --kind A:mat --name A:M -o B:b.out --kind B:binsparse')
    result = tcgen.read("b.out", kind="binsparse")
    assert (result.nnz, result.to_numpy().tolist()) == (3, (M + 1).tolist())
    helps = [tcgen.read.__doc__, tcgen.write.__doc__, *(output(f"{name} -h") for name in ("run", "convert", "info"))]
    assert all(kind.suffixes in text for kind in KINDS.values() for text in helps)
