"""Arrays as C pointers, and C memory as arrays."""

from typing import Any

import _cffi_backend
import numpy as np

from tcgen.dtypes import Array, DType

# The FFI object that cffi's compiled modules use. Its methods are written in C, which halves the cost of a call.
ffi: Any = _cffi_backend.FFI()
pointer_to = ffi.from_buffer
PLAIN = 0x101  # NumPy's flags for an array in C order that is aligned


def array_at(memory: Any, count: int, dtype: DType) -> Array:
    """`count` elements at a pointer, which the array keeps alive."""
    return np.frombuffer(ffi.buffer(memory, count * dtype.itemsize), dtype)
