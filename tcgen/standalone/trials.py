"""The sizes and densities on which a project's driver tests and times its kernel."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from tcgen.errors import ShapeError
from tcgen.notation.nodes import Dimension, Expr, Index, Program, Reduce, Symbol
from tcgen.notation.ranges import greatest_of
from tcgen.notation.recurrences import recurrences_of
from tcgen.notation.subscripts import checked_subscripts
from tcgen.plan.nodes import Count, Plan

Sizes = dict[Dimension, int]

TEST_STEPS, TEST_ELEMENTS = 3_000_000, 200_000  # enough for the kernel to start its threads
BENCH_STEPS, BENCH_ELEMENTS = 100_000_000, 1 << 24
BENCH_LONGEST, BENCH_RANK, BENCH_ENTRIES_PER_ROW = 1 << 17, 32, 16
_REPAIRS = 200


class Trial(NamedTuple):
    sizes: Sizes
    density: float  # the share of a sparse operand that is stored, unless that is more than `entries`
    is_signed: bool = False  # otherwise values are positive, so that a logarithm or a root is not just NaN
    entries: int = TEST_ELEMENTS


def trials_to_test(program: Program, plan: Plan) -> list[Trial]:
    """From empty to large. The dimensions differ in size, so that a mix-up of two shows."""

    def is_small_enough(sizes: Sizes) -> bool:
        tensors = [*program.operands, *(assignment.target.tensor for assignment in program.assignments)]
        return (
            _reference_steps(program, sizes) <= TEST_STEPS
            and all(_elements(tensor, sizes) <= TEST_ELEMENTS for tensor in tensors)
            and _can_be_indexed(plan, sizes, TEST_ELEMENTS)
        )

    def wanted(n: int, dimension: Dimension) -> int:
        return plan.constants.get(dimension, n + dimension % 5 * (n > 1))

    def near(size: int) -> Sizes:
        sizes = _largest(program, size, wanted, is_small_enough)
        return _usable(plan, sizes, TEST_ELEMENTS)

    small, medium, large = near(4), near(37), near(TEST_ELEMENTS)
    return [
        Trial(near(0), 0.5),
        Trial(near(1), 1),
        Trial(small, 0),
        Trial(small, 1, is_signed=True),
        Trial(small, 0.3),
        Trial(small, 0.6, is_signed=True),
        Trial(medium, 0.03),
        Trial(medium, 0.3, is_signed=True),
        Trial(large, 0.6),
    ]


def trial_to_time(program: Program, plan: Plan, given: Mapping[Dimension, int]) -> Trial:
    """The modes of sparse operands are long. Other dimensions, such as the rank of a factor, are short."""
    long = {o.shape[level.mode] for o in program.operands for level in o.levels[: o.sparse_depth]}

    def wanted(n: int, dimension: Dimension) -> int:
        return {**given, **plan.constants}.get(dimension, n if dimension in long or not long else min(n, BENCH_RANK))

    def entries(sizes: Sizes) -> int:
        return BENCH_ENTRIES_PER_ROW * max((sizes[dimension] for dimension in long), default=0)

    def is_small_enough(sizes: Sizes) -> bool:
        tensors, sizes = [*plan.program.operands, *(s.target.tensor for s in plan.stages)], _with_axes(plan, sizes)
        blocks = [math.prod(sizes[t.shape[level.mode]] for level in t.levels if level.is_full) for t in tensors]
        return (
            _kernel_steps(plan, sizes, entries(sizes)) <= BENCH_STEPS
            and max(blocks) <= BENCH_ELEMENTS
            and _can_be_indexed(plan, sizes, 2 * entries(sizes))
        )

    sizes = _largest(program, BENCH_LONGEST if long else BENCH_ELEMENTS, wanted, is_small_enough)
    return Trial(_usable(plan, sizes, 2 * entries(sizes)), 0.25, entries=entries(sizes))


def _largest(
    program: Program, start: int, wanted: Callable[[int, Dimension], int], is_small_enough: Callable[[Sizes], bool]
) -> Sizes:
    """The `wanted` sizes, mended, for the largest n up to `start` that will do; or else for the smallest n."""
    tensors = [*program.operands, *(assignment.target.tensor for assignment in program.assignments)]
    dimensions = {index.dimension for index in program.indices}.union(*(tensor.shape for tensor in tensors))
    numbers, found = range(max(dimensions, default=0) + 1), None
    for n in _falling(start):
        sizes = _in_bounds(program, {dimension: wanted(n, dimension) for dimension in numbers})
        if sizes is not None:
            found = sizes
            if is_small_enough(sizes):
                break
    if found is None:
        raise ShapeError("no sizes were found for a driver that keep every subscript inside its tensor")
    return found


def _falling(n: int) -> Iterator[int]:
    yield n
    while n := n * 3 // 4:
        yield n


def _in_bounds(program: Program, sizes: Sizes) -> Sizes | None:
    """Lengthens each mode that a subscript would run off the end of, and shortens the indices that go below 0."""
    sizes |= {index.dimension: 1 for index in program.nonempty if not sizes[index.dimension]}
    for _ in range(_REPAIRS):
        is_sound = True  # sizes that end as they began may still have been mended, one repair undoing another
        for tensor, mode, subscript in program.bounds:
            if not all(sizes[index.dimension] for index in subscript.indices):
                continue
            reaches = [(times * (sizes[index.dimension] - 1), index.dimension) for index, times in subscript.terms]
            if subscript.offset < 0:
                return None
            needed = subscript.offset + sum(reach for reach, _ in reaches if reach > 0) + 1
            if subscript.offset + sum(reach for reach, _ in reaches if reach < 0) < 0:
                sizes[min(reaches)[1]], is_sound = sizes[min(reaches)[1]] // 2, False
            elif needed > sizes[tensor.shape[mode]]:
                sizes[tensor.shape[mode]], is_sound = needed, False
        for form, dimension in checked_subscripts(program):
            needed = (greatest_of(form.value, sizes) or 0) + 1
            if needed > sizes[dimension] and all(sizes[index.dimension] for index in form.indices):
                sizes[dimension], is_sound = needed, False
        if is_sound:
            return sizes
    return None


def _with_axes(plan: Plan, sizes: Sizes) -> Sizes:
    return sizes | {number: axis.size([sizes[mode] for mode in shape]) for number, axis, shape in plan.program.derived}


def _elements(tensor: Symbol, sizes: Sizes) -> int:
    return math.prod(sizes[dimension] for dimension in tensor.shape)


def _can_be_indexed(plan: Plan, sizes: Sizes, entries: int) -> bool:
    """By the tensors' own index types, and by the one integer with which the driver numbers an element."""
    sizes = _with_axes(plan, sizes)

    def fits(tensor: Symbol) -> bool:
        positions, coordinates = tensor.format.positions, tensor.format.coordinates
        if positions is None or coordinates is None:
            return True
        elements, longest = _elements(tensor, sizes), max(sizes[dimension] for dimension in tensor.shape)
        counts = min(elements, entries) <= np.iinfo(positions).max
        return elements < 1 << 62 and counts and longest <= np.iinfo(coordinates).max

    return all(fits(tensor) for tensor in (*plan.program.operands, *plan.program.outputs) if tensor.sparse_depth)


