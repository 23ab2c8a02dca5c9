"""The nest of a stage that runs in blocks: how each side of a product is packed, and the shape of its tiles."""

from collections.abc import Callable
from dataclasses import replace

from tcgen.c.build import type_name
from tcgen.c.forms import Collapse, Form, Registers, Strips
from tcgen.c.target import LINE_BYTES
from tcgen.nest.forms import terms_in_single
from tcgen.nest.nodes import InBlocks, Loop, Nest, Packed, Packing, Panel, Sharing, Threads
from tcgen.notation.nodes import Access, Expr, Index, replaced
from tcgen.plan.blocking import is_read_in_place, lies_along
from tcgen.plan.blocks import TILE_ROWS, Product, stand_in
from tcgen.plan.costs import is_contiguous
from tcgen.plan.nodes import Stage, Writer

Scheduler = Callable[[Stage], Nest]


def nest_in_blocks(stage: Stage, plain: Scheduler) -> Nest:
    """Its loops are those of what follows the buffers. `plain` schedules a stage that has no blocks."""
    blocks = stage.blocks
    assert blocks
    rest = replaced(stage.value, blocks.buffers)
    nest = plain(replace(stage, value=rest, blocks=None))
    packed = _packed(stage, blocks, rest, plain) if isinstance(blocks, Product) else None
    threads = Threads(stage.loops[0], Sharing.BLOCKS, ())
    return replace(nest, stage=stage, loops=_apart(nest.loops), threads=threads, blocks=InBlocks(rest, packed))


def _apart(loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
    """A loop that takes only a block's part of its index cannot be joined with another."""
    forms = (None if loop.form == Collapse() else _short(loop.form) for loop in loops)
    return tuple(replace(loop, form=form) for loop, form in zip(loops, forms))


def _short(form: Form | None) -> Form | None:
    """The runs of a block are short, and its code is long enough as it is."""
    return Strips(min(form.vectors, 2), has_masked_tail=True) if isinstance(form, Strips) else form


def _packed(stage: Stage, blocks: Product, rest: Expr, plain: Scheduler) -> Packed:
    def panel(side: Expr, indices: tuple[Index, ...]) -> Panel:
        packing, early = _packing(side, indices, blocks), _early(side, indices, blocks)
        if packing in (Packing.IN_PLACE, Packing.TRANSPOSED):
            return Panel(side, packing, early)
        outer, inner = (indices, blocks.depth) if packing is Packing.ALONG_DEPTH else (blocks.depth, indices)
        order = (*blocks.batch, *outer, *inner)
        copy = plain(Stage(stand_in("panel", side, order), order, side, Writer.DENSE, full=order))
        loops = _apart(copy.loops[len(blocks.batch) :])
        return Panel(side, packing, early, loops[: len(outer)], loops[len(outer) :])

    left = tuple(panel(side, blocks.rows) for side in blocks.left)
    right = tuple(panel(side, blocks.columns) for side in blocks.right)
    in_lanes = (blocks.reduction, *blocks.steps, *blocks.right)
    widest = max((node.type for node in in_lanes), key=lambda dtype: (dtype.itemsize, dtype.kind in "fc"))
    loaded = len(right) * (2 if widest.kind == "c" else 1)  # a complex vector is also needed with its parts swapped
    # Rows that are packed across the depth fill whole cache lines, of which a strip touches up to two at each step.
    across = [side.value.type.itemsize for side in left if side.packing is Packing.ACROSS_DEPTH]
    along = [side.value.type.itemsize for side in left if side.packing is not Packing.ACROSS_DEPTH]
    return Packed(
        left,
        right,
        Registers(type_name(widest), TILE_ROWS + min(loaded, TILE_ROWS)),
        rows_at_once=TILE_ROWS * max((LINE_BYTES // 2 // size for size in across), default=1),
        bytes_in_step=2 * LINE_BYTES * len(across) + (TILE_ROWS + 2) * sum(along),
        partial_sum=terms_in_single(blocks.reduction),
        keeps_rows_whole=bool(rest.reductions) or stage.loops != (*blocks.batch, *blocks.rows, *blocks.columns),
    )


def _packing(side: Expr, indices: tuple[Index, ...], blocks: Product) -> Packing:
    is_left = indices == blocks.rows
    if is_left and is_read_in_place(side, blocks):
        return Packing.IN_PLACE
    is_along, is_across = (last in side.free and lies_along(side, last) for last in (blocks.depth[-1], indices[-1]))
    if is_left:
        return Packing.ACROSS_DEPTH if is_across and not is_along else Packing.ALONG_DEPTH
    if is_across or not is_along:
        return Packing.ACROSS_DEPTH
    return Packing.TRANSPOSED if isinstance(side, Access) else Packing.ALONG_DEPTH


def _early(side: Expr, indices: tuple[Index, ...], blocks: Product) -> tuple[Access, ...]:
    """The matrices of a side whose next part lies in a few runs."""
    if len(blocks.depth) > 1 or not (indices == blocks.rows or blocks.has_few_rows):
        return ()
    place, step = indices[-1], blocks.depth[0]
    along = (place, step) if indices == blocks.rows else (place,)
    return tuple(a for a in side.accesses if {place, step} <= a.free and any(is_contiguous(a, i) for i in along))
