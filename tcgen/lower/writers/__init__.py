"""Result writers: each puts the values of a stage's loops into one kind of target."""

from tcgen.lower.passes import Passes
from tcgen.lower.writers.append import write_appended
from tcgen.lower.writers.buckets import write_buckets
from tcgen.lower.writers.dense import write_dense, write_shared
from tcgen.lower.writers.lists import write_list
from tcgen.lower.writers.overflow import coordinate_checks
from tcgen.lower.writers.placed import write_placed
from tcgen.lower.writers.refill import refill_appended, refill_buckets, refill_gathered
from tcgen.lower.writers.selection import write_selected
from tcgen.lower.writers.steps import write_steps
from tcgen.lower.writers.workspace import write_gathered
from tcgen.plan.nodes import Writer

_WRITERS = {
    Writer.DENSE: write_dense,
    Writer.SHARED: write_shared,
    Writer.APPEND: write_appended,
    Writer.WORKSPACE: write_gathered,
    Writer.PLACED: write_placed,
    Writer.BUCKETS: write_buckets,
    Writer.LIST: write_list,
    Writer.STEPS: write_steps,
}
_REFILLERS = {
    Writer.SHARED: write_shared,
    Writer.APPEND: refill_appended,
    Writer.WORKSPACE: refill_gathered,
    Writer.BUCKETS: refill_buckets,
    Writer.STEPS: write_steps,
}


def write(passes: Passes) -> None:
    if passes.stage.refills:
        _REFILLERS[passes.stage.writer](passes)
        return
    if passes.stage.writer.counts_first:
        passes.emit(*coordinate_checks(passes.frame, passes.memory, passes.stage.target.tensor))
    is_selected = passes.stage.selects and passes.stage.writer is Writer.APPEND
    (write_selected if is_selected else _WRITERS[passes.stage.writer])(passes)
