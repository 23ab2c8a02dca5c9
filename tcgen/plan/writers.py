"""Chooses how a stage writes its target, given the order of its loops."""

from collections.abc import Callable

from tcgen.notation.nodes import Access, Expr, Index, Selection
from tcgen.plan.digits import is_one_to_one, level_depths
from tcgen.plan.nodes import Writer
from tcgen.plan.patterns import sole_pattern


def choose_writer(
    target: Access, loops: tuple[Index, ...], value: Expr, reducer: str | None, may_share: Callable[[Access], bool]
) -> tuple[Writer, Access | None]:
    """The cheapest writer that can take the values in this order, and the pattern that it shares, if any."""
    depth, levels = target.tensor.sparse_depth, target.tensor.levels
    if not depth:
        return Writer.DENSE, None
    in_order = len(level_depths(target, loops)) - 1
    if in_order == depth:
        pattern = sole_pattern(value)
        if pattern and not isinstance(target, Selection) and may_share(pattern) and _has_same_levels(target, pattern):
            return Writer.SHARED, pattern
        return Writer.APPEND, None
    if depth == len(levels) and reducer and in_order == depth - 1:
        return Writer.WORKSPACE, None
    deciding = levels[depth - 1]
    is_listed = deciding.is_counted and deciding.kind.can_walk and all(level.kind.branches for level in levels)
    comes_later = not set(loops[:in_order]).issuperset(target.by_level[depth - 1].indices)
    if depth < len(levels) and in_order == depth - 1 and is_listed and comes_later:
        return Writer.PLACED, None
    has_one_list = levels[-1].kind.can_walk and all(level.is_full for level in levels[:-1])
    if has_one_list and not reducer and is_one_to_one(target) and target.by_level[-1].bare:
        return Writer.BUCKETS, None
    return Writer.LIST, None


def _has_same_levels(target: Access, pattern: Access) -> bool:
    """Whether the sparse levels of the target are the leading levels of `pattern`, with all below them reduced away."""
    ours, theirs, depth = target.tensor, pattern.tensor, target.tensor.sparse_depth
    below = [form.bare for form in pattern.by_level[depth : theirs.sparse_depth]]
    widths = [(ours.format.positions, theirs.format.positions), (ours.format.coordinates, theirs.format.coordinates)]
    return (
        target.by_level[:depth] == pattern.by_level[:depth]
        and all(form.bare and target.spans(level, form.bare) for level, form in enumerate(target.by_level[:depth]))
        and all(
            a.is_like(b) and ours.shape[a.mode] == theirs.shape[b.mode]
            for a, b in zip(ours.levels[:depth], theirs.levels)
        )
        and all(index and index not in target.free for index in below)
        and len(set(below)) == len(below)
        and all(wanted is None or wanted == given for wanted, given in widths)
    )
