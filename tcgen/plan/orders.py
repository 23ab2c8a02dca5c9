"""Searches the loop orders of one stage. An order settles the factoring, the reordered copies and the writer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from tcgen.notation import build
from tcgen.notation.halves import is_decoding
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Index, Reduce, Selection, reducer_of, replaced
from tcgen.notation.operators import OPERATORS, REDUCERS
from tcgen.plan.blocking import cheapest_blocking
from tcgen.plan.costs import (
    LANES,
    SCATTERED,
    STRIP,
    Loop,
    Nest,
    access_cost,
    indices_of,
    is_contiguous,
    lanes,
    loop_cost,
    runs_of,
    stage_cost,
)
from tcgen.plan.cuts import inner_cut, is_lopsided
from tcgen.plan.digits import is_one_to_one
from tcgen.plan.graph import IterationGraph
from tcgen.plan.locating import in_two_passes
from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.products import Contraction, reduction
from tcgen.plan.statistics import SMALL, Statistics
from tcgen.plan.writers import choose_writer

AGAINST_ORDER = 1e30  # the cost of a loop that defies the user's order
ONE_THREAD, CUT_INSIDE = 2, 1.2  # times the cost, where threads cannot share the first loop

WIDE_SEARCH = 4  # with more indices left than this, only the likeliest is tried
EFFORT_FOR_ONE = 200  # steps for one stage, after which its search is greedy
EFFORT = 600  # steps for a whole program, after which every search is nearly so


class Priced(NamedTuple):
    cost: float
    expr: Expr


class Schedule(NamedTuple):
    cost: float
    stage: Stage
    entries: float  # of the target


def never_copied(access: Access, modes: tuple[int, ...]) -> tuple[Access, float]:
    return access, math.inf


def _in_any_order(bound: tuple[Index, ...], index: Index) -> bool:
    return True


@dataclass
class OrderSearch:
    statistics: Statistics
    reordered: Callable[[Access, tuple[int, ...]], tuple[Access, float]]  # a copy with these modes, and its cost
    order: Sequence[str] = ()
    portable: bool = False
    steps: int = 0
    _greedy_from: int = 0

    def __post_init__(self) -> None:
        self._priced: dict[tuple[Expr, Nest], Priced] = {}

    @cached_property
    def _seldom(self) -> OrderSearch:
        """For what seldom runs, and so is never worth a copy."""
        return OrderSearch(self.statistics, never_copied, self.order, self.portable)

    def schedule(
        self,
        target: Access,
        value: Expr,
        may_share: Callable[[Access], bool],
        may_follow: Callable[[tuple[Index, ...], Index], bool] = _in_any_order,
    ) -> Schedule:
        """The cheapest stage that assigns `value` to `target`. `may_follow` says which loop may be inside others."""

        def search(rest: Contraction, nest: Nest, cost: float) -> None:
            if found and cost >= found[-1].cost:
                return
            bound = indices_of(nest)
            missing = sorted(target.free.difference(bound))
            if whole.indices:
                rest = rest.closed(bound).hoistable(bound)
            if not missing:
                schedule = self._finished(target, rest, nest, cost, may_share)
                if not found or schedule.cost < found[-1].cost:
                    found.append(schedule)
                return
            candidates = [i for i in (*missing, *(rest.ready if may_scatter else ())) if may_follow(bound, i)]
            for step_cost, inner, loop in self._steps(rest, nest, candidates, target):
                if missing == [loop.index] and (tiling := self._tiling(target, inner, nest, loop.index)):
                    tiled = replace(loop, runs=loop.runs / LANES, is_tiled=True)
                    search(tiling[1], (*nest, tiled), cost + step_cost + tiling[0])
                search(inner, (*nest, loop), cost + step_cost)

        may_follow = partial(_fiber_by_fiber, target) if isinstance(target, Selection) else may_follow
        indices = target.free.union(*(node.indices for node in value.reductions))
        is_ordered = any(index.name in self.order for index in indices)
        is_free = may_follow is _in_any_order and not is_ordered and not self.portable
        found = self._seldom._in_blocks(target, value) if is_free else []  # each cheaper than the one before
        self._greedy_from = self.steps + (EFFORT_FOR_ONE if self.steps < EFFORT else EFFORT_FOR_ONE // 10)
        whole = Contraction.of(value)
        if whole.reducer != reducer_of(target) and not target.is_whole:
            whole = Contraction(reducer_of(target), (), (value,))
        # What a scatter never reaches is left at the identity in a dense target, and at the fill value in any other.
        may_scatter = not REDUCERS[whole.reducer].locates and (
            (target.is_whole and not target.tensor.sparse_depth)
            or target.tensor.fill == REDUCERS[whole.reducer].identity(target.type)
        )
        search(whole, (), 0)
        return found[-1]

    def _in_blocks(self, target: Access, value: Expr) -> list[Schedule]:
        """The cheapest stage that runs in blocks, if there is any."""
        if not (blocking := cheapest_blocking(self.statistics, target, value)):
            return []
        cost, blocks, rest, loops = blocking
        nest: Nest = ()
        for index in loops:
            step_cost, loop = self._loop(build.dense(rest), nest, index)
            cost, nest = cost + step_cost, (*nest, loop)
        priced = self.priced(rest, nest)
        stage = Stage(target, loops, priced.expr, Writer.DENSE, full=loops, blocks=blocks)
        cost, entries = stage_cost(self.statistics, stage, nest, cost + priced.cost)
        whole = replaced(priced.expr, {buffer: part for part, buffer in blocks.buffers.items()})
        return [Schedule(cost, replace(stage, value=whole), entries)]

    def _steps(
        self, rest: Contraction, nest: Nest, candidates: Sequence[Index], target: Access | None = None
    ) -> Iterator[tuple[float, Contraction, Loop]]:
        """Ways to add one loop to `nest`: its cost, what is left to compute inside it, and the loop."""
        bound = indices_of(nest)
        graph = IterationGraph((*rest.accesses, *([target] if target else [])))
        ranked = sorted(graph.ranked(candidates, bound), key=self._place_in_order)
        for n, index in enumerate(ranked):
            completes = target is not None and target.free.difference(bound) == {index}
            if n and not completes and (len(ranked) + len(bound) // 3 > WIDE_SEARCH or self.steps > self._greedy_from):
                continue
            inner = rest.without(index)
            crossed = [access for access in graph.crossed_by(bound, index) if access in rest.accesses]
            options = [(0.0, inner)]
            if crossed and (copied := self._with_copies(inner, crossed, (*bound, index)))[0] < math.inf:
                options = [copied, *options] if len(ranked) <= WIDE_SEARCH else [copied]
            for copying, inside in options:
                cost, loop = self._loop(inside.body, nest, index)
                yield copying + cost, inside, loop

    def _with_copies(
        self, rest: Contraction, accesses: Sequence[Access], loops: tuple[Index, ...]
    ) -> tuple[float, Contraction]:
        """The cost of copying tensors into the order of `loops`, and `rest` reading the copies."""
        copies = {access: self.reordered(access, _modes_in_turn(access, loops)) for access in accesses}
        exchange: dict[Expr, Expr] = {access: copy for access, (copy, _) in copies.items()}
        factors = tuple(replaced(factor, exchange) for factor in rest.factors)
        return sum(cost for _, cost in copies.values()), replace(rest, factors=factors)

    def _place_in_order(self, index: Index) -> int:
        return self.order.index(index.name) if index.name in self.order else len(self.order)

    def _loop(self, body: Expr, nest: Nest, index: Index) -> tuple[float, Loop]:
        self.steps += 1
        cost, loop = loop_cost(self.statistics, body, nest, index)
        place = self._place_in_order(index)
        # A tiled loop in fact runs innermost, as one that the order leaves out should.
        around = (outer.index for outer in nest if not outer.is_tiled or outer.index.name in self.order)
        is_defiant = index.name in self.order and any(place < self._place_in_order(outer) for outer in around)
        return cost + AGAINST_ORDER if is_defiant else cost, loop

    def _finished(
        self, target: Access, rest: Contraction, nest: Nest, cost: float, may_share: Callable[[Access], bool]
    ) -> Schedule:
        loops = indices_of(nest)
        meets = len(loops) > len(target.free) or not is_one_to_one(target)
        reducer = rest.reducer if meets else None
        priced = self.priced(rest.expr, nest)
        writer, pattern = choose_writer(target, loops, priced.expr, reducer, may_share)
        full = tuple(loop.index for loop in nest if loop.is_full)
        stage = Stage(target, loops, priced.expr, writer, reducer, pattern, full, bool(nest and nest[-1].is_tiled))
        cost, entries = stage_cost(self.statistics, stage, nest, cost + priced.cost)
        if is_lopsided(self.statistics, stage, nest):
            stage = replace(stage, cut=inner_cut(self.statistics, stage))
            cost *= CUT_INSIDE if stage.cut else ONE_THREAD
        return Schedule(cost, stage, entries)

    def priced(self, expr: Expr, nest: Nest) -> Priced:
        """`expr` with its reductions as ordered loops. Each part is computed as far out as it is known."""
        while nest and nest[-1].index not in expr.free:
            nest = nest[:-1]
        if (expr, nest) not in self._priced:
            self._priced[expr, nest] = self._price(expr, nest)
        return self._priced[expr, nest]

    def _price(self, expr: Expr, nest: Nest) -> Priced:
        if tile := next((loop for loop in nest if loop.is_tiled and loop.index not in expr.free), None):
            # All the vectors of a strip share it. Each strip repeats it, which for a reduction is too great a risk
            # unless the width is known.
            vectors = self.statistics.size(tile.index.dimension) / LANES
            if vectors <= STRIP or not expr.reductions:
                untiled = tuple(replace(loop, is_tiled=False) if loop is tile else loop for loop in nest)
                cost, planned = self._price(expr, untiled)
                return Priced(cost / min(vectors, STRIP), planned)
        if isinstance(expr, Access):
            return self._priced_access(expr, nest)
        if isinstance(expr, Reduce):
            if not self.portable and (passes := in_two_passes(self.statistics, expr)):
                return self.priced(passes, nest)
            return self._priced_reduction(Contraction.of(expr), nest)
        if isinstance(expr, Call) and expr.operator == "fallback":
            trusted, short = (self.priced(child, nest) for child in expr.arguments[:2])
            long = self._seldom.priced(expr.arguments[2], nest)
            return Priced(trusted.cost + short.cost, build.fallback(trusted.expr, short.expr, long.expr))
        parts = {child: self.priced(child, nest) for child in expr.children}
        own = OPERATORS[expr.operator].cost * runs_of(nest) / lanes(expr, nest) if isinstance(expr, Call) else 0
        return Priced(own + sum(part.cost for part in parts.values()), expr.rebuilt(lambda child: parts[child].expr))

    def _priced_reduction(self, whole: Contraction, nest: Nest) -> Priced:
        bound = indices_of(nest)
        split = whole.closed(bound).hoistable(bound)
        if len(split.factors) > 1:
            return self.priced(split.body, nest)
        best = None
        for cost, inner, loop in self._steps(whole, nest, whole.ready):
            if best is None or cost < best.cost:
                if REDUCERS[whole.reducer].final is not None:
                    loop = replace(loop, runs=loop.runs / 2)  # it often ends early
                # A tiled loop in fact runs innermost, so its factors are multiplied in last.
                inside = indices_of(tuple(sorted((*nest, loop), key=lambda outer: outer.is_tiled)))
                body = self.priced(inner.closed(inside).hoistable(inside).expr, (*nest, loop))
                cost += body.cost + loop.runs / lanes(body.expr, (*nest, loop))
                if best is None or cost < best.cost:
                    best = Priced(cost, reduction(whole.reducer, (loop.index,), body.expr))
        assert best
        return best

    def _priced_access(self, access: Access, nest: Nest) -> Priced:
        """A dense tensor that the loops cross against its grain may be worth a copy in their order."""
        reads = runs_of(nest) / lanes(access, nest)
        cost = access_cost(access, nest)
        if cost == SCATTERED and not access.tensor.sparse_depth and len(access.subscripts) > 1:
            copy, copying = self.reordered(access, _modes_in_turn(access, indices_of(nest)))
            saved = reads * cost - runs_of(nest) / lanes(copy, nest) * access_cost(copy, nest)
            if 2 * copying < saved:
                return Priced(copying + reads * cost - saved, copy)
        return Priced(reads * cost, access)

    def _tiling(self, target: Access, rest: Contraction, nest: Nest, index: Index) -> tuple[float, Contraction] | None:
        """If a strip of the target can stay in vector registers while a reduction runs: the copies that it takes."""
        varying = [node for node in rest.expr.nodes if index in node.free]
        bits = {inner for node in varying if is_decoding(node) for inner in node.nodes[1:]}
        across = [node for node in varying if isinstance(node, Access) and not is_contiguous(node, index)]
        can_tile = (
            not self.portable
            and (bool(nest) or self.statistics.size(index.dimension) > SMALL)  # threads share out the first loop
            and target.is_whole
            and target.type.kind == "f"
            and is_contiguous(target, index)
            and any(isinstance(node, Reduce) for node in varying)
            and all(node.type == target.type and not isinstance(node, Coordinate) for node in set(varying) - bits)
            and not any(isinstance(node, Call) and node.operator == "pruned" for node in varying)
            and all(access.is_affine and not access.tensor.sparse_depth for access in across)
            and all(form.bare for access in across for form in access.subscripts if index in form.indices)
        )
        others = sorted({other for access in across for other in access.free} - {index})
        return self._with_copies(rest, across, (*others, index)) if can_tile else None


def _fiber_by_fiber(target: Access, bound: tuple[Index, ...], index: Index) -> bool:
    return len(bound) >= len(target.subscripts) - 1 or target.by_level[len(bound)].bare == index


def _modes_in_turn(access: Access, bound: tuple[Index, ...]) -> tuple[int, ...]:
    """The modes of a copy that loops over `bound` would walk in order. Dense levels under sparse ones stay last."""
    tensor = access.tensor
    modes = [level.mode for level in tensor.levels]
    movable = tensor.sparse_depth or len(modes)

    def known_at(mode: int) -> int:
        indices = access.subscripts[mode].indices
        return max((bound.index(index) if index in bound else len(bound) for index in indices), default=-1)

    return (*sorted(modes[:movable], key=known_at), *modes[movable:])
