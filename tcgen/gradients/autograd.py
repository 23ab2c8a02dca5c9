"""Calls with PyTorch operands, as nodes of its autograd graph. Their derivatives are such calls in their turn.

A node sees only strided tensors. A sparse operand or result is a pattern, which is a constant, and a vector of values.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from tcgen.calls.caller import bound
from tcgen.calls.operands import as_vector, imported
from tcgen.calls.recipe import Recipe
from tcgen.data.foreign import in_full_precision, is_dask
from tcgen.data.tensor import Tensor, asarray
from tcgen.data.torch_tensors import has_derivative, values_of_torch
from tcgen.data.torch_values import torch_tensor, values_in
from tcgen.data.trained import Trained
from tcgen.dtypes import fill_value_of
from tcgen.errors import ArgumentError
from tcgen.notation.types import WEAK_TYPES
from tcgen.runtime.convert import values_at
from tcgen.storage.stored import Stored


class Differentiable(Protocol):
    _recipe: Recipe
    _kept: Mapping[str, Any]

    def vjp(self, name: str, *more: str) -> Differentiable: ...

    def __call__(self, mapping: Mapping[str, Any], /, *, sizes: Any, threads: Any) -> Any: ...


class Part(NamedTuple):
    """An operand or a result."""

    model: Stored | None  # for the pattern and the fill value, if it is sparse
    values: torch.Tensor

    def as_torch(self) -> torch.Tensor:
        return self.values if self.model is None else torch_tensor(self.values, self.model)

    def as_tensor(self) -> Any:
        return self.values if self.model is None else Trained.on(self.model, self.values)


class Call(NamedTuple):
    """All of a call but the values that autograd follows."""

    kernel: Differentiable
    constants: Mapping[str, Any]
    sizes: Any
    threads: Any
    run: Callable[[Call, Mapping[str, Part]], list[Part]]
    is_aligned: bool = False  # it is a gradient, and each result is to be laid out as its variable's values are


def is_followed(operands: Mapping[str, Any], outs: Sequence[Any]) -> bool:
    """Whether a call with some operand from PyTorch gives PyTorch's tensors."""
    given = [*operands.items(), *(("out", out) for out in outs)]
    sources = [(name, x._source if isinstance(x, Tensor) else x) for name, x in given]
    tensors, is_recording = [(n, x) for n, x in sources if isinstance(x, torch.Tensor)], torch.is_grad_enabled()
    trained = [name for name, x in tensors if (is_recording and x.requires_grad) or has_derivative(x)]
    if trained and outs:
        raise ArgumentError(f"{trained[0]} requires a gradient, which autograd cannot follow into out=")
    # Under no_grad a model's activations require no gradient, yet its next layer expects a PyTorch tensor.
    return bool(trained) or not (is_recording or outs or any(map(is_dask, operands.values())))


def called(kernel: Differentiable, given: Mapping[str, Any], sizes: Any, threads: Any, run: Any = None) -> list[Part]:
    operands = bound(kernel._recipe, given, None)
    parts = {name: part for name, operand in operands.items() if (part := _part_of(operand, name))}
    is_kept = torch.is_grad_enabled() and any(x.requires_grad or has_derivative(x) for _, x in parts.values())
    constants = {
        name: _constant(operand, name, is_kept and operand is not kernel._kept.get(name))
        for name, operand in operands.items()
        if name not in parts
    }
    return _recorded(Call(kernel, constants, sizes, threads, run or run_directly), parts)


def _part_of(operand: Any, name: str) -> Part | None:
    if isinstance(operand, Trained):
        return Part(*operand._parts()) if operand._held.is_sparse else Part(None, operand.to_torch())
    if not isinstance(operand, torch.Tensor):
        return None
    if operand.layout == torch.strided:
        return Part(None, operand)
    model = imported(operand, name, None).kept()
    return Part(model, values_in(operand, model, model))


def _constant(operand: Any, name: str, is_kept: bool) -> Any:
    """What is kept for the backward pass is a copy, since autograd would not notice an edit to it."""
    if is_dask(operand):
        raise ArgumentError(f"{name} is a Dask array, and PyTorch cannot follow a lazy call; pass its .compute()")
    if type(operand) in WEAK_TYPES or isinstance(operand, bool | np.generic):
        return operand
    if type(operand) is np.ndarray:
        return operand.copy("K") if is_kept else operand
    if isinstance(operand, Tensor):
        return operand.copy() if is_kept else operand
    stored = in_full_precision(imported(operand, name, None))
    return Tensor._of(stored.copy() if is_kept else stored)


def run_directly(call: Call, parts: Mapping[str, Part]) -> list[Part]:
    operands = {name: _operand_of(part, name) for name, part in parts.items()}
    results = call.kernel({**call.constants, **operands}, sizes=call.sizes, threads=call.threads)
    results = results if isinstance(results, tuple) else (results,)
    if call.is_aligned:
        variables = call.kernel._recipe.variables
        return [_aligned(result, parts[name], name) for name, result in zip(variables, results)]
    return [
        Part(result._stored, torch.from_numpy(result.values))
        if isinstance(result, Tensor)
        else Part(None, torch.from_numpy(np.asarray(result)))
        for result in results
    ]


