"""What every way of running a loop needs: its range, the fibers that follow it, and the entry to its body."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Reader, advance
from tcgen.lower.scope import Scope, Span, Value
from tcgen.nest.nodes import Fiber, Loop, Range
from tcgen.notation.nodes import Subscript

Body: TypeAlias = Callable[[Scope], None]


@dataclass(frozen=True)
class Walker:
    """A fiber's position in a loop."""

    position: cn.Var
    end: cn.Expr

    @property
    def has_more(self) -> cn.Expr:
        return c.less(self.position, self.end)


Followers: TypeAlias = Mapping[Fiber, Walker | cn.Expr]  # a position that moves with the loop, or a table


@dataclass(frozen=True)
class Traversal:
    loop: Loop
    body: Body
    span: Span | None  # a part of the index's range
    readers: Mapping[Fiber, Reader]
    ranges: Mapping[Range, Span]  # of those in the lattice

    def enter(self, scope: Scope, coordinate: cn.Expr, followers: Followers) -> None:
        """The body, for one coordinate."""
        scope.bound[self.loop.index] = coordinate
        if self.loop.polls:
            scope.emit(cn.If(cn.Load(scope.frame.stop, c.ZERO), (cn.Break(),)))
        scope.values |= dict.fromkeys(self.loop.settled, Value(c.TRUE, c.TRUE, c.TRUE))
        scope.schedule(self.loop.reductions)
        for fiber, way in followers.items():
            if isinstance(way, Walker):
                self.readers[fiber].follow(scope, way.position, way.end)
            else:
                self.readers[fiber].locate(scope, way)
        advance(scope, self.loop.domain)
        condition = scope.may_be_stored(self.loop.domain)
        if condition != c.FALSE:
            with scope.branch(condition) as inner:
                self.body(inner)

    def followers(self, scope: Scope, leaders: Collection[Fiber]) -> Followers:
        return {
            fiber: reader.table(scope) if leaders and fiber in self.loop.looked_up else self.walker(scope, fiber)
            for fiber, reader in self.readers.items()
            if fiber not in leaders
        }

    def walker(self, scope: Scope, fiber: Fiber) -> Walker:
        (first, end), reader = self.positions(scope, fiber), self.readers[fiber]
        return Walker(scope.declare(reader.variable("p"), first), scope.named(reader.variable("end"), end))

    def range(self, scope: Scope) -> Span:
        return self.span or (c.ZERO, scope.frame.size(self.loop.index.dimension))

    def positions(self, scope: Scope, fiber: Fiber) -> Span:
        """Those of the coordinates that the loop's range reaches."""
        reader, subscript, reach = self.readers[fiber], fiber.subscripts[-1], self.range(scope)
        first, end = reader.span(scope)
        low, high = (replace(scope, bound={**scope.bound, self.loop.index: at}).coordinate(subscript) for at in reach)
        is_to_the_end = high == scope.frame.level_size(fiber.tensor, fiber.level)
        return first if low == c.ZERO else reader.seek(first, end, low), end if is_to_the_end else reader.seek(
            first, end, high
        )

    def coordinate(self, scope: Scope, fiber: Fiber, position: cn.Expr) -> cn.Expr:
        """The least value of the index whose subscript is not below the coordinate stored at `position`."""
        index, subscript = self.loop.index, fiber.subscripts[-1]
        stride, rest = subscript.coefficient(index), scope.coordinate(subscript.substituted({index: Subscript()}))
        stored = self.readers[fiber].coordinate_at(position)
        if stride == 1 and rest == c.ZERO:
            return stored
        shifted = c.subtract(cn.Cast("int64_t", stored), rest)
        return shifted if stride == 1 else cn.Binary("/", c.add(shifted, stride - 1), c.integer(stride))

    def in_form(self, statement: cn.For, followers: Followers) -> cn.For:
        """With the form that the nest chose. A version of the loop that moves other positions along has none."""
        if self.loop.is_descending:
            statement = _reversed(statement)
        if self.loop.is_ordered or any(isinstance(way, Walker) for way in followers.values()):
            return replace(statement, shape=cn.Shape.ORDERED, unrolls=self.loop.unrolls)
        return replace(statement, form=self.loop.form, partial_sum=self.loop.partial_sum)


def _reversed(loop: cn.For) -> cn.For:
    assert loop.start
    done = cn.Var(f"{loop.variable.name}_done")
    now = cn.Declare(loop.variable, c.subtract(c.subtract(loop.stop, 1), done))
    return cn.For(done, c.ZERO, c.subtract(loop.stop, loop.start), (now, *loop.body))
