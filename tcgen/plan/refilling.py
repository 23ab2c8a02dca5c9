"""The plan for computing a result's values again, on the pattern that an earlier call with like operands gave it."""

from dataclasses import replace

from tcgen.notation.nodes import Program, Selection
from tcgen.plan.nodes import Plan, Stage, Writer
from tcgen.plan.patterns import is_stored_by_value

_REFILLING = (Writer.SHARED, Writer.APPEND, Writer.WORKSPACE, Writer.BUCKETS, Writer.STEPS)


def can_refill(stage: Stage) -> bool:
    """Given that its sparse target would get the same pattern again. What is drained or selected never surely does."""
    is_listed = all(level.is_full or level.kind.can_walk for level in stage.target.tensor.levels)
    return is_listed and stage.writer in _REFILLING and not (stage.drain or stage.selects or stage.reverses_fibers)


def refilling(program: Program, plan: Plan) -> Plan | None:
    """The same stages in the same order, so the bits are the same too. None if there is no pattern to keep."""
    sparse = [output for output in plan.program.outputs if output.sparse_depth]
    can_all = all(can_refill(stage) for stage in plan.stages if stage.target.tensor in sparse)
    is_by_value = any(isinstance(a.target, Selection) or is_stored_by_value(a.value) for a in program.assignments)
    if not sparse or not can_all or is_by_value:
        return None
    return replace(plan, stages=tuple(replace(stage, refills=stage.target.tensor in sparse) for stage in plan.stages))
