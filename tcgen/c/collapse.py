"""Joins two dense loops that step through whole arrays into one, so that short rows still fill vectors."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.nodes import Accumulate, Assign, Declare, For, Node, Shape, Statement, Var


def collapsed(outer: For) -> For | None:
    """The one loop, if the two variables are used only together, as `outer * size + inner`."""
    match outer.body:
        case (For() as inner,):
            body: tuple[Statement, ...] = inner.body
        case (Declare(part, start), For() as inner, Accumulate(Var() as total, value) as joining) if value is part:
            steps = [step for step in inner.body if isinstance(step, Accumulate) and step.target is part]
            is_alike = len(steps) == 1 and steps[0].join(total, part) == joining.join(total, part)
            if not is_alike or start != joining.identity:
                return None
            body = tuple(build.substituted(statement, {part: total}) for statement in inner.body)
        case _:
            return None
    is_plain = all(isinstance(statement, Declare | Assign | Accumulate) for statement in body)
    if inner.shape is not Shape.DENSE or inner.start != build.ZERO or not outer.start or not is_plain:
        return None
    both, at = build.add(build.multiply(outer.variable, inner.stop), inner.variable), Var("at")

    def joined(node: Node) -> Node:
        return at if node == both else node.rebuilt(joined)

    start, stop = (build.multiply(end, inner.stop) for end in (outer.start, outer.stop))
    loop = replace(outer, variable=at, start=start, stop=stop, body=tuple(s.rebuilt(joined) for s in body))
    return loop if loop.variables.isdisjoint([outer.variable, inner.variable]) else None
