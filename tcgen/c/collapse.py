"""Joins two loops that step through whole arrays into one, so that short rows fill vectors and need no branch each."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.nodes import Accumulate, Assign, Declare, For, Node, Prefetch, Shape, Var


def collapsed(outer: For) -> For | None:
    """The one loop, if each run of the inner one goes on where the last ended, and nothing else needs the outer one."""
    inner = _only_loop(outer)
    if not inner or not inner.start or not outer.start:
        return None
    if not all(isinstance(statement, Declare | Assign | Accumulate | Prefetch) for statement in inner.body):
        return None
    if inner.shape is not Shape.SPARSE and inner.start == build.ZERO and outer.variable not in inner.stop.variables:
        inner = _over_positions(inner, outer.variable)
    start = inner.start or build.ZERO
    is_seamless = build.substituted(start, {outer.variable: build.add(outer.variable, 1)}) == inner.stop
    first, end = (build.substituted(start, {outer.variable: bound}) for bound in (outer.start, outer.stop))
    if not is_seamless or any(outer.variable in statement.variables for statement in inner.body):
        return None
    return replace(inner, start=first, stop=end)


def _only_loop(outer: For) -> For | None:
    """The loop that does all the work of the body, adding straight to the outer total if there is one."""
    match tuple(statement for statement in outer.body if not isinstance(statement, Prefetch)):
        case (For() as inner,):
            return collapsed(inner) or inner
        case (Declare(end, value), For() as inner) if inner.stop is end and value:
            return _only_loop(replace(outer, body=(build.substituted(inner, {end: value}),)))
        case (Declare(part, start), *rest, Accumulate(Var() as total, value) as joining) if value is part:
            inner_loop = _only_loop(replace(outer, body=tuple(rest)))
            steps = [s for s in inner_loop.body if part in s.variables] if inner_loop else []
            if inner_loop and len(steps) == 1 and isinstance(steps[0], Accumulate) and start == joining.identity:
                is_alike = steps[0].target is part and steps[0].join(total, part) == joining.join(total, part)
                return build.substituted(inner_loop, {part: total}) if is_alike else None
    return None


def _over_positions(loop: For, row: Var) -> For:
    """A dense loop, counting `row * size + column` if it uses its variable in no other way."""
    at, start = Var(f"{row.name}_{loop.variable.name}"), build.multiply(row, loop.stop)
    both = build.add(start, loop.variable)

    def joined(node: Node) -> Node:
        return at if node == both else node.rebuilt(joined)

    body = tuple(statement.rebuilt(joined) for statement in loop.body)
    if any(loop.variable in statement.variables for statement in body):
        return loop
    return replace(loop, variable=at, start=start, stop=build.multiply(build.add(row, 1), loop.stop), body=body)
