"""Makes a call's operands what the kernel was declared to take, or says why that cannot be."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.data.foreign import arrays_of, in_full_precision
from tcgen.data.tensor import Tensor, asarray
from tcgen.dtypes import Array, DType, fill_value_of, same_number
from tcgen.errors import ArgumentError, PerformanceWarning, ShapeError, quoted, warn
from tcgen.notation.nodes import Symbol
from tcgen.notation.parser import if_a_function, square_brackets_for
from tcgen.notation.specialize import Traits
from tcgen.notation.types import WEAK_TYPES
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.expand import to_entries
from tcgen.storage.format import Format, for_order, is_dense
from tcgen.storage.stored import Stored


def with_written_names(given: Mapping[Any, Any], wanted: Sequence[str]) -> dict[str, Any]:
    """Python normalises the names of keyword arguments, so that µ, the micro sign, arrives as the Greek letter."""
    written = {unicodedata.normalize("NFKC", name): name for name in wanted}
    return {name if name in wanted else written.get(name, name): value for name, value in given.items()}


def check_names(given: Mapping[Any, Any], wanted: Sequence[str], like_calls: Collection[str] = ()) -> None:
    """`like_calls` are the operands that the text writes as it would a function, such as `f(x(i))`."""
    if taken := [name for name in given if name not in wanted and square_brackets_for(name)]:
        raise ArgumentError(f"{taken[0]} is not an operand{square_brackets_for(taken[0])}")
    if missing := [name for name in wanted if name not in given]:
        advice = f" {if_a_function(missing[0])}" if missing[0] in like_calls else ""
        raise ArgumentError(
            f"the operand {missing[0]} is missing{advice}; the kernel takes {quoted(list(wanted), 300)}"
        )
    if surplus := [name for name in given if name not in wanted]:
        raise ArgumentError(f"{quoted(surplus[0])} is not an operand; the kernel takes {quoted(list(wanted), 300)}")


def number_array(value: Any, dtype: DType, name: str) -> Array:
    """A Python number takes any type of its own kind or a higher one, if it fits."""
    if np.can_cast(WEAK_TYPES[type(value)], dtype, "same_kind") or (type(value) is int and dtype.kind == "u"):
        try:
            return np.array(value, dtype)
        except OverflowError:
            pass
    raise ArgumentError(f"{name} is {quoted(value)}, which does not fit the type {dtype}")


def imported(value: Any, name: str, dtype: DType | None) -> Stored:
    """The arrays of another library's operand, for one call."""
    stored = arrays_of(value, name, dtype)
    if stored.is_sparse and stored.is_large and not stored.pattern.is_borrowed:
        message = (
            f"{name} is sorted or converted at each call, since it is not CSR, CSC, COO, BSR or DIA with its "
            f"entries in order and without repeats; do that once, with tcgen.asarray({name})"
        )
        warn(message, PerformanceWarning)
    return stored


def is_line(shape: tuple[int, ...], order: int) -> bool:
    """Whether it is one column or row, which serves where a vector is wanted."""
    return order == 1 and len(shape) == 2 and 1 in shape


def as_vector(line: Stored, name: str) -> Stored:
    """From one row or one column."""
    mode = int(line.shape[0] == 1)
    shape = (line.shape[mode],)
    if not line.is_sparse:
        return Stored.dense(shape, Format("d"), line.values, line.fill_value)
    coords, values = to_entries(line)
    return from_coordinates([coords[mode]], values, shape, Format("s"), line.fill_value, name)


def conformed(value: Any, symbol: Symbol, declared: Traits, keeps_halves: bool = False) -> Stored:
    """The arrays of `value` in the declared format and type. What is already so is borrowed.

    Half precision is widened, unless the arrays go straight to a kernel, which can read it in place.
    """
    name = symbol.name
    if type(value) in WEAK_TYPES:
        value = number_array(value, WEAK_TYPES[type(value)] if declared.dtype is None else declared.dtype, name)
    stored = value._stored if isinstance(value, Tensor) else imported(value, name, declared.dtype)
    if is_line(stored.shape, len(symbol.shape)):
        stored = as_vector(stored, name)
    is_as_declared = declared.dtype is None and (declared.format is None or declared.format == stored.format)
    if not (keeps_halves and is_as_declared and stored.shape):
        stored = in_full_precision(stored)
    if len(stored.shape) != len(symbol.shape):
        raise ShapeError(f"{name} has {len(symbol.shape)} subscripts, but its shape is {stored.shape}")
    if declared.dtype is not None and declared.dtype != stored.values.dtype:
        if not np.can_cast(stored.values.dtype, declared.dtype):
            raise ArgumentError(
                f"{name} was declared {declared.dtype}, which cannot hold every {stored.values.dtype}; cast it first"
            )
        fill_value = fill_value_of(stored.fill_value, declared.dtype, name)
        stored = replace(stored, values=stored.values.astype(declared.dtype), fill_value=fill_value)
    format = for_order(declared.format, len(stored.shape), name, [stored.format]) if declared.format else stored.format
    fill = stored.fill_value
    if declared.fill is not None and not (is_dense(format) and not stored.is_sparse):
        fill = fill_value_of(declared.fill, stored.values.dtype, name)
    if stored.is_sparse and not same_number(fill, stored.fill_value):
        raise ArgumentError(
            f"{name} was declared with the fill value {fill}, but has {stored.fill_value}. To have its gaps stand "
            f"for {fill}, pass tcgen.asarray({name}, fill_value=...)"
        )
    if declared.format is None or stored.lies_in(format):
        return stored
    if stored.is_sparse or not is_dense(format):  # the order of a dense array in memory is nobody's mistake
        message = (
            f"{name} is converted from {stored.layout!r} to {format!r} at each call; convert it once with asformat"
        )
        warn(message, PerformanceWarning)
    return asarray(Tensor._of(stored), format, fill)._stored
