"""Sparse targets that have their pattern already. Only values are written, in the order that made the pattern."""

from dataclasses import replace
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import accumulation, accumulator_type, converted, identity_of
from tcgen.lower.fibers import Reader, advance
from tcgen.lower.frame import pointer
from tcgen.lower.passes import PADDING, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import evaluate, run_nest
from tcgen.lower.writers.block import Block, filling, for_each_value
from tcgen.lower.writers.buckets import AHEAD
from tcgen.nest.nodes import Fiber
from tcgen.plan.nodes import Stage


def allocate_on_pattern(passes: Passes) -> None:
    """For a target that has only its pattern, from another tensor."""
    frame, tensor = passes.frame, passes.stage.target.tensor
    if tensor.pattern_owner:
        passes.emit(*passes.memory.allocation(frame.arrays(tensor).values, frame.count(tensor, len(tensor.shape) - 1)))


def refill_appended(passes: Passes) -> None:
    """Each part starts where the pattern has its first coordinate, and moves on by one with each entry."""
    nest, target = passes.nest, passes.stage.target
    values, depth = passes.frame.arrays(target.tensor).values, target.tensor.sparse_depth
    allocate_on_pattern(passes)
    passes.start_threads()

    def emit(scope: Scope, span: Span | None) -> None:
        first = passes.entries_before(target, _first_coordinate(scope, passes.stage, span)) if span else c.ZERO
        position = scope.declare(f"{passes.name}_p", first)

        def entry(inner: Scope, value: cn.Expr) -> None:
            inner.emit(cn.Assign(cn.Load(values, position), value), c.increment(position))

        def block(inner: Scope) -> None:
            assert nest.presence
            advance(inner, nest.presence)
            with inner.branch(evaluate(inner, nest.presence).total) as stored:
                Block(nest, values).write(stored, depth, position)
                stored.emit(c.increment(position))

        if nest.presence:
            run_nest(scope, nest.loops[:depth], block, span)
        else:
            for_each_value(scope, nest, 0, span, entry)

    passes.run("refill", emit)


def _first_coordinate(scope: Scope, stage: Stage, span: Span) -> cn.Expr:
    """Of the target's first level, for a part of the first loop."""
    if stage.follows_level(0):
        return span[0]
    start = replace(scope, bound=dict.fromkeys(stage.loops, c.ZERO) | {stage.loops[0]: span[0]})
    coordinate = c.highest([start.coordinate(stage.target.by_level[0]), c.ZERO])  # an empty part may lie outside
    return c.lowest([coordinate, scope.frame.level_size(stage.target.tensor, 0)])


def refill_gathered(passes: Passes) -> None:
    """Each fiber is added up in a dense row, which is then read off at the known coordinates.

    Where such a row would be too long, each value is added at its position, which is searched for.
    """
    nest, stage, frame, team = passes.nest, passes.stage, passes.frame, passes.team
    target, tensor, reducer = stage.target, stage.target.tensor, stage.reducer or "sum"
    last, dtype = len(tensor.shape) - 1, accumulator_type(reducer, tensor.dtype)
    size, identity = frame.level_size(tensor, last), identity_of(reducer, dtype)
    allocate_on_pattern(passes)
    passes.start_threads()
    has_rows = passes.declare("has_rows", c.support("affords", size, team.work), "bool")
    sums, stride = pointer(f"{passes.name}_sums", dtype), c.add(size, PADDING)
    length = c.select(has_rows, c.multiply(team.size, stride), c.add(frame.count(tensor, last), 1))
    length = passes.declare("length", length)
    is_zero = identity == c.number(0, dtype)
    passes.emit(*passes.memory.allocation(sums, length, zeroed=is_zero))
    if not is_zero:
        passes.emit(filling(sums, (c.ZERO, length), identity))

    def gather(scope: Scope, span: Span | None = None) -> None:
        advance(scope, target)
        reader = Reader.of(scope, Fiber(*target.path(last + 1)))
        first, end = (scope.declare(reader.variable(role), at) for role, at in zip(("p", "end"), reader.span(scope)))

        def version(is_dense: bool, inner: Scope) -> None:
            row = (
                inner.declare("row", c.address(sums, c.multiply(team.worker, stride)), sums.type) if is_dense else sums
            )

            def add(innermost: Scope, value: cn.Expr) -> None:
                coordinate = innermost.coordinate(target.by_level[last])
                slot = coordinate if is_dense else innermost.declare("slot", reader.seek(first, end, coordinate))
                innermost.emit(accumulation(reducer, dtype, cn.Load(row, slot), converted(value, tensor.dtype, dtype)))

            for_each_value(inner, nest, stage.depth_of(last), span, add)
            at = cn.Var("at")
            total = cn.Load(row, reader.coordinate_at(at) if is_dense else at)
            reading = cn.Assign(cn.Load(frame.arrays(tensor).values, at), converted(total, dtype, tensor.dtype))
            inner.emit(cn.For(at, first, end, (reading, cn.Assign(total, identity)) if is_dense else (reading,)))

        comments = "In a dense row.", "At the positions of the pattern."
        scope.either(has_rows, partial(version, True), partial(version, False), comments)

    passes.run("refill", lambda scope, span: run_nest(scope, nest.loops[: stage.depth_of(last)], gather, span))


def refill_buckets(passes: Passes) -> None:
    """Each fiber has a cursor. Only to give several parts cursors of their own are their entries counted."""
    nest, frame, target, part = passes.nest, passes.frame, passes.stage.target, passes.part
    tensor, last = target.tensor, len(target.subscripts) - 1
    values, positions = frame.arrays(tensor).values, frame.arrays(tensor).positions[last]
    fibers = frame.count(tensor, last - 1)
    cursors, stride = cn.Var(f"{passes.name}_cursors", f"{positions.element} *"), c.add(fibers, PADDING)
    allocate_on_pattern(passes)
    passes.start_threads(private=fibers)
    passes.emit(*passes.memory.allocation(cursors, c.product([passes.parts, stride], is_checked=True), zeroed=True))

    def cursor(owner: cn.Expr, fiber: cn.Expr) -> cn.Load:
        return cn.Load(cursors, c.add(c.multiply(owner, stride), fiber))

    def count(scope: Scope, span: Span | None) -> None:
        def one(inner: Scope, value: cn.Expr) -> None:
            inner.emit(c.increment(cursor(following, inner.position(target, range(last)))))

        following = c.add(part, 1)
        with scope.branch(c.less(following, passes.parts)) as inner:
            for_each_value(inner, nest, 0, span, one)

    def deal(scope: Scope, value: cn.Expr) -> None:
        own = cursor(part, scope.position(target, range(last)))
        slot = scope.declare("slot", cn.Cast("int64_t", own))
        scope.emit(c.increment(own), cn.Assign(cn.Load(values, slot), value))
        if not frame.plan.portable:
            scope.emit(cn.Prefetch(cn.Load(values, c.add(slot, AHEAD))))

    passes.run("count", count)
    fiber, later = cn.Var("fiber"), cn.Var("later")
    starting = (
        cn.Assign(cursor(c.ZERO, fiber), cn.Load(positions, fiber)),
        cn.For(later, c.ONE, passes.parts, (c.increment(cursor(later, fiber), cursor(c.subtract(later, 1), fiber)),)),
    )
    passes.emit(cn.For(fiber, c.ZERO, fibers, starting))
    passes.run("refill", lambda scope, span: for_each_value(scope, nest, 0, span, deal))
