"""Vector code for a loop over one stretch of a merge. All its vectors run, under masks, so none branches."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.nodes import Assign, Cast, Declare, For, Load, Node, Shape, Statement, Var, declared_in, statements_of
from tcgen.c.types import type_of
from tcgen.c.vectors import KEYS, UnfitError, Vector
from tcgen.c.widening import Widening, body_of, widest_type


def in_stretch(loop: For) -> list[Statement] | None:
    """None unless the body appends one entry: it stores at a counter, and then moves that on."""
    match loop.body:
        case (*rest, Assign(Var() as counter, moved)) if moved == build.add(counter, 1):
            if counter in declared_in(loop.body) or not all(_only_stores(s, counter) for s in statements_of(rest)):
                return None
            at = build.add(counter, loop.variable)
            try:
                vectors = _vectors(replace(loop, body=tuple(build.substituted(s, {counter: at}) for s in rest)))
            except UnfitError:
                return None
            return [vectors, build.increment(counter, loop.stop)]
    return None


def _only_stores(statement: Statement, counter: Var) -> bool:
    match statement:
        case Assign(Load(_, at)):
            return at is counter
    return isinstance(statement, Declare)


def _vectors(loop: For) -> For:
    body = body_of(loop)
    body = replace(body, statements=tuple(statement.rebuilt(_narrowly) for statement in body.statements))
    vector, left = Vector(widest_type(body), "vector"), Var("left")
    widening = Widening(body, vector, gathers=True, inlines=True, left=left, reads_on=True)
    steps = Declare(left, build.subtract(loop.stop, loop.variable)), *widening.iterations([loop.variable])
    return For(loop.variable, build.ZERO, KEYS.lanes(), steps, vector.lanes(), Shape.SHORT)


def _narrowly(node: Node) -> Node:
    """A coordinate that is only copied need not be widened on its way."""
    match node:
        case Cast(narrow, Cast(_, Load() as element)) if type_of(element) == narrow:
            return element
    return node.rebuilt(_narrowly)
