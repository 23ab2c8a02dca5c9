"""Kernels as one registered PyTorch operator, `tcgen::call`.

Its arguments say all that its results depend on, as PyTorch requires: the kernel's text and declarations, and each
sparse operand's index arrays. So a traced graph can be cached, or exported to another process.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from tcgen.api.kernel import Kernel, merged
from tcgen.api.torch_arguments import Described, Given, arguments_of
from tcgen.calls.caller import bound
from tcgen.calls.operands import is_line, with_written_names
from tcgen.compiler import exclusively
from tcgen.data.torch_tensors import type_of
from tcgen.errors import ArgumentError
from tcgen.gradients.autograd import Call, Part, batched, called, run_directly, seeds_of
from tcgen.gradients.recipes import from_state
from tcgen.notation.nodes import Program, Symbol
from tcgen.notation.sizes import infer_sizes
from tcgen.notation.specialize import Traits, specialize
from tcgen.notation.types import WEAK_TYPES
from tcgen.storage.format import Format, is_dense


class Operator:
    """What `Kernel.to_torch` gives."""

    def __init__(self, kernel: Kernel) -> None:
        self._state = _state_of(kernel)
        self._gives_tuple = kernel._recipe.outputs is not None

    def __call__(
        self,
        mapping: Mapping[str, Any] | None = None,
        /,
        *,
        out: Any = None,
        sizes: Mapping[str, int] | None = None,
        threads: int | None = None,
        **operands: Any,
    ) -> Any:
        operands = operands if mapping is None else merged(mapping, operands)
        if out is not None:
            return _kernel(self._state)(operands, out=out, sizes=sizes, threads=threads)
        if torch.compiler.is_compiling():
            results = call(self._state, *arguments_of(operands, sizes, threads), False)
        else:  # an operator's own rule for autograd serves neither torch.func nor forward mode, so a node wraps it
            results = [part.as_torch() for part in called(_kernel(self._state), operands, sizes, threads, _run)]
        return tuple(results) if self._gives_tuple else results[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel.to_torch, (_kernel(self._state),)

    def __repr__(self) -> str:
        return f"{_kernel(self._state)!r}.to_torch()"


@lru_cache(maxsize=1024)
def _state_of(kernel: Kernel) -> str:
    return json.dumps(kernel._recipe.state, default=str)  # only a complex fill value needs the default


@lru_cache(maxsize=1024)
def _kernel(state: str) -> Kernel:
    known = json.loads(state)
    fills = {name: complex(fill) if isinstance(fill, str) else fill for name, fill in known["fills"].items()}
    return Kernel._of(from_state(known | {"fills": fills}))


def _run(request: Call, parts: Mapping[str, Part]) -> list[Part]:
    """Through the operator, unless a result is sparse, which an operator's cannot be."""
    assert isinstance(request.kernel, Kernel)
    state = _state_of(request.kernel)
    arguments = arguments_of({**request.constants, **parts}, request.sizes, request.threads)
    if request.is_aligned:
        models = [parts[name].model for name in request.kernel._recipe.variables]
        results = call(state, *arguments, True)
        return [Part(model and replace(model, fill_value=0), values) for model, values in zip(models, results)]
    if any(output.sparse_depth for output in _typed(state, *arguments)[0].outputs):
        return run_directly(request, parts)
    return [Part(None, values) for values in call(state, *arguments, False)]


@torch.library.custom_op("tcgen::call", mutates_args=())
def call(
    state: str, layout: str, numbers: Sequence[int | float | bool], arrays: list[torch.Tensor], is_aligned: bool
) -> list[torch.Tensor]:
    """`layout` says what the numbers and arrays are. With `is_aligned`, each gradient is like its variable's values."""
    kernel, given = _kernel(state), Given.of(layout, numbers, arrays)
    names = [operand.name for operand in kernel._recipe.program.operands]
    parts = with_written_names({name: operand.part(name) for name, operand in given.tensors.items()}, names)
    results = run_directly(Call(kernel, given.numbers, given.sizes, given.threads, run_directly, is_aligned), parts)
    if is_aligned:
        shapes = [with_written_names(given.tensors, names)[name].values.shape for name in kernel._recipe.variables]
        return [part.values.reshape(shape).contiguous() for part, shape in zip(results, shapes)]
    _require_dense(any(part.model for part in results))
    return [part.values.contiguous() for part in results]


