"""Merges fibers a stretch at a time: a sorting network orders the next coordinates of all, and then the body runs.

A *key* is a coordinate followed by one bit for each fiber. No branch or load waits for a comparison of two entries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.forms import Stretch
from tcgen.c.prune import may_break
from tcgen.c.target import HAS_LANE_SETS
from tcgen.c.types import bytes_of
from tcgen.c.vectors import KEYS, Vector
from tcgen.lower.lane_sets import LANE_SET, count_of, for_each_lane
from tcgen.lower.prefetch import STREAM_AHEAD
from tcgen.lower.scope import Scope, Value
from tcgen.lower.traversal import Followers, Traversal, Walker
from tcgen.nest.nodes import Fiber, Merge

SHORT_FIBERS = 10  # entries, in all the fibers of an average merge. Fewer take less time one by one


@dataclass(frozen=True)
class Stretches:
    traversal: Traversal
    walk: Merge
    walkers: Mapping[Fiber, Walker]
    followers: Followers

    def emit(self, scope: Scope) -> None:
        """Runs while several fibers have entries left. The loops after it do the rest, or all of it."""
        inner, fibers = scope.nested(), c.integer(len(self.walkers))
        keys = {fiber: self._keys(inner, fiber, n) for n, fiber in enumerate(self.walkers)}
        merged = _vector(inner, "keys", _least_of([*keys.values()]))
        last_keys = inner.declare("last_keys", KEYS.function("last_keys", merged, fibers), LANE_SET)
        self._body(inner, _vector(inner, "stretch", KEYS.function("stretch", merged, last_keys, fibers)), last_keys)
        limit = _vector(inner, "limit", KEYS.function("limit", merged, fibers))
        for fiber, walker in self.walkers.items():
            inner.emit(c.increment(walker.position, count_of(KEYS.function("lanes_below", keys[fiber], limit))))
        more = {fiber: walker.has_more for fiber, walker in self.walkers.items()}
        are_several = c.less(c.ONE, reduce(c.add, more.values())) if len(more) > 2 else c.all_of(more.values())
        lattice = self.walk.lattice
        may_hold = c.TRUE if lattice.is_union else lattice.fold(more.__getitem__, c.all_of, c.any_of)
        scope.emit(cn.Comment("A stretch of each fiber at a time, merged in vectors."))
        scope.emit(cn.While(c.all_of([self._pays(scope), are_several, may_hold]), tuple(inner.block)))

    def _pays(self, scope: Scope) -> cn.Expr:
        """Whether the machine has the instructions, the keys fit a lane, and the fibers are long enough."""
        frame, index = scope.frame, self.traversal.loop.index
        entries, parents = ([frame.count(f.tensor, f.level - up) for f in self.walkers] for up in (0, 1))
        total = reduce(c.add, [cn.Cast("int64_t", entries[0]), *entries[1:]])
        least = c.multiply(cn.Cast("int64_t", c.highest(list(dict.fromkeys(parents)))), SHORT_FIBERS)
        limit = c.integer(2 ** (31 - len(self.walkers)))
        fit = (c.less(frame.level_size(fiber.tensor, fiber.level), limit) for fiber in self.walkers)
        suits = c.all_of([*fit, c.less(least, total)])
        return c.all_of([HAS_LANE_SETS, scope.team.constant(f"{index.name}_in_stretches", suits, "bool")])

    def _keys(self, scope: Scope, fiber: Fiber, number: int) -> cn.Expr:
        reader, walker = self.traversal.readers[fiber], self.walkers[fiber]
        if fiber not in self.walk.spread:  # `keys` and `spread` ask for their own streams
            values = scope.frame.arrays(fiber.tensor).values
            scope.emit(cn.Prefetch(cn.Load(values, c.add(walker.position, STREAM_AHEAD // 2))))
        first, size = c.address(reader.coordinates, walker.position), c.integer(bytes_of(reader.coordinates.element))
        numbers = map(c.integer, (number, len(self.walkers)))
        keys = KEYS.function("keys", first, size, c.subtract(walker.end, walker.position), *numbers)
        return _vector(scope, f"{reader.name}_keys", keys)

    def _body(self, scope: Scope, stretch: cn.Var, last_keys: cn.Var) -> None:
        """For each coordinate of the stretch at which the lattice holds."""
        index, lane, inner, lanes = self.traversal.loop.index, cn.Var("lane"), scope.nested(), {}
        coordinates = cn.Binary(">>", stretch, c.integer(len(self.walkers)))
        coordinate = inner.declare(index.name, cn.Load(_in_memory(scope, f"{index.name}_stretch", coordinates), lane))
        inner.bound[index] = coordinate
        for n, fiber in enumerate(self.walkers):
            lanes[fiber] = self._enter_fiber(scope, inner, fiber, cn.Binary("&", stretch, c.integer(1 << n)), lane)
        lattice = self.walk.lattice
        inner.assume(lattice.fold(lambda fiber: inner.cursors[fiber].present, c.all_of, c.any_of))
        self.traversal.enter(inner, coordinate, self.followers)
        if lattice.is_union and not any(map(may_break, inner.block)):
            count = scope.declare("count", count_of(last_keys))
            return scope.emit(cn.For(lane, c.ZERO, count, tuple(inner.block), form=Stretch()))
        joined = (partial(reduce, partial(cn.Binary, operator)) for operator in "&|")
        ending = [cn.Assign(walker.position, walker.end) for walker in self.walkers.values()]
        return for_each_lane(scope, lattice.fold(lanes.__getitem__, *joined), lane, inner.block, ending)

    def _enter_fiber(self, scope: Scope, inner: Scope, fiber: Fiber, bits: cn.Expr, lane: cn.Var) -> cn.Var:
        """Gives it a cursor in the body `inner`, and returns the lanes that it has entries for."""
        reader, walker, tensor = self.traversal.readers[fiber], self.walkers[fiber], fiber.tensor
        zeros = KEYS.function("splat", c.ZERO)
        lanes = scope.declare(f"{reader.name}_lanes", KEYS.function("lanes_below", zeros, bits), LANE_SET)
        before = cn.Binary("&", lanes, c.subtract(c.shifted(c.ONE, "<<", lane), 1))
        position = inner.declare(reader.variable("at"), c.add(walker.position, count_of(before)))
        has_it = c.less(c.ZERO, cn.Load(_in_memory(scope, f"{reader.name}_has", bits), lane))
        is_required = fiber in self.walk.lattice.required
        present = reader.cursor(inner, position, walker.end, c.TRUE if is_required else has_it).present
        if fiber in self.walk.spread:
            values, fill = scope.frame.arrays(tensor).values, c.number(tensor.fill, tensor.dtype)
            vector, first = Vector(values.element, "vector"), c.address(values, walker.position)
            spread = vector.function("spread", _room(values.element), first, bits, fill)
            value = cn.Load(scope.declare(f"{reader.name}_stretch", spread, f"const {values.element} *"), lane)
            for access in self.traversal.loop.domain.accesses:
                if access.tensor == tensor and access.path(fiber.level + 1) == fiber:
                    inner.values[access] = Value(value, present, value)
        return lanes


def _least_of(keys: Sequence[cn.Expr]) -> cn.Expr:
    """In pairs, which need not wait for each other."""
    half = len(keys) // 2
    return KEYS.function("least_of", _least_of(keys[:half]), _least_of(keys[half:])) if half else keys[0]


def _vector(scope: Scope, name: str, value: cn.Expr) -> cn.Var:
    variable = KEYS.variable(name)
    scope.emit(cn.Declare(variable, value))
    return variable


def _in_memory(scope: Scope, name: str, vector: cn.Expr) -> cn.Var:
    return scope.declare(name, KEYS.function("stored", _room(KEYS.element), vector), f"const {KEYS.element} *")


def _room(element: str) -> cn.Expr:
    """An array for one stretch. As a literal, it goes when the declaration that uses it is pruned."""
    return cn.Const(f"({element}[{max(KEYS.sizes) // bytes_of(KEYS.element)}]){{0}}")
