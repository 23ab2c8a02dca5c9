"""`out=`: which results go into the caller's own arrays and tensors, and how."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcgen.calls.recipe import Recipe
from tcgen.data.tensor import Tensor
from tcgen.dtypes import Array, same_number
from tcgen.errors import ArgumentError
from tcgen.notation.nodes import Symbol
from tcgen.notation.sizes import checked_sizes
from tcgen.notation.specialize import Traits
from tcgen.runtime.launch import Launch, Operand
from tcgen.storage.expand import to_dense
from tcgen.storage.format import Format, is_dense
from tcgen.storage.stored import Stored

Out = Array | Tensor | None
_INT = frozenset([int])


def as_list(recipe: Recipe, out: Any) -> Sequence[Any]:
    """What is to hold each result."""
    count = len(recipe.program.outputs)
    if out is None:
        return (None,) * count
    outs = out if isinstance(out, tuple | list) else (out,)
    if len(outs) != count:
        raise ArgumentError(f"out must have an array, a tensor or None for each of the {count} results")
    return outs


def is_foreign(out: Any) -> bool:
    """Whether a kernel cannot take it as it is; `foreign_outs` then finds a stand-in."""
    return not (out is None or isinstance(out, np.ndarray) or type(out) is Tensor)


def listed(recipe: Recipe, out: Any) -> Sequence[Out]:
    outs = as_list(recipe, out)
    for one in outs:
        if (array := _array_of(one)) is not None and not array.flags.writeable:
            raise ArgumentError("out is read-only")
    return outs


def extras_of(recipe: Recipe, out: Any, sizes: Any) -> tuple[Any, ...]:
    """All about `out` and `sizes` that the choice and the checks of a kernel depend on."""
    kinds = () if out is None else map(_kind_of, as_list(recipe, out))
    if sizes is None:
        return (*kinds,)
    is_plain = type(sizes) is dict and _INT.issuperset(map(type, sizes.values()))  # the first such call checks them
    return *kinds, *(sizes if is_plain else checked_sizes(recipe.program, sizes)).items()


def _kind_of(out: Any) -> Any:
    if isinstance(out, np.ndarray):
        return out.dtype, out.shape
    return out._stored.kind if type(out) is Tensor else type(out)


def with_updated(recipe: Recipe, given: dict[str, Any], out: Any) -> dict[str, Any]:
    """What `+=` adds to comes from `out`, and so does a recurrence's starting value unless it is given."""
    for name, n in recipe.accumulators.items():
        before = listed(recipe, out)[n]
        if before is None or given.get(name, before) is not before:
            raise ArgumentError(f"+= adds to {name}, so pass that as out=, and not under its own name")
        given = given | {name: before}
    for name, n in recipe.starts.items():
        if name not in given:
            if (start := listed(recipe, out)[n]) is None:
                raise ArgumentError(
                    f"the recurrence for {name} may read an element before it has written it, so it needs a starting "
                    f"value; pass that as the operand {name}, or as out"
                )
            given = given | {name: start}
    return given


def given_starts(recipe: Recipe, given: dict[str, Any], out: Any) -> frozenset[str]:
    """The recurrences that are given a starting value though they need none. Of `out`, only a pattern would count."""
    if not recipe.optional_starts:
        return frozenset()
    outs = zip(recipe.program.outputs, as_list(recipe, out))
    sparse = [output.written_name for output, one in outs if _is_sparse(one)]
    return frozenset(recipe.optional_starts.intersection([*given, *sparse]))


def _is_sparse(out: Any) -> bool:
    return out._stored.is_sparse if isinstance(out, Tensor) else hasattr(out, "nnz")


def results_of(
    recipe: Recipe, launch: Launch, operands: Sequence[Operand], pointers: list[Any], out: Any, threads: int
) -> Any:
    """Runs the kernel, and gives what the call returns."""
    if out is None:
        results = tuple(map(_returned, launch.run(operands, pointers, threads)))
    else:
        outs = listed(recipe, out)
        targets = _direct_targets(launch, outs, operands)
        results = tuple(map(_delivered, launch.run(operands, pointers, threads, targets), outs, targets))
    return results[0] if recipe.outputs is None else results


def _array_of(out: Out) -> Array | None:
    """The memory of a dense `out`."""
    if isinstance(out, Tensor):
        return None if out._stored.is_sparse else out.to_numpy()
    return out


def traits_for(out: Out, output: Symbol, declared: Traits) -> Traits:
    """A sparse `out` keeps its format, type and fill value, so the kernel must give those."""
    if not isinstance(out, Tensor) or not out._stored.is_sparse:
        if out is not None and declared.dtype is None and out.dtype in (np.float64, np.complex128):
            declared = declared._replace(dtype=out.dtype)  # it may be wider than a sum, and then widens it
        is_open = out is not None and (declared.format is None or not is_dense(declared.format))
        return declared._replace(format=Format("d" * len(output.shape))) if is_open else declared
    if declared.fill is not None and not same_number(declared.fill, out.fill_value):
        raise ArgumentError(
            f"{output.written_name} was declared with the fill value {declared.fill}, but out has {out.fill_value}"
        )
    return Traits(out.format, out.dtype, out.fill_value)


def check_type(out: Out, output: Symbol) -> None:
    if out is not None and (out.dtype.kind not in "biufc" or not np.can_cast(output.dtype, out.dtype, "same_kind")):
        raise ArgumentError(f"{output.written_name} is {output.dtype}, which out, of type {out.dtype}, cannot hold")


def _direct_targets(launch: Launch, outs: Sequence[Out], operands: Sequence[Operand]) -> list[Array | None]:
    """The arrays among `outs` that the kernel can write itself: laid out as it expects, and apart from all else."""
    arrays = [_array_of(out) for out in outs]
    may_run_twice = any(output.sparse_depth for output in launch.outputs)  # the second time with wider indices
    targets: list[Array | None] = []
    for n, (array, output) in enumerate(zip(arrays, launch.outputs)):
        fits = array is not None and array.dtype == output.dtype and array.flags.carray
        if fits and array is not None and launch.are_in_c_order[n]:
            own = None if may_run_twice else launch.variant.in_place.get(output.name)
            others = [other for other in arrays[:n] + arrays[n + 1 :] if other is not None]
            for symbol, operand in zip(launch.variant.program.operands, operands):
                if symbol.name != own:
                    others += operand.arrays if isinstance(operand, Stored) else [operand]
            if not any(np.may_share_memory(array, other) for other in others):
                targets.append(array)
                continue
        targets.append(None)
    return targets


def _returned(result: Operand) -> Any:
    if isinstance(result, Stored):
        return Tensor._of(result)
    return result if result.ndim else result[()]


def _delivered(result: Operand, out: Out, target: Array | None) -> Any:
    """What the call returns for one result."""
    if out is None:
        return _returned(result)
    array = _array_of(out)
    if array is None:
        assert isinstance(out, Tensor) and isinstance(result, Stored)
        out._stored = result
    elif target is None:
        np.copyto(array, to_dense(result, "out") if isinstance(result, Stored) else result)
    return out
