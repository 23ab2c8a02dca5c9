"""float16 and bfloat16. Kernels read dense operands of these types in place, and they count as float32."""

import numpy as np

from tcgen.dtypes import Array, DType

FLOAT16 = np.dtype("float16")
BFLOAT16 = np.dtype([("bfloat16", "uint16")], align=True)  # NumPy has no such type, so this only marks the bits
HALVES: dict[DType, str] = {FLOAT16: "float16", BFLOAT16: "bfloat16"}


def is_half(dtype: DType | None) -> bool:
    return dtype is not None and dtype.itemsize == 2 and dtype in HALVES


def widened(halves: Array) -> Array:
    if halves.dtype == BFLOAT16:
        return np.left_shift(halves.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return halves.astype(np.float32)
