"""The header of a Matrix Market file."""

import math
from typing import cast, get_args

import numpy as np

from tcgen.errors import FileError, quoted
from tcgen.files.entries import UINT64, Field, Header, Symmetry
from tcgen.files.lines import Line, Lines
from tcgen.files.paths import File
from tcgen.storage.dtypes import FLOAT64, INT64
from tcgen.storage.format import is_dense
from tcgen.storage.layout import MAX_SIZE
from tcgen.storage.stored import Stored

COMMENT_MARKERS = "%"

_ORDERS = {"vector": 1, "matrix": 2, "tensor": None}
_DTYPES = {"integer": INT64, "unsigned-integer": UINT64, "complex": np.dtype("complex128")}
_BANNER_WORDS = (tuple(_ORDERS), ("coordinate", "array"), (*get_args(Field), "double"), get_args(Symmetry))
_EXAMPLE = "'%%MatrixMarket matrix coordinate real general'"


def read_header(lines: Lines) -> Header:
    banner = next(lines.with_comments(), None)
    if banner is None:
        raise lines.error(None, f"the file is empty; it should open with a line like {_EXAMPLE}")
    kind, layout, field, symmetry = _banner_words(lines, banner)
    dense, order = layout == "array", _ORDERS[kind]
    if dense and field == "pattern":
        raise lines.error(banner.number, "an array file must have values, so its field cannot be 'pattern'")

    line = lines.next()
    if line is None:
        raise lines.error(None, "the file ends before its line of sizes")
    numbers = line.sizes
    if numbers is None or (order is not None and len(numbers) != order + (not dense)):
        sizes = {"vector": "the length", "matrix": "the numbers of rows and columns", "tensor": "the sizes"}[kind]
        expected = sizes if dense else f"{sizes}, then the number of entries"
        raise lines.error(line.number, f"expected {expected}, but found {quoted(line.text)}")
    shape = numbers if dense else numbers[:-1]
    if symmetry != "general" and (len(shape) != 2 or shape[0] != shape[1]):
        raise lines.error(line.number, f"only a square matrix can be {symmetry}, and the shape is {quoted(shape)}")
    count = _array_length(shape, symmetry) if dense else numbers[-1]
    if dense and count > MAX_SIZE:
        raise lines.error(line.number, f"no file holds all the values of an array of shape {quoted(shape)}")
    if not shape and (field == "pattern" or count > 1):
        raise lines.error(line.number, "expected the sizes before the number of entries")
    field = "real" if field == "double" else field
    dtype = _DTYPES.get(field, FLOAT64)
    return Header(len(shape), shape, count, dtype, cast(Field, field), cast(Symmetry, symmetry), dense)


def is_written_dense(stored: Stored) -> bool:
    return is_dense(stored.format) and bool(stored.shape)  # a scalar would have a blank line of sizes


def header_text(stored: Stored, file: File) -> str:
    order, values = len(stored.shape), stored.values
    if file.kind == "mtx" and order not in (1, 2):
        raise FileError(f"{file.path}: a .mtx file holds a matrix or a vector; for order {order}, use .ttx or .tns")
    kind = "matrix" if order == 2 else "vector" if file.kind == "mtx" else "tensor"
    field = {"f": "real", "c": "complex"}.get(values.dtype.kind, "integer")
    if values.dtype == UINT64 and values.max(initial=0) > np.iinfo(INT64).max:
        field = "unsigned-integer"  # SciPy's extension
    layout, numbers = (
        ("array", stored.shape) if is_written_dense(stored) else ("coordinate", (*stored.shape, len(values)))
    )
    return f"%%MatrixMarket {kind} {layout} {field} general\n{' '.join(map(str, numbers))}\n"


def _banner_words(lines: Lines, banner: Line) -> list[str]:
    words = banner.text.lower().lstrip("%").split()
    if not banner.text.startswith("%") or words[:1] != ["matrixmarket"] or len(words) != 5:
        raise lines.error(banner.number, f"expected a line like {_EXAMPLE}, but found {quoted(banner.text)}")
    for word, known in zip(words[1:], _BANNER_WORDS):
        if word not in known:
            raise lines.error(banner.number, f"{quoted(word)} must be one of {', '.join(known)}")
    return words[1:]


def _array_length(shape: tuple[int, ...], symmetry: str) -> int:
    if symmetry == "general":
        return math.prod(shape)
    return shape[0] * (shape[0] + (-1 if symmetry == "skew-symmetric" else 1)) // 2
