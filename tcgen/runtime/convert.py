"""Changes the format of a tensor, by the kernel for `B = A`."""

from functools import lru_cache

from tcgen.compiler import Options
from tcgen.notation.program import read_program
from tcgen.notation.specialize import Traits
from tcgen.runtime.launch import Launch
from tcgen.runtime.traits import traits_of
from tcgen.runtime.variant import Variants, variants_of
from tcgen.storage.format import Format
from tcgen.storage.stored import Stored


def converted(stored: Stored, format: Format, *, prune: bool = False) -> Stored:
    """Stored entries stay stored, unless they are pruned; so does the fill value. A dense tensor is always pruned."""
    variants = _copying(len(stored.shape), prune or not stored.is_sparse)
    traits = {"source": traits_of(stored), "tensor": Traits(format, fill=stored.fill_value)}
    launch = Launch(variants, traits, {"source": stored.shape})
    (result,) = launch.run([stored], list(stored.pointers), launch.threads)
    if isinstance(result, Stored):
        return result
    return Stored.dense(stored.shape, format, result.ravel("K"), stored.fill_value)


@lru_cache(maxsize=128)
def _copying(order: int, prune: bool) -> Variants:
    indices = ",".join(f"i{mode}" for mode in range(order))
    return variants_of(read_program(f"tensor({indices}) = source({indices})"), Options(prune=prune))
