"""Asks early for the memory that a sparse loop will reach through its coordinates. Hardware cannot foresee that."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import L2_BYTES, LINE_BYTES
from tcgen.lower.fibers import Reader, spread
from tcgen.lower.scope import Scope
from tcgen.nest.gathers import Gathered
from tcgen.nest.nodes import Follow, Piece
from tcgen.notation.nodes import Access, Index, Symbol
from tcgen.plan.graph import reached

ROW_AHEAD, STREAM_AHEAD = 16, 512  # how many entries ahead to ask for a row, and for the entries themselves
DIAGONAL_AHEAD = 192  # less, since each diagonal is a stream of its own
FIBER_START = 16  # entries to ask for; going by the true length would cost a mispredicted branch
FIBER_STREAM = 32  # entries to ask for at once
CACHED_ENTRIES = 1 << 19  # the entries of a tensor that has no more arrive soon enough unasked


def prefetch(before: Scope, scope: Scope, walk: Follow, position: cn.Var, index: Index) -> None:
    """For the loop along a fiber whose body is `scope`. The lookahead runs on into the following fibers."""
    frame, leader = scope.frame, Reader.of(scope, walk.leader)

    def ahead(inner: Scope, entries: int) -> Scope:
        count = frame.count(walk.leader.tensor, walk.leader.level)
        last = scope.team.constant(leader.variable("last"), c.subtract(count, 1))
        later = inner.declare(f"{index.name}_ahead", leader.coordinate_at(c.lowest([c.add(position, entries), last])))
        return replace(inner, bound={**inner.bound, index: later})

    scope.emit(*(request for piece in walk.blocks for request in _later_block(scope, piece, position)))
    if not walk.rows:
        return scope.emit(*_streams(leader, walk, position))
    with scope.branch(_is_scattered(scope, leader, walk.rows)) as inner:
        entries = max(ROW_AHEAD // len(walk.rows), 4)
        soon, later = ahead(inner, entries), ahead(inner, 2 * entries)
        for access in walk.rows:
            inner.emit(*_requests(soon, later, access))
    return _stream_by_fibers(before, leader, walk)


def _later_block(scope: Scope, piece: Piece, position: cn.Expr) -> list[cn.Statement]:
    (access, within, size), tensor = piece, piece.access.tensor
    at_start = replace(scope, bound=scope.bound | dict.fromkeys(within, c.ZERO))
    start = at_start.position(access, range(tensor.sparse_depth, len(tensor.shape)), position)
    ahead = STREAM_AHEAD if access.by_level[-1].bare else DIAGONAL_AHEAD
    lines = range(ahead, ahead + size, LINE_BYTES // tensor.dtype.itemsize)
    return [cn.Prefetch(cn.Load(scope.frame.arrays(tensor).values, c.add(start, at))) for at in lines]


def prefetch_gathered(scope: Scope, gathered: Iterable[Gathered]) -> None:
    """For a loop along index arrays, whose body is `scope`. The lookahead runs on into their following rows."""
    frame = scope.frame

    def ahead(inner: Scope, one: Gathered, steps: int) -> Scope:
        tensor = one.array.tensor
        last = c.subtract(frame.count(tensor, len(tensor.shape) - 1), 1)
        position = c.lowest([c.add(inner.subscripts.position(one.array), steps), last])
        later = inner.declare(f"{frame.name_of(tensor)}_ahead", c.index_at(frame.arrays(tensor).values, position))
        return replace(inner, names={**inner.names, inner.subscripts.part(one.subscript.value): later})

    for one in gathered:
        tensor = one.row.tensor
        size = c.multiply(cn.Cast("double", frame.count(tensor, len(tensor.shape) - 1)), tensor.dtype.itemsize)
        is_large = scope.team.constant(f"{frame.name_of(tensor)}_is_large", c.less(L2_BYTES, size), "bool")
        with scope.branch(is_large) as inner:
            steps = ROW_AHEAD // 4 if tensor.sparse_depth else 2 * ROW_AHEAD
            inner.emit(*_requests(ahead(inner, one, steps), ahead(inner, one, 2 * steps), one.row))


def prefetch_streams(scope: Scope, accesses: Iterable[Access]) -> None:
    """For a loop that counts along dense arrays, whose body is `scope`."""
    for access in accesses:
        later = c.add(scope.subscripts.position(access), STREAM_AHEAD)
        scope.emit(cn.Prefetch(cn.Load(scope.frame.arrays(access.tensor).values, later)))


def _stream_by_fibers(scope: Scope, leader: Reader, walk: Follow) -> None:
    """A loop over rows has no loads to spare, so it asks for the entries once for each fiber, if those are long."""
    if requests := _streams(leader, walk, cn.Cast("int64_t", leader.span(scope)[0]), c.integer(FIBER_STREAM)):
        entries, fibers = (scope.frame.count(walk.leader.tensor, walk.leader.level - n) for n in (0, 1))
        least = c.highest([c.multiply(cn.Cast("int64_t", fibers), FIBER_STREAM // 4), c.integer(CACHED_ENTRIES)])
        is_long = scope.team.constant(leader.variable("streams"), c.less(least, entries), "bool")
        scope.emit(cn.If(is_long, tuple(requests)))


def _is_scattered(scope: Scope, leader: Reader, accesses: Iterable[Access]) -> cn.Var:
    """Whether most rows miss the cache: a sample shows that they lie far apart, or each is hardly read twice."""
    frame = scope.frame
    tensors = dict.fromkeys(access.tensor for access in accesses)
    counts: dict[Symbol, cn.Expr] = {t: cn.Cast("double", frame.count(t, len(t.levels) - 1)) for t in tensors}
    total = reduce(c.add, (c.multiply(count, tensor.dtype.itemsize) for tensor, count in counts.items()))
    is_far = c.less(L2_BYTES, c.multiply(spread(frame, leader.fiber.tensor, leader.fiber.level), total))
    is_read_once = c.less(scope.team.work, c.multiply(reduce(c.add, counts.values()), 2))
    misses = c.all_of([c.less(L2_BYTES, total), c.any_of([is_read_once, is_far])])
    return scope.team.constant(leader.variable("scatters"), misses, "bool")


def _streams(leader: Reader, walk: Follow, position: cn.Expr, count: cn.Expr | None = None) -> list[cn.Statement]:
    """A loop with little else to do outruns the hardware's prefetching of the entries themselves."""
    values = [leader.frame.arrays(tensor).values for tensor in walk.streams]
    arrays = dict.fromkeys([leader.coordinates, *values]) if values else {}
    return [cn.Prefetch(cn.Load(array, c.add(position, STREAM_AHEAD)), count) for array in arrays]


def _requests(soon: Scope, later: Scope, access: Access) -> list[cn.Statement]:
    """For the row that `soon` picks. Where a fiber starts must be read to ask for it, so that is asked for earlier."""
    frame, tensor, known = soon.frame, access.tensor, reached(access, soon.bound)
    parent = soon.position(access, range(known))
    values = soon.team.written.get(tensor, frame.arrays(tensor).values)
    if not tensor.sparse_depth:
        row = c.product(frame.level_size(tensor, level) for level in range(known, len(tensor.levels)))
        return [cn.Prefetch(cn.Load(values, c.multiply(parent, row)), row)]
    positions, coordinates = frame.arrays(tensor).positions[known], frame.arrays(tensor).coordinates[known]
    start = tensor.levels[known].kind.first_child(frame.view(tensor, known), parent)
    counts = {coordinates: 2 * FIBER_START, values: FIBER_START}  # a search reads all coordinates, but few values
    entries = (cn.Prefetch(cn.Load(array, start), c.integer(count)) for array, count in counts.items())
    return [cn.Prefetch(cn.Load(positions, later.position(access, range(known))), c.ONE), *entries]
