"""Calls with PyTorch operands, as nodes of its autograd graph. The backward pass is such a call in its turn."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from tcgen.calls.caller import Caller
from tcgen.data.foreign import stored_of
from tcgen.data.tensor import Tensor
from tcgen.errors import ArgumentError
from tcgen.gradients.recipes import gradient_recipe
from tcgen.notation.types import WEAK_TYPES


class _Call(NamedTuple):
    kernel: Differentiable
    names: tuple[str, ...]  # of the operands that are PyTorch's
    checked: dict[str, Any]  # all others, and the arrays of the sparse ones, which no later pass checks again
    sizes: Any
    threads: Any


class Differentiable:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._gradients: dict[tuple[str, ...], Differentiable] = {}

    def __call__(self, operands: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        tensors = {name: operand for name, operand in operands.items() if isinstance(operand, torch.Tensor)}
        trained = [name for name, tensor in tensors.items() if tensor.requires_grad]
        is_recording = torch.is_grad_enabled()
        if out is not None and trained and is_recording:
            raise ArgumentError(f"{trained[0]} requires a gradient, which autograd cannot follow into out=")
        # Under no_grad a model's activations require no gradient, yet its next layer expects a PyTorch tensor.
        if out is not None or (is_recording and not trained):
            return self._caller(operands, out, sizes, threads)
        others = {name: _checked(operand, name) for name, operand in operands.items() if name not in tensors}
        results = self.recorded(tensors, others, sizes, threads)
        return results[0] if self._caller.recipe.outputs is None else results

    def recorded(
        self, tensors: Mapping[str, torch.Tensor], checked: dict[str, Any], sizes: Any, threads: Any
    ) -> tuple[torch.Tensor, ...]:
        tensors = {name: tensor.coalesce() if tensor.is_sparse else tensor for name, tensor in tensors.items()}
        sparse = [name for name, tensor in tensors.items() if tensor.layout != torch.strided and name not in checked]
        checked = checked | {name: _checked(tensors[name], name) for name in sparse}
        results: tuple[torch.Tensor, ...] = _Node.apply(  # type: ignore[no-untyped-call]
            _Call(self, tuple(tensors), checked, sizes, threads), *tensors.values()
        )
        return results

    def run(self, operands: dict[str, Any], sizes: Any, threads: Any) -> tuple[Any, ...]:
        results = self._caller(operands, None, sizes, threads)
        return results if isinstance(results, tuple) else (results,)

    def gradient(self, variables: tuple[str, ...]) -> Differentiable:
        """One kernel for all of them, so that they can share work."""
        if variables not in self._gradients:
            self._gradients[variables] = Differentiable(Caller(gradient_recipe(self._caller.recipe, variables)))
        return self._gradients[variables]

    @cached_property
    def seeds(self) -> dict[str, int]:
        """For each seed of this gradient, the place of its result among those of the forward kernel."""
        recipe = self._caller.recipe
        assert recipe.forward
        results = [output.name for output in recipe.forward.program.outputs]
        return {
            seed: results.index(result) for seed, result in recipe.program.seeds[len(recipe.forward.program.seeds) :]
        }

    @cached_property
    def models(self) -> list[str]:
        """For each result, the operand that it is the gradient for, if any."""
        recipe = self._caller.recipe
        return list(recipe.variables) or [""] * len(recipe.program.outputs)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: _Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        named = dict(zip(call.names, tensors))
        dense = {name: _borrowed(tensor, name) for name, tensor in named.items() if name not in call.checked}
        results = call.kernel.run(call.checked | dense, call.sizes, call.threads)
        outputs = tuple(_as_torch(result, named.get(model)) for result, model in zip(results, call.kernel.models))
        context.call = call
        context.save_for_backward(*tensors)
        context.set_materialize_grads(False)  # the zeros for an unused sparse result would be dense
        context.blanks = [(output.shape, output.dtype, output.layout) for output in outputs]
        return outputs

    @staticmethod
    def backward(context: Any, *seeds: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        call: _Call = context.call
        variables = tuple(name for name, needed in zip(call.names, context.needs_input_grad[1:]) if needed)
        kernel, tensors = call.kernel.gradient(variables), dict(zip(call.names, context.saved_tensors))
        for name, n in kernel.seeds.items():
            tensors[name] = _zeros(*context.blanks[n]) if seeds[n] is None else seeds[n]
        gradients = dict(zip(variables, kernel.recorded(tensors, call.checked, call.sizes, call.threads)))
        return None, *(gradients.get(name) for name in call.names)


def _checked(operand: Any, name: str) -> Any:
    is_ready = type(operand) in WEAK_TYPES or isinstance(operand, Tensor | np.ndarray | np.generic)
    return operand if is_ready else Tensor._of(stored_of(operand, name))


def _borrowed(tensor: torch.Tensor, name: str) -> Any:
    is_plain = tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64) and not tensor.is_nested
    return tensor.numpy(force=True) if is_plain else _checked(tensor, name)


def _zeros(shape: torch.Size, dtype: torch.dtype, layout: torch.layout) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype, layout=layout if layout == torch.strided else torch.sparse_coo)


def _as_torch(result: Any, model: torch.Tensor | None) -> torch.Tensor:
    """A gradient takes the layout of `model`, its operand, even if the kernel was declared with another format."""
    if not isinstance(result, Tensor):
        tensor = torch.from_numpy(np.asarray(result))
        return tensor if model is None or model.layout == torch.strided else tensor.sparse_mask(model)
    if model is not None and model.is_sparse and _is_in_order(result, model):
        values = torch.from_numpy(result.values).view_as(model._values())
        return torch.sparse_coo_tensor(model._indices(), values, model.shape, is_coalesced=True, check_invariants=False)
    sparse: torch.Tensor = result.to_torch()
    if model is None or model.layout == sparse.layout:
        return sparse
    return sparse.to_dense() if model.layout == torch.strided else sparse.to_sparse(layout=model.layout)


def _is_in_order(result: Tensor, model: torch.Tensor) -> bool:
    """Whether the values line up with the coordinates of a coalesced COO tensor."""
    return ":" not in str(result.format) and result.nnz == model._values().numel()
