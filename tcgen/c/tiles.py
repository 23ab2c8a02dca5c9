"""Register tiles: a strip of a dense result stays in vector registers while a reduction runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tcgen.c import build
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Block,
    Comment,
    Declare,
    Expr,
    For,
    If,
    Load,
    Shape,
    Statement,
    Var,
    While,
    loops_in,
    with_loops_rewritten,
)
from tcgen.c.target import TARGETS, Target
from tcgen.c.unroll import unrolled
from tcgen.c.vectors import UnfitError, Vector
from tcgen.c.widening import Widening, body_of, widest_type

# The vectors in a strip, and how many of them are sure to be wanted whole. Machines have at least 16 registers.
STRIPS = ((4, 2), (6, 4), (8, 7))
JAMMED_STRIPS = STRIPS[:1]  # where several rows share the registers
CHAINS = 4  # of additions, which hide each other's latency. A strip with fewer vectors takes several entries at once


class _Tile(NamedTuple):
    vector: Vector
    width: int  # in vectors
    fixed: int  # it is for what is longer than so many of them. With none, it is for any loop that fills one

    def suits(self, target: Target, left: int, length: int) -> bool:
        lanes = self.vector.lanes_on(target)
        return left > self.fixed * lanes if self.fixed else length >= lanes


def tiled(loop: For, strips: Sequence[tuple[int, int]] = STRIPS) -> list[Statement] | None:
    """A loop whose body holds a reduction, in strips that stay in registers while the reduction runs; None if unfit.

    Any width takes few strips: a vector that would run past the end of its strip moves back, and computes some
    elements a second time. A strip reads all that it needs before it stores anything, so that does no harm.
    """
    try:
        return _tiled(loop.with_blocks(_storing_last), strips)
    except UnfitError:
        return None


def _storing_last(block: Block) -> list[Statement]:
    """Each store becomes two statements, so that its copies all compute before any of them stores."""
    result: list[Statement] = []
    for statement in block:
        store = statement.assignment if isinstance(statement, Accumulate) else statement
        if isinstance(store, Assign) and isinstance(element := store.target, Load) and isinstance(element.array, Var):
            is_simple = isinstance(store.value, Var)
            value = Var("result", element.array.element)
            result += [store] if is_simple else [Declare(value, store.value), Assign(element, value)]
        else:
            result.append(statement.with_blocks(_storing_last))
    return result


def _tiled(loop: Statement, strips: Sequence[tuple[int, int]]) -> list[Statement]:
    assert isinstance(loop, For) and loop.start
    body, k, first, size = body_of(loop), loop.variable, loop.start, loop.stop
    element = widest_type(body)
    if body.accumulators or body.has_own_branches:
        raise UnfitError
    vectors = Vector.falling_for(element, loop.length)

    def strip(vector: Vector, width: int, fixed: int) -> Block:
        end, starts = Var(f"{k.name}_end"), [k, *(Var(f"{k.name}_{n}") for n in range(1, width))]
        last = build.subtract(end, vector.lanes())
        places = [build.add(k, vector.lanes(n)) for n in range(width)]
        places[fixed:] = [build.lowest([place, last]) for place in places[fixed:]]
        moving = width - max(fixed, 1)
        note = f" The last {'one moves' if moving == 1 else f'{moving} move'} back to fit." if moving else ""
        return (
            Comment(f"A tile of {vector.described(width)} along {k.name}.{note}"),
            Declare(end, build.support("strip", build.add(k, vector.lanes(width)), size, vector.lanes())),
            *map(Declare, starts[1:], places[1:]),
            *Widening(body, vector).iterations(starts),
            Assign(k, end),
        )

    def condition(tile: _Tile) -> Expr:
        if tile.fixed:
            return Binary(">", build.subtract(size, k), tile.vector.lanes(tile.fixed))
        return Binary(">=", build.subtract(size, first), tile.vector.lanes())

    tiles, has_singles = _tiles_that_run(_tiles_of(vectors, strips, loop.length), loop.length)
    single = Comment(f"Single elements of {k.name}, which is too short for any vector.")
    choice = _with_entries_jammed((single, replace(loop, start=None, shape=Shape.ORDERED)), 2) if has_singles else ()
    for tile in reversed(tiles):
        block = _with_entries_jammed(strip(*tile), CHAINS // tile.width)
        choice = (If(condition(tile), block, choice),) if choice else block
    return [Declare(k, first), While(build.less(k, size), choice)]


def _tiles_of(vectors: Sequence[Vector], strips: Sequence[tuple[int, int]], length: int | None) -> list[_Tile]:
    """From the widest down. A known length may have any count of vectors, since only its own tiles are written."""
    pairs = [Vector(vectors[0].element, "x2")] if vectors[-1].lane_count > 2 else []
    narrow = [(2, 0)] if length is None else [(2, 1), (1, 0)]
    wide = strips if length is None else [(width, width - 1) for width in range(3, max(strips)[0] + 1)]
    return [
        *(_Tile(vectors[0], *one) for one in reversed(wide)),
        *(_Tile(vector, *one) for vector in (*vectors, *pairs) for one in narrow),
    ]


def _tiles_that_run(tiles: list[_Tile], length: int | None) -> tuple[list[_Tile], bool]:
    """Those that some machine would choose, and whether one would go by single elements."""
    if length is None:
        return tiles, True
    used: set[_Tile | None] = set()
    for target in TARGETS:
        left = length
        while left > 0:
            tile = next((tile for tile in tiles if tile.suits(target, left, length)), None)
            used.add(tile)
            if not tile:
                break
            lanes = tile.vector.lanes_on(target)
            left -= tile.width * lanes
            left = max(left, lanes) if left > 0 else 0  # as `tcgen_strip` leaves a whole vector
    return [tile for tile in tiles if tile in used], None in used or not used


def _with_entries_jammed(block: Block, entries: int) -> Block:
    def jammed(loop: For) -> list[Statement] | None:
        return unrolled(loop, entries) if loop.shape is Shape.SPARSE and not loops_in(loop.body) else None

    return with_loops_rewritten(block, jammed) if entries > 1 else block
