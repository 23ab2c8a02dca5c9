"""Runs the loops of a stage on several threads. The outermost loop is cut into parts of about equal work.

The parts depend only on the data and on the number of threads, and what they compute is joined in their order.
So the same call always gives the same bits, whichever thread takes which part.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import advance, on_index_array
from tcgen.lower.frame import Frame
from tcgen.lower.functions import Functions
from tcgen.lower.memory import Memory
from tcgen.lower.scope import Scope, Span, Team
from tcgen.nest.nodes import Nest
from tcgen.notation.nodes import Access
from tcgen.plan.nodes import Count, Monomial, Stage

MOST_PARTS = cn.Const("TCGEN_MOST_PARTS", cn.Helper("parts"))
STOPPED = cn.Const("TCGEN_STOPPED", cn.Helper("stop"))
PADDING = 16  # elements between the private arrays of two threads, which must not share a cache line


@dataclass
class Passes:
    """Emits the passes of one stage into `block`, a block of the kernel's own function."""

    frame: Frame
    memory: Memory
    functions: Functions
    nest: Nest
    block: list[cn.Statement] = field(default_factory=list)
    part: cn.Var = field(default_factory=lambda: cn.Var("part", "int"))
    parts: cn.Expr = c.ONE

    def __post_init__(self) -> None:
        self.team = Team(self.frame, self.memory, self.block, self.stage.target)
        terms = [self._monomial(term) for term in self.stage.work] or [c.ONE]
        self.emit(cn.Declare(self.team.work, reduce(lambda a, b: cn.Binary("+", a, b), terms)))

    @property
    def stage(self) -> Stage:
        return self.nest.stage

    @property
    def name(self) -> str:
        return self.frame.name_of(self.stage.target.tensor)

    def emit(self, *statements: cn.Statement) -> None:
        self.block += statements

    def declare(self, name: str, value: cn.Expr, type_name: str = "int64_t") -> cn.Var:
        return Scope(self.team, self.block).declare(name, value, type_name)

    def start_threads(self, private: cn.Expr | None = None) -> None:
        """From here on, passes use the threads of the nest. Parts that each need `private` elements are few."""
        if not self.nest.threads:
            return
        team = c.support("team", self.frame.threads, self.team.work)
        size = self.declare("team", c.support("copies", team, self.team.work, private) if private else team, "int")
        self.parts = (
            size
            if private or self.stage.cut
            else self.declare("parts", c.support("pieces", size, self.team.work), "int")
        )
        self.team.size = size

    def run(
        self, verb: str, emit: Callable[[Scope, Span | None], None], arguments: Mapping[cn.Var, cn.Expr] | None = None
    ) -> None:
        """One pass through the stage's loops. `emit` gets the span of the outermost loop, if that is cut.

        `arguments` has the values of variables that only this pass knows.
        """
        scope = Scope(self.team)
        span = None
        if threads := self.nest.threads:
            bounds = (c.substituted(self._split, {self.part: at}) for at in (self.part, c.add(self.part, 1)))
            first, end = (
                scope.declare(f"{threads.index.name}_{role}", at) for role, at in zip(("begin", "end"), bounds)
            )
            if self.stage.cut:
                self.team.cut = {threads.index: (first, end)}
            else:
                span = first, end
        scope.schedule(self.nest.reductions)
        advance(scope, self.stage.value)
        emit(scope, span)
        self.launch(c.substituted(self.functions.outlined(f"{verb}_{self.name}", scope.block), arguments or {}))

    def launch(self, call: cn.Call) -> None:
        call = c.substituted(call, self.team.copies)
        alone = c.substituted(call, {self.part: c.ZERO, self.team.worker: c.ZERO})
        if self.parts == c.ONE:
            self.emit(cn.Evaluate(alone))
        else:
            shared = c.substituted(call, {self.team.worker: c.support("worker")})
            self.emit(cn.Parallel(shared, alone, self.team.size, self.parts, self.part))
        if self.frame.stop in call.variables:
            self.emit(self.memory.failure(cn.Load(self.frame.stop, c.ZERO), STOPPED))

    def even_span(self, scope: Scope, count: cn.Expr) -> Span:
        """This part's share of `count` things."""
        first, end = (c.support("share", count, at, self.parts) for at in (self.part, c.add(self.part, 1)))
        return scope.declare("begin", first), scope.declare("end", end)

    @cached_property
    def _split(self) -> cn.Expr:
        """The first coordinate of `part`: where the entries so far reach its share of them all."""
        assert self.nest.threads
        index, guides = self.nest.threads.index, self.nest.threads.guides
        size = self.frame.size(index.dimension)
        if not guides:
            return c.support("share", size, self.part, self.parts)
        # An empty row costs about as much as an entry.
        has_rows = any(guide.tensor.levels[0].is_full for guide in guides)

        def weight(coordinate: cn.Expr) -> cn.Expr:
            return reduce(
                c.add, (self.entries_before(g, coordinate) for g in guides), coordinate if has_rows else c.ZERO
            )

        low, high, middle, goal = map(cn.Var, ("low", "high", "middle", "goal"))
        halving = (
            cn.Declare(middle, c.add(low, cn.Binary("/", c.subtract(high, low), c.integer(2)))),
            cn.If(c.less(weight(middle), goal), (cn.Assign(low, c.add(middle, 1)),), (cn.Assign(high, middle),)),
        )
        body = [
            cn.If(c.equal(self.part, c.ZERO), (cn.Return(c.ZERO),)),
            cn.If(c.equal(self.part, self.parts), (cn.Return(size),)),
            cn.Declare(goal, c.support("share", weight(size), self.part, self.parts)),
            cn.Declare(low, c.ZERO),
            cn.Declare(high, size),
            cn.While(c.less(low, high), halving),
            cn.Return(low),
        ]
        comment = f"The first {index.name} of a part. Parts hold about equally many entries."
        return self.functions.outlined(f"split_{index.name}", body, "int64_t", comment)

    def entries_before(self, access: Access, coordinate: cn.Expr) -> cn.Expr:
        tensor, arrays = access.tensor, self.frame.arrays(access.tensor)
        position = coordinate
        if not tensor.levels[0].is_full:
            position = on_index_array("seek", arrays.coordinates[0], c.ZERO, self.frame.count(tensor, 0), coordinate)
        for n, level in list(enumerate(tensor.levels))[1 : tensor.sparse_depth]:
            position = level.kind.first_child(self.frame.view(tensor, n), position)
        return position

    def _monomial(self, term: Monomial) -> cn.Expr:
        def factors(sign: int) -> list[cn.Expr]:
            values = (
                (self.frame.count(*q) if isinstance(q, Count) else self.frame.size(q), power) for q, power in term
            )
            return [cn.Cast("double", value) for value, power in values for _ in range(sign * power)]

        # One more in each denominator, which may be zero.
        return reduce(lambda a, b: cn.Binary("/", a, c.add(b, 1)), factors(-1), c.product(factors(1)))
