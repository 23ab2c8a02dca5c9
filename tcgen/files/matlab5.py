"""The nested, tagged elements of a MAT-file of version 5, which MATLAB's -v6 and -v7 write.

`scipy.io.loadmat` is not used, because one wrong byte in a tag makes it crash the interpreter.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tcgen.dtypes import Array, DType
from tcgen.errors import FileError
from tcgen.files.contents import Contents, Source
from tcgen.files.whole import array_contents, column_contents
from tcgen.storage.layout import shape_of

_NUMERIC = ["double", "single", *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))]
CLASSES = {"logical": np.dtype(bool)} | {name: np.dtype(name) for name in _NUMERIC}

_STRUCT, _SPARSE = 2, 5
_CLASS_NUMBERS = {_SPARSE: "double"} | dict(enumerate(_NUMERIC, 6))
_LOGICAL, _COMPLEX = 0x200, 0x800
_MATRIX, _COMPRESSED = 14, 15
_ELEMENT_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_DEEPEST = 16  # of structs within structs


class Variable(NamedTuple):
    name: str  # with dots, for a field of a struct
    is_scalar: bool
    read: Callable[[], Contents]


class _Elements:
    """Those that follow one another in some bytes."""

    def __init__(self, source: Source, byte_order: str, data: memoryview, place: str | None) -> None:
        self.source, self._byte_order, self._rest, self.place = source, byte_order, data, place

    def __bool__(self) -> bool:
        return bool(self._rest)

    def error(self, cause: str) -> FileError:
        return self.source.file.error(self.place, cause)

    def within(self, data: memoryview, place: str) -> "_Elements":
        return _Elements(self.source, self._byte_order, data, place)

    def next(self) -> tuple[int, memoryview]:
        if len(self._rest) < 8:
            raise self.error("the data end where another element should begin")
        kind, size = struct.unpack_from(f"{self._byte_order}II", self._rest)
        if kind >> 16:  # up to four bytes share the tag
            kind, data, end = kind & 0xFFFF, self._rest[4:8][: kind >> 16], 8
        elif size > len(self._rest) - 8:
            raise self.error(f"an element promises {size} bytes, but only {len(self._rest) - 8} follow")
        else:
            data, end = self._rest[8 : 8 + size], 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        self._rest = self._rest[end:]
        return kind, data

    def numbers(self, logical_count: int = 0) -> Array:
        """MATLAB tags the bytes of a sparse logical matrix as doubles; `logical_count` tells them by their size."""
        kind, data = self.next()
        if kind not in _ELEMENT_TYPES:
            raise self.error(f"expected numbers, but found an element of type {kind}")
        dtype = np.dtype(self._byte_order + _ELEMENT_TYPES[kind])
        dtype = np.dtype(np.uint8) if len(data) < logical_count * dtype.itemsize else dtype
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize)


def variables(source: Source, byte_order: str) -> Iterator[Variable]:
    """The numeric ones, from a stream that stands after the header."""
    elements, number = _Elements(source, byte_order, memoryview(source.stream.read()), None), 0
    while elements:
        number += 1
        elements.place = place = f"variable {number}"
        kind, data = elements.next()
        if kind not in (_MATRIX, _COMPRESSED):
            raise elements.error(f"expected a matrix, but found an element of type {kind}")
        data = memoryview(zlib.decompress(data))[8:] if kind == _COMPRESSED else data
        yield from _variables_in(elements.within(data, place), None)


def joined(dtype: DType, real: Array, imaginary: Array | None = None) -> Array:
    """A new array of the class `dtype`, whose values the file may hold in a narrower type."""
    values = real.astype(dtype if imaginary is None else np.complex64 if dtype == np.float32 else np.complex128)
    if imaginary is not None:
        values.imag = imaginary
    return values


def _variables_in(elements: _Elements, field: str | None) -> Iterator[Variable]:
    flags = int(elements.numbers()[:1].sum()) if elements else 0  # an empty field has no elements
    number = flags & 0xFF
    if number != _STRUCT and number not in _CLASS_NUMBERS:
        return
    shape = shape_of(elements.numbers().tolist(), elements.source.file.path)
    own_name = _text(elements.next()[1])
    name = field or own_name
    elements.place = f"variable {name}"
    if name and number != _STRUCT:  # the data of objects lie in a nameless array
        yield Variable(name, math.prod(shape) == 1, partial(_contents, elements, flags, shape))
    elif name and math.prod(shape) == 1 and name.count(".") < _DEEPEST:
        width, (_, names) = max(int(elements.numbers().sum()), 1), elements.next()
        for start in range(0, len(names), width):
            inner = f"{name}.{_text(names[start : start + width])}"
            yield from _variables_in(elements.within(elements.next()[1], f"variable {inner}"), inner)


def _text(data: memoryview) -> str:
    return bytes(data[:64]).partition(b"\0")[0].decode(errors="replace")


def _contents(elements: _Elements, flags: int, shape: tuple[int, ...]) -> Contents:
    dtype = CLASSES["logical" if flags & _LOGICAL else _CLASS_NUMBERS[flags & 0xFF]]
    part_count = 2 if flags & _COMPLEX else 1
    if flags & 0xFF == _SPARSE:
        if len(shape) != 2:
            raise elements.error(f"a sparse matrix has two sizes, not {len(shape)}")
        rows, pointers = elements.numbers(), elements.numbers()
        count = int(pointers[-1:].sum())
        parts = [elements.numbers(count if flags & _LOGICAL else 0)[:count] for _ in range(part_count)]
    else:
        count, parts = math.prod(shape), [elements.numbers() for _ in range(part_count)]
    if wrong := [len(part) for part in parts if len(part) != count]:
        raise elements.error(f"expected {count} values, but found {wrong[0]}")
    if flags & 0xFF == _SPARSE:
        return column_contents(elements.source, shape, pointers, rows, joined(dtype, *parts))
    return array_contents(elements.source, joined(dtype, *parts).reshape(shape, order="F"))
