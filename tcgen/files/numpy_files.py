"""NumPy's .npy and .npz, and the .npz of SciPy and of pydata/sparse. No pickle is ever loaded."""

import math
import os
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tcgen.data.foreign import stored_of
from tcgen.data.tensor import Tensor
from tcgen.dtypes import Array, fill_value_of
from tcgen.errors import quoted
from tcgen.files.contents import Contents, Source, Target
from tcgen.files.indices import coordinates, parents
from tcgen.files.paths import File
from tcgen.files.places import Places
from tcgen.files.whole import array_contents, cast, listed_contents, stored_contents
from tcgen.storage.expand import to_coordinate_matrix, to_dense
from tcgen.storage.format import Format
from tcgen.storage.layout import shape_of
from tcgen.storage.stored import Stored
from tcgen.storage.validate import coordinates_of

_MOST_INFLATION = 1032  # of the deflate algorithm
_INDEX_ARRAYS = ("shape", "indptr", "indices", "row", "col", "coords", "offsets")


def read_npy(source: Source) -> Contents:
    _check_header(source.file, None, source.stream, _size_of(source.stream))
    source.stream.seek(0)
    return array_contents(source, npy.read_array(source.stream, allow_pickle=False))


def write_npy(target: Target, stored: Stored) -> None:
    npy.write_array(target.stream, to_dense(stored, target.file.path), allow_pickle=False)


def read_npz(source: Source) -> Contents:
    with _Archive(source) as archive:
        names = set(archive.files)
        if source.name is None and names >= {"data", "shape"} and names & {"format", "coords", "fill_value"}:
            is_scipy = "format" in names and "fill_value" not in names
            return _scipy_contents(source, archive) if is_scipy else _pydata_contents(source, archive)
        return array_contents(source, archive[source.chosen(archive.files, "array")])


def write_npz(target: Target, stored: Stored) -> None:
    """As SciPy does for a matrix that it can hold, as pydata/sparse does for other sparse tensors, else as NumPy."""
    import scipy.sparse

    if not stored.is_sparse:
        np.savez_compressed(target.stream, to_dense(stored, target.file.path))
    elif len(stored.shape) == 2 and stored.fill_value == 0:
        scipy.sparse.save_npz(target.stream, Tensor._of(stored).to_scipy())
    else:
        np.savez_compressed(
            target.stream,
            format="coo" if stored.fill_value == 0 else "COO",  # SciPy refuses capitals, and would drop the fill value
            shape=stored.shape,
            coords=to_coordinate_matrix(stored),
            data=stored.values,
            fill_value=np.array(stored.fill_value, stored.values.dtype),
        )


class _Archive(np.lib.npyio.NpzFile):
    """Checks the header of each array before NumPy allocates for it."""

    def __init__(self, source: Source) -> None:
        self._file, self._most_bytes = source.file, _MOST_INFLATION * _size_of(source.stream)
        super().__init__(source.stream, allow_pickle=False)

    def __getitem__(self, name: str) -> Array:
        self.check(name)
        return super().__getitem__(name)

    def check(self, name: str) -> np.dtype[Any]:
        assert self.zip is not None
        member = self.zip.getinfo(name if name in self.zip.namelist() else f"{name}.npy")
        with self.zip.open(member) as stream:
            return _check_header(self._file, f"array {name}", stream, min(member.file_size, self._most_bytes))


def _size_of(stream: IO[bytes]) -> int:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def _check_header(file: File, place: str | None, stream: IO[bytes], size: int) -> np.dtype[Any]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise file.error(
            place, "it holds pickled Python objects, which are never loaded; save numbers, or use save_npz"
        )
    needed, present = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if not 0 <= needed <= present:
        raise file.error(place, f"the shape {quoted(shape)} calls for {needed} bytes, but there are {present}")
    return dtype


def _scipy_contents(source: Source, archive: _Archive) -> Contents:
    import scipy.sparse

    for name in archive.files:
        if name in ("data", "format", "_is_array"):
            archive.check(name)
        elif name in _INDEX_ARRAYS and archive.check(name).kind not in "iu":  # SciPy would round them
            raise source.file.error(f"array {name}", "indices must be integers")
    source.stream.seek(0)
    matrix = scipy.sparse.load_npz(source.stream)
    if matrix.format == "dia":  # SciPy's own conversion allocates for every row
        diagonals, columns = matrix.data[:, : matrix.shape[1]].nonzero()
        rows = columns - matrix.offsets[diagonals]
        inside = (rows >= 0) & (rows < matrix.shape[0])
        values = matrix.data[diagonals, columns]
        return listed_contents(source, matrix.shape, [rows[inside], columns[inside]], values[inside])
    matrix.data = cast(source, matrix.data)
    format = Format("csc") if matrix.format == "csc" else None
    return stored_contents(source, stored_of(matrix, source.file.path), format=format)


def _pydata_contents(source: Source, archive: Mapping[str, Array]) -> Contents:
    """Read here, since that library is optional and trusts the indices."""
    path = source.file.path
    shape, values = shape_of(archive["shape"].tolist(), path), archive["data"]
    if "coords" in archive:
        coords = coordinates_of(archive["coords"], values.size, shape, path)
    else:
        axes = archive["compressed_axes"].tolist() if len(shape) > 1 else []
        coords = _uncompressed(source.file, shape, axes, archive)
    contents = listed_contents(source, shape, coords, values)
    if "fill_value" in archive:
        contents.header.fill_value = fill_value_of(archive["fill_value"], contents.header.dtype, path)
    return contents


def _uncompressed(file: File, shape: tuple[int, ...], axes: list[int], archive: Mapping[str, Array]) -> list[Array]:
    """GCXS is CSR, with `axes` joined into rows and the other modes into columns."""
    others, indices = [mode for mode in range(len(shape)) if mode not in axes], archive["indices"]
    if sorted([*axes, *others]) != list(range(len(shape))):
        raise file.error("array compressed_axes", f"{quoted(axes)} are not modes of the shape {shape}")
    row_sizes, column_sizes = [shape[mode] for mode in axes], [shape[mode] for mode in others]
    keys = np.unravel_index(coordinates(Places(file), indices, math.prod(column_sizes), 0), column_sizes)
    if axes:
        rows = parents(Places(file, "pointer {}".format), archive["indptr"], math.prod(row_sizes), len(indices), 0)
        keys = np.unravel_index(rows, row_sizes) + keys
    return [keys[level] for level in np.argsort([*axes, *others])]
