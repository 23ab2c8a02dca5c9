"""A kernel's plan and loops, in words."""

from collections.abc import Iterator
from itertools import islice

from tcgen.c import nodes as cn
from tcgen.compiler import Compiled, exclusively
from tcgen.explain.cost import formula
from tcgen.lower.frame import LoopNote, StageNotes
from tcgen.notation.nodes import Symbol
from tcgen.plan.graph import IterationGraph
from tcgen.plan.nodes import Plan, Stage, Writer
from tcgen.plan.printer import show_planned, show_stage

LISTED_ATOMS = 4  # the points of a larger lattice are too many to list


def as_text(compiled: Compiled) -> str:
    plan = compiled.plan
    with exclusively():
        lines = [*plan.program.text.strip().splitlines(), ""]
        lines += [f"  {plan.names[t]}: {_described(t)}" for t in (*plan.program.outputs, *plan.program.operands)]
        lines += [f"  the size of {name} is compiled in, as {size}" for name, size in plan.constant_indices.items()]
        for n, (stage, notes) in enumerate(zip(plan.stages, compiled.lowered.notes), 1):
            lines += [
                "",
                f"Stage {n}: {show_stage(stage, plan)}",
                *(f"  {line}" for line in _stage(stage, notes, plan)),
            ]
        lines += ["", f"Cost: {formula(plan.stages, plan)}", *dict.fromkeys(_advice(plan))]
    return "\n".join(lines)


def _described(tensor: Symbol) -> str:
    fill = f", fill value {tensor.fill}" * bool(tensor.sparse_depth and tensor.fill != 0)
    return f"{tensor.dtype}{f', format {tensor.format}' * bool(tensor.shape)}{fill}"


def _stage(stage: Stage, notes: StageNotes, plan: Plan) -> Iterator[str]:
    tensor, graph = stage.target.tensor, IterationGraph((*stage.value.accesses, stage.target))
    role = "result" if tensor in plan.program.outputs else "reordered copy" if _copied(tensor, plan) else "temporary"
    shared = f" ({plan.names[stage.pattern.tensor]})" if stage.pattern else ""
    yield f"{role}: {plan.names[tensor]} ({_described(tensor)}), {stage.writer.value}{shared}"
    paths = [
        f"{' -> '.join(i.name for i in path)} in {show_planned(a, plan)}" for a, path in graph.paths.items() if path
    ]
    yield f"iteration graph: {'; '.join(paths) or 'no edges, as nothing is sparse'}{' (cyclic)' * graph.is_cyclic}"
    for note in notes.loops.values():
        yield f"loop {note.index.name}: {note.method}"
        if note.lattice.atoms:
            yield f"  merge lattice: {note.lattice.show()}{_points(note)}"
    yield f"parallel: {notes.threads}"
    yield f"vectorised: {', '.join(dict.fromkeys(_vector_loops(stage, notes))) or 'no'}"
    yield f"cost: {formula([stage], plan)}"


def _points(note: LoopNote) -> str:
    if not 1 < len(note.lattice.atoms) <= LISTED_ATOMS:
        return ""
    return "; points " + " ".join(f"{{{', '.join(point)}}}" for point in islice(note.lattice.points(), 16))


def _vector_loops(stage: Stage, notes: StageNotes) -> Iterator[str]:
    """Read off the C tree, since a rewrite may decline a loop."""
    for function in notes.functions:
        for statement in cn.statements_of(function.body):
            if isinstance(statement, cn.For) and _counts_lanes(statement.step):
                yield f"{statement.variable.name} in vectors"
            elif isinstance(statement, cn.Declare) and statement.value and _ends_strip(statement.value):
                yield f"{stage.loops[-1].name} in register tiles"


def _ends_strip(expr: cn.Expr) -> bool:
    return isinstance(expr, cn.Call) and expr.function == "tcgen_strip"


def _counts_lanes(expr: cn.Expr) -> bool:
    return any(isinstance(node, cn.Const) and node.helper and node.helper.template == "vector" for node in expr.walk())


def _copied(tensor: Symbol, plan: Plan) -> Symbol | None:
    """The tensor that `tensor` is a reordered copy of."""
    return next((t for t, name in plan.names.items() if tensor.written_name == f"{t.written_name} copy"), None)


def _advice(plan: Plan) -> Iterator[str]:
    for stage in plan.stages:
        tensor = stage.target.tensor
        if (source := _copied(tensor, plan)) and source in plan.program.operands:
            yield f"Advice: {source.name} is copied at every call. In the format {tensor.format} it would not be."
        elif stage.writer is Writer.LIST and tensor.written_name.removesuffix(" list") in (
            output.written_name for output in plan.program.outputs
        ):
            order = ", ".join(index.name for index in stage.loops if index in stage.target.free)
            yield f"Advice: the result is sorted. A format whose levels store {order}, in that order, sorts less."
