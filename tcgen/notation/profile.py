"""What a plan is made for: figures of the operands, in classes so coarse that like calls share one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from tcgen.notation.nodes import Dimension, Program, Recurrence
from tcgen.notation.subscripts import index_arrays
from tcgen.storage.figures import Figures, rounded
from tcgen.storage.format import is_mapped, levels_of
from tcgen.storage.stored import Stored

SMALL_CALL = 1 << 14  # values in all, and the size of any index
LONG_PROGRAM = 4  # assignments, from which planning takes so long that the classes are wider
GRAPH_SIZES, GRAPH_SIZE = range(1 << 8, 1 << 22), 2.0**16
# Each width that is fixed is one more kernel to compile, so there are few, and only for operands that repay it.
FIXED_WIDTHS = frozenset([*range(1, 17), 32, 64, 128])


@dataclass(frozen=True)
class Profile:
    """The C is right for any operands with these `widths` and `finite`. What a profile lacks is taken to be typical."""

    sizes: Mapping[Dimension, float] = field(default_factory=dict)
    figures: Mapping[str, Figures] = field(default_factory=dict)  # of sparse operands
    widths: Mapping[Dimension, int] = field(default_factory=dict)  # exact sizes, which the C has as constants
    finite: tuple[str, ...] = ()  # operands with infinite gaps, whose stored values are all finite
    is_small: bool = False  # then the time to compile matters more than any plan


def profile_of(program: Program, operands: Mapping[str, Stored], sizes: Mapping[Dimension, int]) -> Profile:
    """It follows from the operands' `kind` and the sizes alone, so the same call always gets the same plan."""
    entries = sum(operand.size_class for operand in operands.values())
    results = sum(math.prod(sizes[dimension] for dimension in output.shape) for output in program.outputs)
    if max([entries, *sizes.values()]) <= SMALL_CALL and results <= SMALL_CALL**2:
        return Profile(is_small=True)
    figures = {name: operand.figures for name, operand in operands.items() if operand.is_sparse}
    if not any(isinstance(assignment.value, Recurrence) for assignment in program.assignments):
        figures = {name: found._replace(is_ragged=False) for name, found in figures.items()}  # no other plan asks
    is_long = len(program.assignments) >= LONG_PROGRAM
    widths = _widths(program, operands, is_long) if figures or index_arrays(program) else {}
    classes = _scale_free(sizes) if is_long and figures else {d: rounded(max(size, 1)) for d, size in sizes.items()}
    finite = tuple(name for name, operand in operands.items() if operand.is_known_finite)
    return Profile(dict(sorted((classes | widths).items())), figures, widths, finite)


def _scale_free(sizes: Mapping[Dimension, int]) -> dict[Dimension, float]:
    """Work on a graph grows alike with all its long dimensions, so only their ratios steer a plan."""
    longest = max(sizes.values())
    scale = GRAPH_SIZE / longest if longest in GRAPH_SIZES else 1
    return {
        d: rounded(size * scale, 4) if size >= GRAPH_SIZES.start else rounded(max(size, 1)) for d, size in sizes.items()
    }


def _widths(program: Program, operands: Mapping[str, Stored], is_long: bool) -> dict[Dimension, int]:
    """A dense row is run over once for each entry or index, which would spend much of the time on finding its end."""
    found = {}
    for symbol in program.operands:
        operand = operands[symbol.name]
        if len(operand.shape) > 1 and (is_long or operand.is_large) and not is_mapped(operand.format):
            last = levels_of(operand.format)[-1]
            if last.is_full and operand.shape[last.mode] in FIXED_WIDTHS:
                found[symbol.shape[last.mode]] = operand.shape[last.mode]
    return dict(sorted(found.items()))
