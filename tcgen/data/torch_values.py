"""Between PyTorch's sparse tensors and a pattern with a vector of values, in steps that autograd can follow."""

from dataclasses import replace
from typing import Any

import torch

from tcgen.data.torch_tensors import from_torch, to_torch, values_of_torch
from tcgen.runtime.convert import values_at
from tcgen.storage.stored import Stored


def values_in(x: torch.Tensor, found: Stored, model: Stored) -> torch.Tensor:
    """The elements of `x`, whose arrays are `found`, at the entries of `model`."""
    values: torch.Tensor = _Values.apply(x, found, model)  # type: ignore[no-untyped-call]
    return values


def torch_tensor(values: torch.Tensor, model: Stored, layout: torch.layout | None = None) -> torch.Tensor:
    """`model` with other values, in the given layout or else the nearest to its format."""
    tensor: torch.Tensor = _Sparse.apply(values, model, layout)  # type: ignore[no-untyped-call]
    return tensor


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(x: torch.Tensor, found: Stored, model: Stored) -> torch.Tensor:
        values = values_at(found, model)
        return torch.from_numpy(values.copy() if values is found.values else values)  # autograd cannot guard an alias

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        context.model, context.layout = replace(inputs[2], fill_value=0), inputs[0].layout

    @staticmethod
    def backward(context: Any, seed: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return torch_tensor(seed, context.model, context.layout), None, None


class _Sparse(torch.autograd.Function):
    @staticmethod
    def forward(values: torch.Tensor, model: Stored, layout: torch.layout | None) -> torch.Tensor:
        tensor: torch.Tensor = to_torch(replace(model, values=values_of_torch(values, "the tensor")))
        if layout in (None, tensor.layout):
            return tensor
        if layout == torch.strided:
            return tensor.to_dense()
        block = model.pattern.sizes[2:] if layout in (torch.sparse_bsr, torch.sparse_bsc) else None
        return tensor.to_sparse().to_sparse(layout=layout, blocksize=block)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        context.model = inputs[1]

    @staticmethod
    def backward(context: Any, seed: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return values_in(seed, from_torch(seed, "the gradient", None), context.model), None, None
