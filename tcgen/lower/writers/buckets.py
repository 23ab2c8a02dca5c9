"""Targets with one sparse level, the last, whose fibers are filled side by side: a counting sort, as in a transpose.

Where the entries jump about among many fibers, neighbouring fibers share a bucket, which is sorted afterwards.
"""

from dataclasses import dataclass, replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.forms import Collapse
from tcgen.c.names import identifier
from tcgen.lower.fibers import spread
from tcgen.lower.frame import Arrays
from tcgen.lower.passes import MOST_PARTS, PADDING, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.writers.block import for_each_value
from tcgen.lower.writers.overflow import position_check
from tcgen.nest.nodes import Nest

AHEAD = 12  # entries, at which to ask for the memory that a bucket will fill next
CACHED = 400_000  # entries, for which asking costs more than it saves


def write_buckets(passes: Passes) -> None:
    frame, tensor = passes.frame, passes.stage.target.tensor
    arrays, last = frame.arrays(tensor), len(tensor.shape) - 1
    positions, fibers = arrays.positions[last], frame.count(tensor, last - 1)
    passes.emit(
        *passes.memory.allocation(positions, c.add(frame.count(tensor, last - 1, is_checked=True), 1), zeroed=True)
    )
    shift = _shift(passes, fibers)
    count = passes.declare(
        "buckets", c.shifted(c.add(fibers, c.subtract(c.shifted(c.ONE, "<<", shift), 1)), ">>", shift)
    )
    # Unsigned, so that a count which is too large for the positions wraps, and is then refused.
    cursors = cn.Var(f"{passes.name}_cursors", "u" + positions.type.removeprefix("u"))
    buckets = _Buckets(passes, arrays, last, shift, count, cursors)
    passes.start_threads(private=count)
    passes.emit(
        *passes.memory.allocation(cursors, c.product([passes.parts, buckets.stride], is_checked=True), zeroed=True)
    )
    entries = buckets.counted()
    buckets.scan(fibers)
    buckets.fill(entries, fibers)


def _collapsed(nest: Nest) -> Nest:
    """To count its entries, a transpose need not know where each of the operand's fibers ends."""
    outer, *inner = nest.loops
    return replace(nest, loops=(replace(outer, form=outer.form or Collapse(), is_ordered=False), *inner))


def _shift(passes: Passes, fibers: cn.Expr) -> cn.Expr:
    if not (sampled := passes.nest.sampled):
        return c.ZERO
    choice = c.support("shift", fibers, spread(passes.frame, sampled.tensor, sampled.level), passes.team.work)
    return passes.declare("shift", choice, "int")


@dataclass(frozen=True)
class _Buckets:
    passes: Passes
    arrays: Arrays
    level: int
    shift: cn.Expr  # a bucket has 2 ** shift fibers
    count: cn.Expr
    cursors: cn.Var  # for each part and bucket, first its number of entries, and then where the next one goes

    @property
    def stride(self) -> cn.Expr:
        return c.add(self.count, PADDING)

    def fiber(self, scope: Scope) -> cn.Expr:
        return scope.position(self.passes.stage.target, range(self.level))

    def cursor(self, bucket: cn.Expr) -> cn.Load:
        return cn.Load(self.cursors, c.add(c.multiply(self.passes.part, self.stride), bucket))

    def counted(self) -> cn.Var:
        """The counting pass, and the number of entries."""
        passes, totals = self.passes, cn.Var(f"{self.passes.name}_totals", "int64_t *")

        def count(scope: Scope, span: Span | None) -> None:
            def one(inner: Scope, value: cn.Expr) -> None:
                cursor = self.cursor(c.shifted(self.fiber(inner), ">>", self.shift))
                inner.emit(c.increment(cursor), c.increment(total))

            total = scope.declare("total", c.ZERO)
            for_each_value(scope, _collapsed(passes.nest), 0, span, one)
            scope.emit(cn.Assign(cn.Load(totals, passes.part), total))

        passes.emit(cn.Declare(totals, length=MOST_PARTS))
        passes.run("count", count)
        entries = passes.declare(f"{passes.name}_count", c.support("scan", totals, passes.parts))
        passes.emit(*position_check(passes.memory, passes.stage.target.tensor, entries))
        return entries

    def scan(self, fibers: cn.Expr) -> None:
        """Turns each part's count for each bucket into the position where it starts to write."""
        passes, positions = self.passes, self.arrays.positions[self.level]
        bucket, count, start = cn.Var("bucket"), cn.Var("count"), passes.declare("start", c.ZERO)
        step = (
            cn.Declare(count, cn.Cast("int64_t", self.cursor(bucket))),
            cn.Assign(self.cursor(bucket), c.as_element(start, self.cursors)),
            c.increment(start, count),
        )
        end = c.lowest([c.shifted(c.add(bucket, 1), "<<", self.shift), fibers])
        ending = cn.Assign(cn.Load(positions, end), c.as_element(start, positions))
        passes.emit(cn.For(bucket, c.ZERO, self.count, (cn.For(passes.part, c.ZERO, passes.parts, step), ending)))

    def fill(self, entries: cn.Var, fibers: cn.Expr) -> None:
        passes, stage = self.passes, self.passes.stage
        coordinates, values = self.arrays.coordinates[self.level], self.arrays.values
        low = cn.Var(f"{passes.name}_fibers", "uint16_t *")
        is_large = passes.declare("is_large", c.any_of([self.shift, c.less(c.integer(CACHED), entries)]), "bool")

        def deal(scope: Scope, value: cn.Expr) -> None:
            cursor = self.cursor(c.shifted(self.fiber(scope), ">>", self.shift))
            slot = scope.declare("slot", cn.Cast("int64_t", cursor))
            coordinate = c.as_element(scope.coordinate(stage.target.by_level[self.level]), coordinates)
            scope.emit(c.increment(cursor), cn.Assign(cn.Load(coordinates, slot), coordinate))
            scope.emit(cn.Assign(cn.Load(values, slot), value))
            if self.shift != c.ZERO:
                requests = [cn.Prefetch(cn.Load(array, c.add(slot, AHEAD))) for array in (coordinates, values, low)]
                noting = cn.Assign(cn.Load(low, slot), c.as_element(self.fiber(scope), low))
                scope.emit(cn.If(is_large, (*requests[:2], cn.If(self.shift, (noting, requests[2])))))

        passes.emit(*passes.memory.allocation(coordinates, entries), *passes.memory.allocation(values, entries))
        if self.shift != c.ZERO:
            passes.emit(cn.If(self.shift, tuple(passes.memory.allocation(low, entries))))
        passes.run("fill", lambda scope, span: for_each_value(scope, passes.nest, 0, span, deal))
        if self.shift != c.ZERO:
            passes.emit(passes.memory.failure(c.all_of([self.shift, c.negation(self._unpacking(low, fibers))])))

    def _unpacking(self, low: cn.Var, fibers: cn.Expr) -> cn.Call:
        arrays = self.arrays.positions[self.level], self.arrays.coordinates[self.level], self.arrays.values
        types = dict(zip(("position", "coordinate", "value"), (array.element for array in arrays)))
        name = identifier(" ".join(["tcgen_unpack", *(element.removesuffix("_t") for element in types.values())]))
        helper = cn.Helper("unpack", (("name", name), *types.items()), (cn.Helper("allocate"),))
        return cn.Call(name, (*arrays, low, fibers, self.shift, self.passes.team.size), helper)
