"""SciPy's CSR, CSC and BSR matrices as the operands of a repeated call.

Their owner may edit them between calls, so their indices are checked every time. That is done in C here, since the
checks in `storage.validate` take longer than most kernels.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tcgen.c.render import render
from tcgen.dtypes import INT32, INT64, DType
from tcgen.errors import CompilerError
from tcgen.runtime.library import load
from tcgen.storage.buffers import PLAIN, pointer_to
from tcgen.storage.figures import JITTER, SAMPLED, SAMPLES
from tcgen.storage.format import Format
from tcgen.storage.layout import zero_of
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored, level_sizes

# From a matrix and a number of threads, to pointers to its three arrays; or to None if C cannot trust them.
Checker = Callable[[Any, int], list[Any] | None]

FINGERPRINTS = 64  # that each kind of call remembers
_FORMATS = {"csr": Format("csr"), "csc": Format("csc")}


def checker_like(model: Any, stored: Stored) -> Checker | None:
    """For matrices of the shape and types of `model`, if it is such a matrix and `stored` is nothing but its arrays."""
    if not type(model).__module__.startswith("scipy.") or model.format not in (*_FORMATS, "bsr") or model.ndim != 2:
        return None
    pairs = zip(stored.arrays, (model.indptr, model.indices, model.data))
    is_borrowed = all(ours.dtype == theirs.dtype and np.may_share_memory(ours, theirs) for ours, theirs in pairs)
    shape, index_type, dtype = model.shape, model.indptr.dtype, model.data.dtype
    is_usual = str(stored.format) == str(_format_of(model)) and model.indices.dtype == index_type in (INT32, INT64)
    if not is_borrowed or not is_usual:
        return None
    fibers, length, *block = stored.pattern.sizes
    kind = stored.kind
    alike: set[int] = set()  # the fingerprints of matrices that were found to be of the model's kind

    def tidy_pointers(matrix: Any, threads: int) -> list[Any] | None:
        indptr, indices, data = matrix.indptr, matrix.indices, matrix.data
        try:
            is_alike = matrix.shape == shape and data.dtype == dtype and indptr.dtype == indices.dtype == index_type
            is_plain = indptr.flags.num & indices.flags.num & data.flags.num & PLAIN == PLAIN
        except AttributeError:  # its owner has put something else in an array's place
            return None
        count = indices.size
        if not (
            is_alike and is_plain and (indptr.shape, indices.ndim, data.shape) == ((fibers + 1,), 1, (count, *block))
        ):
            return None
        pointers, check = [pointer_to(indptr), pointer_to(indices), pointer_to(data)], _compiled(index_type)
        fingerprint = -1 if check is None else check((fibers, length, count), pointers, threads)
        if fingerprint not in alike:
            if fingerprint < 0 or trusted(matrix).kind is not kind:
                return None
            if len(alike) >= FINGERPRINTS:
                alike.clear()
            alike.add(fingerprint)
        return pointers

    return tidy_pointers


def trusted(matrix: Any) -> Stored:
    """A matrix that a checker has just passed."""
    format, data = _format_of(matrix), matrix.data
    sizes, absent = level_sizes(matrix.shape, format), (None,) * (data.ndim - 1)
    pattern = Pattern(sizes, (None, matrix.indptr, *absent), (None, matrix.indices, *absent), is_borrowed=True)
    return Stored(matrix.shape, format, pattern, data.reshape(-1), zero_of(data.dtype))


def _format_of(matrix: Any) -> Format:
    return _FORMATS.get(matrix.format) or Format("bsr{}x{}".format(*matrix.blocksize))


@cache
def _compiled(index_type: DType) -> Any:
    try:
        return load(
            render(
                "tidy.c.j2",
                type=f"{index_type.name}_t",
                largest=f"{index_type.name.upper()}_MAX",
                sampled=SAMPLED,
                samples=SAMPLES,
                jitter=JITTER,
            )
        )
    except CompilerError:  # a module that was built ahead of time runs where there is no compiler
        return None
