"""Asks early for the memory that a sparse loop will reach through its coordinates. Hardware cannot foresee that."""

from collections.abc import Sequence
from functools import reduce

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Fiber
from tcgen.lower.frame import product, widened
from tcgen.lower.scope import Lookahead, Scope
from tcgen.notation.nodes import Access, Expr, Index
from tcgen.plan.graph import reached

# How many entries ahead to ask for a row, for the place of a scattered write, and for the entries themselves.
ROW_AHEAD, WRITE_AHEAD, STREAM_AHEAD = 16, 32, 256
CACHED_BYTES = 1 << 20  # rows that lie within so many arrive soon enough unasked


def prefetch(scope: Scope, leader: Fiber, position: cn.Var, index: Index, domain: Expr) -> None:
    """For the top of the loop that walks `leader`. The lookahead runs on into the following fibers."""

    def ahead(inner: Scope, entries: int) -> cn.Var:
        last = scope.team.constant(
            leader.variable("last"), c.subtract(scope.frame.count(leader.tensor, leader.level), 1)
        )
        return inner.declare(f"{index.name}_ahead", leader.coordinate_at(c.lowest([c.add(position, entries), last])))

    if not leader.subscripts[-1].bare:
        return
    scope.lookahead = Lookahead(index, ahead(scope, WRITE_AHEAD))
    reached_rows = [access for access in domain.accesses if _selects_rows(scope, access, index)]
    if not reached_rows:
        scope.emit(*_streams(scope, leader, position, domain))
        return
    with scope.branch(_is_scattered(scope, leader, reached_rows)) as later:
        later.bound[index] = ahead(later, max(ROW_AHEAD // len(reached_rows), 4))
        later.emit(*(request for access in reached_rows for request in _requests(later, access)))


def _is_scattered(scope: Scope, leader: Fiber, accesses: Sequence[Access]) -> cn.Var:
    """Whether the rows that neighbouring entries reach lie too far apart to stay in the cache, as a sample shows."""
    frame, element = scope.frame, leader.coordinates.element
    name = f"tcgen_spread_{element.removesuffix('_t')}"
    arguments = (
        leader.coordinates,
        frame.count(leader.tensor, leader.level),
        frame.level_size(leader.tensor, leader.level),
    )
    spread = cn.Call(name, arguments, cn.Helper("spread", (("name", name), ("type", element))))
    tensors = dict.fromkeys(access.tensor for access in accesses)
    sizes = (c.multiply(cn.Cast("double", frame.count(t, len(t.levels) - 1)), t.dtype.itemsize) for t in tensors)
    is_far = cn.Binary(">", c.multiply(spread, reduce(c.add, sizes)), c.integer(CACHED_BYTES))
    return scope.team.constant(leader.variable("scatters"), is_far, "bool")


def _streams(scope: Scope, leader: Fiber, position: cn.Var, domain: Expr) -> list[cn.Statement]:
    """A loop with little else to do outruns the hardware's prefetching of the entries themselves."""
    if leader.level + 1 < len(leader.tensor.levels) or not leader.is_new_in(leader.parent.home):
        return []
    walked = (access for access in domain.accesses if access.path(leader.level + 1) == leader.path)
    arrays = dict.fromkeys([leader.coordinates, *(scope.frame.arrays(access.tensor).values for access in walked)])
    return [cn.Prefetch(cn.Load(array, c.add(position, STREAM_AHEAD))) for array in arrays]


def _selects_rows(scope: Scope, access: Access, index: Index) -> bool:
    """Whether `index`, in dense levels, picks a dense row or a last, compressed fiber."""
    levels, known = access.tensor.levels, reached(access, scope.bound)
    is_plain = all(level.is_dense for level in levels[:known]) and all(form.bare for form in access.by_level[:known])
    is_picked = any(form.bare == index for form in access.by_level[: min(known, len(levels) - 1)])
    return is_plain and is_picked and (not access.tensor.sparse_depth or known + 1 == len(levels))


def _requests(later: Scope, access: Access) -> list[cn.Statement]:
    frame, tensor = later.frame, access.tensor
    known, arrays = reached(access, later.bound), frame.arrays(tensor)
    position: cn.Expr = c.ZERO
    for level, form in enumerate(access.by_level[:known]):
        position = c.add(c.multiply(position, frame.level_size(tensor, level)), later.coordinate(form))
    if not tensor.sparse_depth:
        row = product(frame.level_size(tensor, level) for level in range(known, len(tensor.levels)))
        return [cn.Prefetch(cn.Load(arrays.values, c.multiply(position, row)), row)]
    start = widened(cn.Load(arrays.positions[known], position), arrays.positions[known])
    return [cn.Prefetch(cn.Load(array, start), c.ONE) for array in (arrays.coordinates[known], arrays.values)]
