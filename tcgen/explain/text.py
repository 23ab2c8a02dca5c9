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
from tcgen.plan.nodes import Plan, Writer
from tcgen.plan.printer import show_planned, show_stage


def as_text(compiled: Compiled) -> str:
    plan = compiled.plan
    with exclusively():
        lines = [*plan.program.text.strip().splitlines(), ""]
        lines += [f"  {plan.names[t]}: {_described(t)}" for t in (*plan.program.outputs, *plan.program.operands)]
        lines += [f"  the size of {name} is compiled in, as {size}" for name, size in plan.constant_indices.items()]
        lines += ["", *_figures(plan, compiled.typed.profile)]
        for n, nest in enumerate(compiled.nests, 1):
            lines += [
                "",
                f"Stage {n}: {show_stage(nest.stage, plan)}",
                *(f"  {line}" for line in _stage(nest, plan)),
            ]
            lines.append(f"  estimated work: {plan.estimates.costs[n - 1]:.2g} additions")
        lines += [
            "",
            f"Estimated work: {sum(plan.estimates.costs):.2g} additions",
            f"Cost: {formula(plan.stages, plan)}",
            *dict.fromkeys(_advice(plan)),
        ]
    return "\n".join(lines)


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
        heavy = (
            f"; one coordinate of level {n} has {'most' if s == 1 else 'many'} of them"
            for n, s in enumerate(skews)
            if s
        )
        yield f"  {plan.names[tensor]} has {plan.estimates.entries[tensor]:,.0f} entries{''.join(heavy)}"


def _described(tensor: Symbol) -> str:
    tensor = tensor.declared
    fill = f", fill value {tensor.fill}" if tensor.sparse_depth and tensor.fill != 0 else ""
    return f"{tensor.dtype}, format {tensor.format}{fill}" if tensor.shape else str(tensor.dtype)


def _stage(nest: Nest, plan: Plan) -> Iterator[str]:
    stage = nest.stage
    tensor, graph = stage.target.tensor, IterationGraph((*stage.value.accesses, stage.target))
    role = "result" if tensor in plan.program.outputs else "reordered copy" if _copied(tensor, plan) else "temporary"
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


def _copied(tensor: Symbol, plan: Plan) -> Symbol | None:
    """The tensor that `tensor` is a reordered copy of."""
    return next((t for t, name in plan.names.items() if tensor.written_name == f"{t.written_name} copy"), None)


def _advice(plan: Plan) -> Iterator[str]:
    starts = [stage.sweep.start for stage in plan.stages if stage.sweep]  # may be walked in two orders at once
    for stage in plan.stages:
        tensor = stage.target.tensor
        if (source := _copied(tensor, plan)) and source in plan.program.operands and source not in starts:
            yield f"Advice: {source.name} is copied at every call. In the format {tensor.format} it would not be."
        elif stage.writer is Writer.LIST and tensor.written_name.removesuffix(" list") in (
            output.written_name for output in plan.program.outputs
        ):
            order = ", ".join(index.name for index in stage.loops if index in stage.target.free)
            yield f"Advice: the result is sorted. A format whose levels store {order}, in that order, sorts less."
