"""Plans a recurrence: which loops carry its dependence, and what is computed before them and within each step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from tcgen.notation import build
from tcgen.notation.dependences import is_lane, reads_only_earlier_steps, reads_within_its_step
from tcgen.notation.nodes import (
    Access,
    Expr,
    Index,
    Recurrence,
    Symbol,
    bare_access,
    substituted,
    transformed,
    with_symbols,
)
from tcgen.notation.sparsity import fill_of
from tcgen.plan.gaps import with_gaps_skipped
from tcgen.plan.nodes import Sweep, Writer
from tcgen.plan.orders import EFFORT, OrderSearch, Schedule
from tcgen.plan.patterns import pattern_of
from tcgen.plan.rewrites import splits
from tcgen.plan.search import Search
from tcgen.plan.triangles import with_rows_split
from tcgen.plan.watches import watches_in, with_watches
from tcgen.storage.format import Format, arranged

ROUNDS = 8  # of setting one more part aside
WINDOW = 4096  # steps that may be put in another order among themselves; what they touch stays in the cache

Passes: TypeAlias = tuple[Schedule, ...]  # what one step runs, in order


@dataclass(frozen=True, eq=False)
class Carried(Access):
    """A read of what the steps write. It varies with their indices whatever its subscripts, so it never leaves them."""

    steps: tuple[Index, ...]

    @cached_property
    def free(self) -> frozenset[Index]:
        return Access(self.tensor, self.subscripts).free.union(self.steps)


def planned_recurrence(search: Search, target: Access, recurrence: Recurrence, is_output: bool) -> Symbol:
    """Gives the target with its final index types. Its subscript is computed where `prepare` has ordered the steps."""
    tensor, start = target.tensor, _start(search, target, recurrence)
    state = tensor
    if start and start.tensor.sparse_depth:
        state = replace(tensor, format=start.tensor.format, pattern_owner=start.tensor.pattern_owner or start.tensor)
    # The caller can be given only arrays that the kernel made for it, or that an operand has.
    is_private = is_output and state.pattern_owner not in (None, *search.program.operands)
    is_private |= not _has_format(state, tensor.format)
    if is_private:
        state = replace(state, name=search.ledger.new_name(f"{tensor.written_name} steps"))
    body = with_symbols(recurrence.body, {tensor.name: state})
    planner = _Planner(search, replace(target, tensor=state), replace(recurrence, body=body), start)
    state = search.ledger.record(planner.best())
    return search.assign(target, replace(target, tensor=state), is_output) if is_private else state


def _has_format(tensor: Symbol, wanted: Format) -> bool:
    widths = [(wanted.positions, tensor.format.positions), (wanted.coordinates, tensor.format.coordinates)]
    return str(tensor.format) == str(wanted) and all(width is None or width == given for width, given in widths)


def _start(search: Search, target: Access, recurrence: Recurrence) -> Access | None:
    """The starting value, laid out and typed as the steps need it."""
    start, tensor = recurrence.start, target.tensor
    if not start and (not target.is_affine or reads_only_earlier_steps(target, recurrence.steps, recurrence.body)):
        return None
    # Once typed, a sum of no terms may be a stored zero, whose product with an unwritten element must be zero too.
    start, format = start or build.literal(0, tensor.dtype), Format(str(tensor.format))
    if any(step.is_descending and level.repeats for step in recurrence.steps for level in tensor.levels):
        modes = [level.mode for level in tensor.levels]  # a run of repeats is found only from its first position
        format = arranged("".join("d" if level.is_full else "s" for level in tensor.levels), modes)
    if isinstance(start, Access) and start.type == tensor.dtype and _has_format(start.tensor, format):
        return start
    copy = replace(tensor, name=search.ledger.new_name(f"{tensor.written_name} start"), format=format)
    whole = start if isinstance(start, Access) else target
    return replace(whole, tensor=search.assign(replace(whole, tensor=copy), build.cast(start, tensor.dtype), False))


def _extent(expr: Expr) -> int:
    """A part that is only the whole, regrouped, has as much."""
    return len(expr.accesses) + sum(len(reduction.indices) for reduction in expr.reductions)


@dataclass
class _Planner:
    search: Search
    target: Access
    recurrence: Recurrence
    start: Access | None

    def __post_init__(self) -> None:
        target, body = self.target, self.recurrence.body
        indices = [form.indices[0] for form in target.subscripts]
        self.lanes = tuple(index for mode, index in enumerate(indices) if is_lane(target, body, mode))
        carrying = [step for step in self.recurrence.steps if indices[step.mode] not in self.lanes]
        self.steps = tuple(indices[step.mode] for step in carrying)
        self.descending = tuple(indices[step.mode] for step in carrying if step.is_descending)
        self.is_buffered = reads_within_its_step(target, carrying, body)
        self.is_coupled = len(self.steps) + len(self.lanes) < len(indices)  # each step reads across the one before
        self.sliced: dict[Expr, Passes] = {}
        self.changing = {target.tensor}  # and the temporaries of a step, which cannot be copied beforehand either
        orders = self.search.orders
        self.orders = OrderSearch(orders.statistics, self._reordered, orders.order, orders.portable)

    def best(self) -> Schedule:
        body = with_gaps_skipped(self.recurrence.body, frozenset(self.steps))
        if not self.is_coupled:  # or else a step's own work is as much as a pass over what it reads
            body = with_watches(body, self.target, self.start, self.search.keep)
        return self._joined(self._cheapest(body, self.target.free, self._last))

    def _cheapest(self, value: Expr, free: frozenset[Index], last: Callable[[Expr, bool], Passes]) -> Passes:
        """Sets parts of `value` aside, one after another, for as long as that pays. `last` computes what is left."""
        slices: Passes = ()
        best = last(value, False)
        for _ in range(ROUNDS):
            options = [(rest, slices + more) for rest, more in self._set_aside(value, free)]
            found = [((*before, *last(rest, bool(before))), rest, before) for rest, before in options]
            cheapest = min(found, key=lambda option: self._cost(option[0]), default=None)
            if not cheapest or self._cost(cheapest[0]) >= self._cost(best):
                break
            best, value, slices = cheapest
        return best

    def _cost(self, passes: Passes) -> float:
        return self.search.ledger.total(self._joined(passes))

    def _set_aside(self, value: Expr, free: frozenset[Index]) -> Iterator[tuple[Expr, Passes]]:
        """What the steps do not change is computed before them all. The rest is computed once in each step."""
        for part, rest, _ in splits(value, free, self.search.statistics):
            own = tuple(sorted(part.free.difference(self.steps)))
            if _extent(part) >= _extent(value) or self.orders.steps > EFFORT:
                continue
            if self.changing.isdisjoint(access.tensor for access in part.accesses):
                yield substituted(rest(self.search.keep(part)), {}), ()
            elif (
                own and not watches_in(value) and all(index.dimension in self.search.statistics.short for index in own)
            ):
                passes = self._sliced(part, own)
                read: Expr = passes[-1].stage.target
                if (fill := fill_of(part)) is not None:
                    read = build.masked(pattern_of(part), read, fill)
                yield substituted(rest(read), {}), passes

    def _sliced(self, part: Expr, own: tuple[Index, ...]) -> Passes:
        if part not in self.sliced:
            free = frozenset((*self.steps, *own))
            self.sliced[part] = self._cheapest(part, free, lambda rest, _: (self._slice("temp", own, rest),))
        return self.sliced[part]

    def _last(self, body: Expr, has_slices: bool) -> Passes:
        if len(self.steps) == len(self.target.free) == 1 and self.target.is_affine:
            body = with_rows_split(body, self.steps[0], self.search.statistics.ragged)
        buffers = (self._buffer(body),) if self.is_buffered else ()
        value = self._on_pattern(buffers[0].stage.target if buffers else body)
        return *buffers, self._scheduled(self.target, value, has_slices or self.is_coupled)

    def _joined(self, passes: Passes) -> Schedule:
        *slices, last = (one.stage for one in passes)
        is_stepwise, start = bool(slices) or self.is_coupled, self.start.tensor if self.start else None
        sweep = Sweep(self.steps, self.descending, self.lanes, is_stepwise, start, tuple(slices))
        stage = replace(last, sweep=sweep, pattern=self.start if self.target.tensor.sparse_depth else None)
        return passes[-1]._replace(cost=sum(one.cost for one in passes), stage=stage)

    def _buffer(self, body: Expr) -> Schedule:
        """Holds the new values of a step until all its reads are done."""
        target, name = self.target, f"{self.target.tensor.written_name} step"
        if not target.tensor.sparse_depth:
            own = (form.indices[0] for form in target.by_level)
            return self._slice(name, tuple(index for index in own if index not in self.steps), body)
        buffer = replace(target, tensor=replace(target.tensor, name=self.search.ledger.new_name(name)))
        self.changing.add(buffer.tensor)
        return self._scheduled(buffer, self._on_pattern(body), is_stepwise=True)

    def _slice(self, name: str, indices: tuple[Index, ...], value: Expr) -> Schedule:
        """A dense temporary for one step. It is priced as if each step had one of its own."""
        value, ledger = build.dense(value), self.search.ledger
        everything = (*self.steps, *indices)
        schedule = self._scheduled(ledger.target(name, everything, value, Format("d" * len(everything))), value, True)
        target = ledger.target(name, indices, value, Format("d" * len(indices)))
        self.changing.add(target.tensor)
        return schedule._replace(stage=replace(schedule.stage, target=bare_access(target.tensor, indices)))

    def _on_pattern(self, body: Expr) -> Expr:
        tensor = self.target.tensor
        return build.masked(self.start, body, tensor.fill) if self.start and tensor.sparse_depth else build.dense(body)

    def _scheduled(self, target: Access, value: Expr, is_stepwise: bool) -> Schedule:
        def may_follow(bound: tuple[Index, ...], index: Index) -> bool:
            """The steps keep their order, and each element is written once, when its value is complete."""
            waiting = [step for step in self.steps if step not in bound]
            if index in waiting:
                return index == waiting[0]
            return index in target.free and not (waiting and is_stepwise)

        schedule = self.orders.schedule(target, self._carried(value), lambda pattern: True, may_follow)
        is_tiled = schedule.stage.tiled and schedule.stage.loops[-1] not in self.steps
        return schedule._replace(
            stage=replace(schedule.stage, writer=Writer.STEPS, reducer=None, pattern=None, tiled=is_tiled)
        )

    def _carried(self, value: Expr) -> Expr:
        """The pattern of a sparse result never changes, so loops may walk that of the start, or of a copy of it."""

        def marked(node: Expr) -> Expr:
            if not isinstance(node, Access) or node.tensor not in self.changing:
                return node
            read = Carried(node.tensor, node.subscripts, self.steps)
            if self.start and node.tensor is self.target.tensor and node.tensor.sparse_depth:
                return build.masked(replace(node, tensor=self.start.tensor), read, node.tensor.fill)
            return read

        return transformed(value, marked)

    def _reordered(self, access: Access, modes: tuple[int, ...]) -> tuple[Access, float]:
        return (access, 0) if access.tensor in self.changing else self.search.ledger.reordered(access, modes)
