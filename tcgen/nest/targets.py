"""What the writer of a stage asks of its loops: where they must not skip, and how threads share them."""

from typing import NamedTuple

from tcgen.nest.nodes import Clearing, Fiber, Sharing, Threads
from tcgen.notation import build
from tcgen.notation.nodes import Access, Expr, Index, Reduce
from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.patterns import pattern_of
from tcgen.storage.format import is_mapped

_GATHERING = (Writer.WORKSPACE, Writer.PLACED)  # a fiber at a time
GUIDES = 4  # tensors whose entries are weighed to cut a loop into parts


class Demand(NamedTuple):
    domain: Expr
    is_ordered: bool
    scattered: Access | None = None  # the dense elements that the body writes, in any order


def block_depth(stage: Stage) -> int | None:
    """How many loops are around the dense levels at the bottom of the target, if its writer has such a block."""
    depth = stage.target.tensor.sparse_depth
    has_block = stage.writer is Writer.APPEND and depth < len(stage.target.subscripts)
    return depth if has_block or not stage.writer.counts_first else None


def clearing_of(stage: Stage) -> Clearing | None:
    depth = block_depth(stage)
    if stage.keeps_rest:
        return Clearing(0, is_before_threads=True)
    if depth is None:
        return None
    # No loop reaches the voids of a mapped block, yet callers see them.
    has_voids = is_mapped(stage.target.tensor.declared.format) and depth < len(stage.target.subscripts)
    if not (stage.reducer or has_voids) and stage.target.is_whole and set(stage.loops[depth:]) <= set(stage.full):
        return None
    is_shared_out = stage.owns_slices_of(stage.cut) if stage.cut else stage.owns_its_slice
    if stage.writer is Writer.DENSE and is_shared_out and (stage.cut or not stage.follows_level(0)):
        return Clearing(0, is_before_threads=True)
    while not (has_voids or stage.twin) and stage.follows_level(depth) and stage.loops[depth] in stage.full:
        depth += 1
    return Clearing(depth)


def demands_of(stage: Stage) -> list[Demand]:
    """For each loop."""
    block, clearing, everywhere = block_depth(stage), clearing_of(stage), build.dense(stage.value)

    def demand(depth: int) -> Demand:
        if block is not None and depth >= block:
            if not clearing or depth < clearing.depth:
                return Demand(everywhere, False)
            return Demand(stage.value, False, None if block else stage.target)
        if stage.pattern:
            return Demand(build.masked(stage.pattern, stage.value, stage.target.tensor.fill), False)
        if stage.writer is Writer.PLACED and depth >= stage.block_depth:
            return Demand(stage.value, False)
        follows_levels = stage.writer in (Writer.APPEND, Writer.WORKSPACE, Writer.PLACED)
        return Demand(everywhere if follows_levels and stage.visits_every_parent(depth + 1) else stage.value, True)

    return [demand(depth) for depth in range(len(stage.loops))]


def presence_of(stage: Stage) -> Expr | None:
    depth = stage.block_depth if stage.writer is Writer.PLACED else block_depth(stage)
    if stage.writer not in (Writer.APPEND, Writer.PLACED) or depth is None:
        return None
    pattern = pattern_of(stage.value)
    inner = tuple(index for index in stage.loops[depth:] if index in pattern.free)
    return Reduce("any", inner, pattern) if inner else pattern


def threads_of(stage: Stage) -> Threads | None:
    value = stage.value
    is_one_fiber = (stage.writer in _GATHERING or stage.selects) and stage.target.tensor.sparse_depth == 1
    if stage.is_total and isinstance(value, Reduce):
        index, sharing = stage.cut or value.indices[0], Sharing.TOTALS
    elif not stage.loops or stage.is_serial or is_one_fiber:
        return None
    else:
        index = stage.cut or stage.loops[0]
        sharing = _sharing(stage, index)
    sparse = (access for access in value.accesses if access.tensor.sparse_depth and access.by_level[0].bare == index)
    guides = {a.tensor: a for a in sparse if a.tensor.levels[0].is_full or a.tensor.levels[0].kind.can_walk}
    return Threads(index, sharing, tuple(guides.values())[:GUIDES])


def _sharing(stage: Stage, index: Index) -> Sharing:
    match stage.writer:
        case Writer.DENSE | Writer.SHARED:
            return Sharing.OWN_ELEMENTS if stage.owns_slices_of(index) else Sharing.COPIES
        case Writer.WORKSPACE | Writer.PLACED:
            return Sharing.WORKSPACES
        case Writer.BUCKETS:
            return Sharing.COUNTS
    return Sharing.APPENDING


def sampled_for_buckets(stage: Stage) -> Fiber | None:
    """The innermost fiber of an operand, if its coordinates pick the target's fiber, or a workspace's slot."""
    levels = stage.target.by_level
    picked = {Writer.BUCKETS: levels[:-1], Writer.WORKSPACE: levels[-1:]}.get(stage.writer, ())
    for access in stage.value.accesses:
        depth = access.tensor.sparse_depth
        is_listed = depth and access.tensor.levels[depth - 1].kind.can_walk
        if is_listed and access.by_level[depth - 1] in picked:
            return Fiber(access.tensor, access.by_level[:depth])
    return None
