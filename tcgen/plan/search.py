"""Searches for the cheapest stages that compute one assignment, making temporaries and copies on the way."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Affine,
    Call,
    Dimension,
    Expr,
    Index,
    Literal,
    Reduce,
    Symbol,
    bare_access,
    replaced,
    substituted,
)
from tcgen.notation.operators import REDUCERS
from tcgen.notation.results import natural_order, stays_sparse
from tcgen.notation.sparsity import fill_of
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.gaps import with_gaps_skipped
from tcgen.plan.loops import EFFORT, LoopSearch, Schedule
from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.patterns import pattern_of, sole_pattern, without_idle_masks
from tcgen.plan.products import Contraction, reduction
from tcgen.plan.rewrites import Split, distributed, scalar_reduction, splits
from tcgen.plan.statistics import Statistics
from tcgen.storage.dtypes import INT32, INT64
from tcgen.storage.format import Format, arranged, letters_of

STAGE_COST = 100  # of starting a stage and allocating its target
WORTH_DISTRIBUTING = 30  # distributing changes the rounding, so it must save this factor
FILL_IN = 4  # a sparse product can have far more entries than evenly spread factors would give it
FUSED_INDICES = 7  # with more, an assignment is first split further


class Search:
    """Every tensor that has been planned is in `schedules`. A plan takes those that its outputs depend on."""

    def __init__(self, typed: TypedProgram, order: Sequence[str], portable: bool) -> None:
        self.statistics = Statistics(typed)
        self.schedules: dict[Symbol, Schedule] = {}
        self._program = typed.program
        self._loops = LoopSearch(self.statistics, self._reordered, order, portable)
        # A copy is not the user's loop nest, and is never itself worth a copy.
        self._copy_loops = LoopSearch(self.statistics, lambda access, modes: (access, math.inf), (), portable)
        self._temporaries: dict[Expr, Expr] = {}
        self._copies: dict[tuple[Symbol, tuple[int, ...]], Symbol] = {}
        self._originals: dict[Symbol, Symbol] = {}
        self._copy_costs: dict[Symbol, float] = {}
        self._serials = itertools.count(1)
        self._masks: set[Symbol] = set()
        self._solved: dict[tuple[Access, Expr], Schedule] = {}

    def assign(self, target: Access, value: Expr, is_output: bool) -> Symbol:
        """Plans `target = value`, and gives the target with its final index types."""
        return self._record(self._best(target, with_gaps_skipped(value)), is_output)

    def keep(self, value: Expr) -> Expr:
        """Plans a temporary for `value`, and gives the expression that reads it."""
        return self._temporary(with_gaps_skipped(value))

    def on_zeros(self, target: Access, value: Expr) -> tuple[Access, Expr]:
        """An assignment to the whole of a target that `value` reaches only in part, and that is zero elsewhere."""
        tensor, indices = target.tensor, _own_indices(target)
        part = Symbol(f"temp#{next(self._serials)}", tensor.shape, tensor.dtype, Format("s" * len(indices)))
        part = self.assign(replace(target, tensor=part), value, is_output=False)
        return bare_access(tensor, indices), bare_access(part, indices)

    def needed(self, tensors: Iterable[Symbol]) -> list[Schedule]:
        """The schedules of `tensors` and of all that they depend on, in an order in which they can run."""
        found: dict[Symbol, Schedule] = {}

        def visit(tensor: Symbol) -> None:
            if tensor in self.schedules and tensor not in found:
                for source in self.schedules[tensor].stage.reads:
                    visit(source)
                found[tensor] = self.schedules[tensor]

        for tensor in tensors:
            visit(tensor)
        return list(found.values())

    def cost(self, tensors: Iterable[Symbol]) -> float:
        """Copies are left out, because the stages that ask for them have paid for them."""
        own = (schedule for schedule in self.needed(tensors) if schedule.stage.target.tensor not in self._originals)
        return sum(schedule.cost * (FILL_IN if _fills_in(schedule.stage) else 1) + STAGE_COST for schedule in own)

    def _total(self, schedule: Schedule) -> float:
        return schedule.cost + self.cost(schedule.stage.reads)

    def _best(self, target: Access, value: Expr, is_split: bool = False) -> Schedule:
        if (
            isinstance(value, Reduce)
            and not value.free
            and len((apart := Contraction.of(value).closed(())).factors) > 1
        ):
            value = apart.expr
        while scalar := scalar_reduction(value):
            value = replaced(value, {scalar: self._temporary(scalar)})
        value = without_idle_masks(value, self._masks, observed=bool(target.tensor.sparse_depth))
        if (target, value) not in self._solved:
            self._solved[target, value] = self._search(target, value, is_split)
        return self._solved[target, value]

    def _search(self, target: Access, value: Expr, is_split: bool) -> Schedule:
        candidates = list(splits(value, target.free))
        is_against_grain = [form.bare for form in target.by_level] != self._layout(value)
        if is_against_grain and value.reductions and value.free == target.free and not target.tensor.sparse_depth:
            candidates += [Split(value, lambda temporary: temporary)] * (target.tensor in self._program.outputs)
        indices = len(target.free) + sum(len(reduction.indices) for reduction in value.reductions)
        best = self._fused(target, value) if not (candidates and is_split) or indices <= FUSED_INDICES else None
        options = [(self._temporary(split.part), split) for split in candidates]
        prices = {kept: self.cost(access.tensor for access in kept.accesses) for kept, _ in options}
        options.sort(key=lambda option: prices[option[0]])
        for n, (kept, split) in enumerate(options):
            if n and (indices > FUSED_INDICES or self._loops.steps > EFFORT):
                break
            if best is None or prices[kept] < self._total(best):
                found = self._best(target, substituted(split.rest(kept), {}), is_split=True)
                best = found if best is None or self._total(found) < self._total(best) else best
        assert best
        if self._loops.steps < 4 * EFFORT and (termwise := distributed(value)):
            found = self._best(target, with_gaps_skipped(termwise))
            best = found if self._total(found) * WORTH_DISTRIBUTING < self._total(best) else best
        return best

    def _fused(self, target: Access, value: Expr) -> Schedule:
        tensor = target.tensor
        if tensor.sparse_depth or not target.is_whole:
            value = build.with_fill(value, tensor.fill)
        elif isinstance(value, Call) and value.operator == "dense":
            value = value.arguments[0]
        is_output = any(output.name == tensor.name for output in self._program.outputs)
        return self._loops.schedule(
            target,
            value,
            # The caller frees neither a temporary nor another result together with this one.
            may_share=lambda pattern: (
                not is_output or (pattern.tensor.lender or pattern.tensor) in self._program.operands
            ),
        )

    def _record(self, schedule: Schedule, is_output: bool = False) -> Symbol:
        stage = schedule.stage
        if stage.writer is Writer.LIST:
            return self._record(self._through_list(schedule), is_output)
        tensor = stage.target.tensor
        if tensor.sparse_depth:
            given = (stage.pattern.tensor if stage.pattern else tensor).format
            widths = ((INT32 if is_output else INT64) if w is None else w for w in (given.positions, given.coordinates))
            lender = (stage.pattern.tensor.lender or stage.pattern.tensor) if stage.pattern else None
            tensor = replace(tensor, format=Format(tensor.format, *widths), lender=lender)
            if stage.pattern and len(stage.pattern.subscripts) == len(tensor.shape):
                self.statistics.expect(tensor, self.statistics.entries(stage.pattern.tensor))
            else:
                self.statistics.expect(tensor, schedule.entries)
        self.schedules[tensor] = schedule._replace(stage=replace(stage, target=replace(stage.target, tensor=tensor)))
        return tensor

    def _through_list(self, schedule: Schedule) -> Schedule:
        """Lists the entries in a temporary, and gives the stage that moves them, sorted, into the target.

        Where values meet, the list has one more level, whose coordinates are never stored, for the repeats.
        """
        stage, tensor = schedule.stage, schedule.stage.target.tensor
        indices = _own_indices(stage.target)
        repeats = (Index("repeat", -1),) if stage.reducer else ()
        modes = [*(level.mode for level in tensor.levels), *[len(indices)] * len(repeats)]
        shape = (*tensor.shape, *(index.dimension for index in repeats))
        format = arranged("u" + "c" * (len(modes) - 1), modes, INT64, INT64)
        fill = REDUCERS[stage.reducer].identity(tensor.dtype) if stage.reducer else tensor.fill
        listed = Symbol(f"{tensor.written_name} list#{next(self._serials)}", shape, tensor.dtype, format, fill)
        target = Access(listed, (*stage.target.subscripts, *[Affine()] * len(repeats)))
        self.schedules[listed] = Schedule(0, replace(stage, target=target), 0)
        entry = reduction(stage.reducer or "sum", repeats, bare_access(listed, indices + repeats))
        loops = tuple(indices[level.mode] for level in tensor.levels)
        return schedule._replace(stage=Stage(bare_access(tensor, indices), loops, entry, Writer.APPEND))

    def _target(self, name: str, indices: Sequence[Index], value: Expr, format: Format) -> Access:
        """A new tensor for `value`. The number after # keeps temporaries apart, and is never shown."""
        shape, fill = tuple(index.dimension for index in indices), fill_of(value)
        tensor = Symbol(f"{name}#{next(self._serials)}", shape, value.type, format, 0 if fill is None else fill)
        return bare_access(tensor, tuple(indices))

    def _planned(self, name: str, indices: Sequence[Index], value: Expr, letters: str = "") -> Access:
        target = self._target(name, indices, value, Format(letters.ljust(len(indices), "d")))
        return replace(target, tensor=self._record(self._best(target, value)))

    def _layout(self, value: Expr) -> list[Index]:
        """The order of levels that suits `value`: long indices first, as its operands store them."""
        return sorted(natural_order(value), key=lambda index: -self.statistics.size(index.dimension))

    def _temporary(self, value: Expr) -> Expr:
        """What reads a temporary that holds `value`. Values that differ only in the depths of indices share one."""
        actual = self._layout(value)
        formal = [index._replace(depth=-1 - n) for n, index in enumerate(actual)]
        value = substituted(value, {a: Affine.of(f) for a, f in zip(actual, formal)})
        if value not in self._temporaries:
            self._temporaries[value] = self._new_temporary(value, formal)
        return substituted(self._temporaries[value], {f: Affine.of(a) for a, f in zip(actual, formal)})

    def _new_temporary(self, value: Expr, indices: list[Index]) -> Expr:
        fill, pattern = fill_of(value), pattern_of(value)
        if fill is None or isinstance(pattern, Literal):
            return self._planned("temp", indices, value)
        deciding = [index for index in indices if index in pattern.free]
        is_short = len(deciding) == 1 and deciding[0].dimension in self.statistics.short
        if not deciding or (is_short and not stays_sparse(value)):
            # The values are dense, and a mask remembers the gaps. It is computed only if they turn out to matter.
            mask = self._planned("stored", deciding, pattern)
            self._masks.add(mask.tensor)
            kept = mask if value is pattern else self._planned("temp", indices, value)
            return build.masked(build.pruned(mask, False), kept, fill)
        letters, model = self._sparse_letters([index.dimension for index in deciding]), sole_pattern(value)
        if model and [form.bare for form in model.by_level[: len(deciding)]] == deciding:
            alike = letters_of(model.tensor.format)[: len(deciding)]
            letters = letters if alike.endswith("d") else alike
        return self._planned("temp", [*deciding, *(i for i in indices if i not in deciding)], value, letters)

    def _sparse_letters(self, shape: Sequence[Dimension]) -> str:
        return ("d" if len(shape) > 1 and shape[0] in self.statistics.short else "s") + "s" * (len(shape) - 1)

    def _reordered(self, access: Access, modes: tuple[int, ...]) -> tuple[Access, float]:
        source = self._originals.get(access.tensor, access.tensor)
        if modes == tuple(level.mode for level in source.levels):
            return replace(access, tensor=source), 0
        if (source, modes) not in self._copies:
            depth = source.sparse_depth
            letters = self._sparse_letters([source.shape[mode] for mode in modes[:depth]]) if depth else ""
            indices, format = _own_indices(access), arranged(letters.ljust(len(modes), "d"), modes)
            value = bare_access(source, indices)
            target = self._target(f"{source.written_name} copy", indices, value, format)
            schedule = self._copy_loops.schedule(target, value, may_share=lambda pattern: False)
            copy = self._copies[source, modes] = self._record(
                schedule._replace(entries=self.statistics.entries(source))
            )
            self._originals[copy] = source
            self._copy_costs[copy] = schedule.cost + STAGE_COST
        copy = self._copies[source, modes]
        return replace(access, tensor=copy), self._copy_costs[copy]


def _own_indices(access: Access) -> tuple[Index, ...]:
    """A new index for each mode, named after its subscript."""
    names = [form.indices[0].name if form.terms else "at" for form in access.subscripts]
    return tuple(Index(name, size, -1 - n) for n, (name, size) in enumerate(zip(names, access.tensor.shape)))


def _fills_in(stage: Stage) -> bool:
    return stage.writer is Writer.WORKSPACE and len(stage.target.subscripts) > 1
