"""Targets with one sparse level, the last, whose fibers are filled side by side: a counting sort, as in a transpose."""

from dataclasses import replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.frame import product
from tcgen.lower.passes import MOST_PARTS, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.writers.append import coordinate_checks, narrowed, overflow_check
from tcgen.lower.writers.block import for_each_value


def write_buckets(passes: Passes) -> None:
    stage, frame, tensor, part = passes.stage, passes.frame, passes.stage.target.tensor, passes.part
    arrays, last = frame.arrays(tensor), len(tensor.shape) - 1
    positions, coordinates, fibers = arrays.positions[last], arrays.coordinates[last], frame.count(tensor, last - 1)
    # Unsigned, so that a count which is too large for the positions wraps, and is then refused.
    cursors = cn.Var(f"{passes.name}_cursors", "u" + positions.type.removeprefix("u"))
    totals = cn.Var(f"{passes.name}_totals", "int64_t *")
    passes.emit(*coordinate_checks(frame, tensor))
    passes.emit(*frame.allocation(positions, c.add(frame.count(tensor, last - 1, is_checked=True), 1), zeroed=True))
    passes.in_parallel("each counts its own entries of every fiber", private=fibers)
    passes.emit(*frame.allocation(cursors, product([passes.parts, fibers], is_checked=True), zeroed=True))

    def cursor(scope: Scope) -> cn.Load:
        return cn.Load(cursors, scope.position(stage.target, range(last), part))

    def count(scope: Scope, span: Span | None) -> None:
        def one(inner: Scope, value: cn.Expr) -> None:
            inner.emit(*(cn.Assign(counter, c.add(counter, 1)) for counter in (cursor(inner), total)))

        total = scope.declare("total", c.ZERO)
        for_each_value(scope, stage, 0, span, one)
        scope.emit(cn.Assign(cn.Load(totals, part), total))

    def deal(scope: Scope, value: cn.Expr) -> None:
        if (ahead := scope.lookahead) and ahead.index == stage.loops[-1] != stage.target.by_level[last].bare:
            later = cn.Cast("int64_t", cursor(replace(scope, bound={**scope.bound, ahead.index: ahead.coordinate})))
            scope.emit(*(cn.Prefetch(cn.Load(array, later)) for array in (coordinates, arrays.values)))
        slot, coordinate = (
            scope.declare("slot", cn.Cast("int64_t", cursor(scope))),
            scope.coordinate(stage.target.by_level[last]),
        )
        scope.emit(cn.Assign(cursor(scope), c.add(cursor(scope), 1)))
        scope.emit(cn.Assign(cn.Load(coordinates, slot), narrowed(coordinate, coordinates)))
        scope.emit(cn.Assign(cn.Load(arrays.values, slot), value))

    passes.emit(cn.Declare(totals, length=MOST_PARTS))
    passes.run("count", count)
    entries = cn.Var(f"{passes.name}_count")
    passes.emit(cn.Declare(entries, c.support("scan", totals, passes.parts)))
    passes.emit(*overflow_check(frame, entries, tensor.format.positions, "POSITIONS"))
    passes.emit(*_scan(passes, cursors, positions, fibers))
    passes.emit(*frame.allocation(coordinates, entries), *frame.allocation(arrays.values, entries))
    passes.run("fill", lambda scope, span: for_each_value(scope, stage, 0, span, deal))


def _scan(passes: Passes, cursors: cn.Var, positions: cn.Var, fibers: cn.Expr) -> list[cn.Statement]:
    """Turns each part's count for each fiber into the position where it starts to write."""
    fiber, start, count = cn.Var("fiber"), cn.Var("start"), cn.Var("count")
    cursor = cn.Load(cursors, c.add(c.multiply(passes.part, fibers), fiber))
    step = (
        cn.Declare(count, cn.Cast("int64_t", cursor)),
        cn.Assign(cursor, narrowed(start, cursors)),
        cn.Assign(start, c.add(start, count)),
    )
    ending = cn.Assign(cn.Load(positions, c.add(fiber, 1)), narrowed(start, positions))
    return [
        cn.Declare(start, c.ZERO),
        cn.For(fiber, c.ZERO, fibers, (cn.For(passes.part, c.ZERO, passes.parts, step), ending)),
    ]
