"""Gives values a type without changing them."""

import math
from decimal import Decimal

import numpy as np

from tcgen.dtypes import INT64, UINT64, Array, DType
from tcgen.files.places import Places

EXACT_IN_FLOAT64 = 1 << 53


def held(places: Places, values: Array, dtype: DType) -> Array:
    """`values` in `dtype`. Floats may round, and any nonzero value is True; every other change is refused."""
    if values.dtype == dtype or dtype.kind == "b":
        return values.astype(dtype, copy=False)
    source = values if dtype.kind == "c" else values.real
    with np.errstate(all="ignore"):
        cast = source.astype(dtype)
    wrong = np.isfinite(source) & ~np.isfinite(cast) if dtype.kind in "fc" else cast != source
    if values.dtype.kind == "c" and dtype.kind != "c":
        wrong |= values.imag != 0
    if dtype.kind in "iu" and source.dtype.kind == "f":
        wrong |= abs(source) >= np.float64(EXACT_IN_FLOAT64)
    places.refuse(wrong, lambda row: f"the value {values.flat[row]} cannot be read exactly as {dtype}")
    return cast


class Untyped:
    """The values of a file that states no type: float64, unless that would round a whole number."""

    def __init__(self) -> None:
        self._all_whole, self._lowest, self._highest = True, Decimal(0), Decimal(0)
        self._rounded: tuple[Places, int, str] | None = None

    def exact(self, places: Places, floats: Array, spelt: dict[int, str]) -> Array:
        """The next values, given as parsed. `spelt` has the text of the rows that lie beyond 2**53."""
        integers = {row: Decimal(word) for row, word in spelt.items() if word.lstrip("+-").isdecimal()}
        for row, number in integers.items():
            if self._rounded is None and number != floats.item(row):
                self._rounded = places, row, spelt[row][:40]
        self._all_whole = self._all_whole and bool((np.isfinite(floats) & (floats == np.trunc(floats))).all())
        if self._all_whole:
            others = np.delete(floats, list(integers))
            numbers = [*integers.values(), *map(Decimal, [others.min(initial=0), others.max(initial=0)])]
            self._lowest, self._highest = min(self._lowest, *numbers), max(self._highest, *numbers)
        if self._rounded is None:
            return floats
        with np.errstate(all="ignore"):
            values = floats.astype(self._integer_type(*self._rounded))
        values[list(integers)] = list(map(math.trunc, integers.values()))
        return values

    def _integer_type(self, places: Places, row: int, word: str) -> DType:
        for dtype in (INT64, UINT64):
            if self._all_whole and np.iinfo(dtype).min <= self._lowest and self._highest <= np.iinfo(dtype).max:
                return dtype
        raise places.error(
            row, f"float64 would round {word}, and no integer type holds all the values; to round, give dtype='float64'"
        )
