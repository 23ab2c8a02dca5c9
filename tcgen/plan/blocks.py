"""Dense stages that run block by block. Part of the value is first computed for a whole block, into a buffer."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from tcgen.notation.nodes import Access, Expr, Index, Reduce, Symbol, bare_access
from tcgen.storage.format import Format

TILE_ROWS = 6  # with two vectors each they fill 16 registers, and with four, 32
FEW_ROWS = 96


@dataclass(frozen=True)
class _Blocks:
    """Each group of indices counts as one long index, of which the last moves fastest."""

    batch: tuple[Index, ...]
    rows: tuple[Index, ...]
    columns: tuple[Index, ...]  # in the lanes of vectors

    @property
    def parts(self) -> tuple[Expr, ...]:
        """Of the value, that come from buffers."""
        raise NotImplementedError

    @cached_property
    def buffers(self) -> dict[Expr, Access]:
        """For each part, an access to a tensor of which only one block exists at a time."""
        indices = (*self.batch, *self.rows, *self.columns)
        return {part: stand_in(f"block#{n}", part, indices) for n, part in enumerate(self.parts)}


@dataclass(frozen=True)
class Product(_Blocks):
    """A reduction in which nothing is read that has both a row and a column, as in a product of matrices."""

    reduction: Reduce
    has_few_rows: bool = False  # as far as the plan knows; packing the right side then takes much of the time

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (self.reduction,)

    @property
    def depth(self) -> tuple[Index, ...]:
        return self.reduction.indices

    @cached_property
    def left(self) -> tuple[Expr, ...]:
        """The largest parts of a term that have rows and no columns."""
        return tuple(side for side in self._sides if not side.free.isdisjoint(self.rows))

    @cached_property
    def right(self) -> tuple[Expr, ...]:
        """Those that have no rows, and change within a batch."""
        return tuple(side for side in self._sides if side not in self.left and not side.free <= set(self.batch))

    @cached_property
    def steps(self) -> tuple[Expr, ...]:
        """The rest of a term, which is computed for each row, column and step of the depth."""
        return tuple(node for node in self.reduction.body.nodes if self._is_mixed(node))

    @cached_property
    def _sides(self) -> tuple[Expr, ...]:
        return tuple(dict.fromkeys(c for node in self.steps for c in node.children if not self._is_mixed(c)))

    def _is_mixed(self, node: Expr) -> bool:
        return not (node.free.isdisjoint(self.rows) or node.free.isdisjoint(self.columns))


@dataclass(frozen=True)
class Transposition(_Blocks):
    """Operands that lie along the rows, for a target that lies along the columns."""

    accesses: tuple[Access, ...]

    @property
    def parts(self) -> tuple[Expr, ...]:
        return self.accesses


Blocks: TypeAlias = Product | Transposition


def stand_in(name: str, value: Expr, indices: tuple[Index, ...]) -> Access:
    """An access to a dense tensor that would hold `value`."""
    shape = tuple(index.dimension for index in indices)
    return bare_access(Symbol(name, shape, value.type, Format("d" * len(shape))), indices)
