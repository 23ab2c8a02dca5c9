"""Checks the indices that a file holds."""

import numpy as np

from tcgen.dtypes import INT32, Array
from tcgen.files.places import Places
from tcgen.storage.layout import index_type


def coordinates(places: Places, indices: Array, size: int, base: int, where: str = "") -> Array:
    """Indices from `base` as coordinates from 0."""
    if not len(indices):
        return np.empty(0, INT32)
    _require_integers(places, indices)
    largest = int(indices.max())

    def cause(row: int) -> str:
        index = f"the index {indices[row]}{where}"
        if indices[row] >= base:
            return f"{index} is beyond the size {size}"
        return f"{index} is below {base}" + ("" if indices[row] else "; for a file that counts from 0, give base=0")

    if indices.min() < base or largest - base >= size:
        places.refuse((indices < base) | (indices >= size + base), cause)
    checked: Array = (indices - base).astype(index_type(largest - base))
    return checked


def parents(places: Places, pointers: Array, size: int, count: int, base: int) -> Array:
    """The row or column of each of `count` entries, from the pointers to where each of `size` of these begins."""
    if pointers.shape != (size + 1,):
        raise places.file.error(None, f"the size {size} calls for {size + 1} pointers, but there are {pointers.size}")
    _require_integers(places, pointers)
    if pointers[0] != base:
        raise places.error(0, f"the first pointer must be {base}, not {pointers[0]}")
    falls = np.concatenate([[False], pointers[1:] < pointers[:-1]])
    places.refuse(falls, lambda row: f"the pointers fall from {pointers[row - 1]} to {pointers[row]}")
    if int(pointers[-1]) != count + base:
        raise places.error(size, f"the last pointer is {pointers[-1]}, but {count} entries call for {count + base}")
    return np.arange(size, dtype=index_type(size)).repeat(np.diff(pointers).astype(np.intp))


def _require_integers(places: Places, indices: Array) -> None:
    if indices.dtype.kind not in "iu" or indices.ndim != 1:
        raise places.error(0, f"indices must be a list of integers, not {indices.dtype} in the shape {indices.shape}")
