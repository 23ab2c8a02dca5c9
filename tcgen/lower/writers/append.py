"""Sparse targets whose entries arrive in order. One pass counts each part's entries; the next writes them in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import advance
from tcgen.lower.frame import Arrays
from tcgen.lower.passes import MOST_PARTS, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import evaluate, run_nest
from tcgen.lower.writers.block import Block, for_each_value
from tcgen.lower.writers.overflow import position_check
from tcgen.nest.nodes import Nest
from tcgen.notation.nodes import Symbol
from tcgen.plan.nodes import Stage


@dataclass(frozen=True)
class Appender:
    """One pass. A compressed level and the singletons under it have the same positions, and share a counter."""

    nest: Nest
    arrays: Arrays
    counters: dict[int, cn.Var]  # by the level that has the positions
    is_counting: bool
    last_level: Callable[[Appender, Scope, Span | None], None]
    first_unordered: int  # from this level on, `last_level` takes over
    fibers: dict[int, tuple[cn.Expr, cn.Expr]] = field(default_factory=dict)  # the parent and first child of each
    offer: Callable[[cn.Expr, cn.Expr], cn.Call] | None = None  # takes coordinates and values in the target's place

    @property
    def stage(self) -> Stage:
        return self.nest.stage

    @property
    def tensor(self) -> Symbol:
        return self.stage.target.tensor

    def group(self, level: int) -> int:
        return max(first for first in self.counters if first <= level)

    @property
    def counter(self) -> cn.Var:
        """Of the entries themselves."""
        return self.counters[max(self.counters)]

    def store(self, scope: Scope, array: cn.Var, position: cn.Expr, value: cn.Expr) -> None:
        if not self.is_counting:
            scope.emit(cn.Assign(cn.Load(array, position), value))

    def commit(self, scope: Scope, level: int, last: cn.Expr | None = None) -> None:
        """Stores the coordinates of the levels that share a position with `level`, and moves on."""
        first, counter = self.group(level), self.counters[self.group(level)]
        for n in () if self.is_counting else range(first, level + 1):
            coordinate = last if last and n == level else scope.coordinate(self.stage.target.by_level[n])
            view, fiber = scope.frame.view(self.tensor, n), self.fibers[n] if n == first else (counter, counter)
            scope.emit(self.tensor.levels[n].kind.record(view, *fiber, counter, coordinate))
        scope.emit(c.increment(counter))

    def append(self, scope: Scope, value: cn.Expr, last: cn.Expr | None = None) -> None:
        if self.offer:
            scope.emit(cn.Evaluate(self.offer(last or scope.coordinate(self.stage.target.by_level[-1]), value)))
            return
        self.store(scope, self.arrays.values, self.counter, value)
        self.commit(scope, self.stage.written_levels - 1, last)

    def level(self, scope: Scope, level: int, parent: cn.Expr, span: Span | None = None) -> None:
        """Appends the children of `parent`."""
        ends_fiber = self.tensor.levels[level].is_counted and level > 0
        is_certain = ends_fiber and self.stage.visits_every_parent(level)
        before = scope.declare("before", self.counters[level]) if ends_fiber else c.ZERO
        self.fibers[level] = parent, before
        if level == self.first_unordered:
            self.last_level(self, scope, span)
        else:
            loops = self.nest.loops[self.stage.depth_of(level) : self.stage.depth_of(level + 1)]
            run_nest(scope, loops, lambda inner: self.child(inner, level, parent), span)
        if level == self.first_unordered and self.stage.reverses_fibers and not self.is_counting:
            scope.emit(_reversal([self.arrays.coordinates[level], self.arrays.values], before, self.counter))
        if ends_fiber:
            # An empty fiber's parent may never be stored, and its position may belong to another part.
            with scope.branch(c.TRUE if is_certain else c.less(before, self.counters[level])) as inner:
                positions = self.arrays.positions[level]
                self.store(inner, positions, c.add(parent, 1), c.as_element(self.counters[level], positions))

    def child(self, scope: Scope, level: int, parent: cn.Expr) -> None:
        if self.tensor.levels[level].is_full:
            self.level(scope, level + 1, scope.position(self.stage.target, [level], parent))
        elif self.tensor.levels[level].repeats:
            self.level(scope, level + 1, parent)
        elif level + 1 == self.tensor.sparse_depth:
            self.block(scope, level)
        else:
            before = scope.declare("before", self.counter)
            self.level(scope, level + 1, self.counters[self.group(level)])
            with scope.branch(c.less(before, self.counter)) as inner:
                self.commit(inner, level)

    def block(self, scope: Scope, level: int) -> None:
        """A position in the last sparse level, with the dense levels under it."""
        anything = self.nest.presence
        assert anything
        advance(scope, anything)
        with scope.branch(evaluate(scope, anything).total) as inner:
            if not self.is_counting:
                Block(self.nest, self.arrays.values).write(inner, level + 1, self.counter)
            self.commit(inner, level)


class Assembly(NamedTuple):
    """The loops follow the levels above `first_unordered`, and `last_level` does the rest."""

    first_unordered: int
    last_level: Callable[[Appender, Scope, Span | None], None]
    around: Callable[[Scope, Callable[[], None]], None] = lambda scope, loops: loops()
    after_each: tuple[cn.Statement, ...] = ()  # pass


def assemble(passes: Passes, assembly: Assembly) -> None:
    """Counts, allocates and fills."""
    first_unordered, last_level, around, after_each = assembly
    stage, frame, tensor, part = passes.stage, passes.frame, passes.stage.target.tensor, passes.part
    arrays, top = frame.arrays(tensor), min(frame.arrays(tensor).positions)
    starts = {level: cn.Var(f"{passes.name}_starts{level}", "int64_t *") for level in arrays.positions}

    def run(is_counting: bool) -> None:
        def emit(scope: Scope, span: Span | None) -> None:
            initial = {level: c.ZERO if is_counting else cn.Load(array, part) for level, array in starts.items()}
            counters = {level: scope.declare(f"{passes.name}_p{level}", value) for level, value in initial.items()}
            appender = Appender(passes.nest, arrays, counters, is_counting, last_level, first_unordered)
            around(scope, lambda: appender.level(scope, 0, c.ZERO, span))
            if is_counting:
                scope.emit(*(cn.Assign(cn.Load(starts[level], part), counters[level]) for level in starts))

        passes.run("count" if is_counting else "fill", emit)
        passes.emit(*after_each)

    def positions_allocation(level: int, parents: cn.Expr) -> list[cn.Statement]:
        return passes.memory.allocation(arrays.positions[level], c.add(parents, 1), zeroed=True)

    passes.emit(*positions_allocation(top, frame.count(tensor, top - 1, is_checked=True)))
    passes.emit(*(cn.Declare(array, length=MOST_PARTS) for array in starts.values()))
    run(is_counting=True)
    count: cn.Expr = c.ONE
    for n, level in enumerate(tensor.levels):
        parents, view = count, frame.view(tensor, n, is_checked=True)
        if level.is_counted:
            passes.emit(*positions_allocation(n, parents) if n != top else [])
            count = passes.declare(f"{passes.name}_count{n}", c.support("scan", starts[n], passes.parts))
            passes.emit(*position_check(passes.memory, tensor, count))
            if n == 0:
                passes.emit(cn.Assign(cn.Load(arrays.positions[0], c.ONE), c.as_element(count, arrays.positions[0])))
        else:
            count = level.kind.first_child(view, parents)
        if view.coordinates and n < stage.written_levels:
            length = level.kind.coordinates_length(view, parents, count)
            passes.emit(*passes.memory.allocation(view.coordinates, length, zeroed=not level.kind.can_walk))
    passes.emit(*passes.memory.allocation(arrays.values, count))
    run(is_counting=False)
    for n, positions in arrays.positions.items():
        if n and tensor.levels[n - 1].is_full and not stage.visits_every_parent(n):
            passes.emit(_closing_gaps(positions, frame.count(tensor, n - 1)))


def _reversal(arrays: Sequence[cn.Var], first: cn.Expr, end: cn.Expr) -> cn.Statement:
    at, body = cn.Var("at"), list[cn.Statement]()
    for array in arrays:
        low, high = cn.Load(array, c.add(first, at)), cn.Load(array, c.subtract(c.subtract(end, 1), at))
        held = cn.Var("held", array.element)
        body += [cn.Declare(held, low), cn.Assign(low, high), cn.Assign(high, held)]
    return cn.For(at, c.ZERO, cn.Binary("/", c.subtract(end, first), c.integer(2)), tuple(body))


def _closing_gaps(positions: cn.Var, parents: cn.Expr) -> cn.Statement:
    """A parent that was skipped has a fiber that ends where the one before it does."""
    at = cn.Var("at")
    start, end = cn.Load(positions, at), cn.Load(positions, c.add(at, 1))
    return cn.For(at, c.ZERO, parents, (cn.If(c.less(end, start), (cn.Assign(end, start),)),))


def in_turn(appender: Appender, scope: Scope, span: Span | None) -> None:
    """Appends each value that the remaining loops give."""
    for_each_value(scope, appender.nest, appender.stage.depth_of(appender.first_unordered), span, appender.append)


def write_appended(passes: Passes) -> None:
    tensor = passes.stage.target.tensor
    passes.start_threads()
    last = len(tensor.shape) - 1 if tensor.sparse_depth == len(tensor.shape) else -1
    assemble(passes, Assembly(last, in_turn))