def _usable(plan: Plan, sizes: Sizes, entries: int) -> Sizes:
    if any(sizes[dimension] != size for dimension, size in plan.widths.items()):
        raise ShapeError("no sizes were found for a driver that keep every subscript inside the given widths")
    if not _can_be_indexed(plan, sizes, entries):
        raise ShapeError(f"a driver would need the sizes {list(sizes.values())}, which the index types cannot hold")
    return sizes


def _reference_steps(program: Program, sizes: Sizes) -> int:
    """A reduction without free indices runs once, before the loops, unless they are those of a recurrence."""
    has_steps = bool(recurrences_of(program))

    def nested(indices: Iterable[Index], body: Expr) -> int:
        return math.prod(sizes[index.dimension] for index in indices) * steps(body)

    @cache
    def steps(expr: Expr) -> int:
        if isinstance(expr, Reduce):
            return nested(expr.indices, expr.body) if expr.free or has_steps else 1
        return max(map(steps, expr.children), default=1)

    closed = [reduction for a in program.assignments for reduction in a.value.reductions if not reduction.free]
    before = sum(nested(reduction.indices, reduction.body) for reduction in closed)
    return before + sum(nested(a.target.free | a.value.free, a.value) for a in program.assignments)


def _kernel_steps(plan: Plan, sizes: Sizes, entries: int) -> float:
    def amount(quantity: Dimension | Count) -> float:
        if not isinstance(quantity, Count):
            return max(sizes[quantity], 1)
        tensor, levels = quantity.tensor, quantity.tensor.levels[: quantity.level + 1]
        return max(min(entries, math.prod(sizes[tensor.shape[level.mode]] for level in levels)), 1)

    return sum(math.prod(amount(q) ** power for q, power in term) for stage in plan.stages for term in stage.work)
