"""Stages as text."""

from dataclasses import replace

from tcgen.notation.nodes import Access, Expr, Selection, transformed
from tcgen.notation.printer import show
from tcgen.plan.nodes import Plan, Stage

_SIGNS = {None: "=", "sum": "+=", "prod": "*="}


def show_planned(expr: Expr, plan: Plan) -> str:
    """With the names that the plan gives to temporaries."""

    def renamed(node: Expr) -> Expr:
        return (
            replace(node, tensor=replace(node.tensor, name=plan.names.get(node.tensor, node.tensor.name)))
            if isinstance(node, Access)
            else node
        )

    return show(transformed(expr, renamed))


def show_stage(stage: Stage, plan: Plan) -> str:
    descending = stage.sweep.descending if stage.sweep else ()
    names = [f"{index.name} descending" if index in descending else index.name for index in stage.loops]
    loops = f"for {', '.join(names)}: " if names else ""
    sign = _SIGNS.get(stage.reducer, f"{stage.reducer}=")
    text = f"{loops}{show_planned(stage.target, plan)} {sign} {show_planned(stage.value, plan)}"
    if stage.drain:
        text += f"; each {stage.drain.total.tensor.name} is stored as {show_planned(stage.drain.value, plan)}"
    if isinstance(stage.target, Selection):
        text += f"; each fiber keeps its {show_planned(stage.target.count, plan)} largest values"
    text = f"{text}; and with each row, {show_stage(stage.twin, plan)}" if stage.twin else text
    return f"if {plan.names[stage.refusal.broken]}, fail with {text}" if stage.refusal else text
