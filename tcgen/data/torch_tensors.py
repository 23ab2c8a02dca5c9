"""PyTorch's tensors, in and out."""

import math
from typing import Any

import numpy as np

from tcgen.data.layouts import (
    from_compressed,
    from_listed,
    from_strided,
    is_compressed,
    require_zero_fill,
    to_compressed,
)
from tcgen.errors import ArgumentError
from tcgen.storage.dtypes import Array, DType, value_type
from tcgen.storage.expand import to_coordinate_matrix, to_dense
from tcgen.storage.format import is_dense, modes_of
from tcgen.storage.stored import Stored


def from_torch(x: Any, owner: str, widened: DType | None) -> Stored:
    if x.device.type != "cpu":
        raise ArgumentError(f"{owner} is on the device {x.device}, but kernels run on the CPU; pass its .cpu()")
    if x.is_nested:
        raise ArgumentError(f"{owner} is a nested tensor, which has no one shape; pad it first")
    value_type(str(x.dtype).removeprefix("torch."), owner)
    x, layout = x.detach(), str(x.layout).removeprefix("torch.")
    if layout == "strided":
        return from_strided(_numpy(x), owner)
    if layout == "sparse_coo":
        coords, values = _numpy(x._indices()), _numpy(x._values())  # the public names refuse repeats
        if values.ndim > 1:  # each entry is a dense block
            within = np.indices(values.shape[1:]).reshape(values.ndim - 1, math.prod(values.shape[1:]))
            coords = np.vstack([coords.repeat(within.shape[1], axis=1), np.tile(within, len(values))])
        return from_listed(x.shape, coords, values.reshape(-1), owner, widened)
    if layout in ("sparse_csr", "sparse_csc") and x.ndim == 2:
        major = int(layout == "sparse_csc")
        indptr, indices = (x.ccol_indices(), x.row_indices()) if major else (x.crow_indices(), x.col_indices())
        return from_compressed(x.shape, major, (_numpy(indptr), _numpy(indices), _numpy(x.values())), owner, widened)
    raise ArgumentError(
        f"{owner} has the layout {layout} and order {x.ndim}; from PyTorch, tcgen takes strided and COO tensors, "
        "and CSR and CSC matrices. Pass its .to_sparse_coo()"
    )


def to_torch(stored: Stored) -> Any:
    import torch

    def tensor(array: Array) -> Any:
        return torch.from_numpy(array if array.flags.writeable else array.copy())  # PyTorch has no read-only tensors

    require_zero_fill(stored, "PyTorch")
    modes = modes_of(stored.format)
    if is_dense(stored.format):
        return tensor(to_dense(stored, "the tensor"))
    if is_compressed(stored):
        values, indices, indptr = map(tensor, to_compressed(stored))
        layout = torch.sparse_csc if modes[0] else torch.sparse_csr
        return torch.sparse_compressed_tensor(
            indptr, indices, values, stored.shape, layout=layout, check_invariants=False
        )
    coords, values = tensor(to_coordinate_matrix(stored)), tensor(stored.values.copy())
    in_order = list(modes) == sorted(modes)
    return torch.sparse_coo_tensor(
        coords, values, stored.shape, is_coalesced=in_order, check_invariants=False
    ).coalesce()


def _numpy(x: Any) -> Array:
    array: Array = x.resolve_conj().resolve_neg().numpy()
    return array
