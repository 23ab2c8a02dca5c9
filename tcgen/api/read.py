"""A file as a tensor in memory, or as a Dask array."""

from typing import Any, overload

from tcgen.data.tensor import Tensor
from tcgen.errors import ArgumentError
from tcgen.files.paths import PathLike
from tcgen.files.reading import read_stored
from tcgen.storage.format import Format


@overload
def read(
    path: PathLike,
    format: Format | str | None = None,
    *,
    dtype: Any = None,
    shape: Any = None,
    base: int = 1,
    chunks: None = None,
) -> Tensor: ...


@overload
def read(
    path: PathLike,
    format: Format | str | None = None,
    *,
    dtype: Any = None,
    shape: Any = None,
    base: int = 1,
    chunks: Any,
) -> Any: ...


def read(
    path: PathLike,
    format: Format | str | None = None,
    *,
    dtype: Any = None,
    shape: Any = None,
    base: int = 1,
    chunks: Any = None,
) -> Any:
    """Reads Matrix Market (.mtx, .ttx) or FROSTT (.tns), also as .gz, .bz2 or .xz.

    `format` defaults to CSR for a sparse matrix, CSF for other orders, and dense for an `array` file. `shape` is for
    a file that does not give its own. `base` is the number of the first index. With `chunks`, in any of Dask's
    spellings, the result is a Dask array: of NumPy chunks for a dense format, and of pydata/sparse chunks otherwise.
    """
    if chunks is None:
        return Tensor._of(read_stored(path, format, dtype=dtype, shape=shape, base=base))
    try:
        from tcgen.chunked import read_chunked  # Dask is optional
    except ModuleNotFoundError as error:
        raise ArgumentError(f"chunks= needs {error.name}; install tcgen-compiler[dask]") from error
    return read_chunked(path, format, chunks, dtype=dtype, shape=shape, base=base)
