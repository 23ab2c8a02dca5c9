"""Loops that one variable leads: through every coordinate, along one fiber, or in leaps."""

from collections.abc import Callable
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Fiber, on_index_array
from tcgen.lower.prefetch import prefetch
from tcgen.lower.scope import Scope
from tcgen.lower.traversal import Traversal, Walker, shown
from tcgen.notation.nodes import Index


def count(traversal: Traversal, scope: Scope) -> None:
    """Every coordinate."""
    traversal.note(scope, "counts through every coordinate")
    first, end = traversal.range(scope)
    followers = traversal.followers(scope, ())
    variable, inner = cn.Var(traversal.loop.index.name), scope.nested()
    traversal.enter(inner, variable, followers)
    shape = traversal.shape(followers, cn.Shape.TILED if traversal.loop.is_tiled else cn.Shape.DENSE)
    scope.emit(cn.For(variable, first, end, tuple(inner.block), shape=shape))


def walk(traversal: Traversal, leader: Fiber, scope: Scope) -> None:
    """The coordinates of one fiber."""
    followers, index = traversal.followers(scope, [leader]), traversal.loop.index
    looked_up = ", ".join(shown(fiber) for fiber, way in followers.items() if not isinstance(way, Walker))
    traversal.note(scope, f"walks {shown(leader)}" + f", and looks up {looked_up}" * bool(looked_up))
    first, end = traversal.positions(scope, leader)
    position, inner, is_portable = cn.Var(leader.variable("p")), scope.nested(), scope.frame.plan.portable
    if not (is_portable and isinstance(end, cn.Load)):
        end = scope.named(leader.variable("end"), end)
    variable = inner.bound[index] = inner.declare(index.name, traversal.coordinate(scope, leader, position))
    run_end = leader.cursor(inner, position, end, c.TRUE, is_readable=True).run_end
    if not run_end and not is_portable:
        prefetch(scope, inner, leader, position, traversal.loop)
    traversal.enter(inner, variable, followers)
    if run_end:
        steps = cn.While(c.less(position, end), (*inner.block, cn.Assign(position, run_end)))
        scope.emit(cn.Declare(position, first), steps)
    else:
        shape, limit = traversal.shape(followers, cn.Shape.SPARSE), _readable_end(scope, leader, index)
        scope.emit(cn.For(position, first, end, tuple(inner.block), shape=shape, readable_end=limit))


def _readable_end(scope: Scope, leader: Fiber, index: Index) -> Callable[[], cn.Expr] | None:
    """A loop can read on through the whole level, if any of its coordinates will do for `index`."""
    frame, tensor, level = scope.frame, leader.tensor, leader.level
    is_same_range = leader.subscripts[-1].bare and frame.size(index.dimension) is frame.level_size(tensor, level)
    if not is_same_range or not level or level not in leader.arrays.positions:
        return None
    limit = on_index_array("readable_end", leader.arrays.positions[level], frame.count(tensor, level - 1))
    is_present = scope.known(leader.parent.present) == c.TRUE
    return partial(scope.team.constant, leader.variable("readable_end"), limit) if is_present else None


def leap(traversal: Traversal, scope: Scope) -> None:
    """Any lattice at all: jumps to the first coordinate that the fibers do not rule out, and gallops them there."""
    traversal.note(scope, "leaps to each coordinate that may be stored, galloping")
    first, end = traversal.range(scope)
    walkers = {atom: traversal.walker(scope, atom) for atom in traversal.lattice.atoms if isinstance(atom, Fiber)}
    followers = {**walkers, **traversal.followers(scope, walkers)}

    def earliest(atom: Fiber | cn.Expr) -> cn.Expr:
        if isinstance(atom, Fiber):
            return c.select(walkers[atom].has_more, traversal.coordinate(scope, atom, walkers[atom].position), end)
        return c.select(scope.known(atom), c.ZERO, end)

    variable, inner = cn.Var(traversal.loop.index.name), scope.nested()
    floor = scope.known(traversal.lattice.fold(earliest, c.highest, c.lowest))
    if floor != c.ZERO:
        inner.emit(cn.Assign(variable, c.highest([variable, floor])))
        inner.emit(cn.If(cn.Binary(">=", variable, end), (cn.Break(),)))
    traversal.enter(inner, variable, followers)
    for fiber, walker in walkers.items():
        cursor = inner.cursors[fiber.path]
        inner.emit(cn.Assign(walker.position, cursor.run_end or c.add(walker.position, cursor.present)))
    scope.emit(cn.For(variable, first, end, tuple(inner.block)))
