"""Which loop of a stage the threads share: the first, unless that is short or one of its steps has most of the work."""

from tcgen.notation.nodes import Index, Reduce
from tcgen.notation.operators import REDUCERS
from tcgen.plan.costs import Nest
from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.statistics import Statistics

FEW_STEPS = 8
MANY_STEPS = 256  # that an inner loop must have, to be cut in its turn


def is_lopsided(statistics: Statistics, stage: Stage, nest: Nest) -> bool:
    if nest:
        index, steps = nest[0].index, nest[0].runs
    elif stage.is_total and isinstance(stage.value, Reduce):
        index = stage.value.indices[0]
        steps, _ = statistics.trips(stage.value.body, (), index)
    else:
        return False
    return steps < FEW_STEPS or any(statistics.skew(access, index) == 1 for access in stage.value.accesses)


def inner_cut(statistics: Statistics, stage: Stage) -> Index | None:
    """A long loop further in, whose parts write elements of their own, or totals that can be joined."""
    if stage.is_serial or not (stage.writer is Writer.DENSE or (stage.writer is Writer.SHARED and not stage.reducer)):
        return None
    candidates = [index for index in stage.loops[1:] if stage.reducer or stage.owns_slices_of(index)]
    candidates += _joinable(stage)
    return next((index for index in candidates if statistics.size(index.dimension) >= MANY_STEPS), None)


def _joinable(stage: Stage) -> tuple[Index, ...]:
    """The first index of a reduction that is the whole value, if the totals of its parts can be joined."""
    total = stage.value
    if stage.is_total and isinstance(total, Reduce):
        total = total.body if isinstance(total.body, Reduce) and total.body.reducer == total.reducer else total
    if stage.writer is not Writer.DENSE or not stage.target.is_whole or not isinstance(total, Reduce) or total.locates:
        return ()
    regroups = stage.reducer in (None, total.reducer) and REDUCERS[total.reducer].regroups(total.type)
    return total.indices[:1] if regroups else ()
