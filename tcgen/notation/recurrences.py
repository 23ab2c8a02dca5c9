"""Recurrences in an untyped program: what each reads as its own result, and where its starting value comes from."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from tcgen.notation.dependences import reads_only_earlier_steps
from tcgen.notation.nodes import Access, Assignment, Expr, Program, Recurrence, Step, Symbol, with_symbols


def recurrence_of(target: Access, steps: tuple[Step, ...], body: Expr, has_start: bool) -> Recurrence:
    """As it was written, with one name for all versions of the result. `has_start` is whether there is one so far."""
    return Recurrence(steps, body, target if has_start or not reads_only_earlier_steps(target, steps, body) else None)


def versioned(target: Access, recurrence: Recurrence, latest: Mapping[str, Symbol]) -> Assignment:
    """The start is the latest version of the result, and the body reads the new one."""
    name = target.tensor.name
    state = replace(target.tensor, name=latest.get(name, target.tensor).name + "'")
    start = recurrence.start and with_symbols(recurrence.start, latest)
    body = with_symbols(recurrence.body, {**latest, name: state})
    return Assignment(replace(target, tensor=state), Recurrence(recurrence.steps, body, start))


def recurrences_of(program: Program) -> list[tuple[Access, Recurrence]]:
    return [(step.target, step.value) for step in program.assignments if isinstance(step.value, Recurrence)]


def starts_of(program: Program) -> set[str]:
    """The names of the symbols that recurrences start from."""
    return {
        access.tensor.name for _, found in recurrences_of(program) if found.start for access in found.start.accesses
    }


def optional_starts(program: Program) -> set[str]:
    """The results of recurrences that need no starting value. A caller may give one all the same."""
    return {target.tensor.written_name for target, recurrence in recurrences_of(program) if not recurrence.start}


def with_starts(program: Program, names: Collection[str]) -> Program:
    """With an operand for each of these optional starts."""
    operands, assignments = list(program.operands), []
    for assignment in program.assignments:
        target, value = assignment.target, assignment.value
        if isinstance(value, Recurrence) and not value.start and target.tensor.written_name in names:
            operands.append(replace(target.tensor, name=target.tensor.written_name))
            value = replace(value, start=replace(target, tensor=operands[-1]))
        assignments.append(Assignment(target, value))
    return replace(program, operands=tuple(operands), assignments=tuple(assignments))
