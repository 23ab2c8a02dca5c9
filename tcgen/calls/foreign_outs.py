"""An `out` of another library, or one column for a vector: the call gets a stand-in, whose values then go there."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tcgen.calls.operands import is_line
from tcgen.calls.outputs import is_foreign
from tcgen.calls.recipe import Recipe
from tcgen.data.foreign import stored_of
from tcgen.data.tensor import Tensor
from tcgen.data.torch_tensors import is_torch
from tcgen.errors import ArgumentError, quoted
from tcgen.notation.nodes import Symbol
from tcgen.runtime.convert import have_one_pattern


class _StandIn(NamedTuple):
    out: Any
    deliver: Callable[[], object] = lambda: None
    check: Callable[[], None] = lambda: None


def needs_stand_ins(recipe: Recipe, outs: Sequence[Any]) -> bool:
    return any(is_foreign(one) or _is_line(one, output) for one, output in zip(outs, recipe.program.outputs))


def with_stand_ins(
    recipe: Recipe, call: Callable[[dict[str, Any], Any], Any], operands: dict[str, Any], outs: Sequence[Any]
) -> Any:
    """`call` takes the operands and `out`."""
    stand_ins = [_stand_in(one, output, len(outs) == 1) for one, output in zip(outs, recipe.program.outputs)]
    standing = {id(one): stand_in.out for one, stand_in in zip(outs, stand_ins) if one is not None}
    results = call({name: standing.get(id(x), x) for name, x in operands.items()}, [one.out for one in stand_ins])
    for stand_in in stand_ins:
        stand_in.check()
    for one, stand_in in zip(outs, stand_ins):
        stand_in.deliver()
        if is_torch(one):
            import torch

            torch.autograd.graph.increment_version(one)  # so that autograd notices, if it has kept this tensor
    if recipe.outputs is None:
        return outs[0]
    return tuple(result if one is None else one for one, result in zip(outs, results))


def _is_line(out: Any, output: Symbol) -> bool:
    return isinstance(out, np.ndarray) and is_line(out.shape, len(output.shape))


def _stand_in(out: Any, output: Symbol, is_alone: bool) -> _StandIn:
    if _is_line(out, output):
        return _StandIn(np.asarray(out)[0] if len(out) == 1 else np.asarray(out)[:, 0])
    if not is_foreign(out):
        return _StandIn(out)
    if isinstance(out, Tensor):
        raise ArgumentError("out has its values from PyTorch; pass a Tensor that has its own, or PyTorch's tensor")
    if is_torch(out) and str(out.layout) == "torch.strided":
        return _for_strided(out)
    if is_torch(out) or hasattr(out, "nnz"):
        return _for_sparse(out, output.written_name, is_alone)
    raise ArgumentError(f"out must be an array or a sparse matrix, not {quoted(type(out).__name__)}")


def _for_strided(out: Any) -> _StandIn:
    import torch

    if (
        not out.is_cpu
        or out.is_nested
        or any(stride == 0 and size > 1 for stride, size in zip(out.stride(), out.shape))
    ):
        raise ArgumentError("out must be on the CPU, and have memory of its own for each element")
    memory = out.detach()
    if out.dtype != torch.bfloat16 and not (out.is_conj() or out.is_neg()):
        return _StandIn(memory.numpy())
    plain = memory.float() if out.dtype == torch.bfloat16 else memory.resolve_conj().resolve_neg()
    return _StandIn(plain.numpy(), lambda: memory.copy_(plain))


def _for_sparse(out: Any, name: str, is_alone: bool) -> _StandIn:
    stored = stored_of(out, "out")
    values, places = (stored.values, slice(None)) if stored.pattern.is_borrowed else _unsorted(out, len(stored.values))
    if not values.flags.writeable:
        raise ArgumentError("out is read-only")
    # Unless another result could share the pattern, nothing outlives the call, and so it need not be copied.
    tensor = Tensor._of(replace(stored, pattern=replace(stored.pattern, is_borrowed=False)) if is_alone else stored)

    def check() -> None:
        if not have_one_pattern(tensor._stored, stored):
            raise ArgumentError(
                f"only the values of out are written, but its pattern, of {len(stored.values)} entries, is not that of "
                f"{name}, which has {tensor.nnz}; pass a tcgen.Tensor, which takes any pattern"
            )

    def deliver() -> None:
        values[places] = tensor.values

    return _StandIn(tensor, deliver, check)


def _unsorted(matrix: Any, count: int) -> tuple[Any, Any]:
    """The values of a matrix whose `count` entries had to be tidied, and where each entry is among them."""
    if not count:
        return np.empty(0), slice(None)
    if getattr(matrix, "format", None) not in ("csr", "csc", "coo") or matrix.nnz != count:
        raise ArgumentError("a sparse out must be in CSR, CSC or COO, without repeats, and not of half precision")
    numbered = copy.copy(matrix)
    numbered.data = np.arange(len(matrix.data))
    return matrix.data, stored_of(numbered, "out").values
