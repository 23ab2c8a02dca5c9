"""What the compiler is told of an operand that is at hand.

Launches are remembered under `Stored.kind`, so nothing here may depend on more than that does.
"""

from collections.abc import Sequence

from tcgen.notation.specialize import Traits
from tcgen.storage.format import is_mapped, levels_of, modes_of
from tcgen.storage.stored import Stored

VAST = 1 << 22  # elements of a compressed mode
# Each width that is fixed is one more kernel to compile, so there are few, and only for operands that repay it.
FIXED_WIDTHS = frozenset([*range(1, 17), 32, 64, 128])


def traits_of(stored: Stored) -> Traits:
    if not stored.is_sparse:
        return Traits(stored.layout, stored.values.dtype)
    outermost = modes_of(stored.format)[0]
    is_vast = stored.positions[0] is None and max(stored.shape) > max(VAST, 16 * stored.shape[outermost])
    return Traits(stored.layout, stored.values.dtype, stored.fill_value, is_vast=is_vast)


def widths_of(operands: Sequence[Stored]) -> list[int | None]:
    """The length of each operand's dense rows, where the C should have it as a constant.

    A sparse loop runs over such a row once for each entry, and then spends much of its time on finding the row's end.
    """

    def width(stored: Stored) -> int | None:
        if len(stored.shape) < 2 or not stored.is_large or is_mapped(stored.format):
            return None
        last = levels_of(stored.format)[-1]
        return stored.shape[last.mode] if last.is_full and stored.shape[last.mode] in FIXED_WIDTHS else None

    is_worthwhile = any(operand.is_sparse for operand in operands)
    return [width(operand) if is_worthwhile else None for operand in operands]
