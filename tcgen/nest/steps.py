"""What the steps of a recurrence ask of its loops, and what they leave to threads."""

from dataclasses import replace

from tcgen.nest.nodes import Loop, Sharing, Threads
from tcgen.nest.scans import with_scans
from tcgen.notation import build
from tcgen.notation.nodes import Expr
from tcgen.plan.nodes import Stage, Sweep


def as_step(loop: Loop, sweep: Sweep) -> Loop:
    """Fibers follow a loop only upwards. On the way down, all but the one that it walks are searched."""
    if loop.index in sweep.descending:
        walked = tuple(fiber for fiber in loop.fibers if fiber in loop.lattice.atoms)
        loop = replace(loop, fibers=walked, looked_up=frozenset(), sieve=None, is_descending=True)
    return with_scans(loop) if loop.index in sweep.steps else loop


def where_steps_run(stage: Stage) -> Expr:
    """Stored wherever the target is."""
    return build.stored(stage.pattern) if stage.pattern else build.dense(build.literal(0, stage.target.type))


def threads_on_lanes(stage: Stage, sweep: Sweep) -> Threads | None:
    lane = next((index for index in stage.loops if index in sweep.lanes), None)
    return Threads(lane, Sharing.LANES, ()) if lane else None
