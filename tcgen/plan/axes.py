"""The dimensions of axes, and the plain tensor that has the arrays of a mapped one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count

from tcgen.levels.axes import Axis, Difference, Quotient, Remainder
from tcgen.notation.nodes import Derived, Dimension, Index, Program, Symbol
from tcgen.storage.format import Format, axes_of, by_axes


class Axes:
    """Numbers the dimensions whose sizes follow from those of a program."""

    def __init__(self, program: Program) -> None:
        tensors = (*program.operands, *(assignment.target.tensor for assignment in program.assignments))
        used = [*(index.dimension for index in program.indices), *(size for t in tensors for size in t.shape)]
        self._first = max(used, default=0) + 1
        self._numbers: dict[tuple[Axis, tuple[Dimension, ...]], Dimension] = {}
        self._taken = {index.name for index in program.indices}
        self._names = {index.dimension: index.name for index in reversed(program.indices)}

    @property
    def derived(self) -> tuple[Derived, ...]:
        return tuple(Derived(number, *key) for key, number in self._numbers.items())

    @property
    def indices(self) -> tuple[Index, ...]:
        """One for each dimension, to name its size."""
        return tuple(
            Index(name_of(axis, [self.name(size) for size in shape]), number) for number, axis, shape in self.derived
        )

    def name(self, dimension: Dimension) -> str:
        return self._names.get(dimension, "at")

    def new_name(self, stem: str) -> str:
        """That no index has. Guards and the order of loops go by names."""
        name = next(name for name in chain([stem], (f"{stem}{n}" for n in count(2))) if name not in self._taken)
        self._taken.add(name)
        return name

    def dimension(self, axis: Axis, shape: Sequence[Dimension]) -> Dimension:
        if axis.is_plain:
            return shape[axis.mode]
        if isinstance(axis, Difference):
            key: tuple[Axis, tuple[Dimension, ...]] = Difference(0, 1), (shape[axis.mode], shape[axis.other])
        else:
            key = replace(axis, mode=0), (shape[axis.mode],)
        return self._numbers.setdefault(key, self._first + len(self._numbers))

    def plain(self, tensor: Symbol, format: Format | None = None) -> Symbol:
        """With one mode for each level of `format`, or else of its own."""
        format = format or tensor.format
        shape = tuple(self.dimension(axis, tensor.shape) for axis in axes_of(format))
        return replace(tensor, shape=shape, format=by_axes(format), mapped=tensor)


def name_of(axis: Axis, names: Sequence[str]) -> str:
    """For an index over an axis, given those over the modes."""
    match axis:
        case Quotient(mode):
            return f"{names[mode]}_block"
        case Remainder(mode):
            return f"{names[mode]}_in"
        case Difference(mode, other):
            return f"{names[mode]}_less_{names[other]}"
    return names[axis.mode]
