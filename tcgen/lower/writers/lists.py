"""Coordinate lists, which are appended to in any order and then sorted by as few levels as it takes."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.passes import Passes
from tcgen.lower.writers.append import Assembly, assemble, in_turn
from tcgen.plan.nodes import Stage


def write_list(passes: Passes) -> None:
    stage, frame, tensor = passes.stage, passes.frame, passes.stage.target.tensor
    passes.start_threads()
    assemble(passes, Assembly(0, in_turn))
    arrays, levels = frame.arrays(tensor), stage.written_levels
    columns = cn.ArrayOf("int64_t *", tuple(arrays.coordinates[level] for level in range(levels)))
    keys = columns, c.integer(levels), c.integer(_unsorted_levels(stage))
    values = arrays.values, c.element_size(arrays.values)
    sorting = c.support("sort", frame.count(tensor, 0), *keys, *values, passes.team.size, needs=["allocate"])
    passes.emit(passes.memory.failure(c.negation(sorting)))


def _unsorted_levels(stage: Stage) -> int:
    """How many leading levels to sort by. Entries that agree in those arrive in the order of the others."""
    indices = [form.bare for form in stage.target.by_level[: stage.written_levels]]

    def is_enough(count: int) -> bool:
        inside = [index for index in stage.loops if index not in indices[:count]]
        return inside[: len(indices) - count] == indices[count:]

    return next(filter(is_enough, range(len(indices) + 1)))
