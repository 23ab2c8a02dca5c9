"""Any library's array as a `Stored`."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tcgen.data.layouts import from_strided
from tcgen.data.pydata_arrays import from_pydata
from tcgen.data.scipy_arrays import from_scipy
from tcgen.data.torch_tensors import from_torch
from tcgen.dtypes import DType
from tcgen.storage import halves
from tcgen.storage.stored import Stored

Importer = Callable[[Any, str, DType | None], Stored]

# By the name of a base class, so that no library is imported only to learn that the operand is not its own.
_IMPORTERS: dict[tuple[str, str], Importer] = {
    ("scipy", "sparray"): from_scipy,
    ("scipy", "spmatrix"): from_scipy,
    ("sparse", "SparseArray"): from_pydata,
    ("torch", "Tensor"): from_torch,
}


def stored_of(x: Any, owner: str, widened: DType | None = None) -> Stored:
    """The arrays of `x`, which is not a `Tensor`: checked, and borrowed where they are tidy. Errors name `owner`.

    `widened` is the type that the caller will cast the values to, so that repeats can be summed in it.
    """
    return in_full_precision(arrays_of(x, owner, widened))


def in_full_precision(stored: Stored) -> Stored:
    return (
        replace(stored, values=halves.widened(stored.values), fill_value=0.0)
        if halves.is_half(stored.values.dtype)
        else stored
    )


def arrays_of(x: Any, owner: str, widened: DType | None) -> Stored:
    """As `stored_of`, but a dense array of half precision stays so, which only a kernel can read."""
    kind: type = type(x)
    return _importer(kind)(x, owner, widened)


def is_dask(x: Any) -> bool:
    return type(x).__module__.startswith("dask.array")


@lru_cache(maxsize=256)
def _importer(kind: type) -> Importer:
    names = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((_IMPORTERS[name] for name in names if name in _IMPORTERS), from_strided)
