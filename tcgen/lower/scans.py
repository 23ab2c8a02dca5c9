"""A loop along a fiber that stops at its limit, and so needs no search for it."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Reader
from tcgen.lower.prefetch import STREAM_AHEAD
from tcgen.lower.scope import Scope
from tcgen.lower.traversal import Traversal
from tcgen.lower.walks import follow
from tcgen.nest.scans import LONG, Scan


def scan(traversal: Traversal, walk: Scan, scope: Scope) -> None:
    leader, index = traversal.readers[walk.leader], traversal.loop.index
    first, end = leader.span(scope)
    limit = traversal.range(scope)[0 if walk.is_backwards else 1]
    # It ends as the first position whose coordinate is not below the limit.
    stop = scope.declare(leader.variable("p"), end if walk.is_backwards else first)
    position, has_more = (c.subtract(stop, 1), c.less(first, stop)) if walk.is_backwards else (stop, c.less(stop, end))

    arrays = [leader.coordinates, *(scope.frame.arrays(tensor).values for tensor in walk.streams)]
    ahead = c.add(stop, -STREAM_AHEAD if walk.goes_down else STREAM_AHEAD)
    scope.emit(*(cn.Prefetch(cn.Load(array, ahead)) for array in arrays if walk.streams))

    def short(outer: Scope) -> None:
        inner, stored = outer.nested(), leader.coordinate_at(position)
        coordinate = inner.bound[index] = inner.declare(index.name, stored)
        leader.cursor(inner, position, end, c.TRUE, is_readable=True)
        traversal.enter(inner, coordinate, {})
        is_within = cn.Binary(">=" if walk.is_backwards else "<", stored, limit)
        moving = cn.Assign(stop, c.add(stop, -1 if walk.is_backwards else 1))
        outer.emit(cn.While(c.all_of([has_more, is_within]), (*inner.block, moving)))

    def long(outer: Scope) -> None:
        follow(traversal, walk, outer)
        outer.emit(cn.Assign(stop, leader.seek(first, end, limit)))

    if traversal.loop.form:
        comments = "A short fiber is walked up to the limit.", "In a long one, the limit is searched for."
        scope.either(c.less(c.subtract(end, first), c.integer(LONG)), short, long, comments)
    else:
        short(scope)
    for fiber in walk.finds:
        is_there = c.equal(leader.coordinate_at(position), scope.coordinate(fiber.subscripts[-1]))
        Reader.of(scope, fiber).cursor(scope, position, end, c.all_of([has_more, is_there]))
