"""Decides which rewrite each loop gets, from its shape and from what it holds."""

from collections.abc import Sequence
from dataclasses import replace

from tcgen.c.collapse import collapsed
from tcgen.c.gathers import gathered
from tcgen.c.nodes import Accumulate, Block, For, Load, Shape, Statement, loops_in, statements_of, with_loops_rewritten
from tcgen.c.replicate import Body
from tcgen.c.searches import in_blocks
from tcgen.c.strips import vectorised
from tcgen.c.tiles import JAMMED_STRIPS, tiled
from tcgen.c.unroll import unrolled

VECTORS = 4  # at once in a dense loop, which hides the latency of an addition
JAMMED_VECTORS = 2  # the same, for each of the iterations that share the loop
ENTRIES = 4  # iterations at once
STORED_ENTRIES = 8  # the same, in a loop that only stores
ROWS = 3  # of a dense result that share a tile
LARGE_BODY = 200  # nodes; more than this is not worth repeating


def optimised(block: Sequence[Statement], vectors: int = VECTORS) -> Block:
    return with_loops_rewritten(block, lambda loop: _rewritten(loop, vectors))


def _rewritten(loop: For, vectors: int) -> Sequence[Statement] | None:
    inner = loops_in(loop.body)
    is_small = sum(1 for _ in loop.walk()) <= LARGE_BODY
    if loop.shape is Shape.TILED:
        return _tiled(loop)
    if whole := collapsed(loop):  # it is long, even if it is sparse
        return (whole.shape is Shape.SPARSE and vectorised(whole, vectors)) or optimised([whole], vectors)
    if loop.shape is Shape.DENSE and not inner:
        return in_blocks(loop) or vectorised(loop, vectors if is_small else 1)
    if not is_small or vectors == JAMMED_VECTORS:
        return None
    if loop.shape is Shape.SPARSE and not inner:
        return gathered(loop) or _unrolled_walk(loop)
    shapes = [other.shape if isinstance(other, For) else Shape.ORDERED for other in inner]
    if loop.shape is Shape.DENSE and shapes == [Shape.TILED, Shape.DENSE]:
        return _with_tall_tiles(loop)
    if set(shapes) <= {Shape.DENSE} and (loop.shape is Shape.SPARSE or _updates_same_elements(loop)):
        return unrolled(replace(loop, body=optimised(loop.body, JAMMED_VECTORS)), ENTRIES)
    return None


def _unrolled_walk(loop: For) -> Sequence[Statement] | None:
    """Copies of a branch on the data are harder to predict than one. Stores need no registers, so more fit."""
    body = Body.of(loop)
    return None if body.has_own_branches else unrolled(loop, ENTRIES if body.accumulators else STORED_ENTRIES)


def _updates_same_elements(loop: For) -> bool:
    """Whether the iterations of a dense loop add to one array, which several at once would load and store once."""
    varying = Body.of(loop).varying
    targets = [statement.target for statement in statements_of(loop.body) if isinstance(statement, Accumulate)]
    return loop.shape is Shape.DENSE and any(isinstance(t, Load) and varying.isdisjoint(t.variables) for t in targets)


def _tiled(loop: For) -> Sequence[Statement] | None:
    """An inner loop that all the vectors of a strip share gets vectors of its own."""
    varying = Body.of(loop).varying

    def shared(inner: For) -> Sequence[Statement] | None:
        is_shared = inner.shape is Shape.DENSE and varying.isdisjoint(inner.variables)
        return optimised([inner], JAMMED_VECTORS) if is_shared else None

    return tiled(replace(loop, body=with_loops_rewritten(loop.body, shared)))


def _with_tall_tiles(loop: For) -> Sequence[Statement] | None:
    """Several rows of a dense product at once, which then share each vector that is loaded."""

    def narrow(inner: For) -> Sequence[Statement] | None:
        return tiled(inner, JAMMED_STRIPS) if inner.shape is Shape.TILED else None

    jammed = unrolled(loop, ROWS)
    return jammed and with_loops_rewritten(jammed, narrow)
