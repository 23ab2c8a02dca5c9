"""A typed program to a plan. Decides which of the user's temporaries to fuse away; `search` does the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from tcgen.notation.nodes import (
    Access,
    Assignment,
    Expr,
    Recurrence,
    Symbol,
    occurrences,
    substituted,
    transformed,
)
from tcgen.notation.scatters import untouched
from tcgen.notation.sparsity import fill_of
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.maps import without_maps
from tcgen.plan.nodes import Estimates, Plan, Refusal, Stage
from tcgen.plan.recurrences import planned_recurrence
from tcgen.plan.relabelling import Relabelling
from tcgen.plan.requirements import Check, with_checks
from tcgen.plan.rewrites import is_costly
from tcgen.plan.search import Search
from tcgen.plan.symmetric import Halves, in_one_stage
from tcgen.plan.work import work_of
from tcgen.storage.format import Format

FUSED_NODES = 150  # a temporary that has grown larger than this is kept
TRIALS = 16  # of keeping and fusing a temporary that is read several times
TRIAL_EFFORT = 1700  # steps of the search for loop orders, after which no more trials begin


def make_plan(typed: TypedProgram, order: Sequence[str] = (), portable: bool = False) -> Plan:
    program, checks = with_checks(typed.program)
    typed, order = without_maps(replace(typed, program=program), order)
    program = typed.program
    search = Search(typed, order, portable)
    reads = Counter(
        node.tensor.name
        for assignment in program.assignments
        for node in occurrences(assignment.value)
        if isinstance(node, Access)
    )
    shared = [a.target.tensor for a in program.assignments if reads[a.target.tensor.name] > 1]
    sizes = {
        t.name: 0 if t.sparse_depth else search.statistics.volume(t.shape) for t in shared if t.name in typed.fusible
    }
    kept = frozenset(name for name, size in sizes.items() if size <= 2 * search.statistics.memory)
    best = _plan_assignments(typed, checks, search, kept)
    for name in sorted(sizes, key=lambda name: -sizes[name])[:TRIALS]:
        if search.orders.steps > TRIAL_EFFORT:
            break
        if name not in kept and sizes[name] > best.cost:  # even writing it would cost more
            continue
        other = _plan_assignments(typed, checks, search, kept ^ {name})
        if other.cost < best.cost:
            kept, best = kept ^ {name}, other
    stages = tuple(replace(stage, work=tuple(work_of(stage, search.statistics))) for stage in best.stages)
    tensors = (tensor for tensor in (*program.operands, *(s.target.tensor for s in stages)) if tensor.sparse_depth)
    estimates = Estimates(
        {index.dimension: search.statistics.size(index.dimension) for index in program.indices},
        {tensor: search.statistics.entries(tensor) for tensor in tensors},
        tuple(search.ledger.needed([stage.target.tensor])[-1].cost for stage in stages),
    )
    return Plan(replace(program, outputs=best.outputs), stages, portable, typed.constants, estimates)


class _Trial(NamedTuple):
    cost: float
    outputs: tuple[Symbol, ...]
    stages: list[Stage]


def _plan_assignments(typed: TypedProgram, checks: Sequence[Check], search: Search, kept: frozenset[str]) -> _Trial:
    """Plans the program with the temporaries named in `kept` computed once, and the others wherever they are read."""
    meanings: dict[str, Assignment] = {}
    planned: dict[str, Symbol] = {}
    at_hand: dict[Expr, Expr] = {}  # what reads each kept value, for where it is spelled out again, as in a gradient

    def expanded(node: Expr) -> Expr:
        if node in at_hand:
            return at_hand[node]
        if isinstance(node, Access) and node.tensor.name in meanings:
            return meanings[node.tensor.name].at(node.subscripts)
        return replace(node, tensor=planned.get(node.tensor.name, node.tensor)) if isinstance(node, Access) else node

    for assignment in typed.program.assignments:
        target, tensor = assignment.target, assignment.target.tensor
        value = substituted(transformed(assignment.value, expanded), {})
        if isinstance(value, Recurrence):
            planned[tensor.name] = planned_recurrence(search, target, value, tensor in typed.program.outputs)
            continue
        if isinstance(assignment, Relabelling):
            planned[tensor.name] = search.ledger.record_copy(
                replace(assignment.stage, value=value), tensor in typed.program.outputs
            )
            continue
        if isinstance(assignment, Halves) and (both := in_one_stage(search.orders, target, value)):
            planned[tensor.name] = search.ledger.record(both, tensor in typed.program.outputs)
            continue
        if tensor.name in typed.fusible and target.is_whole:
            is_oversized = (
                fill_of(value) is None and search.statistics.volume(tensor.shape) > 2 * search.statistics.memory
            )
            is_large = (
                next(islice(occurrences(value), FUSED_NODES * (10 if is_oversized else 1), None), None) is not None
            )
            meaning = search.keep(value) if tensor.name in kept or is_large else value
            meanings[tensor.name] = Assignment(target, meaning)
            if any(map(is_costly, value.nodes)):
                at_hand[value] = meaning
            continue
        if not target.is_whole and tensor.fill != untouched(target, tensor.dtype):
            target, value = search.by_way_of_part(target, value)
        elif tensor.name in typed.fusible and _is_better_dense(target, value, search):
            target = replace(target, tensor=replace(tensor, format=Format("d" * len(tensor.shape))))
        planned[tensor.name] = search.assign(target, value, is_output=tensor in typed.program.outputs)
    outputs = tuple(planned[output.name] for output in typed.program.outputs)
    wanted = [*(tensor for check in checks for tensor in check), *outputs]  # the stages run in this order
    refusals = {check.culprit: Refusal(check.broken, n) for n, check in enumerate(checks)}
    stages = [replace(s.stage, refusal=refusals.get(s.stage.target.tensor)) for s in search.ledger.needed(wanted)]
    return _Trial(search.ledger.cost(wanted), outputs, stages)


def _is_better_dense(target: Access, value: Expr, search: Search) -> bool:
    """For a temporary that is written through affine subscripts, or on a diagonal."""
    is_diagonal = target.is_affine and sum(len(form.terms) for form in target.subscripts) > len(target.free)
    fits = search.statistics.short.issuperset(target.tensor.shape)
    return fits and not is_diagonal and (fill_of(value) is None or len(target.subscripts) == 1)
