"""Numbers as text, with every digit."""

from contextlib import suppress
from itertools import chain

import numpy as np

from tcgen.dtypes import Array, Number
from tcgen.errors import quoted


def entry_lines(coords: list[Array], values: Array) -> str:
    """Indices count from 1. Python's `repr` of a float is the shortest text that reads back as the same number."""
    if values.dtype.kind == "b":
        values = values.astype(np.uint8)
    parts = [values.real, values.imag] if values.dtype.kind == "c" else [values]
    columns = [column.tolist() for column in [*(key.astype(np.int64) + 1 for key in coords), *parts]]
    line = " ".join(["%r"] * len(columns)) + "\n"
    return line * len(values) % tuple(chain.from_iterable(zip(*columns)))


def number_in(text: str) -> Number:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float, complex):
        with suppress(ValueError):
            value: Number = kind(text)
            return value
    raise ValueError(f"{quoted(text)} is not a number")
