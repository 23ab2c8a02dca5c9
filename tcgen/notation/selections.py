"""`topk` looks along a whole index at once, so each becomes an assignment of its own, to a `Selection`."""

from dataclasses import replace

from tcgen.errors import NotationError
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Coordinate,
    Expr,
    Index,
    Program,
    Recurrence,
    Selection,
    Subscript,
    Symbol,
    bare_access,
    outermost,
    substituted,
    transformed,
)


def with_selections_apart(program: Program) -> Program:
    assignments: list[Assignment] = []
    for assignment in program.assignments:
        assignments += _apart(assignment, len(assignments))
    return replace(program, assignments=tuple(assignments))


def _apart(assignment: Assignment, serial: int) -> list[Assignment]:
    """Its selections, inner ones first, and then itself."""
    target, found = assignment.target, list[Assignment]()
    places = {index: n for n, form in enumerate(target.subscripts) for index in form.indices}

    def change(node: Expr) -> Expr:
        match node:
            case Call("topk", (Coordinate(form), count, body)):
                if isinstance(assignment.value, Recurrence) and any(a.tensor is target.tensor for a in node.accesses):
                    raise NotationError(f"topk cannot select from {target.tensor.written_name} in its own recurrence")
                others = sorted(body.free - {form.bare}, key=lambda index: (places.get(index, len(places)), index))
                return selected((*others, *form.indices), count, body)
        return node

    def selected(indices: tuple[Index, ...], count: Expr, body: Expr) -> Access:
        tensor = Symbol(f"top#{serial + len(found)}", tuple(index.dimension for index in indices))
        own = tuple(map(Subscript.of, outermost(indices)))
        found.append(Assignment(Selection(tensor, own, count), substituted(body, dict(zip(indices, own)))))
        return bare_access(tensor, indices)

    rest = Assignment(target.rebuilt(lambda part: transformed(part, change)), transformed(assignment.value, change))
    return [*found, rest]
