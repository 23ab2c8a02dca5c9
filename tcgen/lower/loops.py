"""Picks, from a loop's merge lattice, how to visit the coordinates where an expression may be stored."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Fiber
from tcgen.lower.lattice import ALWAYS, NEVER, Lattice
from tcgen.lower.merges import merge
from tcgen.lower.scope import Path, Scope
from tcgen.lower.traversal import Loop, Traversal
from tcgen.lower.walks import count, leap, walk
from tcgen.notation.nodes import Expr
from tcgen.notation.sparsity import fold_presence
from tcgen.plan.graph import walked_level

SKEW = 16  # galloping wins where one fiber is so many times as long as another


def lower_loop(scope: Scope, loop: Loop) -> None:
    fibers: dict[Path, Fiber] = {}
    walks: dict[Expr, Fiber] = {}
    for access in loop.domain.accesses:
        if (level := walked_level(access, scope.bound, loop.index)) is not None:
            fiber = Fiber.of(scope, access, level)
            walks[access] = fibers.setdefault(fiber.path, fiber)
    lattice = _lattice(scope, loop, walks)
    conditions = [atom for atom in lattice.atoms if isinstance(atom, cn.Expr)]
    traversal = Traversal(loop, lattice, tuple(fibers.values()))

    if needed := [atom for atom in lattice.required if atom in conditions]:
        with scope.branch(c.all_of(needed)) as inner:
            lower_loop(inner, loop)
    elif conditions and scope.versions > 1 and lattice.given(dict.fromkeys(conditions, False)) != NEVER:
        again = partial(lower_loop, loop=loop)
        scope.either(c.any_of(conditions), partial(leap, traversal) if conditions[1:] else again, again)
    elif conditions:
        leap(traversal, scope)
    elif lattice == ALWAYS:
        count(traversal, scope)
    elif lattice != NEVER:
        _over_fibers(traversal, scope)


def _lattice(scope: Scope, loop: Loop, walks: Mapping[Expr, Fiber]) -> Lattice:
    """Its atoms are the fibers that the loop can walk, and conditions that stay the same throughout the loop."""

    def leaf(node: Expr) -> Lattice | None:
        if node in walks:
            return Lattice.of(walks[node])
        if not any(access in walks for access in node.accesses) or node in scope.values:
            condition = scope.may_be_stored(node)
            return ALWAYS if condition == c.TRUE else NEVER if condition == c.FALSE else Lattice.of(condition)
        return None

    lattice = fold_presence(loop.domain, leaf, Lattice.all_of, Lattice.any_of)
    return lattice.given({f: False for f in walks.values() if scope.known(f.parent.present) == c.FALSE})


def _over_fibers(traversal: Traversal, scope: Scope) -> None:
    lattice = traversal.lattice
    fibers: tuple[Fiber, ...] = lattice.atoms
    leaders = [fiber for fiber in fibers if len(fibers) == 1 or not fiber.is_looked_up_in(scope)]
    if any(fiber.subscripts[-1].coefficient(traversal.loop.index) != 1 for fiber in fibers):
        leap(traversal, scope)
    elif len(leaders) == 1 and leaders[0] in lattice.required:
        walking, others = partial(walk, traversal, leaders[0]), [fiber for fiber in fibers if fiber not in leaders]
        if leaders[0].is_new_in(scope) or not others:
            walking(scope)
        else:
            _unless_skewed(traversal, scope, walking, leaders, others)
    elif lattice.is_union or (scope.bound and all(fiber.is_new_in(scope) for fiber in fibers)):
        merge(traversal, scope)
    elif scope.bound and len(fibers) == 2:
        _unless_skewed(traversal, scope, partial(merge, traversal), fibers, fibers)
    else:
        leap(traversal, scope)


def _unless_skewed(
    traversal: Traversal,
    scope: Scope,
    steady: Callable[[Scope], None],
    walked: Sequence[Fiber],
    limiting: Sequence[Fiber],
) -> None:
    """A fiber that is met again and again must not be walked in full where a far shorter one limits the result."""

    def length(fiber: Fiber) -> cn.Expr:
        first, end = fiber.span(scope)
        return cn.Cast("int64_t", c.subtract(end, first))

    if scope.versions > 1 and not scope.frame.plan.portable:
        limit = c.multiply(c.integer(SKEW), c.add(c.lowest(map(length, limiting)), 2))
        scope.either(c.less(c.highest(map(length, walked)), limit), steady, partial(leap, traversal))
    else:
        leap(traversal, scope)
