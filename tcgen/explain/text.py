"""A kernel's plan and loops, in words."""

from collections.abc import Iterator

from tcgen.compiler import Compiled, exclusively
from tcgen.explain.cost import formula
from tcgen.nest.nodes import Nest
from tcgen.nest.printer import show_nest
from tcgen.notation.nodes import Symbol
from tcgen.notation.profile import Profile
from tcgen.plan.graph import IterationGraph
from tcgen.plan.layouts import LaidOut, Slices
from tcgen.plan.nodes import Plan, Stage, Writer
from tcgen.plan.printer import show_planned, show_stage


def as_text(compiled: Compiled) -> str:
    plan = compiled.plan
    with exclusively():
        lines = [*plan.program.text.strip().splitlines(), ""]
        lines += [f"  {plan.names[t]}: {_described(t)}" for t in (*plan.program.outputs, *plan.program.operands)]
        lines += [f"  the size of {name} is compiled in, as {size}" for name, size in plan.constant_indices.items()]
        lines += ["", *_figures(plan, compiled.typed.profile)]
        for n, (nest, cost) in enumerate(zip(compiled.nests, plan.estimates.costs), 1):
            lines += ["", f"Stage {n}: {show_stage(nest.stage, plan)}"]
            lines += [f"  {line}" for line in _stage(nest, plan)]
            lines.append(f"  estimated work: {_work(nest.stage, cost, plan)}")
        total = sum(cost for stage, cost in zip(plan.stages, plan.estimates.costs) if not _copied(stage, plan))
        lines += ["", f"Estimated work: {total:.2g} additions", f"Cost: {formula(plan.stages, plan)}"]
        lines += dict.fromkeys(_advice(plan))
    return "\n".join(lines)


def _work(stage: Stage, cost: float, plan: Plan) -> str:
    """The planner puts the price of a list, or of a reordered copy, on the stage that reads it."""
    if stage.writer is Writer.LIST:
        return "counted in the stage that sorts it"
    return f"{cost:.2g} additions" + (", counted in the stage that reads it" if _copied(stage, plan) else "")


def _figures(plan: Plan, profile: Profile) -> Iterator[str]:
    if profile.is_small:
        yield "Planned for typical operands, as every small call is:"
    else:
        yield "Planned for operands of about these sizes:" if profile.sizes else "Planned for typical operands:"
    sizes = {index.name: plan.estimates.sizes[index.dimension] for index in plan.program.indices}
    if sizes:
        yield "  " + ", ".join(f"size({name}) = {size:,.0f}" for name, size in sizes.items())
    for tensor in (operand for operand in plan.program.operands if operand in plan.estimates.entries):
        skews = profile.figures[tensor.name].skews if tensor.name in profile.figures else ()
        line = f"  {plan.names[tensor]} has {plan.estimates.entries[tensor]:,.0f} entries"
        for level, skew in enumerate(skews):
            if skew:
                line += f"; one coordinate of level {level} has {'most' if skew == 1 else 'many'} of them"
        yield line


def _described(tensor: Symbol) -> str:
    tensor = tensor.declared
    fill = f", fill value {tensor.fill}" if tensor.sparse_depth and tensor.fill != 0 else ""
    return f"{tensor.dtype}, format {tensor.format}{fill}" if tensor.shape else str(tensor.dtype)


def _stage(nest: Nest, plan: Plan) -> Iterator[str]:
    stage = nest.stage
    tensor, graph = stage.target.tensor, IterationGraph((*stage.value.accesses, stage.target))
    role = "result" if tensor in plan.program.outputs else "reordered copy" if _copied(stage, plan) else "temporary"
    shared = f" ({plan.names[stage.pattern.tensor]})" if stage.pattern else ""
    how = "refilled, on a pattern that is known" if stage.refills else stage.writer.value
    yield f"{role}: {plan.names[tensor]} ({_described(tensor)}), {how}{shared}"
    paths = [
        f"{' -> '.join(i.name for i in path)} in {show_planned(a, plan)}" for a, path in graph.paths.items() if path
    ]
    remark = " (cyclic)" if graph.is_cyclic else ""
    yield f"iteration graph: {'; '.join(paths) or 'no edges, as nothing is sparse'}{remark}"
    yield from _layout(stage, plan) if isinstance(stage, LaidOut) else show_nest(nest, plan)
    yield f"cost: {formula([stage], plan)}"


def _layout(stage: LaidOut, plan: Plan) -> Iterator[str]:
    layout = stage.layout
    if isinstance(layout, Slices):
        rows = layout.height * layout.block
        yield f"for each slice of {show_planned(layout.matrix, plan)}: {rows} rows {layout.form}"
        for reduction in stage.value.reductions:
            yield f"  {reduction.reducer} over {reduction.indices[0].name}: through its slots, less the padding"
    else:
        yield f"for each entry: reads {', '.join(show_planned(a, plan) for a, _ in layout.tables)} at known places"
    yield "parallel: in parts of equal work, and each writes elements of its own"


def _copied(stage: Stage, plan: Plan) -> Symbol | None:
    """The tensor that it makes a reordered copy of, directly or from a list."""
    lists = {other.target.tensor: other.reads for other in plan.stages if other.writer is Writer.LIST}
    sources = (source for read in stage.reads for source in lists.get(read, [read]))
    return next((one for one in sources if stage.target.tensor.written_name == f"{one.written_name} copy"), None)


def _needs_one_order(operand: Symbol, plan: Plan) -> bool:
    """Whether only one stage goes through it in any order. Its diagonal is the same in all of them."""
    starts = [stage.sweep.start for stage in plan.stages if stage.sweep]
    readers = [stage for stage in plan.stages if any(a.tensor is operand and len(a.free) > 1 for a in stage.accesses)]
    return len(readers) == 1 and operand not in starts


def _advice(plan: Plan) -> Iterator[str]:
    results = [output.written_name for output in plan.program.outputs]
    for stage in plan.stages:
        tensor, source = stage.target.tensor, _copied(stage, plan)
        if source and source in plan.program.operands and _needs_one_order(source, plan):
            yield f"Advice: {source.name} is copied at every call. In the format {tensor.format} it would not be."
        elif stage.writer is Writer.LIST and tensor.written_name.removesuffix(" list") in results:
            order = ", ".join(index.name for index in stage.loops if index in stage.target.free)
            yield f"Advice: the result is sorted. A format whose levels store {order}, in that order, sorts less."
