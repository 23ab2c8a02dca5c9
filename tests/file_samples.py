"""A small file of each kind, made by another library or by hand, with the array that it holds."""

import io
import json
import struct

import h5py
import numpy as np
import scipy.io
import scipy.sparse as sp
import sparse

M = np.array([[1.5, 0, 0], [0, -2.5, 4]])
S = np.array([[1.0, 2, 0], [2, 0, -3], [0, -3, 4]])
CUBE = np.arange(24.0).reshape(2, 3, 4) % 5 // 3 * np.arange(4)


def saved(save, *args, **options):
    save(stream := io.BytesIO(), *args, **options)
    return stream.getvalue()


def boeing(code, shape, count, formats, body, right_sides=""):
    sizes = "".join(f"{number:14}" for number in (*shape, count, 0))
    counts = "".join(f"{number:14}" for number in (3, 1, 1, 1, len(right_sides.splitlines()[1:])))
    described = right_sides.splitlines(keepends=True)
    return f"{'a title, 100% # ;':72}KEY\n{counts}\n{code:14}{sizes}\n{formats}\n" + "".join(
        [*described[:1], body, *described[1:]]
    )


def binsparse(format, shape, arrays, types=None, group="/", **more):
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    types = {name: array.dtype.name for name, array in arrays.items()} | (types or {})
    description = {"version": "0.1", "format": format, "shape": shape, "data_types": types} | more
    with h5py.File(stream := io.BytesIO(), "w") as root:
        root.require_group(group).update(arrays)
        root[group].attrs["binsparse"] = json.dumps({"binsparse": description})
    return stream.getvalue()


def matlab73(variables):
    with h5py.File(stream := io.BytesIO(), "w", userblock_size=512) as root:
        for path, value in variables.items():
            if sp.issparse(value):
                value, node = value.tocsc(), root.create_group(path)
                node.update(jc=value.indptr.astype("u8"), ir=value.indices.astype("u8"), data=value.data)
                node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            else:
                pairs = np.rec.fromarrays([value.real.T, value.imag.T], names="real,imag")
                node = root.create_dataset(path, data=pairs if value.dtype.kind == "c" else value.T, compression="gzip")
            node.attrs["MATLAB_class"] = np.bytes_("double")
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + stream.getvalue()[128:]


def big_endian_matlab():
    """[1 2] of class double, in bytes, as MATLAB stores small whole numbers."""
    body = struct.pack(">4I2I2i2H4s2H4s", 6, 8, 6, 0, 5, 8, 1, 2, 1, 1, b"x", 2, 2, b"\1\2")
    return b"MATLAB 5.0 MAT-file".ljust(124) + b"\x01\x00MI" + struct.pack(">2I", 14, len(body)) + body


