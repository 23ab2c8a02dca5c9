"""Loops that one variable leads: through every coordinate, along one fiber, or in leaps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.forms import Gather
from tcgen.c.vectors import KEYS
from tcgen.lower.fibers import Reader, on_index_array
from tcgen.lower.lane_sets import for_each_lane
from tcgen.lower.prefetch import prefetch, prefetch_gathered, prefetch_streams
from tcgen.lower.realigning import realign
from tcgen.lower.scope import Scope
from tcgen.lower.traversal import Traversal
from tcgen.nest.forms import BLOCK_SIDE
from tcgen.nest.nodes import Fiber, Follow, Leap, Range
from tcgen.notation.nodes import Expr


def count(traversal: Traversal, scope: Scope) -> None:
    first, end = traversal.range(scope)
    followers = traversal.followers(scope, ())
    variable, inner = cn.Var(traversal.loop.index.name), scope.nested()
    inner.bound[traversal.loop.index] = variable
    prefetch_gathered(inner, traversal.loop.gathered)
    prefetch_streams(inner, traversal.loop.streams)
    traversal.enter(inner, variable, followers)
    statement = traversal.in_form(cn.For(variable, first, end, tuple(inner.block)), followers)
    is_cut_short = any(scope.whole.get(one) is False for one in traversal.loop.ranges)
    if is_cut_short and traversal.loop.block <= BLOCK_SIDE:
        statement = replace(statement, form=None)  # too short for one, and seldom run
    if traversal.loop.is_written_out and not traversal.span:
        statement = replace(statement, stop=c.integer(traversal.loop.block), shape=cn.Shape.SHORT)
    scope.emit(replace(statement, form=None) if statement.form == Gather() else statement)


def follow(traversal: Traversal, walk: Follow, scope: Scope) -> None:
    if not traversal.loop.sieve:
        return _every_entry(traversal, walk, scope)
    sieve = traversal.readers[traversal.loop.sieve].sieve(walk.leader)
    comments = "Only the entries that pass the sieve are looked up.", "Every entry is looked up."
    return scope.either(
        sieve, partial(_sifted, traversal, walk, sieve), partial(_every_entry, traversal, walk), comments
    )


def _sifted(traversal: Traversal, walk: Follow, sieve: cn.Var, scope: Scope) -> None:
    leader, followers = traversal.readers[walk.leader], traversal.followers(scope, [walk.leader])
    walker, step, lane = traversal.walker(scope, walk.leader), scope.nested(), cn.Var("lane")
    inner, index = step.nested(), traversal.loop.index
    position = inner.declare(leader.variable("at"), c.add(walker.position, lane))
    coordinate = inner.bound[index] = inner.declare(index.name, leader.coordinate_at(position))
    leader.cursor(inner, position, walker.end, c.TRUE, is_readable=True)
    traversal.enter(inner, coordinate, followers)
    first, size = c.address(leader.coordinates, walker.position), c.element_size(leader.coordinates)
    passing = KEYS.function("sifted", sieve, first, size, c.subtract(walker.end, walker.position))
    for_each_lane(step, passing, lane, inner.block)
    scope.emit(cn.While(walker.has_more, (*step.block, c.increment(walker.position, KEYS.lanes(2)))))


def _every_entry(traversal: Traversal, walk: Follow, scope: Scope) -> None:
    leader, index = traversal.readers[walk.leader], traversal.loop.index
    followers = traversal.followers(scope, [walk.leader])
    first, end = traversal.positions(scope, walk.leader)
    position, inner = cn.Var(leader.variable("p")), scope.nested()
    if not (scope.frame.plan.portable and isinstance(end, cn.Load)):
        end = scope.named(leader.variable("end"), end)
    variable = inner.bound[index] = inner.declare(index.name, traversal.coordinate(scope, walk.leader, position))
    run_end = leader.cursor(inner, position, end, c.TRUE, is_readable=True).run_end
    prefetch(scope, inner, walk, position, index)
    for access in walk.rows:
        realign(inner, walk.leader, access)
    traversal.enter(inner, variable, followers)
    if run_end:
        steps = cn.While(c.less(position, end), (*inner.block, cn.Assign(position, run_end)))
        scope.emit(cn.Declare(position, first), steps)
    else:
        limit = _readable_end(scope, leader) if walk.reads_on and not traversal.span else None
        statement = cn.For(position, first, end, tuple(inner.block), shape=cn.Shape.SPARSE, readable_end=limit)
        scope.emit(traversal.in_form(statement, followers))


def _readable_end(scope: Scope, leader: Reader) -> Callable[[], cn.Expr]:
    frame, tensor, level = scope.frame, leader.fiber.tensor, leader.fiber.level
    limit = on_index_array("readable_end", frame.arrays(tensor).positions[level], frame.count(tensor, level - 1))
    return partial(scope.team.constant, leader.variable("readable_end"), limit)


def leap(traversal: Traversal, walk: Leap, scope: Scope) -> None:
    first, end = traversal.range(scope)
    walkers = {atom: traversal.walker(scope, atom) for atom in walk.lattice.atoms if isinstance(atom, Fiber)}
    followers = {**walkers, **traversal.followers(scope, walkers)}

    def earliest(atom: Fiber | Range | Expr) -> cn.Expr:
        if isinstance(atom, Range):
            low, high = traversal.ranges[atom]
            return c.select(c.less(c.highest([variable, low]), high), low, end)
        if isinstance(atom, Fiber):
            return c.select(walkers[atom].has_more, traversal.coordinate(scope, atom, walkers[atom].position), end)
        return c.select(scope.may_be_stored(atom), c.ZERO, end)

    variable, inner = cn.Var(traversal.loop.index.name), scope.nested()
    floor = scope.known(walk.lattice.fold(earliest, c.highest, c.lowest))
    if floor != c.ZERO:
        inner.emit(cn.Assign(variable, c.highest([variable, floor])))
        inner.emit(cn.If(cn.Binary(">=", variable, end), (cn.Break(),)))
    traversal.enter(inner, variable, followers)
    for fiber, walker in walkers.items():
        cursor = inner.cursors[fiber]
        inner.emit(cn.Assign(walker.position, cursor.run_end or c.add(walker.position, cursor.present)))
    scope.emit(cn.For(variable, first, end, tuple(inner.block)))
