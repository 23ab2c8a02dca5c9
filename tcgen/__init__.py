"""A compiler from index notation over dense and sparse tensors to threaded, vectorised C."""

from tcgen.data.tensor import Tensor, asarray
from tcgen.errors import Error, PerformanceWarning
from tcgen.files.reading import read
from tcgen.files.writing import write
from tcgen.storage.format import Format

__all__ = ["Error", "Format", "PerformanceWarning", "Tensor", "asarray", "read", "write"]
