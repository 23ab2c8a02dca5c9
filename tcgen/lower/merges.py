"""Loops that take the least of several fibers' next coordinates, time after time. Fibers move on without branches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.scope import Scope
from tcgen.lower.stretches import Stretches
from tcgen.lower.traversal import Followers, Traversal, Walker
from tcgen.nest.lattice import Lattice
from tcgen.nest.nodes import Fiber, Merge

RIVALS = 2  # with no more, a fiber is compared with the others directly


def merge(traversal: Traversal, walk: Merge, scope: Scope) -> None:
    lattice = walk.lattice
    walkers = {fiber: traversal.walker(scope, fiber) for fiber in lattice.atoms}
    merging = _Merge(traversal, lattice, scope, walkers, traversal.followers(scope, walkers))
    if walk.starts_in_step:
        scope.emit(cn.Comment("For as long as the fibers have the same coordinates, they go in step."))
        merging.while_level()
    if walk.in_stretches:
        Stretches(traversal, walk, walkers, merging.followers).emit(scope)
    if not walk.by_points:
        return merging.while_left(lattice.atoms, lattice.required)
    for point in lattice.points():
        names = " and ".join(traversal.readers[fiber].name for fiber in point)
        scope.emit(cn.Comment(f"While {names} {'have' if point[1:] else 'has'} entries left."))
        merging.while_left(point, point)
    return None


@dataclass(frozen=True)
class _Merge:
    traversal: Traversal
    lattice: Lattice
    scope: Scope
    walkers: Mapping[Fiber, Walker]
    followers: Followers

    def while_level(self) -> None:
        """Operands often have one pattern. While their coordinates agree, no step has to wait for the one before."""
        inner, heads = self.scope.nested(), [self._head(fiber) for fiber in self.walkers]
        coordinate = self._bind(inner, heads[0])
        agree = [*(walker.has_more for walker in self.walkers.values()), *(c.equal(*pair) for pair in pairwise(heads))]
        self._emit(c.all_of(agree), inner, coordinate, dict.fromkeys(self.walkers, c.TRUE), tuple(self.walkers))

    def while_left(self, fibers: Sequence[Fiber], unfinished: Sequence[Fiber]) -> None:
        """Merges `fibers` while the `unfinished` among them have more, and the lattice may still hold."""
        inner, heads, readers = self.scope.nested(), {}, self.traversal.readers
        for fiber in fibers:
            has_more = c.TRUE if fiber in unfinished else self.walkers[fiber].has_more
            heads[fiber] = c.select(has_more, self._head(fiber), cn.Const("INT64_MAX"))
            if len(fibers) > 1:
                heads[fiber] = inner.declare(f"{readers[fiber].name}_{self.traversal.loop.index.name}", heads[fiber])
        coordinate = self._bind(inner, c.lowest(heads.values()))

        def is_least(fiber: Fiber) -> cn.Expr:
            """Not compared with the least of all, for which the next step would wait. Unsigned, it is a mere carry."""
            if fiber not in unfinished or len(heads) > RIVALS + 1:
                return c.equal(heads[fiber], coordinate)
            rival = c.lowest(head for other, head in heads.items() if other is not fiber)
            return cn.Binary("<=", cn.Cast("uint64_t", heads[fiber]), cn.Cast("uint64_t", rival))

        more = {fiber: self.walkers[fiber].has_more for fiber in fibers}
        may_hold = self.lattice.fold(lambda fiber: more.get(fiber, c.FALSE), c.all_of, c.any_of)
        here = {fiber: is_least(fiber) if len(fibers) > 1 else c.TRUE for fiber in fibers}
        self._emit(c.all_of([*(more[fiber] for fiber in unfinished), may_hold]), inner, coordinate, here, unfinished)

    def _head(self, fiber: Fiber) -> cn.Expr:
        return self.traversal.coordinate(self.scope, fiber, self.walkers[fiber].position)

    def _bind(self, inner: Scope, coordinate: cn.Expr) -> cn.Expr:
        index = self.traversal.loop.index
        inner.bound[index] = inner.declare(index.name, coordinate)
        return inner.bound[index]

    def _emit(
        self,
        condition: cn.Expr,
        inner: Scope,
        coordinate: cn.Expr,
        here: Mapping[Fiber, cn.Expr],
        unfinished: Sequence[Fiber],
    ) -> None:
        """One loop. `here` says when each of its fibers has the coordinate; all others have run out."""
        readers = self.traversal.readers
        cursors = {
            fiber: readers[fiber].cursor(
                inner, walker.position, walker.end, here[fiber], is_readable=fiber in unfinished
            )
            if fiber in here
            else readers[fiber].cursor(inner, c.ZERO, c.ZERO, c.FALSE)
            for fiber, walker in self.walkers.items()
        }
        inner.assume(c.any_of(cursor.present for cursor in cursors.values()))
        self.traversal.enter(inner, coordinate, self.followers)
        for fiber in here:
            cursor = cursors[fiber]
            step = 1 if cursor.present == c.TRUE else cursor.present
            inner.emit(cn.Assign(cursor.position, cursor.run_end or c.add(cursor.position, step)))
        self.scope.emit(cn.While(condition, tuple(inner.block)))
