"""A compiler from index notation over dense and sparse tensors to threaded, vectorised C."""

from tcgen.api.einsum import einsum
from tcgen.api.kernel import Kernel, compile, evaluate
from tcgen.api.read import read
from tcgen.data.tensor import Tensor, asarray
from tcgen.errors import Error, PerformanceWarning
from tcgen.files.writing import write
from tcgen.storage.format import Format

__all__ = [
    "Error",
    "Format",
    "Kernel",
    "PerformanceWarning",
    "Tensor",
    "asarray",
    "compile",
    "einsum",
    "evaluate",
    "read",
    "write",
]
