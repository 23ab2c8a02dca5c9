"""Decides which rewrite each loop gets, from its shape and from what it holds."""

from collections.abc import Sequence
from dataclasses import replace

from tcgen.c.collapse import collapsed
from tcgen.c.nodes import Block, For, Shape, Statement, loops_in
from tcgen.c.searches import in_blocks
from tcgen.c.tiles import tiled
from tcgen.c.unroll import unrolled
from tcgen.c.vectors import vectorised

VECTORS = 4  # at once in a dense loop, which hides the latency of an addition
JAMMED_VECTORS = 2  # the same, for each of the entries that share the loop
ENTRIES = 4  # of a fiber at once
LARGE_BODY = 200  # nodes; more than this is not worth repeating


def optimised(block: Sequence[Statement], vectors: int = VECTORS) -> Block:
    result: list[Statement] = []
    for statement in block:
        rewritten = _rewritten(statement, vectors) if isinstance(statement, For) else None
        result += rewritten or [statement.with_blocks(lambda inner: optimised(inner, vectors))]
    return tuple(result)


def _rewritten(loop: For, vectors: int) -> list[Statement] | None:
    inner = loops_in(loop.body)
    is_small = sum(1 for _ in loop.walk()) <= LARGE_BODY
    if loop.shape is Shape.TILED:
        return tiled(loop)
    if whole := collapsed(loop):  # it is long, even if it is sparse
        return (whole.shape is Shape.SPARSE and vectorised(whole, vectors)) or list(optimised([whole], vectors))
    if loop.shape is Shape.DENSE and not inner:
        return in_blocks(loop) or vectorised(loop, vectors if is_small else 1)
    if loop.shape is Shape.SPARSE and is_small and all(isinstance(s, For) and s.shape is Shape.DENSE for s in inner):
        return unrolled(replace(loop, body=optimised(loop.body, JAMMED_VECTORS)), ENTRIES)
    return None
