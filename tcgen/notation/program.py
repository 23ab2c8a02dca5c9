"""Statements to a Program: which tensor each name means, and which sizes must agree."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from tcgen.errors import ArgumentError, NotationError, quoted
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Bound,
    Call,
    Coordinate,
    Dimension,
    Expr,
    Index,
    Program,
    Recurrence,
    Reduce,
    Scatter,
    Size,
    Subscript,
    Symbol,
    bare_access,
    substituted,
    transformed,
    with_symbols,
)
from tcgen.notation.operators import REDUCERS
from tcgen.notation.parser import Statement, parse, pointed
from tcgen.notation.printer import show
from tcgen.notation.recurrences import recurrence_of, versioned
from tcgen.notation.selections import with_selections_apart
from tcgen.notation.sizes import mode_name
from tcgen.notation.sums import other_reading, with_sums


def read_program(text: str, outputs: Sequence[str] | None = None) -> Program:
    """The untyped program that `text` stands for."""
    assignments: list[Assignment] = []
    operands: dict[str, Symbol] = {}
    latest: dict[str, Symbol] = {}
    updated: list[str] = []
    for statement in parse(text):
        value = _landing(statement, text) if statement.is_joined else _with_implicit_sums(statement, text)
        steps = [Assignment(statement.target, value)]
        if statement.update:
            steps = _accumulation(statement.target, statement.update, value)
            name = statement.target.tensor.name
            if latest.get(name) is operands.get(name):
                updated.append(name)
        for step in steps:
            name = step.target.tensor.name
            recurrence = statement.steps and recurrence_of(step.target, statement.steps, step.value, name in latest)
            for access in (*step.target.accesses[1:], *(recurrence or step.value).accesses):
                is_own = recurrence and not recurrence.start and access.tensor.name == name
                if access.tensor.name not in latest and not is_own:
                    latest[access.tensor.name] = operands[access.tensor.name] = access.tensor
            if recurrence:
                assignments.append(versioned(step.target, recurrence, latest))
                latest[name] = assignments[-1].target.tensor
                continue
            target, value = step.target.rebuilt(partial(with_symbols, symbols=latest)), with_symbols(step.value, latest)
            latest[name] = replace(step.target.tensor, name=latest[name].name + "'" if name in latest else name)
            assignments.append(Assignment(replace(target, tensor=latest[name]), value))

    assigned = {assignment.target.tensor.written_name: assignment.target.tensor for assignment in assignments}
    for name in outputs or ():
        if not isinstance(name, str) or name not in assigned:
            raise ArgumentError(
                f"outputs names {quoted(name)}, which is not assigned; the results are {list(assigned)}"
            )
    if outputs is not None and (not outputs or len(set(outputs)) < len(outputs)):
        raise ArgumentError(f"outputs must name at least one result, and each only once, not {quoted(outputs)}")
    results = [assigned[name] for name in outputs] if outputs else [assignments[-1].target.tensor]
    program = Program(text, tuple(operands.values()), tuple(assignments), tuple(results), (), updated=tuple(updated))
    return with_selections_apart(_with_dimensions(program))


def _landing(statement: Statement, text: str) -> Expr:
    """What a scatter's reduction joins. Implicit sums stand inside it."""
    whole = statement.value
    assert isinstance(whole, Reduce)
    others = tuple(index for index in whole.indices if index not in statement.target.free)
    body = _with_implicit_sums(replace(statement, value=whole.body), text, others)
    return Reduce(whole.reducer, others, body) if others else body


def _with_implicit_sums(statement: Statement, text: str, bound: Sequence[Index] = ()) -> Expr:
    summed = statement.value.free - statement.target.free - set(bound)
    outside = with_sums(statement.value, summed)
    if doubt := other_reading(statement.value, summed):
        index, inside = doubt
        raise NotationError(
            f"the sum over {index.name} could stand in two places; write it out, as\n"
            f"    {_shortened(show(inside))}\nor\n    {_shortened(show(outside))}\n"
            f"in\n{pointed(text, statement.places[index.name])}"
        )
    return outside


def _shortened(text: str) -> str:
    return text if len(text) <= 400 else f"{text[:400]}..."


def _accumulation(target: Access, operator: str, value: Expr) -> list[Assignment]:
    """`target += value`, or `-=`, as plain assignments. A scatter, or an addition to a diagonal, keeps the rest."""
    if len(target.free) == len(target.subscripts) and not isinstance(target, Scatter):
        return [Assignment(target, Call(operator, (target, value)))]
    # A name with a # after it has the declarations of the tensor.
    part = replace(target.tensor, name=target.tensor.name + ("#part" if isinstance(target, Scatter) else " diagonal"))
    indices = tuple(Index(f"{form.bare.name if form.bare else 'at'}{n}", 0) for n, form in enumerate(target.subscripts))
    whole = bare_access(target.tensor, indices)
    return [
        Assignment(replace(target, tensor=part), value),
        Assignment(whole, Call(operator, (whole, bare_access(part, indices)))),
    ]


