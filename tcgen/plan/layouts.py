"""Stages that follow tables which were made beforehand for their operands, in place of walking those."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import Enum
from typing import TypeAlias

from tcgen.c.abreast import Abreast
from tcgen.notation.nodes import Access, Symbol
from tcgen.plan.nodes import Monomial, Stage


class Values(Enum):
    """What each value of a part stands for."""

    LANE = "a value for each entry"
    SLOT = "one value for each diagonal of a slice"
    ALL = "one value for all entries"


@dataclass(frozen=True)
class Part:
    """Some of the slots of each slice. A slot has room for one entry, or one block, in each lane."""

    starts: Symbol  # the first slot of each slice
    columns: Symbol  # for a diagonal, its column less its row; otherwise a column for each lane
    values: Symbol  # perhaps of a narrower type, which holds them exactly
    each: Values
    bits: Symbol | None = None  # for a diagonal, the lanes that have an entry
    bases: Symbol | None = None  # for each slice, what its columns are counted from
    masks: Symbol | None = None  # for each block, the places that hold entries, unless all do
    interleaves: bool = False  # its values are asked for from several pages in turn

    @property
    def tensors(self) -> list[Symbol]:
        return [self.starts, self.columns, self.values, *filter(None, (self.bits, self.bases, self.masks))]


@dataclass(frozen=True)
class Slices:
    """A matrix in slices of rows, which run side by side in the lanes of vectors."""

    matrix: Access
    height: int  # in lanes
    block: int  # a lane has so many rows, and a slot so many columns of each
    parts: tuple[Part, ...]
    cuts: Symbol  # the slices at which equal shares of the work begin
    lane_bits: Symbol  # the bit of each lane
    lengths: Symbol | None  # how many entries each lane has outside the diagonals. They fill its first slots
    rows: Symbol | None  # of each lane, if they are not in their own order

    @property
    def work(self) -> tuple[Monomial, ...]:
        def lanes(part: Part) -> list[Symbol]:
            if part.each is Values.LANE:
                return [part.values]
            return [part.columns, self.lane_bits] if part.bits else [part.columns]

        return tuple(tuple((tensor.shape[0], 1) for tensor in lanes(part)) for part in self.parts)

    @property
    def form(self) -> Abreast:
        """Elements that are fetched one by one take more shuffles to fill a whole vector than its arithmetic saves."""
        if any(part.bits for part in self.parts):
            return Abreast(4)
        return Abreast(2, width="half") if self.block == 1 else Abreast(1)

    @property
    def tensors(self) -> list[Symbol]:
        own = filter(None, (self.cuts, self.lane_bits, self.lengths, self.rows))
        return [*own, *(tensor for part in self.parts for tensor in part.tensors)]


@dataclass(frozen=True)
class Places:
    """For each entry of a sparse target, where each access has its element. That is -1 where it has none."""

    tables: tuple[tuple[Access, Symbol], ...]

    @property
    def tensors(self) -> list[Symbol]:
        return [table for _, table in self.tables]


Layout: TypeAlias = Slices | Places


@dataclass(frozen=True, kw_only=True)
class LaidOut(Stage):
    layout: Layout

    @property
    def reads(self) -> tuple[Symbol, ...]:
        replaced = self.layout.matrix.tensor if isinstance(self.layout, Slices) else None
        return *(tensor for tensor in super().reads if tensor is not replaced), *self.layout.tensors


def laid_out(stage: Stage, layout: Layout) -> LaidOut:
    return LaidOut(**{member.name: getattr(stage, member.name) for member in fields(stage)}, layout=layout)
