"""MATLAB's .mat: chooses a matrix from a file of version 5, or of version 7.3, which is HDF5."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tcgen.dtypes import Array, DType
from tcgen.files import matlab5
from tcgen.files.contents import Contents, Source
from tcgen.files.hdf5 import array_in, attribute_of, nodes_with, open_hdf5
from tcgen.files.matlab5 import CLASSES, Variable, joined
from tcgen.files.whole import array_contents, column_contents
from tcgen.storage.layout import shape_of

_VERSIONS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">", b"\x00\x02IM": "hdf5", b"\x02\x00MI": "hdf5"}
_COLLECTION_MATRIX = "Problem.A"


def read(source: Source) -> Contents:
    version = _VERSIONS.get(source.stream.read(128)[124:])
    if version is None:
        raise source.file.error(None, "the file is not of MATLAB 5 or 7.3; in MATLAB or Octave, save it with -v7")
    if version != "hdf5":
        return _chosen(source, list(matlab5.variables(source, version)))
    with open_hdf5(source.file, source.stream, "r") as root:
        return _chosen(source, list(_hdf5_variables(source, root)))


def _chosen(source: Source, variables: list[Variable]) -> Contents:
    """Single numbers beside a matrix do not make the choice ambiguous."""
    by_name = {variable.name: variable for variable in variables}
    if source.name in (None, "Problem") and _COLLECTION_MATRIX in by_name:
        return by_name[_COLLECTION_MATRIX].read()
    matrices = [variable.name for variable in variables if source.name is None and not variable.is_scalar]
    return by_name[source.chosen(matrices or list(by_name), "matrix")].read()


def _hdf5_variables(source: Source, root: Any) -> Iterator[Variable]:
    for path, node in nodes_with(root, "MATLAB_class").items():
        dtype = CLASSES.get(attribute_of(source.file, node, "MATLAB_class"))
        if dtype is not None and not path.startswith("#"):  # the parts of cells lie in #refs#
            is_scalar = "MATLAB_sparse" not in node.attrs and math.prod(node.shape) == 1
            yield Variable(path.replace("/", "."), is_scalar, partial(_hdf5_contents, source, node, dtype))


def _hdf5_contents(source: Source, node: Any, dtype: DType) -> Contents:
    file = source.file

    def values(array: Array) -> Array:
        return joined(dtype, *([array["real"], array["imag"]] if array.dtype.names else [array]))

    if "MATLAB_sparse" in node.attrs:
        pointers = array_in(file, node, "jc")
        rows, data = (array_in(file, node, name) if name in node else np.empty(0, int) for name in ("ir", "data"))
        shape = shape_of([attribute_of(file, node, "MATLAB_sparse"), len(pointers) - 1], file.path)
        return column_contents(source, shape, pointers, rows, values(data))
    array = array_in(file, node.file, node.name)
    if "MATLAB_empty" in node.attrs:  # the dataset holds the shape
        return array_contents(source, np.empty(0, dtype).reshape(shape_of(array.ravel().tolist(), file.path)))
    return array_contents(source, values(array).T)
