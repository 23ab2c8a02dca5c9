"""Changes the format of a tensor, by the kernel for `B = A`."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from tcgen.compiler import Options
from tcgen.dtypes import Array
from tcgen.notation.program import read_program
from tcgen.notation.specialize import Traits
from tcgen.runtime.launch import Launch
from tcgen.runtime.traits import traits_of
from tcgen.runtime.variant import Variants, variants_of
from tcgen.storage.format import Format, symmetry_of
from tcgen.storage.stored import Stored


def converted(stored: Stored, format: Format, *, prune: bool = False) -> Stored:
    """Stored entries stay stored, unless they are pruned; so does the fill value. A dense tensor is always pruned."""
    variants = _copying(len(stored.shape), prune or not stored.is_sparse)
    traits = {"source": traits_of(stored), "tensor": Traits(format, fill=stored.fill_value)}
    (result,) = Launch(variants, traits, {"source": stored.shape}).computed([stored])
    return result if result.is_sparse else replace(result, format=format, fill_value=stored.fill_value)


def values_at(stored: Stored, model: Stored) -> Array:
    """The values of `stored` at the entries of `model`: its own array, if their patterns are the same.

    They are a gradient, so an entry of a triangle gets those of both its places.
    """
    if have_one_pattern(stored, model):
        return stored.values
    zero = Stored.dense((), Format(""), np.zeros(1, stored.values.dtype), 0)
    operands = {"model": replace(model, values=np.empty(len(model.values), bool), fill_value=False)}
    operands |= {"source": stored, "zero": zero}
    traits = {name: traits_of(operand) for name, operand in operands.items()} | {"tensor": Traits(model.format)}
    launch = Launch(
        _sampling(len(model.shape), bool(symmetry_of(model.format))),
        traits,
        {name: operand.shape for name, operand in operands.items()},
    )
    return launch.computed(list(operands.values()))[0].values


def have_one_pattern(a: Stored, b: Stored) -> bool:
    if a.shape != b.shape or str(a.format) != str(b.format):
        return False
    return all(x is y or np.array_equal(x, y) for x, y in zip(a.pattern.arrays, b.pattern.arrays))


@lru_cache(maxsize=128)
def _sampling(order: int, is_triangle: bool) -> Variants:
    indices = ",".join(f"i{mode}" for mode in range(order))
    value = "source(i0,i1) + (i0 != i1) * source(i1,i0)" if is_triangle else f"source({indices})"
    text = f"tensor({indices}) = stored(model({indices})) * ({value} + zero)"  # a sum that has no gaps
    return variants_of(read_program(text), Options())


@lru_cache(maxsize=128)
def _copying(order: int, prune: bool) -> Variants:
    indices = ",".join(f"i{mode}" for mode in range(order))
    return variants_of(read_program(f"tensor({indices}) = source({indices})"), Options(prune=prune))
