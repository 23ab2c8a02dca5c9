"""A file as a tensor in memory, or as a Dask array."""

from typing import Any, overload

from tcgen.data.tensor import Tensor
from tcgen.errors import ArgumentError
from tcgen.files.kinds import file_at, kinds_text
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
    base: int | None = None,
    kind: str | None = None,
    name: str | None = None,
    chunks: None = None,
) -> Tensor: ...


@overload
def read(
    path: PathLike,
    format: Format | str | None = None,
    *,
    dtype: Any = None,
    shape: Any = None,
    base: int | None = None,
    kind: str | None = None,
    name: str | None = None,
    chunks: Any,
) -> Any: ...


def read(
    path: PathLike,
    format: Format | str | None = None,
    *,
    dtype: Any = None,
    shape: Any = None,
    base: int | None = None,
    kind: str | None = None,
    name: str | None = None,
    chunks: Any = None,
) -> Any:
    """Reads a tensor from a path or an open file. The name gives the `kind`, unless that is given.

    `format` defaults to the file's own if it keeps one; else to CSR for a sparse matrix, CSF for other orders, and
    dense for a file of every value. `shape` is for a file that does not give its own. `base` is the number of the
    first index, if not the kind's own. `name` chooses among the tensors of one file. With `chunks`, in any of Dask's
    spellings, the result is a Dask array: of NumPy chunks for a dense format, and of pydata/sparse chunks otherwise.
    """
    file, options = file_at(path, kind), {"dtype": dtype, "shape": shape, "base": base, "name": name}
    if chunks is None:
        return Tensor._of(read_stored(file, format, **options))
    try:
        from tcgen.chunked import read_chunked  # Dask is optional
    except ModuleNotFoundError as error:
        raise ArgumentError(f"chunks= needs {error.name}; install tcgen-compiler[dask]") from error
    return read_chunked(file, format, chunks, **options)


read.__doc__ = f"{read.__doc__}\n{kinds_text()}"
