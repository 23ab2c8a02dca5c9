"""Lets a `topk` skip gaps that are not zeros. All are equal, so only the first few of a fiber can win."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tcgen.dtypes import BOOL, INT64
from tcgen.notation import build
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import Access, Coordinate, Expr, Index, Selection, substituted
from tcgen.notation.sparsity import has_fill, is_sparse
from tcgen.plan.patterns import pattern_of
from tcgen.plan.products import reduction


def with_first_gaps(
    target: Selection, value: Expr, planned: Callable[[Sequence[Index], Expr], Access]
) -> tuple[Selection, Expr]:
    """Those gaps become entries, and the others do not compete. `planned` gives a dense temporary."""
    pattern, along = pattern_of(value), target.subscripts[-1]
    if not is_sparse(value) or has_fill(value, 0) or along.bare not in pattern.free:
        return target, value
    entries = substituted(reduction("sum", along.indices, build.cast(pattern, INT64)), {})
    gaps_before = build.call("subtract", Coordinate(along), planned(sorted(entries.free), entries))  # or more
    is_early = with_conditions(build.call("less", gaps_before, target.count, dtype=BOOL))
    return replace(target, gaps_compete=False), build.masked(build.call("logical_or", pattern, is_early), value, 0)
