"""What the compiler is told of the type of an operand that is at hand."""

from tcgen.notation.specialize import Traits
from tcgen.storage.stored import Stored


def traits_of(stored: Stored) -> Traits:
    return Traits(stored.layout, stored.values.dtype, stored.fill_value if stored.is_sparse else None)
