"""The entries of a symmetric or Hermitian matrix, and those of its upper triangle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tcgen.dtypes import INT64, Array, Number
from tcgen.errors import ArgumentError, ShapeError
from tcgen.storage.format import Format, symmetry_of
from tcgen.storage.ordering import firsts, tidied


class Mismatch(NamedTuple):
    row: int
    column: int
    upper: Number
    lower: Number


def check_square(shape: tuple[int, ...], format: Format, owner: str) -> None:
    if symmetry_of(format) and shape[0] != shape[1]:
        raise ShapeError(f"{owner} has the shape {shape}, but only a square matrix can be {symmetry_of(format)}")


def check_fill(fill_value: Number, format: Format, owner: str) -> None:
    if symmetry_of(format) == "hermitian" and fill_value.imag:
        raise ArgumentError(f"{owner} has the fill value {fill_value}, but that of a hermitian matrix must be real")


def upper_triangle(
    coords: Sequence[Array], values: Array, shape: tuple[int, ...], format: Format, fill_value: Number, owner: str
) -> tuple[list[Array], Array]:
    """From the entries of the whole matrix, in any order. An element is stored if either of its places is."""
    check_square(shape, format, owner)
    check_fill(fill_value, format, owner)
    coords, values, mismatch = folded(*tidied(coords, values, owner), symmetry_of(format), fill_value)
    if mismatch:
        row, column, upper, lower = mismatch
        other = "" if row == column else f" and {lower} at ({column}, {row})"
        raise ArgumentError(f"{owner} is not {symmetry_of(format)}: it has {upper} at ({row}, {column}){other}")
    return coords, values


def folded(
    coords: Sequence[Array], values: Array, symmetry: str, fill_value: Number
) -> tuple[list[Array], Array, Mismatch | None]:
    """The upper triangle of entries without repeats, and the first place where the lower one disagrees with it."""
    rows, columns = (key.astype(INT64, copy=False) for key in coords)
    keys = [np.minimum(rows, columns), np.maximum(rows, columns), (rows > columns).view(np.uint8)]
    (low, high, is_below), values = tidied(keys, values, "the matrix")
    first = firsts([low, high])
    pair, is_above = np.cumsum(first) - 1, is_below == 0
    upper, lower = np.full((2, np.count_nonzero(first)), fill_value, values.dtype)
    upper[pair[is_above]] = values[is_above]
    is_mirrored = ~is_above | (low == high)
    lower[pair[is_mirrored]] = values[is_mirrored]
    low, high = low[first], high[first]
    differs = np.flatnonzero((upper != _mirrored(lower, symmetry)) & ((upper == upper) | (lower == lower)))
    mismatches = (Mismatch(*(array[at].item() for array in (low, high, upper, lower))) for at in differs)
    return [low, high], upper, next(mismatches, None)


def with_lower_triangle(coords: Sequence[Array], values: Array, format: Format) -> tuple[list[Array], Array]:
    rows, columns = coords
    strict = rows != columns
    whole = [np.concatenate([rows, columns[strict]]), np.concatenate([columns, rows[strict]])]
    return whole, np.concatenate([values, _mirrored(values[strict], symmetry_of(format))])


def _mirrored(values: Array, symmetry: str) -> Array:
    return values.conj() if symmetry == "hermitian" and values.dtype.kind == "c" else values
