"""What a loop along a fiber asks for early. Hardware cannot foresee the memory that coordinates lead to."""

import math
from dataclasses import replace

from tcgen.nest.nodes import Fiber, Follow, Loop, Piece
from tcgen.nest.place import Place, is_new_in
from tcgen.notation.nodes import Access, Index
from tcgen.plan.graph import finders, reached

LARGEST_BLOCK = 64  # values; the hardware finds its own way through a longer one


def with_prefetches(follow: Follow, place: Place, loop: Loop, scattered: Access | None) -> Follow:
    leader, index = follow.leader, loop.index
    if place.is_portable or leader.repeats or not leader.subscripts[-1].bare:
        return follow
    if any(form.computed for form in leader.subscripts):
        return follow  # the fiber that lies next is not the one that comes next
    touched = [*loop.domain.accesses, *([scattered] if scattered else [])]
    rows = tuple(access for access in touched if _selects_rows((*place.bound, index), access, index))
    is_last = leader.level + 1 == len(leader.tensor.levels)
    is_cold = bool(rows) or is_new_in(leader, place.home(leader))  # rows push even a recent fiber out of the cache
    is_streamed = is_last and is_cold and not any(access.tensor.sparse_depth for access in rows)
    walked = (access.tensor for access in loop.domain.accesses if access.path(leader.level + 1) == leader)
    level = leader.tensor.levels[leader.level]
    # Any coordinate of the level must do for the index.
    reads_on = leader.level > 0 and level.is_counted and leader.tensor.shape[level.mode] == index.dimension
    is_present = all(above.is_full for above in leader.tensor.levels[: leader.level]) or leader.parent in place.present
    streams = tuple(dict.fromkeys(walked)) if is_streamed else ()
    blocks = _blocks(leader, place, loop)
    return replace(follow, rows=rows, streams=streams, blocks=blocks, reads_on=reads_on and is_present)


def _blocks(leader: Fiber, place: Place, loop: Loop) -> tuple[Piece, ...]:
    """The loops within a piece fill the processor's window with arithmetic, so that it does not see the next reads."""
    bound, depth, block = {*place.bound, loop.index}, leader.level + 1, place.guards.block

    def piece(access: Access) -> Piece:
        within = frozenset(index for index in access.free - finders(access) if block(index) or index not in bound)
        return Piece(access, within, math.prod(map(block, within)))

    walked = (a for a in loop.domain.accesses if a.tensor.sparse_depth == depth and a.path(depth) == leader)
    pieces = dict.fromkeys(piece(access) for access in walked if not access.free <= bound)
    return tuple(one for one in pieces if 0 < one.size <= LARGEST_BLOCK)


def _selects_rows(bound: tuple[Index, ...], access: Access, index: Index) -> bool:
    """Whether `index`, in full levels, picks a dense row or a last fiber that can be walked."""
    levels, known = access.tensor.levels, reached(access, bound)
    is_plain = all(level.is_full for level in levels[:known]) and all(form.bare for form in access.by_level[:known])
    is_picked = any(form.bare == index for form in access.by_level[: min(known, len(levels) - 1)])
    is_last_fiber = known + 1 == len(levels) and levels[known].kind.can_walk
    return is_plain and is_picked and (not access.tensor.sparse_depth or is_last_fiber)
