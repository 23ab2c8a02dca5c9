"""Finds and prices the ways to run a dense stage in blocks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import ceil
from typing import NamedTuple

from tcgen.notation.nodes import Access, Call, Expr, Index, Literal, Reduce, replaced
from tcgen.notation.operators import OPERATORS
from tcgen.notation.sparsity import fill_of
from tcgen.plan.blocks import FEW_ROWS, TILE_ROWS, Blocks, Product, Transposition
from tcgen.plan.costs import LANES, SCATTERED, is_contiguous
from tcgen.plan.products import Contraction
from tcgen.plan.statistics import Statistics

STARTING = 5_000  # cutting the work up, and allocating the buffers
PER_BATCH = 300
PER_RUN = 4  # of an innermost loop that packs or writes
IN_REGISTERS = 4 * LANES  # steps of a term for the price of one, where nothing has to be read or written for them
TRANSPOSING = 0.5  # an element
SHORT_RUNS = 1  # more for each element, where only a few are read before the next stride
BLOCK_SIDE = 256  # a panel is packed again for about so many rows or columns of the other side
NARROWEST = 2 * LANES  # columns take whole vectors
_REDUCERS = {"sum": "iufc", "max": "iuf", "min": "iuf"}  # with the kinds of number for which each runs in vectors


class Blocking(NamedTuple):
    cost: float  # of filling the buffers
    blocks: Blocks
    rest: Expr  # the value, reading them
    loops: tuple[Index, ...]


def cheapest_blocking(statistics: Statistics, target: Access, value: Expr) -> Blocking | None:
    is_plain = not target.tensor.sparse_depth and target.is_whole and bool(target.free) and _reads_dense(value)
    if not is_plain or statistics.is_small:  # the code for blocks is slow to compile
        return None
    if not all(access.is_affine for access in value.accesses):
        return None
    prices = _Prices(statistics)
    options = [*_products(prices, target, value), *_transpositions(prices, target, value)]
    return min(options, key=lambda option: option.cost + prices.writing(target, option), default=None)


def lies_along(expr: Expr, index: Index) -> bool:
    """Whether `index` takes the elements of all that `expr` reads in the order that they lie."""
    return all(is_contiguous(access, index) for access in expr.accesses if index in access.free)


def is_read_in_place(side: Expr, blocks: Product) -> bool:
    """Each element of a left side is read alone, so one whose rows lie along the depth gains nothing by a copy."""
    return isinstance(side, Access) and len(blocks.depth) == 1 and is_contiguous(side, blocks.depth[0])


def dense_layout(statistics: Statistics, value: Expr, by_size: list[Index]) -> list[Index]:
    """The order of levels for a temporary of dense operands, so that it is written and read in long runs."""
    if not _reads_dense(value):
        return _with_rows_as_stored(value, by_size)
    if models := [access for access in value.accesses if access.free >= value.free]:
        return list(_in_order_of(models, by_size))
    short = [index for index in by_size if statistics.size(index.dimension) < NARROWEST]
    long = [index for index in by_size if index not in short]
    return [*short, *long] if value.reductions and len(long) > 1 else by_size


def _with_rows_as_stored(value: Expr, indices: list[Index]) -> list[Index]:
    """The indices that make up an operand's dense rows, such as heads and features, keep the order they have there."""
    rows = (
        [index for index in dict.fromkeys(form.bare for form in access.by_level[depth:]) if index in indices]
        for access in value.accesses
        for depth in [max(access.tensor.sparse_depth, 1)]
    )
    row = max(rows, key=len, default=[])
    in_turn = iter(row)
    return [next(in_turn) if index in row else index for index in indices]


def _reads_dense(value: Expr) -> bool:
    """Whether all its operands are dense, and no part of it is there for a rare case."""
    has_rare_part = any(isinstance(node, Call) and node.operator in ("fallback", "unlikely") for node in value.nodes)
    return not has_rare_part and not any(access.tensor.sparse_depth for access in value.accesses)


def is_dense(value: Expr) -> bool:
    """Whether all of it is stored everywhere, and computed straight through."""
    is_spelled = all(OPERATORS[n.operator].c or n.operator == "cast" for n in value.nodes if isinstance(n, Call))
    return is_spelled and all(fill_of(node) is None for node in value.nodes if not isinstance(node, Literal))


@dataclass(frozen=True)
class _Prices:
    statistics: Statistics

    def count(self, indices: Iterable[Index]) -> float:
        return self.statistics.volume(index.dimension for index in indices)

    def product(self, blocks: Product) -> float:
        rows, columns, depth = map(self.count, (blocks.rows, blocks.columns, blocks.depth))
        tiled = ceil(rows / TILE_ROWS) * TILE_ROWS * ceil(columns / NARROWEST) * NARROWEST
        terms = tiled * (depth * (1 + _arithmetic(blocks.steps)) / IN_REGISTERS + 1 / LANES)
        left = sum(self._left(side, blocks) for side in blocks.left)
        right = sum(self._right(side, blocks) for side in blocks.right)
        packing = depth * (left * rows * ceil(columns / BLOCK_SIDE) + right * columns * ceil(rows / BLOCK_SIDE))
        return STARTING + self.count(blocks.batch) * (PER_BATCH + terms + packing)

    def transposition(self, blocks: Transposition) -> float:
        elements = self.count((*blocks.rows, *blocks.columns)) * len(blocks.accesses)
        return STARTING + self.count(blocks.batch) * (PER_BATCH + elements * TRANSPOSING)

    def writing(self, target: Access, option: Blocking) -> float:
        """Roughly, to tell the options apart."""
        return self.count(option.loops) * self._copying(target, option.loops[-1])

    def _left(self, side: Expr, blocks: Product) -> float:
        if is_read_in_place(side, blocks):
            return 1 / LANES
        across = self._copying(side, blocks.rows[-1]) + SHORT_RUNS
        return min(across, self._copying(side, blocks.depth[-1])) + _arithmetic(side.nodes) / LANES

    def _right(self, side: Expr, blocks: Product) -> float:
        column, step = blocks.columns[-1], blocks.depth[-1]
        is_square = isinstance(side, Access) and min(self.count([column]), self.count([step])) >= NARROWEST
        along = self._copying(side, step) + (TRANSPOSING if is_square else SCATTERED / 2)
        return min(along, self._copying(side, column)) + _arithmetic(side.nodes) / LANES

    def _copying(self, expr: Expr, index: Index) -> float:
        return (2 / LANES if lies_along(expr, index) else SCATTERED / 2) + PER_RUN / self.count([index])


