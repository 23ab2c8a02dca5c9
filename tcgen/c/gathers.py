"""Vector code for reductions along a fiber. What a coordinate leads to is gathered lane by lane.

Where fibers differ in length, a loop over the last few entries ends in a mispredicted branch. Where it can, one
more step takes its place: it runs on into the following fibers, and masks off the lanes that it should not have had.
"""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Block,
    Break,
    Call,
    Comment,
    Declare,
    Expr,
    For,
    If,
    Prefetch,
    Shape,
    Statement,
    Var,
    declared_in,
)
from tcgen.c.replicate import Body
from tcgen.c.totals import Totals
from tcgen.c.vectors import UnfitError, Vector
from tcgen.c.widening import Widening, body_of, widest_type

STEP = 8  # entries
PARTS = 2  # vectors for each accumulator


def gathered(loop: For) -> list[Statement] | None:
    """None if the loop is unfit."""
    try:
        return _gathered(loop)
    except UnfitError:
        return None


def _gathered(loop: For) -> list[Statement]:
    flags = tuple(statement for statement in loop.body if _is_flag(statement, loop))
    if flags and loop.start:  # that an entry was met
        rest = tuple(statement for statement in loop.body if statement not in flags)
        return [If(build.less(loop.start, loop.stop), flags), *_gathered(replace(loop, body=rest))]
    body, position = body_of(loop), loop.variable
    if not body.accumulators or not all(_may_run_in_vain(statement, body) for statement in body.statements):
        raise UnfitError
    # Filling a wider vector takes more shuffles than its arithmetic saves.
    vector = Vector.falling(widest_type(body))[-1]
    parts = 2 * PARTS if vector.lane_count == 1 else PARTS  # a complex product is added in two steps
    totals, offsets = Totals.begun(body, vector, parts), range(0, STEP, vector.lane_count)

    def step(left: Var | None = None) -> Block:
        starts = [build.add(position, offset) for offset in offsets]
        return Widening(body, vector, gathers=True, left=left, reads_on=True).iterations(
            starts, totals.parts * len(starts)
        )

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
        *_of_streams(loop),
        For(Var("single"), build.ZERO, build.integer(STEP - 1), single, shape=Shape.SHORT),
    ]


def _of_streams(loop: For) -> list[Statement]:
    """The requests for the entries themselves, without which fibers that are all tail would wait on memory."""
    local = declared_in(loop.body)
    return [s for s in loop.body if isinstance(s, Prefetch) and s.variables.isdisjoint(local)]


def _is_flag(statement: Statement, loop: For) -> bool:
    match statement:
        case Assign(Var() as flag, build.TRUE):
            return flag not in declared_in(loop.body)
    return False


def _may_run_in_vain(statement: Statement, body: Body) -> bool:
    """Whether it changes only variables that masking protects, and calls nothing dear."""
    is_private = isinstance(statement, Declare | Prefetch) or (
        isinstance(statement, Accumulate) and isinstance(statement.target, Var)
    )
    calls = (node for node in statement.walk() if isinstance(node, Call) and node.variables & body.varying)
    return is_private and all(call.operation and not call.operation.is_dear for call in calls)
