"""Asks early for the memory that a sparse loop will reach through its coordinates. Hardware cannot foresee that."""

from dataclasses import replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Fiber
from tcgen.lower.frame import product, widened
from tcgen.lower.scope import Lookahead, Scope
from tcgen.notation.nodes import Access, Expr, Index
from tcgen.plan.graph import reached

AHEAD = 8  # entries


def prefetch(scope: Scope, leader: Fiber, position: cn.Var, index: Index, domain: Expr) -> None:
    """For the top of the loop that walks `leader`. The lookahead runs on into the following fibers."""
    if not leader.subscripts[-1].bare:
        return
    last = c.subtract(scope.frame.count(leader.tensor, leader.level), 1)
    ahead = scope.declare(f"{index.name}_ahead", leader.coordinate_at(c.lowest([c.add(position, AHEAD), last])))
    scope.lookahead = Lookahead(index, ahead)
    later = replace(scope, bound={**scope.bound, index: ahead})
    for access in domain.accesses:
        if index in access.free:
            scope.emit(*_requests(later, access, index))


def _requests(later: Scope, access: Access, index: Index) -> list[cn.Statement]:
    frame, tensor = later.frame, access.tensor
    known, arrays = reached(access, later.bound), frame.arrays(tensor)
    first = next(n for n, form in enumerate(access.by_level) if index in form.indices)
    is_plain = all(level.is_dense for level in tensor.levels[:known]) and all(
        form.bare for form in access.by_level[:known]
    )
    if first >= known or not is_plain or first == len(tensor.levels) - 1:
        return []
    position: cn.Expr = c.ZERO
    for level, form in enumerate(access.by_level[:known]):
        position = c.add(c.multiply(position, frame.level_size(tensor, level)), later.coordinate(form))
    if not tensor.sparse_depth:
        row = product(frame.level_size(tensor, level) for level in range(known, len(tensor.levels)))
        return [cn.Prefetch(cn.Load(arrays.values, c.multiply(position, row)), row)]
    if known + 1 != len(tensor.levels) or not tensor.levels[known].has_positions or not access.by_level[first].bare:
        return []
    start = widened(cn.Load(arrays.positions[known], position), arrays.positions[known])
    return [cn.Prefetch(cn.Load(array, start), c.ONE) for array in (arrays.coordinates[known], arrays.values)]
