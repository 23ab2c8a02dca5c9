"""Kernels and files as Dask graphs. Dask is optional, so this package is imported only when it is needed."""

from tcgen.chunked.call import lazy_call
from tcgen.chunked.reading import read_chunked

__all__ = ["lazy_call", "read_chunked"]
