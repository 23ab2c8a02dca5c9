"""Statements to a Program: where its sums stand, and which tensor each name means."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tcgen.errors import ArgumentError, NotationError, quoted
from tcgen.notation.dimensions import with_dimensions
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Expr,
    Index,
    Program,
    Reduce,
    Scatter,
    Symbol,
    bare_access,
    with_symbols,
)
from tcgen.notation.parser import Statement, parse, pointed
from tcgen.notation.printer import show
from tcgen.notation.recurrences import recurrence_of, versioned
from tcgen.notation.scatters import PART
from tcgen.notation.selections import with_selections_apart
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
    results = _results(assignments, outputs)
    program = Program(text, tuple(operands.values()), tuple(assignments), results, (), updated=tuple(updated))
    return with_selections_apart(with_dimensions(program))


def _results(assignments: Sequence[Assignment], outputs: Sequence[str] | None) -> tuple[Symbol, ...]:
    """The last version of each tensor that `outputs` names."""
    if outputs is None:
        return (assignments[-1].target.tensor,)
    assigned = {assignment.target.tensor.written_name: assignment.target.tensor for assignment in assignments}
    for name in outputs:
        if not isinstance(name, str) or name not in assigned:
            raise ArgumentError(
                f"outputs names {quoted(name)}, which is not assigned; the results are {list(assigned)}"
            )
    if not outputs or len(set(outputs)) < len(outputs):
        raise ArgumentError(f"outputs must name at least one result, and each only once, not {quoted(outputs)}")
    return tuple(assigned[name] for name in outputs)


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
    part = replace(target.tensor, name=target.tensor.name + (PART if isinstance(target, Scatter) else " diagonal"))
    indices = tuple(Index(f"{form.bare.name if form.bare else 'at'}{n}", 0) for n, form in enumerate(target.subscripts))
    whole = bare_access(target.tensor, indices)
    return [
        Assignment(replace(target, tensor=part), value),
        Assignment(whole, Call(operator, (whole, bare_access(part, indices)))),
    ]
