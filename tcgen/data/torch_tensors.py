"""PyTorch's tensors, in and out."""

import math
import sys
from typing import Any

from tcgen.data.layouts import (
    from_compressed,
    from_listed,
    from_strided,
    is_compressed,
    require_zero_fill,
    to_compressed,
    without_features,
)
from tcgen.data.structured import from_blocks, has_whole_blocks, to_blocks
from tcgen.dtypes import Array, DType, value_type
from tcgen.errors import ArgumentError
from tcgen.storage import halves
from tcgen.storage.assemble import without_map
from tcgen.storage.expand import to_coordinate_matrix, to_dense
from tcgen.storage.format import is_dense, modes_of
from tcgen.storage.layout import plain
from tcgen.storage.stored import Stored


def is_torch(x: Any) -> bool:
    torch = sys.modules.get("torch")  # nothing is PyTorch's unless the user has imported it
    return torch is not None and isinstance(x, torch.Tensor)


def has_derivative(x: Any) -> bool:
    """Whether PyTorch must see what becomes of `x`: in forward mode, or under one of its transforms."""
    import torch

    return x.layout == torch.strided and (torch.func.debug_unwrap(x) is not x or has_tangent(x))


def has_tangent(x: Any) -> bool:
    import torch

    unpack_dual: Any = torch.autograd.forward_ad.unpack_dual
    return unpack_dual(x).tangent is not None


def type_of(x: Any, owner: str) -> DType:
    """What the type of `x` counts as."""
    name = str(x.dtype).removeprefix("torch.")
    return value_type("float32" if name in halves.HALVES.values() else name, owner)


def from_torch(x: Any, owner: str, widened: DType | None) -> Stored:
    _check(x, owner)
    x, layout = x.detach(), str(x.layout).removeprefix("torch.")
    if layout == "strided":
        return from_strided(_bits(x), owner)
    if layout == "sparse_coo":
        coords, values = _numpy(x._indices()), _numpy(x._values())  # the public names refuse repeats
        if x.ndim and not x.sparse_dim():
            return from_strided(_numpy(x.to_dense()), owner)
        return from_listed(x.shape, coords, values, owner, widened, features=x.dense_dim())
    if layout in ("sparse_csr", "sparse_csc") and x.ndim == 2 + x.dense_dim():
        major = int(layout == "sparse_csc")
        indptr, indices = (x.ccol_indices(), x.row_indices()) if major else (x.crow_indices(), x.col_indices())
        values = _numpy(x.values())
        arrays = _numpy(indptr), _numpy(indices), values.reshape(math.prod(values.shape))
        return from_compressed(x.shape, major, arrays, owner, widened)
    if layout in ("sparse_bsr", "sparse_bsc") and x.ndim == 2:
        by_columns = layout == "sparse_bsc"
        indptr, indices = (x.ccol_indices(), x.row_indices()) if by_columns else (x.crow_indices(), x.col_indices())
        return from_blocks(x.shape, (_numpy(indptr), _numpy(indices), _numpy(x.values())), owner, widened, by_columns)
    raise ArgumentError(
        f"{owner} has the layout {layout} and order {x.ndim}; from PyTorch, tcgen takes strided and COO tensors, "
        "CSR and CSC ones that are not batched, and BSR and BSC matrices. Pass its .to_sparse_coo()"
    )


def values_of_torch(x: Any, owner: str) -> Array:
    """The elements of a strided tensor, in a row."""
    _check(x, owner)
    return plain(_numpy(x.detach()))


def to_torch(stored: Stored) -> Any:
    """Dense levels at the end, if they store the last modes, become the dense modes of a hybrid tensor."""
    import torch

    def tensor(array: Array) -> Any:
        return torch.from_numpy(array if array.flags.writeable else array.copy())  # PyTorch has no read-only tensors

    require_zero_fill(stored, "PyTorch")
    if has_whole_blocks(stored):
        data, indices, indptr = map(tensor, to_blocks(stored))
        return torch.sparse_bsr_tensor(indptr, indices, data, stored.shape, check_invariants=False)
    stored = without_map(stored)
    if is_dense(stored.format):
        return tensor(to_dense(stored, "the tensor"))
    outer, features = without_features(stored)
    modes, values = modes_of(outer.format), stored.values.reshape(len(outer.values), *features)
    if is_compressed(outer):
        _, indices, indptr = to_compressed(outer)
        layout = torch.sparse_csc if modes[0] else torch.sparse_csr
        arrays = tensor(indptr), tensor(indices), tensor(values)
        return torch.sparse_compressed_tensor(*arrays, stored.shape, layout=layout, check_invariants=False)
    coords, in_order = tensor(to_coordinate_matrix(outer)), list(modes) == sorted(modes)
    return torch.sparse_coo_tensor(
        coords, tensor(values.copy()), stored.shape, is_coalesced=in_order, check_invariants=False
    ).coalesce()


def _check(x: Any, owner: str) -> None:
    if x.device.type != "cpu":
        raise ArgumentError(f"{owner} is on the device {x.device}, but kernels run on the CPU; pass its .cpu()")
    if x.is_nested:
        raise ArgumentError(f"{owner} is a nested tensor, which has no one shape; pad it first")
    type_of(x, owner)


def _numpy(x: Any) -> Array:
    array = _bits(x)
    return halves.widened(array) if halves.is_half(array.dtype) else array


def _bits(x: Any) -> Array:
    import torch

    x = x.resolve_conj().resolve_neg()
    array: Array = x.view(torch.int16).numpy().view(halves.BFLOAT16) if x.dtype == torch.bfloat16 else x.numpy()
    return array