@call.register_fake
def _(
    state: str, layout: str, numbers: Sequence[Any], arrays: list[torch.Tensor], is_aligned: bool
) -> list[torch.Tensor]:
    program, given = _typed(state, layout, numbers, arrays)
    tensors = with_written_names(given.tensors, [operand.name for operand in program.operands])
    if is_aligned:
        shapes = [tensors[name].values.shape for name in _kernel(state)._recipe.variables]
    else:
        _require_dense(any(output.sparse_depth for output in program.outputs))
        known = {o.name: _shape_for(len(o.shape), tensors[o.name].shape) for o in program.operands if o.name in tensors}
        sizes = infer_sizes(program, known, given.sizes)
        shapes = [torch.Size([sizes[dimension] for dimension in output.shape]) for output in program.outputs]
    return [torch.empty(shape, dtype=getattr(torch, o.dtype.name)) for shape, o in zip(shapes, program.outputs)]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: list[torch.Tensor]) -> None:
    ctx.state, ctx.layout, ctx.numbers, arrays, ctx.is_aligned = inputs
    ctx.save_for_backward(*arrays)


def _backward(ctx: Any, seeds: list[torch.Tensor]) -> tuple[Any, ...]:
    if ctx.is_aligned:
        raise ArgumentError("a traced kernel has only first derivatives; call it outside torch.compile for more")
    arrays, kernel = list(ctx.saved_tensors), _kernel(ctx.state)
    tensors = Given.of(ctx.layout, ctx.numbers, arrays).tensors
    tensors = with_written_names(tensors, [operand.name for operand in kernel._recipe.program.operands])
    places = {name: operand.place for name, operand in tensors.items() if ctx.needs_input_grad[3][operand.place]}
    gradient = kernel.vjp(*places)
    layout, _, more = arguments_of({name: seeds[n] for name, n in seeds_of(gradient._recipe).items()}, None, None)
    results = call(_state_of(gradient), ctx.layout + layout, ctx.numbers, arrays + more, True)
    gradients = dict(zip(places.values(), results))
    return None, None, None if ctx.numbers else [], [gradients.get(n) for n in range(len(arrays))], None


call.register_autograd(_backward, setup_context=_keep)


@call.register_vmap
def _(info: Any, modes: tuple[Any, ...], state: str, layout: str, numbers: Any, arrays: Any, is_aligned: bool) -> Any:
    results = batched(
        lambda *one: call(state, layout, numbers, list(one), is_aligned), arrays, modes[3], info.batch_size
    )
    return results, [0] * len(results)


def _require_dense(is_any_sparse: bool) -> None:
    if is_any_sparse:
        raise ArgumentError(
            "torch.compile cannot trace a sparse result; make it a temporary of the kernel that reads it, "
            "or declare it dense"
        )


def _shape_for(order: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0] * shape[1],) if is_line(shape, order) else shape


_programs: dict[tuple[Any, ...], Program] = {}


def _typed(state: str, layout: str, numbers: Sequence[Any], arrays: Sequence[torch.Tensor]) -> tuple[Program, Given]:
    """The program with the formats and types of its results, found without the data."""
    kernel, given = _kernel(state), Given.of(layout, numbers, arrays)
    operands: dict[str, Any] = {**given.tensors, **given.numbers}
    if arithmetic := kernel._arithmetic:  # the types of what Python makes of numbers follow from their values
        operands |= {n: int(x) for n, x in operands.items() if n in arithmetic._scalars and isinstance(x, torch.SymInt)}
        kernel, operands = arithmetic.done(operands) or (kernel, operands)
    recipe = kernel._recipe
    operands = bound(recipe, operands, None)
    fills = [repr(tensor.fill) for tensor in given.tensors.values()]
    key = (kernel, layout, *(x.dtype for x in arrays), *map(type, operands.values()), *fills)
    if key not in _programs:
        traits = recipe.traits
        for symbol in recipe.program.operands:
            declared, found = recipe.declared(symbol.name), _traits_of(operands[symbol.name], symbol)
            dtype = found.dtype if declared.dtype is None else declared.dtype
            fill = found.fill if declared.fill is None else declared.fill
            traits[symbol.name] = Traits(
                declared.format or found.format, dtype, fill, found.weak and declared.dtype is None
            )
        with exclusively():
            _programs[key] = specialize(recipe.program, traits, recipe.options.prune).program
    return _programs[key], given


def _traits_of(operand: Any, symbol: Symbol) -> Traits:
    if not isinstance(operand, Described):
        kind = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(operand), type(operand))
        return Traits(None, np.dtype(kind), None, kind in WEAK_TYPES)
    format = operand.full_format
    if format and len(operand.shape) != len(symbol.shape):
        format = Format("dense" if is_dense(format) else "csf")
    return Traits(format, type_of(operand.values, symbol.name), operand.fill)
