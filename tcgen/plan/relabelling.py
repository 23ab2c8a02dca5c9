"""Copies between a tensor by its modes and the same tensor by its axes. They serve wherever formats do not line up."""

from collections.abc import Sequence
from dataclasses import dataclass

from tcgen.dtypes import BOOL, INT64
from tcgen.levels.axes import Axis, Difference, Quotient, Remainder, recoveries, spare_levels
from tcgen.notation import build
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import Access, Assignment, Coordinate, Expr, Index, Size, Subscript, Symbol, bare_access
from tcgen.notation.symmetry import in_order
from tcgen.plan.axes import name_of
from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.writers import choose_writer
from tcgen.storage.format import Format, axes_of, symmetry_of


@dataclass(frozen=True)
class Relabelling(Assignment):
    """Its value has more indices than its target, and is stored at no more than one point for each element."""

    stage: Stage


def packing(plain: Symbol, source: Symbol, format: Format, names: Sequence[str]) -> Relabelling:
    """Gives `plain`, which has a mode for each axis of `format`, the entries of `source`."""
    modes, keys = _indices(source, plain, format, names)
    axes = axes_of(format)
    conditions = [_equal(key, _key(axis, modes)) for key, axis in zip(keys, axes) if not axis.is_plain]
    # Full levels that follow the source's rows go first, so that each fiber of blocks is made in one go.
    above = list(zip(keys, axes, plain.levels))[: max(plain.sparse_depth - 1, 0)]
    rows = source.levels[0].mode
    follows = all(level.is_full and axis.mode == rows and type(axis) in (Axis, Quotient) for _, axis, level in above)
    leading = [key for key, _, _ in above] if follows else []
    return _copy(
        bare_access(plain, keys), bare_access(source, modes), [*conditions, *_triangle(modes, format)], leading
    )


def unpacking(target: Symbol, plain: Symbol, format: Format, names: Sequence[str]) -> Relabelling:
    """The reverse. No element has the coordinates of a void place, so the loops leave those out."""
    modes, keys = _indices(target, plain, format, names)
    axes, conditions = axes_of(format), []
    if not target.sparse_depth:
        return _looking_up(bare_access(target, modes), plain, format)
    for mode, recovery in recoveries(axes).items():
        if modes[mode] not in keys:
            terms: list[Expr] = [Coordinate(Subscript(tuple((keys[level], times) for level, times in recovery.keys)))]
            terms += [build.call("multiply", _number(times), _last(modes[other])) for other, times in recovery.lasts]
            conditions.append(_equal(modes[mode], build.chain("add", terms)))
    conditions += [_equal(keys[level], _key(axes[level], modes)) for level in spare_levels(axes)]
    conditions += _triangle(modes, format)
    return _copy(
        bare_access(target, modes), bare_access(plain, keys), conditions, [], _rises(axes, target.levels[-1].mode)
    )


def _looking_up(target: Access, plain: Symbol, format: Format) -> Relabelling:
    """Each element of a dense target computes its keys."""
    modes = [form.indices[0] for form in target.subscripts]
    forms = (
        Subscript.of(modes[axis.mode]) if axis.is_plain else Subscript(computed=((_key(axis, modes), 1),))
        for axis in axes_of(format)
    )
    value: Expr = Access(plain, tuple(forms))
    if triangle := _triangle(modes, format):
        value = build.masked(with_conditions(*triangle), value, target.tensor.fill)
    loops = tuple(form.indices[0] for form in target.by_level)
    return Relabelling(target, value, Stage(target, loops, value, Writer.DENSE))


def _indices(
    by_modes: Symbol, plain: Symbol, format: Format, names: Sequence[str]
) -> tuple[tuple[Index, ...], tuple[Index, ...]]:
    modes = tuple(Index(name, size, -1 - n) for n, (name, size) in enumerate(zip(names, by_modes.shape)))
    keys = (
        modes[axis.mode] if axis.is_plain else Index(f"{name_of(axis, names)}_key", size, -1 - len(modes) - n)
        for n, (axis, size) in enumerate(zip(axes_of(format), plain.shape))
    )
    return modes, tuple(keys)


def _copy(
    target: Access, source: Access, conditions: Sequence[Expr], leading: Sequence[Index], is_rising: bool = False
) -> Relabelling:
    """`is_rising` says that the source's order takes each fiber of the target's last level in turn."""
    holds = [with_conditions(condition) for condition in conditions]
    value = build.masked(build.chain("logical_and", [build.stored(source), *holds]), source, target.tensor.fill)
    read, written = ([form.indices[0] for form in access.by_level] for access in (source, target))
    loops = tuple(dict.fromkeys([*leading, *read, *written] if target.tensor.sparse_depth else [*written, *read]))
    writer, _ = choose_writer(target, loops, value, None, lambda pattern: False)
    if writer is Writer.BUCKETS and not is_rising:
        writer = Writer.LIST
    return Relabelling(target, value, Stage(target, loops, value, writer))


def _rises(axes: Sequence[Axis], mode: int) -> bool:
    """Whether elements that differ only in one mode are stored in its order."""
    blocks = []
    for axis in axes:
        if isinstance(axis, Difference) and axis.other == mode:
            return False
        if axis.mode == mode and isinstance(axis, Quotient):
            blocks.append(axis.block)
        elif axis.mode == mode:
            return not isinstance(axis, Remainder) or axis.block in blocks
    return False


def _key(axis: Axis, modes: Sequence[Index]) -> Expr:
    own = Subscript.of(modes[axis.mode])
    match axis:
        case Quotient(_, block):
            return build.call("floor_divide", Coordinate(own), _number(block))
        case Remainder(_, block):
            return build.call("remainder", Coordinate(own), _number(block))
        case Difference(_, other):
            return build.call("add", Coordinate(own.plus(Subscript.of(modes[other]), -1)), _last(modes[other]))
    return Coordinate(own)


def _triangle(modes: Sequence[Index], format: Format) -> list[Expr]:
    return [in_order("less_equal", *map(Subscript.of, modes))] if symmetry_of(format) else []


def _equal(index: Index, value: Expr) -> Expr:
    return build.call("equal", Coordinate(Subscript.of(index)), value, dtype=BOOL)


def _last(index: Index) -> Expr:
    return build.call("subtract", Size(index), _number(1))


def _number(value: int) -> Expr:
    return build.literal(value, INT64)
