"""A nest as text: one line for each loop, indented as the loops are."""

from collections.abc import Iterator
from itertools import islice

from tcgen.nest.lattice import Lattice
from tcgen.nest.nodes import (
    Around,
    Count,
    Fiber,
    Follow,
    Leap,
    Loop,
    Merge,
    Nest,
    Range,
    Reduction,
    UnlessSkewed,
    Walk,
    When,
)
from tcgen.nest.scans import Scan
from tcgen.notation.nodes import Expr
from tcgen.notation.printer import show_subscript
from tcgen.plan.blocks import TILE_ROWS, Product
from tcgen.plan.nodes import Plan
from tcgen.plan.printer import show_planned, show_stage

LISTED_ATOMS = 4  # the points of a larger lattice are too many to list


def show_nest(nest: Nest, plan: Plan) -> Iterator[str]:
    if sweep := nest.stage.sweep:
        yield f"dependence: carried by {', '.join(index.name for index in sweep.steps) or 'no loop'}"
    for one in nest.slices:
        yield f"first in each step: {show_stage(one.stage, plan)}"
        yield from (f"  {line}" for line in show_nest(one, plan))
    if nest.joins_band:
        yield "band: takes turns with the stage before it, for as many rows as fit the cache"
    if nest.is_window:
        yield f"band: only the rows at hand of {plan.names[nest.stage.target.tensor]} exist"
    yield from _blocks(nest, plan)
    yield from _reductions(nest.reductions, plan)
    yield from _chain("for", nest.loops, plan)
    if nest.stage.spilled_levels:
        yield "sums: added in place, and handed on to double precision by each row that gets many terms"
    if nest.twin:
        yield "and then, for the same row:"
        yield from _chain("for", nest.twin.loops, plan)
    threads = nest.threads
    how = (
        f"{threads.index.name} is cut into parts of equal work, and {threads.sharing.value}"
        if threads
        else "one thread"
    )
    yield f"parallel: {how}"


def named(lattice: Lattice, plan: Plan) -> Lattice:
    """With text for its atoms."""
    return lattice.fold(lambda atom: Lattice.of(_atom(atom, plan)), Lattice.all_of, Lattice.any_of)


def _blocks(nest: Nest, plan: Plan) -> Iterator[str]:
    blocks = nest.stage.blocks
    if not blocks or not nest.blocks:
        return
    groups = {"batches": blocks.batch, "rows": blocks.rows, "columns": blocks.columns}
    groups |= {"depth": blocks.depth} if isinstance(blocks, Product) else {}
    roles = (f"{role} {', '.join(index.name for index in group)}" for role, group in groups.items() if group)
    yield f"in blocks that fit the caches: {'; '.join(roles)}"
    if (packed := nest.blocks.packed) and isinstance(blocks, Product):
        yield from (f"  {show_planned(p.value, plan)}: {p.packing.value}" for p in (*packed.left, *packed.right))
        partly = f", in partial sums of {packed.partial_sum}" if packed.partial_sum else ""
        yield f"  {blocks.reduction.reducer} over the depth: {packed.tile} of {TILE_ROWS} rows{partly}"
    else:
        yield from (f"  {show_planned(part, plan)}: transposed into a buffer" for part in blocks.parts)
    yield "then, while a block is in the cache:"


def _reductions(reductions: tuple[Reduction, ...], plan: Plan) -> Iterator[str]:
    for reduction in reductions:
        yield from _chain(f"{reduction.node.reducer} over", reduction.loops, plan)


def _chain(verb: str, loops: tuple[Loop, ...], plan: Plan) -> Iterator[str]:
    if not loops:
        return
    loop, lattice = loops[0], named(loops[0].lattice, plan)
    forms = [f"limited by {' and '.join(_atom(one, plan) for one in loop.ranges)}"] if loop.ranges else []
    if loop.is_descending:
        forms.append("descending")
    if loop.gathered:
        forms.append(f"prefetching {' and '.join(show_planned(one.row, plan) for one in loop.gathered)}")
    if loop.interior:
        forms.append("with its interior apart")
    if loop.is_written_out:
        forms.append("written out")
    if loop.unrolls:
        forms.append("unrolled")
    if loop.form:
        forms.append(str(loop.form))
    if loop.partial_sum:
        forms.append(f"in partial sums of {loop.partial_sum}")
    yield f"{verb} {loop.index.name}: {', '.join([_walk(loop.walk, loop, plan), *forms])}"
    inner = [f"merge lattice: {lattice.show()}{_points(lattice)}"] if lattice.atoms else []
    inner += [*_reductions(loop.reductions, plan), *_chain(verb, loops[1:], plan)]
    yield from (f"  {line}" for line in inner)


def _walk(walk: Walk, loop: Loop, plan: Plan) -> str:
    match walk:
        case Count():
            return "counts through every coordinate"
        case Scan(leader, is_backwards=is_backwards, finds=finds):
            found = "".join(f", where it finds {_atom(fiber, plan)}" for fiber in finds)
            return f"walks {_atom(leader, plan)} {'back' if is_backwards else 'on'} to the limit{found}"
        case Follow(leader):
            tables = [_atom(fiber, plan) for fiber in loop.fibers if fiber != leader and fiber in loop.looked_up]
            looking = f", and looks up {', '.join(tables)}" if tables else ""
            return f"walks {_atom(leader, plan)}{looking}{' behind a sieve' if loop.sieve else ''}"
        case Merge(lattice, _, by_points, in_stretches):
            text = "merges in a loop for each point" if by_points and len(list(lattice.points())) > 1 else "merges"
            return f"{text}, or a stretch at a time in vectors" if in_stretches else text
        case Leap():
            return "leaps to each coordinate that may be stored, galloping"
        case UnlessSkewed(steady):
            return f"{_walk(steady, loop, plan)}, or leaps where one fiber is far longer"
        case Around(one, outside, inside):
            return f"{_walk(outside, loop, plan)}, but {_walk(inside, loop, plan)} where {_atom(one, plan)}"
        case When(parts, stored, otherwise):
            text = f"{_walk(stored, loop, plan)} if {' or '.join(_atom(part, plan) for part in parts)} is stored"
            return f"{text}, or else {_walk(otherwise, loop, plan)}" if otherwise else text
    return "never runs"


def _atom(atom: Fiber | Range | Expr, plan: Plan) -> str:
    if isinstance(atom, Range):
        return show_planned(atom.condition.children[0], plan)
    if isinstance(atom, Fiber):
        name = plan.names.get(atom.tensor, atom.tensor.written_name)  # a layout may have taken its place
        return f"{name}[{','.join(map(show_subscript, atom.subscripts))}]"
    return show_planned(atom, plan)


def _points(lattice: Lattice) -> str:
    if not 1 < len(lattice.atoms) <= LISTED_ATOMS:
        return ""
    return "; points " + " ".join(f"{{{', '.join(point)}}}" for point in islice(lattice.points(), 16))
