"""Vector code for reductions along a fiber. What a coordinate leads to is gathered lane by lane.

Where fibers differ in length, a loop over the last few entries ends in a mispredicted branch. Where it can, one
more step takes its place: it runs on into the following fibers, and masks off the lanes that it should not have had.
"""

from dataclasses import dataclass, replace

from tcgen.c import build
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Block,
    Break,
    Call,
    Cast,
    Comment,
    Declare,
    Expr,
    For,
    If,
    Load,
    Prefetch,
    Shape,
    Statement,
    Var,
)
from tcgen.c.replicate import Body
from tcgen.c.totals import Totals
from tcgen.c.vectors import UnfitError, Vector, Widening

STEP = 8  # entries
PARTS = 2  # vectors for each accumulator


def gathered(loop: For) -> list[Statement] | None:
    """None if the loop is unfit."""
    try:
        return _gathered(loop)
    except UnfitError:
        return None


def _gathered(loop: For) -> list[Statement]:
    body, position = Body.of(replace(loop, body=_with_coordinates_inlined(loop.body))), loop.variable
    elements = {total.type for total in body.accumulators}
    if len(elements) != 1 or not all(map(_may_run_in_vain, body.statements)):
        raise UnfitError
    # Filling a wider vector takes more shuffles than its arithmetic saves.
    vector = Vector.falling(elements.pop())[-1]
    totals, offsets = Totals.begun(body, vector, PARTS), range(0, STEP, vector.lane_count)

    def step(left: Expr | None = None) -> Block:
        starts = [build.add(position, offset) for offset in offsets]
        return _Gathering(body, vector, left).iterations(starts, totals.parts * len(starts))

    def fits(limit: Expr) -> Expr:
        return Binary("<=", build.add(position, STEP), limit)

    steps: list[Statement] = [
        Comment(f"Along {position.name}, {STEP} entries at a time, gathered into {vector.described(len(offsets))}."),
        For(position, None, loop.stop, step(), vector.lanes(len(offsets))),
    ]
    limits = [loop.stop]
    if loop.readable_end:
        left, readable_end = Var("left"), loop.readable_end()
        last = (Declare(left, build.subtract(loop.stop, position)), *step(left), Assign(position, loop.stop))
        comment = Comment(f"The tail of {position.name}: one more step, with the lanes beyond the fiber masked off.")
        steps, limits = [*steps, comment, If(fits(readable_end), last)], [readable_end, *limits]
    ending = If(Binary(">=", position, loop.stop), (Break(),))
    single = (ending, *(s for s in loop.body if not isinstance(s, Prefetch)), build.increment(position))
    return [
        Declare(position, loop.start),
        If(build.any_of(map(fits, limits)), (*totals.declarations, *steps, *totals.ended())),
        Comment(f"The tail of {position.name}: single entries."),
        For(Var("single"), build.ZERO, build.integer(STEP - 1), single, shape=Shape.SHORT),
    ]


def _with_coordinates_inlined(block: Block) -> Block:
    match block:
        case (Declare(Var(_, "int64_t") as variable, Expr() as value), *rest):
            inlined = (build.substituted(statement, {variable: Cast(variable.type, value)}) for statement in rest)
            return _with_coordinates_inlined(tuple(inlined))
    return block


def _may_run_in_vain(statement: Statement) -> bool:
    """Whether it changes only variables that masking protects, and calls nothing dear."""
    is_private = isinstance(statement, Declare | Prefetch) or (
        isinstance(statement, Accumulate) and isinstance(statement.target, Var)
    )
    return is_private and all(node.on_vectors for node in statement.walk() if isinstance(node, Call))


@dataclass(frozen=True)
class _Gathering(Widening):
    left: Expr | None  # how many of the entries count, if not all

    def statement(self, statement: Statement, n: int, copies: int) -> Statement | None:
        if isinstance(statement, Prefetch):
            return None if n else statement
        wide = super().statement(statement, n, copies)
        if isinstance(wide, Accumulate) and self.left:
            first = build.integer(n * self.vector.lane_count)
            return replace(wide, value=self.vector.function("masked", wide.value, wide.identity, first, self.left))
        return wide

    def widened(self, expr: Expr) -> Expr:
        position = self.body.variable
        match expr:
            case Load(_, index) if self.steps_by_one(index):
                pass
            case Load(Var() as array) if array.element != self.vector.element:
                pass
            case Load() | Cast(self.vector.element) if self.body.varying & expr.variables == {position}:
                lanes = (build.add(position, lane) for lane in range(self.vector.lane_count))
                return self.vector.function("of", *(build.substituted(expr, {position: lane}) for lane in lanes))
        return super().widened(expr)