def _arithmetic(nodes: Iterable[Expr]) -> float:
    return sum(OPERATORS[node.operator].cost for node in nodes if isinstance(node, Call))


def _products(prices: _Prices, target: Access, value: Expr) -> Iterator[Blocking]:
    for node in value.reductions:
        if len(node.free) < 2 or node.type.kind not in _REDUCERS.get(node.reducer, ""):
            continue
        whole = Contraction.of(node)
        inside = whole.around(whole.indices)
        if inside.body.reductions or inside.indices != whole.indices or not is_dense(inside.body):
            continue
        for blocks in _arrangements(target, inside):
            rest = replaced(value, {node: whole.replacing(inside, blocks.buffers[blocks.reduction]).expr})
            outer = (*blocks.batch, *blocks.rows)
            # What follows runs for a few rows at a time, and would repeat a reduction that all rows share.
            if target.free.issuperset(outer) and all(blocks.rows[-1] in other.free for other in rest.reductions):
                inner = _in_order_of([target], target.free.difference(outer))
                loops = (*outer, *(blocks.columns if set(inner) == set(blocks.columns) else inner))
                blocks = replace(blocks, has_few_rows=prices.count(blocks.rows) <= FEW_ROWS)
                yield Blocking(prices.product(blocks), blocks, rest, loops)


def _arrangements(target: Access, whole: Contraction) -> Iterator[Product]:
    """Each index in turn is a column. What it reads is the right side, and that settles the role of every other."""
    free = _in_order_of([target], whole.expr.free)
    leaves = [node for node in whole.body.nodes if not node.children]
    readers = {index: frozenset(leaf for leaf in leaves if index in leaf.free) for index in free}
    for right in dict.fromkeys(readers[index] for index in reversed(free)):
        columns = [index for index in free if readers[index] <= right]
        rows = [index for index in free if readers[index].isdisjoint(right)]
        if not rows:
            continue
        batch = tuple(index for index in free if index not in (*rows, *columns))
        lefts, rights = ([a for a in whole.accesses if not a.free.isdisjoint(side)] for side in (rows, columns))
        column_orders = dict.fromkeys([tuple(columns), _in_order_of(rights, columns)])
        depth_orders = dict.fromkeys(_in_order_of(side, whole.indices) for side in (lefts, rights))
        for in_turn, depth in product(column_orders, depth_orders):
            blocks = Product(batch, _in_order_of(lefts, rows), in_turn, Reduce(whole.reducer, depth, whole.body))
            yield replace(blocks, reduction=Reduce(whole.reducer, depth, _with_sides_grouped(whole, blocks)))


def _with_sides_grouped(whole: Contraction, blocks: Product) -> Expr:
    """The term, with the factors of each side multiplied first, so that their product is what is packed."""
    if len(whole.factors) <= 2 or not whole.is_plain_product:
        return whole.body
    right = [factor for factor in whole.factors if factor.free.isdisjoint(blocks.rows)]
    left = [factor for factor in whole.factors if factor not in right and factor.free.isdisjoint(blocks.columns)]
    mixed = [factor for factor in whole.factors if factor not in (*left, *right)]
    sides = [replace(whole, factors=tuple(side)).body for side in (left, right) if side]
    return replace(whole, factors=(*mixed, *sides)).body


def _transpositions(prices: _Prices, target: Access, value: Expr) -> Iterator[Blocking]:
    *outer, column = _in_order_of([target], target.free)
    across = [access for access in value.accesses if column in access.free and not is_contiguous(access, column)]
    for row in outer if not value.reductions and is_dense(value) else ():
        accesses = tuple(access for access in across if is_contiguous(access, row))
        if accesses and min(prices.count([row]), prices.count([column])) >= NARROWEST:
            blocks = Transposition(tuple(index for index in outer if index != row), (row,), (column,), accesses)
            rest = replaced(value, blocks.buffers)
            yield Blocking(prices.transposition(blocks), blocks, rest, (*blocks.batch, row, column))


def _in_order_of(accesses: Sequence[Access], indices: Iterable[Index]) -> tuple[Index, ...]:
    """As the access with the most indices stores them, after those that it lacks."""
    widest = max(accesses, key=lambda access: len(access.free), default=None)
    stored = [index for form in widest.by_level for index in form.indices] if widest else []
    places = {index: n for n, index in enumerate(stored)}
    return tuple(sorted(indices, key=lambda index: (places.get(index, -1), index)))
