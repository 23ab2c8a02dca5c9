"""Sums, means and extremes along axes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tcgen.data.operations.lines import access, indices, line, modes_named

if TYPE_CHECKING:
    from tcgen.data.tensor import Tensor


def reduced(name: str, tensor: Tensor, axis: Any, dtype: Any, out: Any, keepdims: bool) -> Any:
    """`name` is that of a reduction in the notation, or mean."""
    tensor = tensor if dtype is None else tensor.astype(dtype)
    shape, every = tensor.shape, indices(tensor.ndim)
    modes = range(len(shape)) if axis is None else modes_named(axis, len(shape))
    operands: dict[str, Any] = {"A": tensor}
    value = access("A", every)
    if name == "mean" and tensor.dtype.kind in "biu":
        value = f"1.0 * {value}"
    if modes:
        value = f"{'sum' if name == 'mean' else name}({','.join(every[mode] for mode in sorted(modes))}, {value})"
    if name == "mean":
        value, operands["n"] = f"{value} / n", float(math.prod(shape[mode] for mode in modes))
    kept = [index for mode, index in enumerate(every) if mode not in modes]
    is_narrowed = dtype is not None and name == "sum" and tensor.dtype.kind in "iu"
    result = line(f"{access('Y', kept)} = {value}", None, tensor.dtype if is_narrowed else None)(operands)
    if keepdims:
        result = result.reshape([1 if mode in modes else size for mode, size in enumerate(shape)])
    if out is None:
        return result
    np.copyto(out, result)
    return out