class _Dimensions:
    """Numbers the classes of things that have one size: (assignment, index) and (tensor, mode)."""

    def __init__(self) -> None:
        self.parents: dict[Hashable, Hashable] = {}
        self.numbers: dict[Hashable, Dimension] = {}

    def root(self, member: Hashable) -> Hashable:
        while (parent := self.parents.get(member, member)) != member:
            member = parent
        return member

    def join(self, one: Hashable, other: Hashable) -> None:
        self.parents[self.root(other)] = self.root(one)

    def number(self, member: Hashable) -> Dimension:
        return self.numbers.setdefault(self.root(member), len(self.numbers))


def _fixes(subscript: Subscript, tensor: Symbol, value: Expr) -> bool:
    """A bare subscript fixes its index, unless the same tensor is also read through an affine form of it."""
    others = (other for access in value.accesses if access.tensor is tensor for other in access.subscripts)
    shifted = (other for other in others if other.is_affine and not other.bare)
    return bool(subscript.bare) and all(subscript.bare not in other.indices for other in shifted)


def _with_dimensions(program: Program) -> Program:
    dimensions = _Dimensions()
    loose: list[tuple[int, Symbol, int, Subscript]] = []
    for n, assignment in enumerate(program.assignments):
        for access in (*assignment.target.accesses, *assignment.value.accesses):
            for mode, subscript in enumerate(access.subscripts):
                is_stepped = access is assignment.target and isinstance(assignment.value, Recurrence)
                if is_stepped or _fixes(subscript, access.tensor, assignment.value):
                    dimensions.join((n, subscript.bare), (access.tensor, mode))
                elif subscript.is_affine:
                    loose.append((n, access.tensor, mode, subscript))

    indices: dict[Index, None] = {}

    def sized_index(n: int, index: Index) -> Index:
        indices[found := Index(index.name, dimensions.number((n, index)))] = None
        return found

    def sized_form(n: int, form: Subscript) -> Subscript:
        return form._replace(terms=tuple((sized_index(n, index), times) for index, times in form.terms))

    def sized_tensor(tensor: Symbol) -> Symbol:
        return replace(tensor, shape=tuple(dimensions.number((tensor, mode)) for mode in range(len(tensor.shape))))

    def sized_access(n: int, access: Access) -> Access:
        subscripts = tuple(sized_form(n, form) for form in access.subscripts)
        if isinstance(access, Scatter):
            access = replace(access, located=tuple(sized_index(n, index) for index in access.located))
        return replace(access, tensor=sized_tensor(access.tensor), subscripts=subscripts)

    def sized(n: int, assignment: Assignment) -> Assignment:
        def change(node: Expr) -> Expr:
            if isinstance(node, Reduce):
                return replace(node, indices=tuple(sized_index(n, index) for index in node.indices))
            if isinstance(node, Coordinate):
                return Coordinate(sized_form(n, node.form))
            if isinstance(node, Size):
                return Size(sized_index(n, node.index))
            return sized_access(n, node) if isinstance(node, Access) else node

        return Assignment(
            sized_access(n, assignment.target.rebuilt(lambda part: transformed(part, change))),
            transformed(assignment.value, change),
        )

    assignments = [sized(n, assignment) for n, assignment in enumerate(program.assignments)]
    renumbered = partial(substituted, mapping={})
    scattered = (assignment.target.tensor for assignment in assignments if isinstance(assignment.target, Scatter))
    modes = [Index(mode_name(t.written_name, mode), size) for t in scattered for mode, size in enumerate(t.shape)]
    reductions = [
        reduction
        for assignment in assignments
        for side in (assignment.target, assignment.value)
        for reduction in side.reductions
    ]
    return replace(
        program,
        operands=tuple(map(sized_tensor, program.operands)),
        assignments=tuple(Assignment(a.target.rebuilt(renumbered), renumbered(a.value)) for a in assignments),
        outputs=tuple(map(sized_tensor, program.outputs)),
        bounds=tuple(dict.fromkeys(Bound(sized_tensor(t), mode, sized_form(n, form)) for n, t, mode, form in loose)),
        nonempty=tuple(dict.fromkeys(i for r in reductions if REDUCERS[r.reducer].needs_elements for i in r.indices)),
        indices=tuple(dict.fromkeys([*indices, *modes])),
    )
