"""Walks for a step that reads part of a fiber, as a solve reads one side of the diagonal."""

from dataclasses import dataclass, replace

from tcgen.nest.nodes import Fiber, Follow, Loop, Reduction, Walk, When
from tcgen.notation.conditions import Linear, linear
from tcgen.notation.nodes import Coordinate
from tcgen.notation.operators import REDUCERS

LONG = 64  # entries; with so many, vectors gain more than a search for the limit costs


@dataclass(frozen=True)
class Scan(Follow):
    """From the end of a fiber that has no limit, until it meets the limit. The nearest coordinates come last.

    In a recurrence those hold the latest values, so the next step has the least arithmetic to wait for.
    """

    is_backwards: bool = False
    finds: tuple[Fiber, ...] = ()  # whose coordinate is just beyond the limit, and so is where it stops
    goes_down: bool = False  # the fibers are met in falling order


def with_scans(step: Loop) -> Loop:
    def scanning(reduction: Reduction) -> Reduction:
        loop, *inner = reduction.loops
        if inner or loop.is_ordered or REDUCERS[reduction.node.reducer].final is not None:
            return reduction
        return replace(reduction, loops=(replace(loop, walk=_scan(loop.walk, loop, step)),))

    return replace(step, reductions=tuple(map(scanning, step.reductions)))


def _scan(walk: Walk, loop: Loop, step: Loop) -> Walk:
    if isinstance(walk, When):
        return replace(walk, stored=_scan(walk.stored, loop, step))
    sides = {limit.stride > 0 for limit in loop.limits}
    if not isinstance(walk, Follow) or walk.rows or len(sides) != 1 or loop.fibers != (walk.leader,):
        return walk
    leader, is_backwards = walk.leader, sides.pop()
    if leader.repeats or not leader.subscripts[-1].bare:
        return walk
    beyond = None
    if len(loop.limits) == 1 and abs(stride := loop.limits[0].stride) == 1:
        beyond = Linear((), -stride).plus(loop.limits[0].rest, -stride)
    paths = (Fiber(*a.path(leader.level + 1)) for a in step.domain.accesses if len(a.subscripts) > leader.level)
    finds = (f for f in paths if f.parent == leader.parent and linear(Coordinate(f.subscripts[-1])) == beyond)
    return Scan(leader, (), walk.streams, walk.reads_on, is_backwards, tuple(dict.fromkeys(finds)), step.is_descending)
