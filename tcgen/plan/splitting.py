"""Splits the indices of an assignment as its formats split their modes, so that loops walk blocks and diagonals.

`y(i) = sum(j, A(i,j) * x(j))` on 2 by 3 blocks becomes a sum over `j_block` and `j_in` of the plain tensor
`A(i_block, j_block, i_in, j_in)` times `x(3*j_block + j_in)`. On diagonals it becomes a sum over those, in which j is
i plus an offset. *Guards* keep such indices inside their modes: a loop that completes one is limited by it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from tcgen.dtypes import BOOL
from tcgen.levels.axes import Axis, Difference, Quotient, Remainder, spare_levels
from tcgen.notation import build
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import Access, Coordinate, Expr, Index, Reduce, Size, Subscript, Symbol, substituted
from tcgen.notation.operators import REDUCERS
from tcgen.notation.sparsity import has_fill
from tcgen.plan.axes import Axes
from tcgen.plan.graph import finders
from tcgen.storage.format import Format, axes_of

ROWS_AT_ONCE = 64  # of a dense result, which stay in the cache while every diagonal adds to them


class MisalignedError(Exception):
    """The formats ask for different splits, or an index is used in a way that cannot be split."""


class Layout(NamedTuple):
    """How the arrays of a mapped tensor lie."""

    plain: Symbol
    format: Format


class _Parts(NamedTuple):
    """What one index becomes."""

    form: Subscript
    keys: Mapping[Axis, Index]  # the new indices, by the axis of mode 0 that each runs over
    other: Index | None = None  # the index from which it has a difference

    @property
    def loops(self) -> tuple[Index, ...]:
        return tuple(self.keys.values())


@dataclass
class Splitting:
    """Of one assignment. `layout` answers for the tensors that are to be read or written by their axes."""

    axes: Axes
    layout: Callable[[Symbol], Layout | None]
    guards: list[Expr] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)  # the user's name for each new index
    tiles: list[str] = field(default_factory=list)  # quotients that no format asked for
    free: dict[Index, _Parts] = field(default_factory=dict)

    def split(self, target: Access, value: Expr) -> Expr:
        """The value with new indices. Those of the target are then in `free`."""
        accesses = (target, *value.accesses)
        indices = tuple(dict.fromkeys(index for form in target.by_level for index in form.indices))
        stored = {
            index: self._parts(index, accesses, target)
            for index in indices
            if not self._difference(index, accesses, set(indices), is_free=True)
        }
        self.free = self._with_differences(stored, indices, accesses, is_free=True)
        return self._rewritten(value, self.free)

    def block_of(self, index: Index) -> int | None:
        """Of an index of the target."""
        return next((axis.block for axis in self.free[index].keys if isinstance(axis, Remainder)), None)

    def access(self, access: Access, layout: Layout | None, parts: Mapping[Index, _Parts]) -> Access:
        forms = [form.substituted({index: own.form for index, own in parts.items()}) for form in access.subscripts]
        if layout:
            access = Access(layout.plain, tuple(_key(a, access, forms, parts) for a in axes_of(layout.format)))
        else:
            access = replace(access, subscripts=tuple(forms))
        compound = {index for own in parts.values() if not own.form.bare for index in own.loops}
        if any(compound.intersection(f.indices) and not f.bare for f in access.by_level[: access.tensor.sparse_depth]):
            raise MisalignedError
        return access

    def _rewritten(self, expr: Expr, parts: Mapping[Index, _Parts]) -> Expr:
        match expr:
            case Access(tensor) if not any(self.layout(inner.tensor) for inner in expr.accesses[1:]):
                return self.access(expr, self.layout(tensor), parts)
            case Access():
                raise MisalignedError
            case Coordinate():
                return substituted(expr, {index: own.form for index, own in parts.items()})
            case Reduce(name, indices, body):
                inner = {index: own for index, own in parts.items() if index not in indices}
                for index in indices:
                    if not self._difference(index, body.accesses, set(inner), is_free=False):
                        inner[index] = self._parts(index, body.accesses)
                    inner = self._with_differences(inner, [index], body.accesses, is_free=False)
                if any(not inner[index].form.bare for index in indices) and not _may_skip(expr):
                    raise MisalignedError
                loops = tuple(loop for index in indices for loop in inner[index].loops)
                return Reduce(name, loops, self._rewritten(body, inner))
        return expr.rebuilt(lambda child: self._rewritten(child, parts))

    def _stored_axes(self, index: Index, accesses: Iterable[Access]) -> list[tuple[Axis, Access]]:
        """Those of which the index is the first mode."""
        layouts = ((access, layout) for access in accesses if (layout := self.layout(access.tensor)))
        found = ((axis, access) for access, layout in layouts for axis in axes_of(layout.format))
        return [(axis, access) for axis, access in found if index in _indices_of(axis, access)]

    def _difference(
        self, index: Index, accesses: Iterable[Access], known: set[Index], is_free: bool
    ) -> tuple[Difference, Index] | None:
        """The difference that is to replace an index, with the index as mode 0; and the other index in it."""
        own = self._stored_axes(index, accesses)
        for axis, access in own:
            first, second = _indices_of(axis, access)[0], _indices_of(axis, access)[-1]
            if isinstance(axis, Difference) and (other := second if first == index else first) in known - {index}:
                is_stored = any(not isinstance(axis, Difference) for axis, _ in own)
                if other and not (is_free and is_stored):
                    return Difference(0, 1) if first == index else Difference(1, 0), other
        return None

    def _parts(self, index: Index, accesses: Sequence[Access], target: Access | None = None) -> _Parts:
        own = [axis for axis, _ in self._stored_axes(index, accesses)]
        blocks = {axis.block for axis in own if isinstance(axis, Quotient | Remainder)}
        is_row = target and not target.tensor.sparse_depth and target.by_level[0].bare == index
        is_tiled = is_row and not blocks and any(isinstance(axis, Difference) for axis in own)
        blocks = {ROWS_AT_ONCE} if is_tiled else blocks
        if len(blocks) > 1:
            raise MisalignedError
        if not blocks:
            same = self._index(index, "at", Axis(0), [index]) if own else index
            return _Parts(Subscript.of(same), {Axis(0): same})
        block = blocks.pop()
        quotient, remainder = Quotient(0, block), Remainder(0, block)
        outer, inner = self._index(index, "block", quotient, [index]), self._index(index, "in", remainder, [index])
        form = Subscript(((outer, block), (inner, 1)))
        self.tiles += [outer.name] if is_tiled else []
        self._guard("less", Coordinate(form), Size(index))
        return _Parts(form, {quotient: outer, remainder: inner})

    def _with_differences(
        self, parts: Mapping[Index, _Parts], indices: Iterable[Index], accesses: Sequence[Access], is_free: bool
    ) -> dict[Index, _Parts]:
        """With those of `indices` that have no parts yet, as differences from those that have."""
        found = dict(parts)
        for index in (index for index in indices if index not in parts):
            if not (difference := self._difference(index, accesses, set(parts), is_free)):
                raise MisalignedError
            axis, other = difference
            key, sign = self._index(index, "diagonal", axis, [index, other]), 1 if axis.mode == 0 else -1
            last = Subscript(offset=-1, computed=((Size((index, other)[axis.other]), 1),))
            form = Subscript(((key, sign),)).plus(parts[other].form).plus(last, -sign)
            self._guard("greater_equal", form.value, build.literal(0, form.value.type))
            self._guard("less", form.value, Size(index))
            found[index] = _Parts(form, {axis: key}, other)
        return found

    def _index(self, old: Index, role: str, axis: Axis, modes: Sequence[Index]) -> Index:
        name = self.axes.new_name(f"{old.name}_{role}")
        self.origins[name] = old.name
        return Index(name, self.axes.dimension(axis, [mode.dimension for mode in modes]), old.depth)

    def _guard(self, operator: str, left: Expr, right: Expr) -> None:
        self.guards.append(with_conditions(build.call(operator, left, right, dtype=BOOL)))


def _indices_of(axis: Axis, access: Access) -> list[Index | None]:
    """The indices of its one or two modes, where they run through exactly those."""
    modes = [axis.mode, axis.other] if isinstance(axis, Difference) else [axis.mode]
    indices = (access.subscripts[mode].bare for mode in modes)
    return [i if i and i.dimension == access.tensor.shape[mode] else None for i, mode in zip(indices, modes)]


def _key(axis: Axis, access: Access, forms: Sequence[Subscript], parts: Mapping[Index, _Parts]) -> Subscript:
    """The subscript of one level."""
    if axis.is_plain:
        return forms[axis.mode]
    indices = _indices_of(axis, access)
    if isinstance(axis, Difference):
        ways = zip(indices, indices[::-1], (Difference(0, 1), Difference(1, 0)))
        keys = [parts[own].keys.get(way) for own, other, way in ways if own and other and parts[own].other == other]
    else:
        keys = [parts[index].keys.get(replace(axis, mode=0)) for index in indices if index]
    if not keys or not keys[0]:
        raise MisalignedError
    return Subscript.of(keys[0])


def _may_skip(node: Reduce) -> bool:
    """Whether it can take its terms in any order, and owes nothing to the number of its gaps."""
    reducer = REDUCERS[node.reducer]
    return not node.locates and reducer.regroups(node.type) and has_fill(node.body, reducer.identity(node.type))


def can_split(format: Format) -> bool:
    return not spare_levels(axes_of(format))


def storage_order(accesses: Sequence[Access], names: Iterable[str], first: Sequence[str]) -> list[str]:
    """An order for the loops over the named indices: those that find blocks, and then those within one."""
    wanted = set(names)

    def paths(is_within: bool) -> list[list[str]]:
        depths = ((access, access.tensor.sparse_depth) for access in accesses)
        levels = (a.by_level[depth:] if is_within else a.by_level[:depth] for a, depth in depths if depth or is_within)
        return [[i.name for form in forms for i in form.indices if i.name in wanted] for forms in levels]

    outer = list(dict.fromkeys([*(name for name in first if name in wanted), *_merged(paths(is_within=False))]))
    return [*outer, *_merged([[name for name in path if name not in outer] for path in paths(is_within=True)])]


def for_tiles(order: Sequence[str], target: Access, value: Expr) -> Sequence[str]:
    """If a dense target has an index that no sparse operand has, sums go last, so that tiles along it can hold them."""
    stored = [access for access in value.accesses if access.tensor.sparse_depth]
    if target.tensor.sparse_depth or not target.free.difference(*(access.free for access in stored)):
        return order
    own = {index.name for index in target.free}
    finding = {index.name for access in stored for index in finders(access)}
    head = max((n + 1 for n, name in enumerate(order) if name in own & finding), default=0)
    return [*order[:head], *sorted(order[head:], key=lambda name: name not in own)]


def _merged(paths: Sequence[Sequence[str]]) -> list[str]:
    """An order that agrees with as many of the first paths as it can."""
    if not paths:
        return []
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for path in paths:
        for name in path:
            sorter.add(name)
        for outer, inner in pairwise(dict.fromkeys(path)):
            sorter.add(inner, outer)
    try:
        return list(sorter.static_order())
    except CycleError:
        return list(dict.fromkeys([*_merged(paths[:-1]), *paths[-1]]))
