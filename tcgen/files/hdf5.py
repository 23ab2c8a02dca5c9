"""HDF5, which holds Binsparse and MATLAB 7.3, through h5py."""

import math
from typing import IO, Any

import numpy as np

from tcgen.dtypes import Array
from tcgen.files.paths import File


def open_hdf5(file: File, stream: IO[bytes], mode: str) -> Any:
    try:
        import h5py
    except ModuleNotFoundError:
        raise file.error(None, "this file is HDF5, which needs h5py; install tcgen-compiler[hdf5]") from None
    return h5py.File(stream, mode)


def nodes_with(root: Any, attribute: str) -> dict[str, Any]:
    """The groups and datasets below `root` that have the attribute, by their paths. No link is followed."""
    found = {}

    def visit(path: str, node: Any) -> None:
        if attribute in node.attrs:
            found[path] = node

    root.visititems(visit)
    return found


def attribute_of(file: File, node: Any, name: str) -> Any:
    """Text or a number. h5py crashes on text whose type is damaged into another of variable length."""
    import h5py

    dtype = node.attrs.get_id(name).dtype
    if dtype.hasobject and not h5py.check_string_dtype(dtype):
        raise file.error(f"attribute {name}", "it must be text or a number")
    value = np.asarray(node.attrs[name]).item()
    return value.decode() if isinstance(value, bytes) else value


def array_in(file: File, group: Any, name: str) -> Array:
    """A dataset of numbers. HDF5 would make up what the file does not hold, or fetch it from other files."""
    if name not in group:
        raise file.error(None, f"the array {name} is missing")
    dataset = group[name]
    if dataset.dtype.hasobject or dataset.external or dataset.is_virtual:
        raise file.error(f"array {name}", "it must hold numbers, and lie in this file")
    if dataset.chunks:
        chunks = math.prod(-(-size // length) for size, length in zip(dataset.shape, dataset.chunks))
        is_whole = dataset.id.get_num_chunks() >= chunks
    else:
        is_whole = dataset.nbytes <= min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
    if not is_whole:
        raise file.error(f"array {name}", f"the file does not hold all that its shape {dataset.shape} calls for")
    array: Array = dataset[...]
    return array
