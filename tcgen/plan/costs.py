"""The cost model: what a loop, a read and a write cost at one place in a nest, in additions."""

from dataclasses import dataclass
from typing import TypeAlias

from tcgen.c.target import USUAL
from tcgen.notation.nodes import Access, Expr, Index
from tcgen.plan.graph import reached, walked_level
from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.spills import spilled_levels
from tcgen.plan.statistics import Statistics

LANES = USUAL.vector_bytes // 8  # values that one vector instruction handles
STRIP = 8  # vectors in a register tile
SCATTERED = 4  # a read or write that is not beside the one before
OUT_OF_TURN = 1.05  # one that is, but whose rows are not taken in the order that they lie
STREAMED = 5  # reading again what has left the cache
CACHE = 2 * USUAL.l1_bytes // 8  # elements
SEARCH = 12  # finding a coordinate in a compressed level
MERGE = 2  # one step of a loop, for each fiber past the first
FRESH_MEMORY = 2  # touching an element of a new array
RECOUNT = 1.7  # running the loops twice, first to count
PER_WRITE = {Writer.APPEND: 3, Writer.WORKSPACE: 5, Writer.PLACED: 4, Writer.BUCKETS: 80, Writer.LIST: 200}


@dataclass(frozen=True)
class Loop:
    """One loop of a nest, as the model expects it to run."""

    index: Index
    runs: float  # how often its body runs in all
    is_full: bool  # it skips no coordinate
    is_tiled: bool = False


Nest: TypeAlias = tuple[Loop, ...]


def indices_of(nest: Nest) -> tuple[Index, ...]:
    return tuple([loop.index for loop in nest])


def runs_of(nest: Nest) -> float:
    return nest[-1].runs if nest else 1.0


def loop_cost(statistics: Statistics, body: Expr, nest: Nest, index: Index) -> tuple[float, Loop]:
    """Of stepping through `index` inside `nest`, without the body; and the loop."""
    bound, starts = indices_of(nest), runs_of(nest)
    visits, hits = statistics.trips(body, bound, index)
    walked = searched = 0
    for access in body.accesses:
        levels = access.tensor.levels[reached(access, bound) : reached(access, (*bound, index))]
        walks = walked_level(access, bound, index) is not None
        walked += walks
        searched += sum(not level.is_full for level in levels) - walks
    per_visit = (1 + MERGE * (walked - 1) if walked else 1 / LANES) + SEARCH * searched
    cost = starts * (1 + visits * per_visit) / (STRIP if any(loop.is_tiled for loop in nest) else 1)
    is_full = visits >= statistics.size(index.dimension) * (1 - 1e-9)
    return cost, Loop(index, min(max(starts * hits, 1e-9), 1e200), is_full)


def stage_cost(statistics: Statistics, stage: Stage, nest: Nest, computing: float) -> tuple[float, float]:
    """The whole cost of a stage, given that of its loops and values; and the entries of its target."""
    target, meets = stage.target, bool(stage.reducer)
    in_double = stage.drifts and not spilled_levels(statistics, stage)
    writes = runs_of(nest) * (LANES if stage.tiled else 1)
    if stage.writer.counts_first:
        cost = computing * RECOUNT + writes * PER_WRITE[stage.writer]
    else:
        touches = (1 + meets) * (2 if in_double else 1)  # in double precision, half as many fit a vector
        cost = computing + runs_of(nest) * touches * access_cost(target, nest) / lanes(stage.value, nest, target)
    volume = statistics.volume(target.tensor.shape)
    entries = min(volume, writes / (1 + meets)) if target.tensor.sparse_depth else volume
    arrays = (1 if stage.owns_its_slice else 2) * (3 if in_double else 1)
    return cost + entries * FRESH_MEMORY * arrays, entries


def access_cost(access: Access, nest: Nest) -> float:
    """Of one read or write in the innermost loop."""
    if not nest or not access.subscripts:
        return 1
    moving = next((loop for loop in nest if loop.is_tiled and loop.index in access.free), nest[-1])
    last, is_dense = access.by_level[-1], access.tensor.levels[-1].is_full
    if moving.index in access.free and (moving.index not in last.indices or (is_dense and not moving.is_full)):
        return SCATTERED
    # An outer loop that the access ignores reads the same elements again, from the cache if they fit.
    footprint = 1.0
    for outer, loop in reversed(list(zip((None, *nest), nest))):
        if loop.index in access.free:
            footprint *= loop.runs / (outer.runs if outer else 1) * (LANES if loop.is_tiled else 1)
        elif footprint > CACHE:
            return STREAMED
    rows = [form.bare for form in access.by_level[:-1]]
    taken = [index for index in indices_of(nest) if index in rows]
    return 1 if taken == sorted(taken, key=rows.index) else OUT_OF_TURN


def lanes(expr: Expr, nest: Nest, *others: Access) -> int:
    """How many iterations of the innermost loop `expr` can do at once."""
    if not nest or not nest[-1].is_full or any(loop.is_tiled for loop in nest):
        return 1
    index = nest[-1].index
    accesses = [access for access in (*expr.accesses, *others) if index in access.free]
    return LANES if all(is_contiguous(access, index) for access in accesses) else 1


def is_contiguous(access: Access, index: Index) -> bool:
    *above, last = access.by_level
    is_alone = not any(index in form.indices for form in above)
    return access.tensor.levels[-1].is_full and last.coefficient(index) == 1 and is_alone
