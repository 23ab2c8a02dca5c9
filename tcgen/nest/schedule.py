"""A stage to its nest: the loops with their walks, each reduction as far out as it is known, and then the forms."""

from collections.abc import Sequence
from dataclasses import replace

from tcgen.nest.bands import with_bands
from tcgen.nest.blocks import nest_in_blocks
from tcgen.nest.forms import ENTRIES, with_forms
from tcgen.nest.guards import Guards
from tcgen.nest.nodes import Loop, Nest, Reduction
from tcgen.nest.place import Place
from tcgen.nest.polls import with_polls
from tcgen.nest.steps import as_step, threads_on_lanes, where_steps_run
from tcgen.nest.targets import Demand, clearing_of, demands_of, presence_of, sampled_for_buckets, threads_of
from tcgen.nest.walks import versions_of, walked_loop
from tcgen.notation.nodes import Expr, Index, Reduce
from tcgen.notation.operators import REDUCERS
from tcgen.plan.expansions import likely_children
from tcgen.plan.nodes import Plan, Stage, Sweep, Writer

LONG_FIBER = 16  # entries; the branches that enter an unrolled loop cost a shorter one more than it gains


def nests_of(plan: Plan, is_stoppable: bool = False) -> tuple[Nest, ...]:
    guards = Guards(plan.program.guards, plan.constants)
    top = Place(plan.portable, plan.estimates.entries, plan.estimates.sizes, guards=guards)
    nests = (_nest(stage, top) for stage in plan.stages)
    return with_bands(list(map(with_polls, nests) if is_stoppable else nests), plan)


def _nest(stage: Stage, top: Place) -> Nest:
    if stage.sweep:
        return _recurrence(stage, stage.sweep, top)
    if stage.blocks:
        return nest_in_blocks(stage, lambda part: _nest(part, top))
    presence, depth = presence_of(stage), stage.block_depth
    reductions, place = _reductions(top, [stage.value])
    extra = {depth - 1: presence} if presence else {}
    nest = Nest(
        stage,
        reductions,
        _chain(place, stage.loops, demands_of(stage), extra),
        threads_of(stage),
        clearing_of(stage),
        presence,
        None if top.is_portable else sampled_for_buckets(stage),
        knows_workspace=stage.writer is Writer.WORKSPACE and not top.is_portable,
        twin=_nest(stage.twin, top) if stage.twin else None,
    )
    return nest if top.is_portable else _with_unrolled_terms(with_forms(nest), top)


def _with_unrolled_terms(nest: Nest, top: Place) -> Nest:
    """A long fiber that goes into a workspace takes few instructions for each term, so those of the loop count."""
    if not nest.knows_workspace or (last := nest.loops[-1]).reductions or len(last.fibers) != 1:
        return nest
    is_long = top.length(last.fibers[0]) > LONG_FIBER
    return replace(nest, loops=(*nest.loops[:-1], replace(last, unrolls=ENTRIES))) if is_long else nest


def _recurrence(stage: Stage, sweep: Sweep, top: Place) -> Nest:
    """No loop skips an element of the target, and those that carry the dependence take no form."""

    def chain(place: Place, indices: Sequence[Index], domain: Expr) -> tuple[Loop, ...]:
        demands = [Demand(domain, index in sweep.steps) for index in indices]
        return tuple(as_step(loop, sweep) for loop in _chain(place, indices, demands))

    reductions, place = _reductions(top, [stage.value])
    nest = Nest(stage, reductions, chain(place, stage.loops, stage.value), None, None, None, None, False)
    if sweep.is_stepwise:
        count = len(sweep.steps)
        slices = (_recurrence(one, sweep._replace(slices=()), top) for one in sweep.slices)
        nest = replace(
            nest,
            threads=threads_of(replace(stage, loops=stage.loops[count:], writer=Writer.DENSE)),
            steps=chain(top, sweep.steps, where_steps_run(stage)),
            slices=tuple(slices),
        )
    else:
        nest = replace(nest, threads=threads_on_lanes(stage, sweep))
    return nest if top.is_portable else with_forms(nest)


def _chain(
    place: Place, indices: Sequence[Index], demands: Sequence[Demand], extra: dict[int, Expr] | None = None
) -> tuple[Loop, ...]:
    """`extra` has what the body of a loop computes besides its domain."""
    loops = []
    for depth, (index, demand) in enumerate(zip(indices, demands)):
        loop = walked_loop(place, index, *demand)
        computed = [demand.domain, *([extra[depth]] if extra and depth in extra else [])]
        reductions, place = _reductions(place.inside(loop, versions_of(loop.walk)), computed)
        loops.append(replace(loop, reductions=reductions))
    return tuple(loops)


def _reductions(place: Place, exprs: Sequence[Expr]) -> tuple[tuple[Reduction, ...], Place]:
    """Those whose indices are now all bound, inner ones first; and the place once they are computed."""
    found: list[Reduction] = []
    seen: set[Expr] = set()

    def visit(node: Expr) -> None:
        nonlocal place
        if node in seen or node in place.computed or not node.reductions:
            return
        seen.add(node)
        is_known = node.free <= set(place.bound)
        # What seldom runs is not computed ahead of the test for whether it must.
        for child in node.children if is_known else likely_children(node):
            visit(child)
        if is_known and isinstance(node, Reduce):
            demand = Demand(node.body, node.locates or not REDUCERS[node.reducer].regroups(node.type))
            found.append(Reduction(node, _chain(place, node.indices, [demand] * len(node.indices))))
            place = replace(place, computed=place.computed | {node})

    for expr in exprs:
        visit(expr)
    return tuple(found), place
