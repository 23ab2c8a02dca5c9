"""Matrix Market, and TACO's extension of it to any order."""

import io
import math
from typing import cast, get_args

import numpy as np

from tcgen.dtypes import FLOAT64, INT64, UINT64, Array
from tcgen.errors import quoted
from tcgen.files.contents import Contents, Field, Header, Source, Target
from tcgen.files.entries import entry_blocks
from tcgen.files.lines import Line, Lines
from tcgen.files.spelling import entry_lines
from tcgen.files.symmetry import Symmetry
from tcgen.storage.blocks import blocks
from tcgen.storage.expand import to_coordinates, to_dense
from tcgen.storage.format import is_dense
from tcgen.storage.layout import MAX_SIZE
from tcgen.storage.stored import Stored

_ORDERS = {"vector": 1, "matrix": 2, "tensor": None}
_DTYPES = {"integer": INT64, "unsigned-integer": UINT64, "complex": np.dtype("complex128")}
_FIELDS = ("real", "integer", "unsigned-integer", "complex", "pattern", "double")
_BANNER_WORDS = (tuple(_ORDERS), ("coordinate", "array"), _FIELDS, get_args(Symmetry))
_EXAMPLE = "'%%MatrixMarket matrix coordinate real general'"
_VECTOR_NOTE = "% tcgen reads this column as a vector"


def read(source: Source) -> Contents:
    lines = Lines(source, "%", noted=r"(?im)^[^\S\n]*" + r"\s+".join(_VECTOR_NOTE.split()))
    header = _header(lines)
    return Contents(header, entry_blocks(source, lines, header, lines.blocks()))


def write(target: Target, stored: Stored) -> None:
    file, shape, values = target.file, stored.shape, stored.values
    if file.kind == "mtx" and len(shape) not in (1, 2):
        raise file.error(None, f"a .mtx file holds a matrix or a vector; for order {len(shape)}, use .ttx or .tns")
    field = {"f": "real", "c": "complex"}.get(values.dtype.kind, "integer")
    if values.dtype == UINT64 and values.max(initial=0) > np.iinfo(INT64).max:
        field = "unsigned-integer"  # SciPy's extension
    dense = is_dense(stored.format) and bool(shape)  # a scalar would have a blank line of sizes
    coords, values = ([], to_dense(stored, file.path).ravel(order="F")) if dense else (to_coordinates(stored), values)
    notes = []
    if file.kind == "mtx" and len(shape) == 1:  # neither SciPy nor TACO reads the object `vector`
        notes, shape = [_VECTOR_NOTE], (*shape, 1)
        coords += [np.zeros_like(key) for key in coords]
    layout, numbers = ("array", shape) if dense else ("coordinate", (*shape, len(values)))
    banner = f"%%MatrixMarket {'matrix' if len(shape) == 2 else 'tensor'} {layout} {field} general"
    target.stream.write("\n".join([banner, *notes, " ".join(map(str, numbers)), ""]).encode())
    for block in blocks(len(values)):
        keys, some = [key[block] for key in coords], values[block]
        if len(keys) == 2 or dense:
            target.stream.write(_matrix_lines(keys, some.astype(_DTYPES.get(field, FLOAT64)), shape))
        else:
            parts = [some.real, some.imag] if field == "complex" else [some]
            target.stream.write(entry_lines(keys, *parts).encode())
        target.advance(block.stop - block.start)


def _matrix_lines(coords: list[Array], values: Array, shape: tuple[int, ...]) -> memoryview:
    """SciPy spells numbers with the fewest digits that read back, as Python does, but several times faster."""
    import scipy.io
    import scipy.sparse

    piece = scipy.sparse.coo_array((values, tuple(coords)), shape=shape) if coords else values[:, None]
    scipy.io.mmwrite(stream := io.BytesIO(), piece, symmetry="general")
    stream.seek(0)
    while stream.readline().startswith(b"%"):  # this passes over the line of sizes too
        pass
    return stream.getbuffer()[stream.tell() :]


def _header(lines: Lines) -> Header:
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
    if numbers is None or (order is not None and len(numbers) != (order if dense else order + 1)):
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
    if lines.notes and shape[1:] == (1,) and symmetry == "general":
        return Header(1, shape[:1], count, dtype, cast(Field, field), dense=dense, column=True)
    return Header(len(shape), shape, count, dtype, cast(Field, field), cast(Symmetry, symmetry), dense)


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
