"""Gives each loop the form that the nest chose for it."""

from collections.abc import Sequence
from dataclasses import replace

from tcgen.c.abreast import Abreast, abreast
from tcgen.c.collapse import collapsed
from tcgen.c.forms import Collapse, Gather, Registers, Search, Stretch, Strips, Tile, Unroll
from tcgen.c.functions import with_own_functions
from tcgen.c.fusing import fused
from tcgen.c.gathers import gathered
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Block,
    Const,
    Declare,
    Expr,
    For,
    Statement,
    Var,
    statements_of,
    with_loops_rewritten,
)
from tcgen.c.partial_sums import in_compensated_sums, in_partial_sums, with_single_totals
from tcgen.c.prune import pruned
from tcgen.c.registers import in_registers
from tcgen.c.searches import in_blocks
from tcgen.c.stretches import in_stretch
from tcgen.c.strips import vectorised
from tcgen.c.tiles import JAMMED_STRIPS, STRIPS, tiled
from tcgen.c.unroll import unrolled


def optimised(block: Sequence[Statement]) -> Block:
    """`block` has been pruned, so a rewrite meets only what has an effect."""
    joined = with_loops_rewritten(with_own_functions(block), _joined)
    return pruned(_in_forms(fused(_with_lengths(with_loops_rewritten(joined, _in_partial_sums)))))


def _with_lengths(block: Block) -> Block:
    """A loop in vectors whose length is a constant shows it, and so gets only the strips that can run."""
    changing = {statement.target for statement in statements_of(block) if isinstance(statement, Assign | Accumulate)}
    constants: dict[Expr, Expr] = {
        statement.variable: statement.value
        for statement in block
        if isinstance(statement, Declare) and isinstance(statement.value, Const) and statement.variable not in changing
    }

    def shown(loop: For) -> Sequence[Statement] | None:
        is_known = isinstance(loop.form, Strips | Tile) and isinstance(loop.stop, Var) and loop.stop in constants
        if not is_known:
            return None
        return [replace(loop, stop=constants[loop.stop], body=with_loops_rewritten(loop.body, shown))]

    return with_loops_rewritten(block, shown) if constants else block


def _joined(loop: For) -> Sequence[Statement] | None:
    return with_loops_rewritten([whole], _joined) if loop.form == Collapse() and (whole := collapsed(loop)) else None


def _in_partial_sums(loop: For) -> Sequence[Statement] | None:
    if isinstance(loop.form, Tile):
        body = with_loops_rewritten(loop.body, _in_compensated_sums)
        return [replace(loop, body=tuple(with_single_totals(body)))]
    if not loop.partial_sum:
        return None
    return in_partial_sums(replace(loop, body=with_loops_rewritten(loop.body, _in_partial_sums)))


def _in_compensated_sums(loop: For) -> Sequence[Statement] | None:
    if not loop.partial_sum:
        return None
    return in_compensated_sums(replace(loop, body=with_loops_rewritten(loop.body, _in_compensated_sums)))


def _in_forms(block: Sequence[Statement]) -> Block:
    return with_loops_rewritten(block, in_form)


def in_form(scheduled: For) -> Sequence[Statement] | None:
    """None if the loop has no form, or is unfit for it. It is then left as it is, which is as right."""
    loop = replace(scheduled, form=None)
    match scheduled.form:
        case Abreast() as form:
            return abreast(loop, form)
        case Strips() as strips:
            return vectorised(loop, strips)
        case Gather():
            return gathered(loop)
        case Stretch():
            return in_stretch(loop)
        case Search():
            return in_blocks(loop)
        case Tile(is_shared):
            return tiled(replace(loop, body=_in_forms(loop.body)), JAMMED_STRIPS if is_shared else STRIPS)
        case Registers() as form:
            return in_registers(loop, form)
        case Unroll(times):
            return _tall(loop, times) if _has_tile(loop) else unrolled(replace(loop, body=_in_forms(loop.body)), times)
    return None


def _has_tile(loop: For) -> bool:
    return any(isinstance(node, For) and isinstance(node.form, Tile) for node in loop.walk())


def _tall(loop: For, rows: int) -> Sequence[Statement] | None:
    """Rows are jammed first, so that their tiles become one, and share each vector that is loaded."""
    jammed = unrolled(loop, rows)
    return jammed and _in_forms(jammed)
