"""The value types that kernels compute with."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tcgen.errors import ArgumentError, quoted

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]
Number: TypeAlias = bool | int | float | complex

BOOL, INT32, INT64, UINT64, FLOAT64 = (np.dtype(name) for name in ("bool", "int32", "int64", "uint64", "float64"))
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
VALUE_TYPES = {name: np.dtype(name) for name in ["bool", *_INTEGERS, "float32", "float64", "complex64", "complex128"]}


def value_type(spelling: Any, owner: str) -> DType:
    """The supported dtype, in native byte order, that `spelling` names. `owner` says whose it is in an error."""
    try:
        return VALUE_TYPES[np.dtype(spelling).name]
    except (TypeError, ValueError, KeyError, SyntaxError):
        raise ArgumentError(
            f"{owner} has the type {quoted(spelling)}; the types are bool, int8 to int64, uint8 to uint64, "
            "float32, float64, complex64 and complex128"
        ) from None


def fill_value_of(value: Any, dtype: DType, owner: str) -> Number:
    """`value` as a number of type `dtype`. Floats may round; any other change of value is an error."""
    given = np.asarray(None if isinstance(value, list | tuple) else value)
    if given.ndim or given.dtype.kind not in "biufc":
        raise ArgumentError(f"the fill value of {owner} must be a number, not {quoted(value)}")
    number: Number = given.item()
    with np.errstate(all="ignore"):
        held: Number = (given if dtype.kind == "c" else given.real).astype(dtype).item()
    rounded = dtype.kind == "c" or (dtype.kind == "f" and not number.imag)
    if not (same_number(held, number) or (rounded and np.isfinite(held))):
        raise ArgumentError(f"the fill value {number} of {owner} does not fit its type, {dtype}")
    return held


def same_number(a: Number | None, b: Number | None) -> bool:
    """Equality in which NaN equals NaN."""
    return a == b or (a != a and b != b)
