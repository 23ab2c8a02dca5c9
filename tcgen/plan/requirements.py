"""A program's requirements as assignments to scalars, which are planned like any others and run before the rest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Expr,
    Program,
    Reduce,
    Symbol,
    bare_access,
    substituted,
    with_symbols,
)
from tcgen.notation.operators import REDUCERS
from tcgen.plan.ledger import own_indices
from tcgen.storage.format import Format


class Check(NamedTuple):
    broken: Symbol  # whether the requirement fails anywhere
    culprit: Symbol  # the least of its values where it does


def with_checks(program: Program) -> tuple[Program, list[Check]]:
    """The program with the two assignments of a check for each requirement."""
    pairs = list(zip(tests_of(program), _searches_of(program)))
    checks = [Check(test.target.tensor, search.target.tensor) for test, search in pairs]
    assignments = [*program.assignments, *(assignment for pair in pairs for assignment in pair)]
    return replace(program, assignments=_with_outputs_last(assignments, program.outputs, checks)), checks


def tests_of(program: Program) -> Iterator[Assignment]:
    """For each requirement, whether it is broken."""
    for n, requirement in enumerate(program.requirements):
        yield _to_scalar(f"broken#check{n}", "any", build.call("logical_not", requirement.holds))


def _searches_of(program: Program) -> Iterator[Assignment]:
    for n, (holds, value, _) in enumerate(program.requirements):
        highest = build.literal(REDUCERS["min"].identity(value.type), value.type)
        yield _to_scalar(f"culprit#check{n}", "min", build.call("where", holds, highest, value))


def _to_scalar(name: str, reducer: str, body: Expr) -> Assignment:
    value = Reduce(reducer, tuple(sorted(body.free)), body) if body.free else body
    return Assignment(Access(Symbol(name, (), value.type, Format("")), ()), substituted(value, {}))


def _with_outputs_last(
    assignments: list[Assignment], outputs: tuple[Symbol, ...], checks: list[Check]
) -> tuple[Assignment, ...]:
    """An output that a check depends on is computed in a temporary, and copied once every check has passed."""
    needed = {tensor for check in checks for tensor in check}
    for assignment in reversed(assignments):
        if assignment.target.tensor in needed:
            needed.update(access.tensor for access in (*assignment.target.accesses, *assignment.value.accesses))
    drafts = {output.name: replace(output, name=f"{output.name}#draft") for output in outputs if output in needed}
    if not drafts:
        return tuple(assignments)
    drafted, copies = [], []
    for assignment in assignments:
        target, tensor = assignment.target, assignment.target.tensor
        if draft := drafts.get(tensor.name):
            indices = tuple(
                index._replace(name=f"{index.name}{n}", depth=0) for n, index in enumerate(own_indices(target))
            )
            copies.append(Assignment(bare_access(tensor, indices), bare_access(draft, indices)))
        target = target.rebuilt(lambda part: with_symbols(part, drafts))
        drafted.append(Assignment(replace(target, tensor=draft or tensor), with_symbols(assignment.value, drafts)))
    return (*drafted, *copies)
