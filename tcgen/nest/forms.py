"""Chooses the form of each loop of a nest: vectors, tiles, unrolling."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from tcgen.c.forms import Collapse, Form, Gather, Search, Strips, Tile, Unroll
from tcgen.dtypes import BOOL
from tcgen.nest.gathers import streams_beside
from tcgen.nest.interiors import as_inside, interior_of, plainly
from tcgen.nest.nodes import (
    SERIAL_TERMS,
    Count,
    Fiber,
    Follow,
    Interior,
    Loop,
    Nest,
    Reduction,
    UnlessSkewed,
    Walk,
    When,
    loops_of,
    loops_within,
)
from tcgen.nest.vectors import calls_functions, counting_form, fiber_form
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Index, Literal, Reduce, Subscript, replaced
from tcgen.notation.operators import REDUCERS
from tcgen.notation.precision import doubled
from tcgen.plan.graph import reached

VECTORS = 4  # at once in a dense loop, which hides the latency of an addition
JAMMED_VECTORS = 2  # the same, for each of the iterations that share the loop
ENTRIES = 4  # iterations at once
STORED_ENTRIES = 8  # the same, in a loop that only stores, which needs no registers
ROWS = 3  # of a dense result that share a tile
BLOCK_SIDE, BLOCK_STEPS = 8, 64  # of the loops within a block that are written out
LARGE_BODY = 16  # nodes that vary; more than this is not worth repeating


def with_forms(nest: Nest) -> Nest:
    stage = nest.stage
    chain = _Chain(nest.loops, stage.value, (), stage.target, None, stage.tiled, stage.pattern, bool(stage.reducer))
    chain = replace(chain, spilled_loops=stage.spilled_levels)
    return replace(nest, reductions=_formed(nest.reductions, (), _Around()), loops=chain.formed(_Around()))


def terms_in_single(node: Reduce) -> int:
    """How many terms a lane may take before they are added up in double precision. Zero if that is no concern."""
    return SERIAL_TERMS if node.reducer == "sum" and doubled(node.type) != node.type else 0


@dataclass(frozen=True)
class _Around:
    """What the forms of the loops around ask of those inside."""

    is_jammed: bool = False
    tile: Index | None = None
    settled: tuple[Expr, ...] = ()  # conditions that their limits make sure of
    is_collapsed: bool = False  # the next loop is joined with the last, and so is long even if it walks a fiber
    plain: tuple[tuple[Subscript, Subscript], ...] = ()  # what subscripts come to in their interiors


def _formed(reductions: tuple[Reduction, ...], bound: tuple[Index, ...], around: _Around) -> tuple[Reduction, ...]:
    def formed(one: Reduction) -> Reduction:
        chain = _Chain(one.loops, one.node.body, bound, None, one.node, is_short=one.is_short)
        return replace(one, loops=chain.formed(around))

    return tuple(map(formed, reductions))


@dataclass(frozen=True)
class _Chain:
    """Loops one inside the other, around one statement: an assignment to `target`, or a step of `reduction`."""

    loops: tuple[Loop, ...]
    value: Expr
    bound: tuple[Index, ...]
    target: Access | None
    reduction: Reduce | None
    ends_in_tile: bool = False
    pattern: Access | None = None  # at whose positions the target is written
    adds_to_target: bool = False
    spilled_loops: int = 0  # the last ones, after which a row's terms are counted
    is_short: bool = False

    def formed(self, around: _Around) -> tuple[Loop, ...]:
        if not self.loops:
            return ()
        loop, inside = self.loops[0], (*self.bound, self.loops[0].index)
        settled = (*around.settled, *loop.settled)
        known = self._with_true(settled)._within(around.plain)
        interior = known._interior(around)
        plain = (*around.plain, *(interior.plain if interior else ()))
        form = known._within(plain)._form(around)
        inner = _Around(
            around.is_jammed or isinstance(form, Unroll),
            loop.index if isinstance(form, Tile) else around.tile,
            settled,
            form == Collapse(),
            plain,
        )
        reductions = _formed(loop.reductions, inside, inner)
        first = replace(loop, form=form, reductions=reductions, partial_sum=self._partial_sum(form, around))
        is_streamed = isinstance(form, Unroll) and _steady_step(loop) == Count() and not self._inner
        first = replace(first, sieve=None) if first.partial_sum else first
        first = replace(first, interior=interior, streams=self._streams if is_streamed else ())
        first = replace(first, is_written_out=not form and _steady_step(loop) == Count() and self._is_small_block)
        rest = replace(self, loops=self.loops[1:], bound=inside).formed(inner)
        return replace(first, has_whole_version=_gains_from_whole_blocks((first, *rest))), *rest

    def _with_true(self, conditions: tuple[Expr, ...]) -> _Chain:
        """As its body is, where the conditions need no test."""
        known: dict[Expr, Expr] = dict.fromkeys(conditions, Literal(True, BOOL))
        if not known:
            return self
        first = replace(self.loops[0], domain=replaced(self.loops[0].domain, known))
        return replace(self, loops=(first, *self.loops[1:]), value=replaced(self.value, known))

    def _within(self, plain: tuple[tuple[Subscript, Subscript], ...]) -> _Chain:
        """As its body is in an interior."""
        forms = dict(plain)
        return replace(self, value=as_inside(self.value, forms), target=self.target and plainly(self.target, forms))

    @property
    def _accesses(self) -> list[Access]:
        return [*self.value.accesses, *(self.target.accesses if self.target else ())]

    @property
    def _streams(self) -> tuple[Access, ...]:
        return streams_beside(self._accesses, self.loops[0].index)

    def _interior(self, around: _Around) -> Interior | None:
        """For the last loop around an assignment, and for a loop of a reduction that can then run in vectors."""
        loop = self.loops[0]
        if len(self.loops) > 1 or _steady_step(loop) != Count():
            return None
        interior = interior_of(self._accesses, self.bound, loop.index)
        return interior if interior and (self.target or self._within(interior.plain)._form(around)) else None

    @property
    def _inner(self) -> list[Loop]:
        return [*loops_of(self.loops[0].reductions), *loops_within(self.loops[1:])]

    def _form(self, around: _Around) -> Form | None:
        loop = self.loops[0]
        step = _steady_step(loop)
        if step is None:
            return None
        if any(form.is_padded and loop.index in form.indices for a in self._accesses for form in a.subscripts):
            return None  # some steps must not touch the element that the subscript names
        if self.ends_in_tile and len(self.loops) == 1:
            return Tile(is_shared=around.is_jammed) if step == Count() else None
        if step == Count() and self._is_small_block:
            return self._block_form(around)
        if around.tile and around.tile in self.value.free:
            return None  # its lanes are those of the tile
        if self._is_seamless(step):
            return Collapse()
        if not self._inner:
            return self._innermost_form(step, around)
        return None if around.is_jammed or around.tile or self._is_large else self._jam(step)

    @property
    def _is_small_block(self) -> bool:
        sizes = [loop.block for loop in (self.loops[0], *self._inner)]
        return 0 < math.prod(sizes) <= BLOCK_STEPS and sizes[0] <= BLOCK_SIDE

    def _block_form(self, around: _Around) -> Form | None:
        """A row of the target goes in vectors if it fills some. A sum would have to add up their lanes each time."""
        is_row = self.target and not self._inner and not around.tile and self.loops[0].block % 4 == 0
        form = self._innermost_form(Count(), around) if is_row else None
        return replace(form, vectors=1) if isinstance(form, Strips) else None

    def _innermost_form(self, step: Count | Follow, around: _Around) -> Form | None:
        loop, exprs = self.loops[0], [self.value, *([self.target] if self.target else [])]
        vectors = 1 if self._is_large else JAMMED_VECTORS if around.is_jammed or around.tile else VECTORS
        ends_early = self.reduction is not None and REDUCERS[self.reduction.reducer].final is not None
        branches = _branches(loop, (*self.bound, loop.index), step)
        looks_up = _looks_up(loop, (*self.bound, loop.index), step)  # any other branch can be a mask
        if isinstance(step, Count):
            if ends_early:
                return None if branches else Search()
            form = None if looks_up else counting_form(exprs, loop.index, vectors)
            is_plain = not (branches or around.is_jammed or around.tile or self._is_large)
            return Unroll(STORED_ENTRIES) if not form and is_plain and self._streams else form
        if around.is_jammed or around.tile or looks_up or ends_early:
            return None
        along = fiber_form(self.value, self.target, loop.index, vectors if around.is_collapsed else None)
        if isinstance(along, Strips):
            return along
        if branches or self._is_large:
            return None  # copies of a branch on the data are harder to predict than one
        return along or Unroll(ENTRIES if self.reduction else STORED_ENTRIES)

    def _jam(self, step: Count | Follow) -> Form | None:
        """Several steps share the loops inside, if those do not depend on the step for their range."""
        loop, inner = self.loops[0], self._inner
        if 0 < self.spilled_loops < len(self.loops):
            return None
        if any(loop.index in one.condition.free for other in inner for one in other.ranges):
            return None
        shifts = (form for access in self._accesses for form in access.subscripts if form.computed)
        if any(loop.index in form.indices and not set(form.indices) <= {*self.bound, loop.index} for form in shifts):
            return None  # it may move the interior of a loop inside
        if any(_steady_step(other) is None or not _is_shared(other, loop) for other in inner):
            return None
        if _branches(loop, (*self.bound, loop.index), step) or any(
            REDUCERS[r.reducer].final is not None for r in self.value.reductions
        ):
            return None
        if self.ends_in_tile:
            is_product = isinstance(step, Count) and len(self.loops) == 2 and not loop.reductions
            rows = math.ceil(loop.block / math.ceil(loop.block / ROWS)) if loop.block else ROWS  # in even groups
            return Unroll(rows) if is_product and rows > 1 and (loop.block or len(inner) == 2) else None
        if any(calls_functions([other.domain], other.index) for other in inner):
            return None  # their time goes into arithmetic, of which they would share none
        updates_same_elements = self.adds_to_target and self.target and loop.index not in self.target.free
        return Unroll(ENTRIES) if isinstance(step, Follow) or updates_same_elements else None

    @property
    def _is_large(self) -> bool:
        return sum(self.loops[0].index in node.free for node in self.value.nodes) > LARGE_BODY

    def _is_seamless(self, step: Count | Follow) -> bool:
        """Whether each run of the one loop inside goes on where the last ended, and nothing else needs this one."""
        outer, inner = self.loops[0], self._inner
        if self.reduction and len(self.loops) == 1:
            nested = self.value
            if not isinstance(nested, Reduce) or nested.reducer != self.reduction.reducer:
                return False
        elif outer.reductions or self.adds_to_target:
            return False
        following = _steady_step(inner[0]) if len(inner) == 1 and not inner[0].ranges else None
        if following is None or (self.reduction and REDUCERS[self.reduction.reducer].final is not None):
            return False
        indices = (outer.index, inner[0].index)
        if _branches(inner[0], (*self.bound, *indices), following):
            return False
        nodes = [*self.value.nodes, *([self.target] if self.target and not self.pattern else [])]
        moving = {outer.index} if isinstance(following, Follow) else set(indices)
        if any(isinstance(node, Coordinate) and node.free & moving for node in nodes):
            return False
        accesses = [node for node in nodes if isinstance(node, Access) and node.free & moving]
        if isinstance(following, Follow):
            leader = following.leader
            is_next = leader.level == 1 if isinstance(step, Count) else leader.parent == step.leader
            is_whole = leader.level > 0 and leader.subscripts[-2].bare == outer.index and following.reads_on
            return is_next and is_whole and all(access.path(leader.level + 1) == leader for access in accesses)
        return all(_runs_through(access, step, indices) for access in accesses)

    def _partial_sum(self, form: Form | None, around: _Around) -> int:
        node = self.reduction
        if not node or node.type.kind != "f" or not terms_in_single(node) or self.is_short:
            return 0
        short = [one.node for one in self.loops[0].reductions if one.is_short]
        is_nested = isinstance(self.value, Reduce) and self.value not in short
        if len(self.loops) > 1 or _steady_step(self.loops[0]) is None or is_nested:
            return 0
        if isinstance(form, Strips | Gather):
            return SERIAL_TERMS * 8  # there are at least so many lanes in all
        return SERIAL_TERMS if around.tile else 0


def _gains_from_whole_blocks(loops: tuple[Loop, ...]) -> bool:
    """Tiles are too long to repeat for the loop around them, and the loop inside them gains only if written out."""
    inside = list(loops_within(loops)) if loops[0].block else []
    is_shaped = any(loop.is_written_out or loop.form for loop in inside)
    return is_shaped and not any(isinstance(loop.form, Tile) for loop in inside)


def _steady_step(loop: Loop) -> Count | Follow | None:
    """How the loop steps, if it is by one variable, and its iterations share only accumulators."""

    def steady(walk: Walk) -> Count | Follow | None:
        match walk:
            case When(_, stored, otherwise):
                return steady(otherwise or stored)
            case UnlessSkewed(usual):
                return steady(usual)
            case Count() if not loop.fibers:
                return walk
            case Follow(leader) if not leader.repeats and loop.looked_up | {leader} >= set(loop.fibers):
                return walk
        return None

    return None if loop.is_ordered else steady(loop.walk)


def _is_shared(inner: Loop, outer: Loop) -> bool:
    """Whether all steps of `outer` can take one run of `inner`. Those within a block find the same blocks."""
    is_alike = all(outer.index not in form.indices for fiber in inner.fibers for form in fiber.subscripts)
    return inner.walk == Count() or (bool(outer.block) and is_alike)


def _branches(loop: Loop, inside: tuple[Index, ...], step: Count | Follow) -> bool:
    """Whether iterations may go different ways: by what they find in other fibers, or by their values."""
    tests = (node for node in loop.domain.nodes if isinstance(node, Call) and node.operator in ("pruned", "fallback"))
    return any(loop.index in test.free for test in tests) or _looks_up(loop, inside, step)


def _looks_up(loop: Loop, inside: tuple[Index, ...], step: Count | Follow) -> bool:
    own = [step.leader] if isinstance(step, Follow) else []
    for node in loop.domain.nodes:
        if isinstance(node, Access):
            levels = range(reached(node, inside[:-1]), reached(node, inside))
            if any(not node.tensor.levels[n].is_full and Fiber(*node.path(n + 1)) not in own for n in levels):
                return True
    return False


def _runs_through(access: Access, step: Count | Follow, indices: tuple[Index, Index]) -> bool:
    """Whether two loops take the elements of the last two levels in the order that they lie."""
    last = len(access.subscripts) - 1
    if last < 1 or not access.tensor.levels[last].is_full or not access.spans(last, indices[1]):
        return False
    if isinstance(step, Follow):
        return access.path(last) == step.leader and not step.leader.subscripts[-1].offset
    return last == 1 and access.tensor.levels[0].is_full and access.by_level[0].bare == indices[0]
