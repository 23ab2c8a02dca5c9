"""Vector code for reductions along a fiber. What a coordinate leads to is gathered lane by lane.

Where fibers differ in length, a loop over the last few entries ends in a mispredicted branch. Where it can, one
more step takes its place: it runs on into the following fibers, and masks off the lanes that it should not have had.
"""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.lanes import address_of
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
    While,
    declared_in,
)
from tcgen.c.replicate import Body
from tcgen.c.target import GATHERS
from tcgen.c.totals import Totals
from tcgen.c.types import kind_of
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
    body = body_of(loop)
    if not body.accumulators or not all(_may_run_in_vain(statement, body) for statement in body.statements):
        raise UnfitError
    in_pairs = _in_narrow_vectors(loop, body)
    if not (loop.readable_end and (by_instruction := _by_instruction(loop, body))):
        return in_pairs
    return [If(build.all_of([GATHERS, loop.readable_end()]), by_instruction, tuple(in_pairs))]


def _by_instruction(loop: For, body: Body) -> Block | None:
    """For fibers of uneven lengths, a short one of which then takes one step. None unless all it gathers is plain."""
    (wide, *narrower), position, left = Vector.falling(widest_type(body)), loop.variable, Var("left")
    totals, widening = Totals.begun(body, wide, 1), _GatheringAtOnce(body, wide, left=left)
    try:
        step = widening.iterations([position], totals.parts)
    except UnfitError:
        return None
    step = (Declare(left, build.subtract(loop.stop, position)), *step, build.increment(position, wide.lanes()))
    result = [
        Comment(f"Along {position.name}, a vector at a time, with the lanes beyond the fiber masked off."),
        *totals.declarations,
        Declare(position, loop.start),
        While(build.less(position, loop.stop), step),
    ]
    for vector in narrower:
        totals = totals.narrowed(vector)
        result += totals.declarations
    return (*result, *totals.ended())


class _GatheringAtOnce(Widening):
    def statements(self, statement: Statement, n: int, copies: int) -> list[Statement]:
        return [statement] if isinstance(statement, Prefetch) else super().statements(statement, n, copies)

    def _by_lanes(self, expr: Expr, vector: Vector) -> Expr:
        match expr, self._counted(vector):
            case Load(Var() as values, Cast(_, Load(Var() as crd, at) as first)), Expr() as mask if not self.guards:
                is_plain = crd.element == "int32_t" and self.steps_by_one(at) and vector == self.vector
                if is_plain and kind_of(vector.element) == "f":
                    return vector.function("gathered", mask, values, address_of(first))
        raise UnfitError


def _in_narrow_vectors(loop: For, body: Body) -> list[Statement]:
    position = loop.variable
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