RUA = boeing(
    "RUA",
    (2, 3),
    3,
    "(16I5)  (16I5)  (2E12.3)",
    "    1    2    3    4\n    1    2    2\n   1.500E+00  -2.500E+00\n   4.000E+00\n",
)
CSR = {"pointers_to_1": np.uint8([0, 1, 3]), "indices_1": np.uint64([0, 1, 2]), "values": [1.5, -2.5, 4]}
LOWER = {"indices_0": [0, 1, 2, 2], "indices_1": [0, 0, 1, 2], "values": [1.0, 2, -3, 4]}
ELEMENT = {"level_kind": "element"}
TEXTS = [
    ("a.rua", RUA, M),
    ("a.hb", boeing("RRA", (2, 3), 3, "(4I1) (2i1) (1P,3D9.2)", "1234\n12\n2\n 15.00000-2.50D 00  400.-02\n"), M),
    ("a.rb", boeing("rua", (1, 2), 2, "(3I2) (3I2) (2(1X,F4.2))", " 1 2 3\n 1 1\n  150 -.25\n"), [[1.5, -0.25]]),
    (
        "a.rsa",
        boeing(
            "RSA", (3, 3), 4, "(4I2) (4I2) (4F3.0) (3F3.0)", " 1 3 4 5\n 1 2 3 3\n 1. 2.-3. 4.\n", "F 1 0\n 7. 8. 9.\n"
        ),
        S,
    ),
    ("a.psa", boeing("PSA", (2, 2), 1, "(4I2) (4I2)", " 1 2 2\n 2\n"), [[0.0, 1], [1, 0]]),
    (
        "a.iza",
        boeing("iza", (2, 2), 1, "(4I2) (4I2) (1I20)", f" 1 2 2\n 2\n{2**62 + 1:20}\n"),
        [[0, -(2**62) - 1], [2**62 + 1, 0]],
    ),
    ("a.cha", boeing("CHA", (2, 2), 1, "(4I2) (4I2) (1F4.1)", " 1 2 2\n 2\n 1.0\n 2.0\n"), [[0, 1 - 2j], [1 + 2j, 0]]),
    ("a.rua", "\n2 1 1 0\nRUA 1 1 1\n(2I2) (2I2)\n 1 2\n 1\n", [[1.0]]),
    ("a.edges", "% a title\n0 1\n2 0\n0 1\n", [[0.0, 2, 0], [0, 0, 0], [1, 0, 0]]),
    ("a.el", "# Nodes: 2 Edges: 1\n# FromNodeId ToNodeId\n0 1 2.5\n", [[0, 2.5], [0, 0]]),
    ("a.edges", '"node 1","node 2",weight\n"1",0, -3\n,,\n', [[0.0, 0], [-3, 0]]),
    ("a.edges", 'Target,Source,Label,Weight\n0,1,"a, b",2\n', [[0.0, 0], [2, 0]]),
    ("a.edges", ";from;to\n7;0;1\n", [[0.0, 1], [0, 0]]),
    ("a.edges", "0 1 {'weight': 7}\n", [[0.0, 7], [0, 0]]),
    ("a.edges", "1.000e+00 0.000e+00 {}\n", [[0.0, 0], [1, 0]]),
    (
        "a.graph",
        "% a title\n4 1\n\n% no vertex\n3\n2\n\n",
        np.float64([[0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0] * 4]),
    ),
    ("a.graph", "2 1 111 2\n9 8 7 2 5\n9 8 7 1 5\n", [[0.0, 5], [5, 0]]),
    ("a.graph", "3 2 1\n1 .5 2 4\n1 4\n", [[0.5, 4, 0], [4, 0, 0], [0, 0, 0]]),
    ("a.graph", "2 0\n\n\n", np.zeros((2, 2))),
    ("a.smtx", "2, 3, 3\n0 1 3 \n0 1 2 \n", np.float64(M != 0)),
    ("a.smtx", "1, 2, 0\n0 0\n", [[0.0, 0]]),
]
BINARIES = [
    ("a.npy", saved(np.save, np.asfortranarray(CUBE)), CUBE),
    ("a.npy", saved(np.save, M.astype(">f2")), np.float32(M)),
    ("a.npz", saved(np.savez, M), M),
    *(("a.npz", saved(sp.save_npz, sp.csr_array(M).asformat(name)), M) for name in ("csr", "csc", "coo", "bsr", "dia")),
    ("a.npz", saved(sparse.save_npz, sparse.COO.from_numpy(CUBE + 1, fill_value=1)), CUBE + 1),
    ("a.npz", saved(np.savez, coords=[[2]], data=[5], shape=[3]), [0, 0, 5]),
    (
        "a.npz",
        saved(
            np.savez,
            format="gcxs",
            shape=(2, 1, 3),
            compressed_axes=[2],
            indptr=[0, 1, 2, 3],
            indices=[0, 1, 1],
            data=CSR["values"],
            fill_value=0.0,
        ),
        M[:, None],
    ),
    (
        "a.mat",
        saved(scipy.io.savemat, {"A": sp.csc_array(M * 1j), "n": 3, "title": "text", "c": np.array([1, "a"], object)}),
        M * 1j,
    ),
    (
        "a.mat",
        saved(scipy.io.savemat, {"Problem": {"b": S, "A": sp.csc_array(M != 0), "id": 1}}, do_compression=True),
        M != 0,
    ),
    ("a.mat", saved(scipy.io.savemat, {"cube": np.int16(CUBE)}), np.int16(CUBE)),
    ("a.mat", big_endian_matlab(), [[1.0, 2]]),
    ("a.mat", matlab73({"Problem/A": sp.csc_array(M), "Problem/b": S}), M),
    ("a.mat", matlab73({"Z": M + 1j}), M + 1j),
    ("a.h5", binsparse("CSR", [2, 3], CSR, number_of_stored_values=3), M),
    ("a.hdf5", binsparse("CSC", [3, 2], CSR, group="deep/A"), M.T),
    ("a.h5", binsparse("CSR", [2, 3], CSR | {"values": np.uint8([1])}, {"values": "iso[bint8]"}), M != 0),
    ("a.h5", binsparse("COO", [3, 3], LOWER, structure="symmetric_lower"), S),
    (
        "a.h5",
        binsparse(
            "COOC",
            [2, 2],
            {"indices_0": [1], "indices_1": [0], "values": [1.0, 2]},
            {"values": "complex[float64]"},
            structure="hermitian_upper",
        ),
        [[0, 1 + 2j], [1 - 2j, 0]],
    ),
    ("a.h5", binsparse("DMATC", [2, 3], {"values": M.T.ravel()}), M),
    (
        "a.h5",
        binsparse(
            None,
            [3],
            {"indices_0": [1], "values": [5], "fill_value": [7]},
            fill=True,
            tensor={"level": {"level_kind": "sparse", "rank": 1, "level": ELEMENT}},
        ),
        [7, 5, 7],
    ),
]