def _operand_of(part: Part, name: str) -> Any:
    model, values = part
    if model is None:
        is_plain = values.is_cpu and values.dtype in (torch.float32, torch.float64) and not values.is_nested
        return values.numpy(force=True) if is_plain else Tensor._of(imported(values, name, None))
    array = values_of_torch(values, name)
    return Tensor._of(model.with_values(array, fill_value_of(model.fill_value, array.dtype, name)))


def _aligned(gradient: Any, variable: Part, name: str) -> Part:
    """The kernel may have been declared with another format than the operand has, or a vector for its one column."""
    if variable.model is None:
        array = gradient.to_numpy() if isinstance(gradient, Tensor) else np.asarray(gradient)
        return Part(None, torch.from_numpy(array.reshape(variable.values.shape)))
    found, model = asarray(gradient)._stored, variable.model
    values = values_at(found, model if len(model.shape) == len(found.shape) else as_vector(model, name))
    return Part(replace(model, fill_value=0), torch.from_numpy(values))


def seeds_of(gradient: Recipe) -> dict[str, int]:
    """For each seed of a gradient, the place of its result among those of the forward kernel."""
    assert gradient.forward
    forward = gradient.forward.program
    results = [output.name for output in forward.outputs]
    return {seed: results.index(result) for seed, result in gradient.program.seeds[len(forward.seeds) :]}


@dataclass
class _Step:
    call: Call
    operands: dict[str, Stored | None]  # their models
    results: list[Stored | None] = field(default_factory=list)  # and those of the results, once it has run

    def parts(self, values: Sequence[torch.Tensor]) -> dict[str, Part]:
        return {name: Part(model, one) for (name, model), one in zip(self.operands.items(), values)}


def _recorded(call: Call, parts: Mapping[str, Part]) -> list[Part]:
    step = _Step(call, {name: part.model for name, part in parts.items()})
    values = _Node.apply(step, *(part.values for part in parts.values()))  # type: ignore[no-untyped-call]
    return list(map(Part, step.results, values))


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(step: _Step, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = step.call.run(step.call, step.parts(values))
        step.results = [result.model for result in results]
        return tuple(result.values for result in results)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        context.step, *values = inputs
        context.blanks = [(result.shape, result.dtype) for result in output]
        context.save_for_backward(*values)
        context.save_for_forward(*values)
        context.set_materialize_grads(False)  # or every operand would have a tangent

    @staticmethod
    def backward(context: Any, *seeds: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        step: _Step = context.step
        variables = [name for name, needed in zip(step.operands, context.needs_input_grad[1:]) if needed]
        call, parts = _gradient(context, variables, seeds)
        gradients = {name: part.values for name, part in zip(variables, _recorded(call, parts))}
        return None, *(gradients.get(name) for name in step.operands)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        """A gradient is linear in its seeds, so its own gradient with respect to them is the derivative forwards."""
        step: _Step = context.step
        moved = [(name, one) for name, one in zip(step.operands, tangents) if one is not None]
        call, parts = _gradient(context, [name for name, _ in moved], [None] * len(step.results))
        seeds = seeds_of(call.kernel._recipe)
        seeds = {name: n for name, n in seeds.items() if parts[name].values.is_floating_point()}
        kernel = call.kernel.vjp(*seeds)
        for name, n in seeds_of(kernel._recipe).items():
            parts[name] = _seed(step.operands[moved[n][0]], moved[n][1])
        results = dict(zip(seeds.values(), _recorded(call._replace(kernel=kernel), parts)))
        return tuple(results[n].values if n in results else None for n in range(len(step.results)))

    @staticmethod
    def vmap(info: Any, modes: tuple[int | None, ...], step: _Step, *values: torch.Tensor) -> Any:
        patterns = []

        def one(*members: torch.Tensor) -> Any:
            results = _Node.apply(step, *members)  # type: ignore[no-untyped-call]
            patterns.append([array for model in step.results if model for array in model.pattern.arrays])
            if not all(map(np.array_equal, patterns[0], patterns.pop() if len(patterns) > 1 else ())):
                raise ArgumentError("the pattern of a sparse result differs within the batch, so vmap cannot stack it")
            return results

        results = batched(one, values, modes[1:], info.batch_size)
        return tuple(results), (0,) * len(results)


def _gradient(context: Any, variables: Sequence[str], seeds: Sequence[Any]) -> tuple[Call, dict[str, Part]]:
    """One kernel for all the variables, so that they can share work, and its operands."""
    step: _Step = context.step
    kernel, parts = step.call.kernel.vjp(*variables), step.parts(context.saved_tensors)
    for name, n in seeds_of(kernel._recipe).items():
        shape, dtype = context.blanks[n]
        parts[name] = _seed(step.results[n], torch.zeros(shape, dtype=dtype) if seeds[n] is None else seeds[n])
    return step.call._replace(kernel=kernel, is_aligned=True), parts


def _seed(model: Stored | None, values: torch.Tensor) -> Part:
    """Only stored entries vary."""
    return Part(model and replace(model, fill_value=0), values)


def batched(
    run: Callable[..., Sequence[torch.Tensor]], values: Sequence[torch.Tensor], modes: Sequence[int | None], count: int
) -> list[torch.Tensor]:
    """`run` on each member of a batch, which lies along the given mode of each tensor that has one."""
    if not count:
        raise ArgumentError("vmap over a kernel needs a batch of one member or more")
    members = [[one] * count if mode is None else one.unbind(mode) for one, mode in zip(values, modes)]
    return [torch.stack(results) for results in zip(*map(run, *members))]
