"""Searches for the cheapest stages that compute one assignment: which parts to compute beforehand, in temporaries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tcgen.levels.axes import Remainder
from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Call,
    Coordinate,
    Expr,
    Index,
    Literal,
    Reduce,
    Selection,
    Subscript,
    Symbol,
    bare_access,
    nameless,
    replaced,
    substituted,
    transformed,
)
from tcgen.notation.results import natural_order, stays_sparse
from tcgen.notation.scatters import untouched
from tcgen.notation.sparsity import fill_of
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.blocking import dense_layout
from tcgen.plan.drains import drained
from tcgen.plan.expansions import beats_skipping, expanded
from tcgen.plan.gaps import with_false_skipped, with_gaps_skipped
from tcgen.plan.inverses import Inverses
from tcgen.plan.ledger import Ledger, own_indices
from tcgen.plan.orders import EFFORT, OrderSearch, Schedule
from tcgen.plan.patterns import pattern_of, sole_pattern, with_masks_outside, with_patterns_kept, without_idle_masks
from tcgen.plan.products import Contraction
from tcgen.plan.rewrites import Split, narrower_merge, scalar_reduction, splits, with_long_way_gated
from tcgen.plan.selections import with_first_gaps
from tcgen.plan.statistics import Statistics
from tcgen.plan.updates import at_entries_only
from tcgen.storage.format import Format, leading_letters

WORTH_EXPANDING = 2  # an expansion makes more code, so it must save this factor
NEARLY_FULL = 2  # terms for each element of a sparse product
LAST_EFFORT = 4000  # steps of the search for loop orders, after which only one split is followed
FUSED_INDICES = 7  # with more, an assignment is first split further


class Search:
    def __init__(self, typed: TypedProgram, order: Sequence[str], portable: bool) -> None:
        self.statistics = Statistics(typed)
        self.ledger = Ledger(self.statistics, portable)
        self.program = typed.program
        self.orders = OrderSearch(self.statistics, self.ledger.reordered, order, portable)
        self._inverses = Inverses(self.ledger, self.orders)
        is_spared = partial(beats_skipping, statistics=self.statistics)
        self._skipping = partial(with_gaps_skipped, finite=typed.profile.finite, is_spared=is_spared)
        self._temporaries: dict[Expr, tuple[Expr, list[Index]]] = {}  # what reads each, and by which indices
        self._masks: dict[Symbol, list[Symbol]] = {}  # with the temporaries whose gaps each remembers
        self._patterns: dict[tuple[Expr, ...], Symbol] = {}
        self._solved: dict[tuple[Access, Expr], Schedule] = {}

    def assign(self, target: Access, value: Expr, is_output: bool) -> Symbol:
        """Plans `target = value`, and gives the target with its final index types."""
        if is_output and (update := at_entries_only(self.program, self.statistics, target, value)):
            schedule = self._best(target, self._skipping(update))
            return self.ledger.record(schedule._replace(stage=replace(schedule.stage, keeps_rest=True)), is_output)
        if isinstance(target, Selection):
            value = with_gaps_skipped(value)
            target, value = with_first_gaps(target, value, partial(self._planned, "entries"))
            return self.ledger.record(self._best(target, value), is_output)
        if target.tensor.sparse_depth:
            value = with_patterns_kept(value)
        elif target.is_whole:
            value = with_false_skipped(value)
        return self.ledger.record(self._best(target, self._skipping(value)), is_output)

    def keep(self, value: Expr) -> Expr:
        """Plans a temporary for `value`, and gives the expression that reads it."""
        return self._temporary(self._skipping(value))

    def by_way_of_part(self, target: Access, value: Expr) -> tuple[Access, Expr]:
        """An assignment to the whole of a target that `value` reaches only in part, for a fill value of its own."""
        tensor, indices = target.tensor, own_indices(target)
        layout, rest = Format("s" * len(indices)), untouched(target, tensor.dtype)
        part = Symbol(self.ledger.new_name("temp"), tensor.shape, tensor.dtype, layout, rest)
        part = self.assign(replace(target, tensor=part), value, is_output=False)
        return bare_access(tensor, indices), bare_access(part, indices)

    def _best(self, target: Access, value: Expr, is_split: bool = False) -> Schedule:
        if (
            isinstance(value, Reduce)
            and not value.free
            and len((apart := Contraction.of(value).closed(())).factors) > 1
        ):
            value = apart.expr
        while scalar := scalar_reduction(value):
            value = replaced(value, {scalar: self._temporary(scalar)})
        if (gated := transformed(value, with_long_way_gated)) is not value:
            return self._best(target, substituted(gated, {}), is_split)
        value = with_masks_outside(value, self._masks)
        value = without_idle_masks(value, self._masks, observed=bool(target.tensor.sparse_depth))
        if (target, value) not in self._solved:
            self._solved[target, value] = self._search(target, value, is_split)
        return self._solved[target, value]

    def _search(self, target: Access, value: Expr, is_split: bool) -> Schedule:
        total = self.ledger.total
        if part := narrower_merge(value):
            return self._best(target, replaced(value, {part: self._temporary(part)}), is_split)
        is_long = len(target.free) + sum(len(reduction.indices) for reduction in value.reductions) > FUSED_INDICES
        candidates = self._candidates(target, value)
        best = None if is_long and candidates and is_split else self._fused(target, value)
        if best and target.tensor.sparse_depth and (draining := drained(self.orders, target, value)):
            best = min(best, draining, key=total)
        if best and (termwise := expanded(value, self.statistics)):
            found = self._best(target, substituted(termwise, {}))
            best = found if total(found) * WORTH_EXPANDING < total(best) else best
        if best and (turned := self._inverses.turned(target, value)):
            best = min(best, self._best(*turned), key=total)
        for n, split in enumerate(candidates):
            if n >= (1 if is_long else 2 if self.orders.steps > EFFORT else len(candidates)):
                break
            if best and self.statistics.stored(split.part) > total(best):
                continue
            kept = self._temporary(split.part)
            if best is None or self.ledger.cost(access.tensor for access in kept.accesses) < total(best):
                found = self._best(target, substituted(split.rest(kept), {}), is_split=True)
                best = found if best is None or total(found) < total(best) else best
                if self.orders.steps > LAST_EFFORT:
                    break
        assert best
        return best

    def _candidates(self, target: Access, value: Expr) -> list[Split]:
        """The likeliest first, and then those that keep the least."""
        found = list(splits(value, target.free, self.statistics))
        if isinstance(target, Selection):  # it holds no more than it keeps
            found = [split for split in found if not split.part.free >= target.free or fill_of(split.part) is not None]
        is_against_grain = [form.bare for form in target.by_level] != self._layout(value)
        is_whole = value.reductions and value.free == target.free and not target.tensor.sparse_depth
        if is_against_grain and is_whole and target.tensor in self.program.outputs:
            found.append(Split(value, lambda temporary: temporary))
        return sorted(found, key=lambda split: (not split.is_likeliest, self.statistics.stored(split.part)))

    def _fused(self, target: Access, value: Expr) -> Schedule:
        tensor = target.tensor
        if tensor.sparse_depth or not target.is_whole:
            value = build.with_fill(value, tensor.fill)
        elif isinstance(value, Call) and value.operator == "dense":
            value = value.arguments[0]
        is_output = any(output.name == tensor.name for output in self.program.outputs)
        return self.orders.schedule(
            target,
            value,
            # The caller frees neither a temporary nor another result together with this one.
            may_share=lambda pattern: (
                not is_output or (pattern.tensor.pattern_owner or pattern.tensor) in self.program.operands
            ),
        )

    def _planned(self, name: str, indices: Sequence[Index], value: Expr, letters: str = "") -> Access:
        target = self.ledger.target(name, indices, value, Format(letters.ljust(len(indices), "d")))
        return replace(target, tensor=self.ledger.record(self._best(target, value)))

    def _layout(self, value: Expr) -> list[Index]:
        """The order of levels that suits `value`: long indices first, as its operands store them."""
        by_size = sorted(natural_order(value), key=lambda index: -self.statistics.size(index.dimension))
        return dense_layout(self.statistics, value, by_size)

    def _temporary(self, value: Expr) -> Expr:
        """What reads a temporary that holds `value`. Values that differ only in their indices' names share one."""
        actual = self._layout(value)
        formal = [index._replace(depth=-1 - n) for n, index in enumerate(actual)]
        value = substituted(value, {a: Subscript.of(f) for a, f in zip(actual, formal)})
        if (key := nameless(value)) not in self._temporaries:
            self._temporaries[key] = self._new_temporary(value, formal), formal
        reading, formal = self._temporaries[key]
        return substituted(reading, {f: Subscript.of(a) for a, f in zip(actual, formal)})

    def _fills_rows(self, value: Expr) -> bool:
        """Whether it goes through every row of its sparse operands, and is itself stored nearly everywhere."""
        sparse = [access.tensor for access in value.accesses if access.tensor.sparse_depth]
        return all(tensor.levels[0].is_full for tensor in sparse) and self.statistics.density(value) > 0.5

    def _is_nearly_full(self, value: Expr) -> bool:
        """Whether it is a product that is small even if dense, and whose terms far outnumber its elements."""
        statistics, whole = self.statistics, Contraction.of(value)
        volume = statistics.volume(index.dimension for index in value.free)
        is_small = statistics.is_measured and volume <= statistics.memory
        return is_small and bool(whole.indices) and statistics.stored(whole.body) > NEARLY_FULL * volume

    def _mask(self, indices: Sequence[Index], pattern: Expr) -> Access:
        key = tuple(map(nameless, (pattern, *(Coordinate(Subscript.of(index)) for index in indices))))
        if key not in self._patterns:
            self._patterns[key] = self._planned("stored", indices, pattern).tensor
        return bare_access(self._patterns[key], tuple(indices))

    def _new_temporary(self, value: Expr, indices: list[Index]) -> Expr:
        fill, pattern = fill_of(value), pattern_of(value)
        if fill is None or isinstance(pattern, Literal):
            return self._planned("temp", indices, value)
        deciding = [index for index in indices if index in pattern.free]
        blocks = {one.dimension for one in self.program.derived if isinstance(one.axis, Remainder)}
        rows = [index for index in deciding if index.dimension not in blocks]
        is_short = len(rows) == 1 and rows[0].dimension in self.statistics.short
        is_split = any(index.dimension in blocks for index in indices)
        has_dense_rows = is_short and (is_split or not stays_sparse(value) or self._fills_rows(value))
        if not deciding or has_dense_rows or self._is_nearly_full(value):
            # The values are dense, and a mask remembers the gaps. It is computed only if they turn out to matter.
            mask = self._mask(deciding, pattern)
            kept = mask if value is pattern else self._planned("temp", indices, value)
            self._masks.setdefault(mask.tensor, []).append(kept.tensor)
            return build.masked(build.pruned(mask, False), kept, fill)
        letters, model = self.ledger.sparse_letters([index.dimension for index in deciding]), sole_pattern(value)
        is_alike = model and [form.bare for form in model.by_level[: len(deciding)]] == deciding
        if model and is_alike and not model.tensor.levels[len(deciding) - 1].is_full:
            letters = leading_letters(model.tensor.format, len(deciding))
        return self._planned("temp", [*deciding, *(i for i in indices if i not in deciding)], value, letters)
