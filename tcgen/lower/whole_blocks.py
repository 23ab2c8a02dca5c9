"""Loops within a block. Limits seldom cut one, so they have a version without limits, of constant length."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.limits import is_not_negative
from tcgen.lower.scope import Scope
from tcgen.nest.nodes import Loop, Range, loops_within
from tcgen.notation.conditions import Limit, Linear
from tcgen.notation.nodes import Coordinate, Expr, Index, Subscript


def undecided(scope: Scope, loops: Sequence[Loop], value: Callable[[Expr], cn.Expr]) -> dict[Range, cn.Expr]:
    """Ranges of the first loop and of those inside it, each with the condition that it leaves its block whole."""
    inside = [loop for loop in loops_within(tuple(loops)) if loop.block] if loops[0].has_whole_version else []
    blocks, found = {loop.index: loop.block for loop in inside}, {}
    for loop in inside:
        for one in loop.ranges:
            margins = [_margin(limit, loop.index, blocks) for limit in one.limits]
            is_known = all(term.free <= scope.bound.keys() for margin in margins for term, _ in margin.terms)
            if is_known and one not in scope.whole:
                found[one] = c.all_of(is_not_negative(margin, value) for margin in margins)
    return found


def in_two_versions(scope: Scope, conditions: Mapping[Range, cn.Expr], emit: Callable[[Scope], None]) -> None:
    def version(is_whole: bool, inner: Scope) -> None:
        inner.whole |= dict.fromkeys(conditions, is_whole)
        emit(inner)

    comments = "A whole block.", "A block that the edge of the tensor, or its diagonal, cuts short."
    scope.either(c.all_of(conditions.values()), partial(version, True), partial(version, False), comments)


def _margin(limit: Limit, index: Index, blocks: Mapping[Index, int]) -> Linear:
    """By how much it holds at the worst place of the block."""
    margin = limit.rest.plus(Linear(((Coordinate(Subscript.of(index)), limit.stride),)))
    for term, factor in margin.terms:
        if isinstance(term, Coordinate) and term.form.bare in blocks:
            worst = 0 if factor > 0 else blocks[term.form.indices[0]] - 1
            margin = margin.plus(Linear(((term, -1),), worst), factor)
    return margin
