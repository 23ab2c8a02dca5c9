"""Numbers as text, with every digit."""

from contextlib import suppress
from itertools import chain

import numpy as np

from tcgen.dtypes import Array, Number
from tcgen.errors import quoted


def entry_lines(coords: list[Array], *parts: Array) -> str:
    """A line for each entry: its indices from 1, and the parts of its value, in the fewest digits that read back."""
    columns = [(key.astype(np.int64) + 1).tolist() for key in coords]
    columns += [(part.astype(np.uint8) if part.dtype == bool else part).tolist() for part in parts]
    template = (" ".join(["%r"] * len(columns)) + "\n") * len(parts[0])  # one format is faster than one for each line
    return template % tuple(chain.from_iterable(zip(*columns)))


def number_in(text: str) -> Number:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float, complex):
        with suppress(ValueError):
            value: Number = kind(text)
            return value
    raise ValueError(f"{quoted(text)} is not a number")
