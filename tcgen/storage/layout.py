"""What the arrays of a tensor must be like: their sizes, their index types and their place in memory."""

import math
import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from tcgen.dtypes import INT32, INT64, Array, DType, Number
from tcgen.errors import FormatError, ShapeError, quoted
from tcgen.storage.format import Format, axes_of, levels_of

MAX_SIZE = 1 << 62
_MAX_ELEMENTS = 1 << 56  # beyond any memory, and safe to multiply by an item's size


def shape_of(sizes: Any, owner: str) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, sizes if isinstance(sizes, Iterable) else [sizes]))
    except TypeError:
        raise ShapeError(f"the shape of {owner} must be a sequence of integers, not {quoted(sizes)}") from None
    if shape and not 0 <= min(shape) <= max(shape) <= MAX_SIZE:
        raise ShapeError(f"the shape of {owner} is {quoted(shape)}; each size must be from 0 to 2**62")
    return shape


@lru_cache(maxsize=1024)
def runs_of(format: Format) -> tuple[tuple[bool, range], ...]:
    """Whether each run of levels is full, and its levels: one that branches, with those below it that do not."""
    levels = levels_of(format)
    starts = [n for n, level in enumerate(levels) if level.kind.branches]
    return tuple((levels[a].is_full, range(a, b)) for a, b in zip(starts, [*starts[1:], len(levels)]))


def index_type(largest: int, declared: DType | None = None, role: str = "", owner: str = "") -> DType:
    """The type for indices up to `largest`: the declared one, which must fit, else the narrower of int32 and int64."""
    if declared is None:
        return INT32 if largest < 1 << 31 else INT64
    if largest > np.iinfo(declared).max:
        raise FormatError(
            f"the {role} of {owner} reach {largest}, which does not fit the declared {declared}; "
            "declare a wider type, or none"
        )
    return declared


def coordinate_type(shape: tuple[int, ...], format: Format, owner: str) -> DType:
    sizes = [axis.size(shape) for axis, level in zip(axes_of(format), levels_of(format)) if level.kind.coordinates]
    return index_type(max(sizes, default=0) - 1, format.coordinates, "coordinates", owner)


def require_addressable(sizes: Iterable[int], owner: str) -> None:
    count = math.prod(size for size in sizes if size)  # NumPy refuses such a shape even beside a zero
    if count > _MAX_ELEMENTS:
        raise FormatError(f"{owner} would need {quoted(count)} dense elements; its large modes need compressed levels")


def filled(count: int, fill_value: Number, dtype: DType) -> Array:
    fill = np.array(fill_value, dtype)
    return np.full(count, fill) if any(fill.tobytes()) else np.zeros(count, dtype)  # zeros cost no page until used


def zero_of(dtype: DType) -> Number:
    zeros: dict[str, Number] = {"b": False, "f": 0.0, "c": 0j}
    return zeros.get(dtype.kind, 0)


def plain(array: Array) -> Array:
    """A flat view that C can read, of `array` if its layout allows and else of a copy."""
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return array.ravel()


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
