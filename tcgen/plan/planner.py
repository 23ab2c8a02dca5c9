"""A typed program to a plan. Decides which of the user's temporaries to fuse away; `search` does the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from tcgen.notation.nodes import Access, Assignment, Expr, Symbol, occurrences, substituted, transformed
from tcgen.notation.sparsity import fill_of
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.nodes import Plan
from tcgen.plan.search import Search
from tcgen.plan.work import work_of
from tcgen.storage.format import Format

FUSED_NODES = 150  # a temporary that has grown larger than this is kept
TRIALS = 8  # of keeping and fusing a temporary that is read several times
_FAR_INSIDE = 1000  # a depth for the reductions of a fused temporary that no index around them has


def make_plan(typed: TypedProgram, order: Sequence[str] = (), portable: bool = False) -> Plan:
    program, search = typed.program, Search(typed.program, order, portable)
    reads = Counter(
        node.tensor.name
        for assignment in program.assignments
        for node in occurrences(assignment.value)
        if isinstance(node, Access)
    )
    shared = [a.target.tensor.name for a in program.assignments if reads[a.target.tensor.name] > 1]
    kept = frozenset(name for name in shared if name in typed.fusible)
    outputs = _plan_assignments(typed, search, kept)
    for name in [name for name in shared if name in kept][:TRIALS]:
        fused = _plan_assignments(typed, search, kept - {name})
        if search.cost(fused) < search.cost(outputs):
            kept, outputs = kept - {name}, fused
    stages = tuple(replace(s.stage, work=tuple(work_of(s.stage, search.statistics))) for s in search.needed(outputs))
    return Plan(replace(program, outputs=tuple(outputs)), stages, portable)


def _plan_assignments(typed: TypedProgram, search: Search, kept: frozenset[str]) -> list[Symbol]:
    """Plans the program with the temporaries named in `kept` computed once, and the others wherever they are read."""
    meanings: dict[str, Assignment] = {}
    planned: dict[str, Symbol] = {}

    def expanded(node: Expr) -> Expr:
        if isinstance(node, Access) and node.tensor.name in meanings:
            meaning = meanings[node.tensor.name]
            formal = (form.indices[0] for form in meaning.target.subscripts)
            return substituted(meaning.value, dict(zip(formal, node.subscripts)), _FAR_INSIDE)
        return replace(node, tensor=planned.get(node.tensor.name, node.tensor)) if isinstance(node, Access) else node

    for assignment in typed.program.assignments:
        target, tensor = assignment.target, assignment.target.tensor
        value = substituted(transformed(assignment.value, expanded), {})
        if tensor.name in typed.fusible and target.is_whole:
            is_large = next(islice(occurrences(value), FUSED_NODES, None), None) is not None
            meanings[tensor.name] = Assignment(target, search.keep(value) if tensor.name in kept or is_large else value)
            continue
        if not target.is_whole and tensor.fill != 0:
            target, value = search.on_zeros(target, value)
        elif tensor.name in typed.fusible and _is_better_dense(target, value, search):
            target = replace(target, tensor=replace(tensor, format=Format("d" * len(tensor.shape))))
        planned[tensor.name] = search.assign(target, value, is_output=tensor in typed.program.outputs)
    return [planned[output.name] for output in typed.program.outputs]


def _is_better_dense(target: Access, value: Expr, search: Search) -> bool:
    """For a temporary that is written through affine subscripts, or on a diagonal."""
    is_diagonal = sum(len(form.terms) for form in target.subscripts) > len(target.free)
    fits = search.statistics.short.issuperset(target.tensor.shape)
    return fits and not is_diagonal and (fill_of(value) is None or len(target.subscripts) == 1)
