"""A plan: the stages that compute a program, each one loop nest that writes one tensor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple, TypeAlias

from tcgen.notation.nodes import Access, Dimension, Expr, Index, Program, Reduce, Selection, Symbol
from tcgen.notation.operators import REDUCERS
from tcgen.notation.precision import doubled
from tcgen.plan.blocks import Blocks
from tcgen.plan.digits import falling_digits, level_depths, told_by


class Count(NamedTuple):
    """The number of coordinates stored in one level of a tensor."""

    tensor: Symbol
    level: int


Quantity: TypeAlias = Dimension | Count
Monomial: TypeAlias = tuple[tuple[Quantity, int], ...]  # quantities, with their powers
Polynomial: TypeAlias = list[Monomial]


class Writer(Enum):
    """How values get into the target of a stage."""

    DENSE = "written in place"
    SHARED = "written in place, on the pattern of another tensor"
    APPEND = "counted, then appended in order"
    WORKSPACE = "counted, then gathered fiber by fiber in a workspace"
    PLACED = "counted, then each fiber's blocks are listed in a workspace and written in place"
    BUCKETS = "counted for each fiber, then dealt into place"
    LIST = "counted, listed in any order, then sorted"
    STEPS = "updated in place, step by step"

    @property
    def counts_first(self) -> bool:
        return self not in (Writer.DENSE, Writer.SHARED, Writer.STEPS)


class Refusal(NamedTuple):
    """Marks a stage that runs only if a requirement is broken. It finds the value to name, and the kernel fails."""

    broken: Symbol  # a scalar, which an earlier stage wrote
    requirement: int  # its place among the program's


class Sweep(NamedTuple):
    """Marks the stage of a recurrence, whose value reads its own target."""

    steps: tuple[Index, ...]  # the loops that carry the dependence, in the order that they must keep
    descending: tuple[Index, ...]
    lanes: tuple[Index, ...]  # threads may share one of these, and each run through all the steps
    is_stepwise: bool  # or else the steps are the outermost loops, and threads share only what is inside one
    start: Symbol | None = None  # of the target's type and format
    slices: tuple[Stage, ...] = ()  # that each step runs first


class Drain(NamedTuple):
    """What is stored for each entry that is taken out of a workspace, if not its total."""

    total: Access  # stands for that in `value`
    value: Expr


@dataclass(frozen=True)
class Stage:
    """`for loops: target = value`. The reductions inside `value` are inner loops, of one index each."""

    target: Access
    loops: tuple[Index, ...]
    value: Expr
    writer: Writer
    reducer: str | None = None  # joins values that meet in one element of the target
    pattern: Access | None = None  # whose index arrays a shared target uses
    full: tuple[Index, ...] = ()  # the loops that are not expected to skip anything
    tiled: bool = False  # whether the last loop runs in strips that stay in vector registers
    work: tuple[Monomial, ...] = ()  # how often the innermost loops run
    refusal: Refusal | None = None
    drain: Drain | None = None
    keeps_rest: bool = False  # the target is updated in place, and only where the value is stored
    cut: Index | None = None  # the loop that threads share, if not the first
    refills: bool = False  # its sparse target has its arrays and its pattern already, and only gets new values
    sweep: Sweep | None = None
    twin: Stage | None = None  # adds to the same target, and reads each row just after this one does
    blocks: Blocks | None = None  # if it runs block by block
    spilled_levels: int = 0  # the last ones, whose rows hand their sums on to doubles now and then

    @property
    def selects(self) -> bool:
        return isinstance(self.target, Selection)

    @property
    def slices(self) -> tuple[Stage, ...]:
        return self.sweep.slices if self.sweep else ()

    @property
    def accesses(self) -> list[Access]:
        values = [*(stage.value for stage in (*self.slices, self)), *([self.drain.value] if self.drain else [])]
        values += self.target.children
        return [
            access for value in values for access in value.accesses if not self.drain or access is not self.drain.total
        ]

    @property
    def reads(self) -> tuple[Symbol, ...]:
        """What must be computed before it."""
        own = {stage.target.tensor for stage in (*self.slices, self)}
        start = [self.sweep.start] if self.sweep and self.sweep.start else []
        return tuple(dict.fromkeys([*start, *(access.tensor for access in self.accesses if access.tensor not in own)]))

    @property
    def written_levels(self) -> int:
        """A list in which values meet has one more level, for the repeats, whose coordinates nobody reads."""
        return len(self.target.subscripts) - (self.writer is Writer.LIST and bool(self.reducer))

    @property
    def is_total(self) -> bool:
        """Whether it reduces to a scalar, and so has loops that threads can share though the target has none."""
        value = self.value
        is_reduction = not self.target.subscripts and isinstance(value, Reduce) and not value.locates
        return is_reduction and isinstance(value, Reduce) and REDUCERS[value.reducer].regroups(value.type)

    @property
    def is_serial(self) -> bool:
        """Whether the values that meet in an element must do so in order, and come from all over the first loop."""
        return bool(self.reducer and not REDUCERS[self.reducer].regroups(self.value.type) and not self.owns_its_slice)

    @property
    def drifts(self) -> bool:
        """Whether it would add to the elements of its target, time after time, in single precision."""
        adds_in_place = self.reducer == "sum" and self.writer in (
            Writer.DENSE,
            Writer.SHARED,
            Writer.APPEND,
            Writer.PLACED,
        )
        return adds_in_place and not self.spilled_levels and doubled(self.target.type) != self.target.type

    @property
    def block_depth(self) -> int:
        """How many loops it takes to know a position in the last sparse level of the target."""
        needed = {i for form in self.target.by_level[: self.target.tensor.sparse_depth] for i in form.indices}
        return max((n + 1 for n, index in enumerate(self.loops) if index in needed), default=0)

    @property
    def reverses_fibers(self) -> bool:
        return self.writer is Writer.APPEND and bool(falling_digits(self.target, len(self.target.subscripts) - 1))

    def depth_of(self, level: int) -> int:
        """How many loops are around a level of a sparse target, where they reach the levels above it in order."""
        return level_depths(self.target, self.loops)[level]

    def follows_level(self, level: int) -> bool:
        """Whether the loop of that depth runs through that level of the target."""
        is_there = level < min(len(self.loops), len(self.target.subscripts))
        return is_there and self.target.spans(level, self.loops[level])

    def visits_every_parent(self, level: int) -> bool:
        """Of a level of the target, where the loops follow the levels above it."""
        above = self.target.tensor.levels[:level]
        is_spanned = all(other.is_full and self.follows_level(n) for n, other in enumerate(above))
        return is_spanned and set(self.loops[:level]) <= set(self.full)

    @property
    def owns_its_slice(self) -> bool:
        """Whether the iterations of the outermost loop write to different elements."""
        return bool(self.loops) and self.owns_slices_of(self.loops[0])

    def owns_slices_of(self, index: Index) -> bool:
        return any(index in told_by(form) for form in self.target.subscripts)

    def can_overwrite(self, operand: Symbol) -> bool:
        """Whether it writes each element once, and reads `operand` only there."""
        reads = [access for access in self.accesses if access.tensor is operand]
        has_start, needs_no_clearing = self.sweep and self.sweep.start, self.full == self.loops or self.keeps_rest
        writes_once = not self.reducer and not has_start and needs_no_clearing and self.target.is_whole
        return writes_once and all(access.subscripts == self.target.subscripts for access in reads)


class Estimates(NamedTuple):
    """What the plan was priced on, and what it came to."""

    sizes: Mapping[Dimension, float]
    entries: Mapping[Symbol, float]  # of each sparse tensor
    costs: tuple[float, ...]  # of each stage, in additions


@dataclass(frozen=True)
class Plan:
    program: Program  # its outputs have their final index types
    stages: tuple[Stage, ...]
    portable: bool
    constants: Mapping[Dimension, int]  # the sizes that are known now
    estimates: Estimates

    @cached_property
    def names(self) -> dict[Symbol, str]:
        """A different name for each tensor: the user's where there is one."""
        found: dict[Symbol, str] = {}
        written = (part.target.tensor for stage in self.stages for part in (*stage.slices, stage))
        for tensor in (*self.program.operands, *self.program.outputs, *written):
            name = tensor.written_name.replace(" ", "_")
            if tensor in self.program.outputs and self.overwritten(tensor):
                found[tensor] = name
            candidates = chain(
                [name, f"{name}_new"] if tensor in self.program.outputs else [name], (f"{name}{n}" for n in count(2))
            )
            found.setdefault(tensor, next(option for option in candidates if option not in found.values()))
        return found

    @property
    def constant_indices(self) -> dict[str, int]:
        return {i.name: self.widths[i.dimension] for i in self.program.indices if i.dimension in self.widths}

    @property
    def widths(self) -> dict[Dimension, int]:
        """The sizes that are known now, and that a caller could get wrong."""
        blocks = {one.dimension for one in self.program.derived}
        return {dimension: size for dimension, size in self.constants.items() if dimension not in blocks}

    @property
    def has_complex_values(self) -> bool:
        parts = (part for stage in self.stages for part in (*stage.slices, stage))
        return any(node.type.kind == "c" for part in parts for node in part.value.nodes)

    def last_version(self, tensor: Symbol) -> Symbol:
        """What its values end up as, where recurrences that are the last to read their starts update them in place."""
        writers = [stage for stage in self.stages if stage.target.tensor is tensor]
        readers = [stage for stage in self.stages if tensor in stage.reads]
        if not readers or tensor.sparse_depth or tensor in self.program.outputs or not all(s.sweep for s in writers):
            return tensor
        last = readers[-1]
        if not last.sweep or last.sweep.start is not tensor or any(a.tensor is tensor for a in last.accesses):
            return tensor
        final = self.last_version(last.target.tensor)
        return final if writers or (final in self.program.outputs and final.written_name == tensor.name) else tensor

    def overwritten(self, output: Symbol) -> Symbol | None:
        """The dense operand of a `+=` or a recurrence that can be updated in place, if `output` is its new value."""
        before = next((o for o in self.program.operands if o.name == output.written_name), None)
        if before and self.last_version(before) is output:
            return before
        if (
            not before
            or before.name not in self.program.updated
            or before.sparse_depth
            or before.declared.format != output.declared.format
        ):
            return None
        last = [stage for stage in self.stages if before in stage.reads or stage.target.tensor is output][-1]
        return before if last.target.tensor is output and last.can_overwrite(before) else None
