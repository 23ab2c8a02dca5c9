"""Asks early for the memory that a sparse loop will reach through its coordinates. Hardware cannot foresee that."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Fiber, spread
from tcgen.lower.frame import product, widened
from tcgen.lower.scope import Scope
from tcgen.lower.traversal import Loop
from tcgen.notation.nodes import Access, Expr, Index
from tcgen.plan.graph import reached

ROW_AHEAD, STREAM_AHEAD = 16, 512  # how many entries ahead to ask for a row, and for the entries themselves
FIBER_START = 16  # entries to ask for; going by the true length would cost a mispredicted branch
FIBER_STREAM = 32  # entries to ask for at once
CACHED_BYTES = 1 << 20  # rows that lie within so many arrive soon enough unasked
CACHED_ENTRIES = 1 << 19  # and so do the entries of a tensor that has no more


def prefetch(before: Scope, scope: Scope, leader: Fiber, position: cn.Var, loop: Loop) -> None:
    """For the loop that walks `leader`, whose body is `scope`. The lookahead runs on into the following fibers."""
    frame, index = scope.frame, loop.index

    def ahead(inner: Scope, entries: int) -> Scope:
        last = scope.team.constant(leader.variable("last"), c.subtract(frame.count(leader.tensor, leader.level), 1))
        later = inner.declare(f"{index.name}_ahead", leader.coordinate_at(c.lowest([c.add(position, entries), last])))
        return replace(inner, bound={**inner.bound, index: later})

    if not leader.subscripts[-1].bare:
        return
    touched = [(access, frame.arrays(access.tensor).values) for access in loop.domain.accesses]
    touched += [loop.target] if loop.target else []
    if rows := {access: values for access, values in touched if _selects_rows(scope, access, index)}:
        with scope.branch(_is_scattered(scope, leader, rows)) as inner:
            entries = max(ROW_AHEAD // len(rows), 4)
            soon, later = ahead(inner, entries), ahead(inner, 2 * entries)
            for access, values in rows.items():
                inner.emit(*_requests(soon, later, access, values))
        if not any(access.tensor.sparse_depth for access in rows):
            _stream_by_fibers(before, leader, loop.domain)
    else:
        scope.emit(*_streams(scope, leader, position, loop.domain))


def _stream_by_fibers(scope: Scope, leader: Fiber, domain: Expr) -> None:
    """A loop over rows has no loads to spare, so it asks for the entries once for each fiber, if those are long."""
    if requests := _streams(scope, leader, cn.Cast("int64_t", leader.span(scope)[0]), domain, c.integer(FIBER_STREAM)):
        entries, fibers = (scope.frame.count(leader.tensor, leader.level - n) for n in (0, 1))
        least = c.highest([c.multiply(cn.Cast("int64_t", fibers), FIBER_STREAM // 4), c.integer(CACHED_ENTRIES)])
        is_long = scope.team.constant(leader.variable("streams"), c.less(least, entries), "bool")
        scope.emit(cn.If(is_long, tuple(requests)))


def _is_scattered(scope: Scope, leader: Fiber, accesses: Iterable[Access]) -> cn.Var:
    """Whether the rows that neighbouring entries reach lie too far apart to stay in the cache, as a sample shows."""
    frame = scope.frame
    tensors = dict.fromkeys(access.tensor for access in accesses)
    sizes = (c.multiply(cn.Cast("double", frame.count(t, len(t.levels) - 1)), t.dtype.itemsize) for t in tensors)
    total, cached = reduce(c.add, sizes), c.integer(CACHED_BYTES)
    is_far = c.all_of(
        [c.less(cached, total), c.less(cached, c.multiply(spread(frame, leader.tensor, leader.level), total))]
    )
    return scope.team.constant(leader.variable("scatters"), is_far, "bool")


def _streams(
    scope: Scope, leader: Fiber, position: cn.Expr, domain: Expr, count: cn.Expr | None = None
) -> list[cn.Statement]:
    """A loop with little else to do outruns the hardware's prefetching of the entries themselves."""
    if leader.level + 1 < len(leader.tensor.levels) or not leader.is_new_in(leader.parent.home):
        return []
    walked = (access for access in domain.accesses if access.path(leader.level + 1) == leader.path)
    arrays = dict.fromkeys([leader.coordinates, *(scope.frame.arrays(access.tensor).values for access in walked)])
    return [cn.Prefetch(cn.Load(array, c.add(position, STREAM_AHEAD)), count) for array in arrays]


def _selects_rows(scope: Scope, access: Access, index: Index) -> bool:
    """Whether `index`, in dense levels, picks a dense row or a last, compressed fiber."""
    levels, known = access.tensor.levels, reached(access, scope.bound)
    is_plain = all(level.is_dense for level in levels[:known]) and all(form.bare for form in access.by_level[:known])
    is_picked = any(form.bare == index for form in access.by_level[: min(known, len(levels) - 1)])
    return is_plain and is_picked and (not access.tensor.sparse_depth or known + 1 == len(levels))


def _requests(soon: Scope, later: Scope, access: Access, values: cn.Var) -> list[cn.Statement]:
    """For the row that `soon` picks. Where a fiber starts must be read to ask for it, so that is asked for earlier."""
    frame, tensor, known = soon.frame, access.tensor, reached(access, soon.bound)
    parent = soon.position(access, range(known))
    if not tensor.sparse_depth:
        row = product(frame.level_size(tensor, level) for level in range(known, len(tensor.levels)))
        return [cn.Prefetch(cn.Load(values, c.multiply(parent, row)), row)]
    positions, coordinates = frame.arrays(tensor).positions[known], frame.arrays(tensor).coordinates[known]
    start = widened(cn.Load(positions, parent), positions)
    entries = (cn.Prefetch(cn.Load(array, start), c.integer(FIBER_START)) for array in (coordinates, values))
    return [cn.Prefetch(cn.Load(positions, later.position(access, range(known))), c.ONE), *entries]
