"""Cuts a plan in two. Stages whose targets stay run once, and those whose patterns stay only refill them afterwards."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tcgen.compiler import exclusively
from tcgen.dtypes import BOOL, Array, DType
from tcgen.notation.nodes import Symbol
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.constancy import constancy_in
from tcgen.plan.nodes import Plan, Stage
from tcgen.plan.printer import show_stage
from tcgen.plan.refilling import can_refill
from tcgen.plan.renaming import renamed
from tcgen.prepare.preparation import Preparation, value_count
from tcgen.storage.format import Format
from tcgen.storage.layout import index_type
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored


def staged(typed: TypedProgram, plan: Plan, preparation: Preparation) -> Plan:
    """The plan that is left for each call."""
    return _Staging(typed, plan, preparation).rest()


class _Staging:
    def __init__(self, typed: TypedProgram, plan: Plan, preparation: Preparation) -> None:
        self._typed, self._plan, self._preparation = typed, plan, preparation
        with exclusively():
            constancy = constancy_in(plan, preparation.constants, preparation.patterns)
        self._checks = {stage.target.tensor: stage.refusal.broken for stage in plan.stages if stage.refusal}
        self._passed = [broken for broken in self._checks.values() if broken in constancy.values]
        self._wanted = [*plan.program.outputs, *(t for t, broken in self._checks.items() if broken not in self._passed)]
        constant = set(filter(self._can_be_held, constancy.values - {*plan.program.operands, *self._wanted}))
        left = self._needed(self._wanted, constant)
        self._whole = list(dict.fromkeys(tensor for stage in left for tensor in inputs_of(stage) if tensor in constant))
        refillable = (stage.target.tensor for stage in left if stage.writer.counts_first and can_refill(stage))
        self._refilled = [tensor for tensor in refillable if tensor in constancy.patterns and self._can_be_held(tensor)]

    def rest(self) -> Plan:
        plan, preparation = self._plan, self._preparation
        if not (targets := [*self._whole, *self._refilled, *self._passed]):
            return plan
        results = dict(zip(targets, preparation.all_made(list(map(self._origin, targets)), lambda: self._run(targets))))
        symbols = {tensor: self._held(tensor, results[tensor]) for tensor in self._affordable(results)}
        if self._passed:
            preparation.notes.append("What the expression requires of the kept operands is checked once.")
        stages = self._needed(self._wanted, symbols.keys() & self._whole)
        with exclusively():
            rest = renamed(self._with([replace(s, refills=s.target.tensor in symbols) for s in stages]), symbols)
        entries = {
            tensor.pattern_owner: count for tensor, count in rest.estimates.entries.items() if tensor.pattern_owner
        }
        estimates = rest.estimates._replace(entries={**entries, **rest.estimates.entries})
        return replace(rest, program=preparation.with_held(rest.program), estimates=estimates)

    def _affordable(self, results: dict[Symbol, Stored]) -> list[Symbol]:
        """The patterns of the results, and as much else as the memory allows."""
        preparation = self._preparation
        chosen = [tensor for tensor in self._refilled if tensor in self._plan.program.outputs]
        for output in chosen:
            indices = sum(array.nbytes for array in results[output].pattern.arrays)
            preparation.budget += indices + value_count(results[output]) * output.dtype.itemsize
        for tensor in [tensor for tensor in (*self._whole, *self._refilled) if tensor not in chosen]:
            stages = self._needed(self._wanted, {*chosen, tensor}.intersection(self._whole))
            read = {one.name for stage in stages for one in inputs_of(stage)}
            idle = [symbol for symbol in preparation.held if symbol.name not in read]
            if preparation.spare_bytes(idle, [results[one] for one in (*chosen, tensor)]) >= 0:
                chosen.append(tensor)
        return chosen

    def _held(self, tensor: Symbol, stored: Stored) -> Symbol:
        """What stands for a target from now on."""
        plan, preparation = self._plan, self._preparation
        format = stored.layout if tensor.sparse_depth else tensor.format
        if tensor in self._whole:
            stage = show_stage(self._needed([tensor])[-1], plan)
            preparation.notes.append(f"`{stage}` depends only on what is kept, and runs once.")
            return preparation.hold(replace(tensor, format=format), stored, self._origin(tensor))
        model = Symbol(preparation.new_name(f"{tensor.written_name} pattern"), tensor.shape, BOOL, format, False)
        preparation.notes.append(f"The pattern of {plan.names[tensor]} follows from those kept, and is found once.")
        return replace(tensor, format=format, pattern_owner=preparation.hold(model, stored, self._origin(tensor)))

    def _can_be_held(self, tensor: Symbol) -> bool:
        """Whether a kernel can give it as a result, and take it as an operand."""
        plan = self._plan
        has_shape = all(size in self._preparation.sizes for size in tensor.shape) and not tensor.mapped
        is_start = any(stage.sweep and stage.sweep.start is tensor for stage in plan.stages)
        return has_shape and not is_start and tensor.pattern_owner in (None, *plan.program.operands)

    def _needed(self, wanted: Iterable[Symbol], at_hand: Collection[Symbol] = ()) -> list[Stage]:
        """In their order."""
        missing, stages = set(wanted), []
        for stage in reversed(self._plan.stages):
            if stage.target.tensor in missing and stage.target.tensor not in at_hand:
                stages.append(stage)
                missing.update(inputs_of(stage))
        return stages[::-1]

    def _with(self, stages: Sequence[Stage]) -> Plan:
        plan = self._plan
        costs = {stage.target.tensor: cost for stage, cost in zip(plan.stages, plan.estimates.costs)}
        estimates = plan.estimates._replace(costs=tuple(costs[stage.target.tensor] for stage in stages))
        return replace(plan, stages=tuple(stages), estimates=estimates)

    def _origin(self, tensor: Symbol) -> Hashable:
        """All that a target follows from. Kinds of call that agree in this share it."""
        stages, preparation = self._needed([tensor]), self._preparation
        read = (t for stage in stages for t in inputs_of(stage) if t in self._plan.program.operands)
        held = [preparation.constants[t.name] for t in read if t.name not in preparation.request.shapes]
        return tensor in self._refilled, *stages, *held, *preparation.sizes.items()

    def _run(self, targets: Sequence[Symbol]) -> list[Stored]:
        """Every check runs too, and before the stages that rely on it."""
        once = self._with(self._needed([*self._checks, *targets]))
        once = replace(once, program=replace(once.program, outputs=tuple(targets)))
        return list(map(self._for_keeping, targets, self._preparation.computed(self._typed, once)))

    def _for_keeping(self, tensor: Symbol, stored: Stored) -> Stored:
        """Nothing reads the values of a pattern. The index arrays of a temporary need no more room to grow."""
        if stored.is_sparse and tensor not in self._plan.program.outputs and not tensor.pattern_owner:
            positions = _as_type(stored.positions, index_type(len(stored.values)))
            coordinates = _as_type(stored.coordinates, index_type(max(stored.pattern.sizes)))
            pattern = Pattern(stored.pattern.sizes, positions, coordinates)
            stored = replace(stored, format=Format(str(stored.format)), pattern=pattern)
        return replace(stored, values=np.empty(0, BOOL), fill_value=False) if tensor in self._refilled else stored


def _as_type(arrays: Iterable[Array | None], dtype: DType) -> tuple[Array | None, ...]:
    return tuple(None if array is None else array.astype(dtype) for array in arrays)


def inputs_of(stage: Stage) -> list[Symbol]:
    """All the tensors whose arrays it reads."""
    tensors = [*stage.reads, *([stage.refusal.broken] if stage.refusal else [])]
    return [*tensors, *(tensor.pattern_owner for tensor in (*tensors, stage.target.tensor) if tensor.pattern_owner)]
