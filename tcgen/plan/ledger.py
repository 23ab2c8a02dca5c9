"""Every stage that the search has priced, by the tensor that it writes. A plan takes those that its outputs need."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tcgen.dtypes import INT32, INT64
from tcgen.notation import build
from tcgen.notation.nodes import Access, Dimension, Expr, Index, Subscript, Symbol, bare_access
from tcgen.notation.operators import REDUCERS
from tcgen.notation.precision import doubled
from tcgen.notation.sparsity import fill_of
from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.orders import OrderSearch, Schedule, never_copied
from tcgen.plan.products import reduction
from tcgen.plan.spills import spilled_levels
from tcgen.plan.statistics import Statistics
from tcgen.storage.format import Format, arranged

STAGE_COST = 100  # of starting a stage and allocating its target
FILL_IN = 4  # a sparse product can have far more entries than evenly spread factors would give it
MEASURED_FILL_IN = 1.3  # the same, where a heavy slice would have been seen
OVERSIZED = 8  # times the cost, for a temporary that is larger than the operands and the result
HUGE, HUGE_ENTRY = 2.0**27, 100  # entries that may well not fit in memory, and what each of them then costs


class Ledger:
    def __init__(self, statistics: Statistics, portable: bool) -> None:
        self.statistics = statistics
        self._schedules: dict[Symbol, Schedule] = {}
        self._serials = itertools.count(1)
        # A copy is not the user's loop nest, and is never itself worth a copy.
        self._copy_orders = OrderSearch(statistics, never_copied, (), portable)
        self._copies: dict[tuple[Symbol, tuple[int, ...]], Symbol] = {}
        self._originals: dict[Symbol, Symbol] = {}
        self._copy_costs: dict[Symbol, float] = {}

    def needed(self, tensors: Iterable[Symbol]) -> list[Schedule]:
        """The schedules of `tensors` and of all that they depend on, in an order in which they can run."""
        found: dict[Symbol, Schedule] = {}

        def visit(tensor: Symbol) -> None:
            if tensor in self._schedules and tensor not in found:
                for source in self._schedules[tensor].stage.reads:
                    visit(source)
                found[tensor] = self._schedules[tensor]

        for tensor in tensors:
            visit(tensor)
        return list(found.values())

    def cost(self, tensors: Iterable[Symbol]) -> float:
        """Copies are left out, because the stages that ask for them have paid for them."""
        own = (schedule for schedule in self.needed(tensors) if schedule.stage.target.tensor not in self._originals)
        return sum(map(self._weight, own))

    def _weight(self, schedule: Schedule) -> float:
        """The cost of a stage, and what speaks against keeping its target."""
        cost, stage, entries = schedule
        if stage.writer is Writer.WORKSPACE and len(stage.target.subscripts) > 1:
            cost *= MEASURED_FILL_IN if self.statistics.is_measured else FILL_IN
        if entries > 2 * self.statistics.memory:
            cost = cost * OVERSIZED + (entries * HUGE_ENTRY if entries > HUGE else 0)
        return cost + STAGE_COST

    def total(self, schedule: Schedule) -> float:
        return schedule.cost + self.cost(schedule.stage.reads)

    def record(self, schedule: Schedule, is_output: bool = False) -> Symbol:
        """Enters a stage, and gives its target with its final index types."""
        stage = schedule.stage
        if stage.writer is Writer.LIST:
            return self.record(self._through_list(schedule), is_output)
        if levels := spilled_levels(self.statistics, stage):
            stage = replace(stage, spilled_levels=levels)
        if stage.drifts:
            return self.record(self._through_double(schedule), is_output)
        tensor = stage.target.tensor
        if tensor.sparse_depth:
            given = (stage.pattern.tensor if stage.pattern else tensor).format
            widths = ((INT32 if is_output else INT64) if w is None else w for w in (given.positions, given.coordinates))
            pattern_owner = (stage.pattern.tensor.pattern_owner or stage.pattern.tensor) if stage.pattern else None
            tensor = replace(tensor, format=Format(tensor.format, *widths), pattern_owner=pattern_owner)
            if stage.pattern and len(stage.pattern.subscripts) == len(tensor.shape):
                self.statistics.expect_like(tensor, stage.pattern.tensor)
            else:
                self.statistics.expect(tensor, schedule.entries)
        twin = stage.twin and replace(stage.twin, target=replace(stage.twin.target, tensor=tensor))
        stage = replace(stage, target=replace(stage.target, tensor=tensor), twin=twin)
        self._schedules[tensor] = schedule._replace(stage=stage)
        return tensor

    def record_copy(self, stage: Stage, is_output: bool) -> Symbol:
        """Enters a stage that moves the entries of one tensor, and that every plan has alike."""
        return self.record(Schedule(0, stage, self.statistics.entries(stage.reads[0])), is_output)

    def _through_list(self, schedule: Schedule) -> Schedule:
        """Lists the entries in a temporary, and gives the stage that moves them, sorted, into the target.

        Where values meet, the list has one more level, whose coordinates are never stored, for the repeats.
        """
        stage, tensor = schedule.stage, schedule.stage.target.tensor
        indices = own_indices(stage.target)
        repeats = (Index("repeat", -1),) if stage.reducer else ()
        modes = [*(level.mode for level in tensor.levels), *[len(indices)] * len(repeats)]
        shape = (*tensor.shape, *(index.dimension for index in repeats))
        format = arranged("u" + "c" * (len(modes) - 1), modes, INT64, INT64)
        fill = REDUCERS[stage.reducer].identity(tensor.dtype) if stage.reducer else tensor.fill
        listed = Symbol(self.new_name(f"{tensor.written_name} list"), shape, tensor.dtype, format, fill)
        target = Access(listed, (*stage.target.subscripts, *[Subscript()] * len(repeats)))
        self._schedules[listed] = Schedule(0, replace(stage, target=target), 0)
        entry = reduction(stage.reducer or "sum", repeats, bare_access(listed, indices + repeats))
        loops = tuple(indices[level.mode] for level in tensor.levels)
        return schedule._replace(stage=Stage(bare_access(tensor, indices), loops, entry, Writer.APPEND))

    def _through_double(self, schedule: Schedule) -> Schedule:
        """Adds the values up in a temporary of double precision, and gives the stage that rounds it into the target."""
        stage, tensor = schedule.stage, schedule.stage.target.tensor
        name, dtype, indices = (
            self.new_name(f"{tensor.written_name} sums"),
            doubled(tensor.dtype),
            own_indices(stage.target),
        )
        wide = replace(stage.target, tensor=replace(tensor, name=name, dtype=dtype))
        twin = stage.twin and replace(stage.twin, value=build.cast(stage.twin.value, dtype))
        widened = replace(stage, target=wide, value=build.cast(stage.value, dtype), twin=twin)
        sums = self.record(schedule._replace(stage=widened))
        rounded = build.cast(bare_access(sums, indices), tensor.dtype)
        rounding = self._copy_orders.schedule(
            bare_access(tensor, indices), rounded, lambda _: stage.writer is Writer.SHARED
        )
        return schedule._replace(cost=rounding.cost, stage=rounding.stage)

    def new_name(self, stem: str) -> str:
        """The number after # keeps temporaries apart, and is never shown."""
        return f"{stem}#{next(self._serials)}"

    def target(self, name: str, indices: Sequence[Index], value: Expr, format: Format) -> Access:
        """A new tensor for `value`."""
        shape, fill = tuple(index.dimension for index in indices), fill_of(value)
        tensor = Symbol(self.new_name(name), shape, value.type, format, 0 if fill is None else fill)
        return bare_access(tensor, tuple(indices))

    def sparse_letters(self, shape: Sequence[Dimension]) -> str:
        return ("d" if len(shape) > 1 and shape[0] in self.statistics.short else "s") + "s" * (len(shape) - 1)

    def reordered(self, access: Access, modes: tuple[int, ...]) -> tuple[Access, float]:
        """`access` to a copy whose levels store `modes`, and the cost of making the copy."""
        source = self._originals.get(access.tensor, access.tensor)
        if modes == tuple(level.mode for level in source.levels):
            return replace(access, tensor=source), 0
        if (source, modes) not in self._copies:
            depth = source.sparse_depth
            letters = self.sparse_letters([source.shape[mode] for mode in modes[:depth]]) if depth else ""
            indices, format = own_indices(access), arranged(letters.ljust(len(modes), "d"), modes)
            value = bare_access(source, indices)
            target = self.target(f"{source.written_name} copy", indices, value, format)
            target = replace(target, tensor=replace(target.tensor, fill=source.fill))
            schedule = self._copy_orders.schedule(target, value, may_share=lambda pattern: False)
            copy = self._copies[source, modes] = self.record(schedule._replace(entries=self.statistics.entries(source)))
            self._originals[copy] = source
            if depth:
                self.statistics.expect_like(copy, source)
            self._copy_costs[copy] = schedule.cost + STAGE_COST
        copy = self._copies[source, modes]
        return replace(access, tensor=copy), self._copy_costs[copy]


def own_indices(access: Access) -> tuple[Index, ...]:
    """A new index for each mode, named after its subscript."""
    names = [form.indices[0].name if form.terms and not form.computed else "at" for form in access.subscripts]
    return tuple(Index(name, size, -1 - n) for n, (name, size) in enumerate(zip(names, access.tensor.shape)))
