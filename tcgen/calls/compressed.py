"""SciPy's CSR and CSC matrices as the operands of a repeated call.

Their owner may edit them between calls, so their indices are checked every time. That is done in C here, since the
checks in `storage.validate` take longer than most kernels.
"""

from functools import cache
from typing import Any

import numpy as np

from tcgen.c.render import render
from tcgen.errors import CompilerError
from tcgen.runtime.library import load
from tcgen.storage.buffers import PLAIN, pointer_to
from tcgen.storage.dtypes import INT32, INT64, DType
from tcgen.storage.format import Format
from tcgen.storage.layout import zero_of
from tcgen.storage.stored import Stored

_FORMATS = {"csr": Format("csr"), "csc": Format("csc")}


def key_of(matrix: Any) -> tuple[Any, ...]:
    return type(matrix), matrix.shape, matrix.indptr.dtype, matrix.indices.dtype, matrix.data.dtype


def lends_to(matrix: Any, stored: Stored) -> bool:
    """Whether `matrix` is such a matrix, and `stored` is nothing but its arrays."""
    if not type(matrix).__module__.startswith("scipy.") or matrix.format not in _FORMATS or matrix.ndim != 2:
        return False
    pairs = list(zip(stored.arrays, (matrix.indptr, matrix.indices, matrix.data)))
    is_borrowed = all(ours.dtype == theirs.dtype and np.may_share_memory(ours, theirs) for ours, theirs in pairs)
    is_usual = matrix.indptr.dtype == matrix.indices.dtype in (INT32, INT64)
    return str(stored.format) == str(_FORMATS[matrix.format]) and is_borrowed and is_usual


def tidy_pointers(matrix: Any, threads: int) -> list[Any] | None:
    """Pointers to its three arrays if generated code can trust them, and otherwise None."""
    indptr, indices, data = matrix.indptr, matrix.indices, matrix.data
    fibers, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    is_plain = indptr.flags.num & indices.flags.num & data.flags.num & PLAIN == PLAIN
    if not is_plain or indptr.shape != (fibers + 1,) or data.ndim != 1 or indices.shape != data.shape:
        return None
    pointers, is_faulty = [pointer_to(indptr), pointer_to(indices), pointer_to(data)], _checker(indptr.dtype)
    return None if is_faulty is None or is_faulty((fibers, length, len(data)), pointers, threads) else pointers


def trusted(matrix: Any) -> Stored:
    """A matrix that `tidy_pointers` has just passed."""
    indptr, indices, data = matrix.indptr.view(), matrix.indices.view(), matrix.data.view()
    return Stored(matrix.shape, _FORMATS[matrix.format], (None, indptr), (None, indices), data, zero_of(data.dtype))


@cache
def _checker(index_type: DType) -> Any:
    try:
        return load(render("tidy.c.j2", type=f"{index_type.name}_t", largest=f"{index_type.name.upper()}_MAX"))
    except CompilerError:  # a module that was built ahead of time runs where there is no compiler
        return None
