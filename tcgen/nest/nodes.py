"""The nest: every choice of how the loops of a stage run. Lowering obeys it, and `explain` prints it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeAlias

from tcgen.c.forms import Form, Registers
from tcgen.nest.gathers import Gathered
from tcgen.nest.lattice import Lattice
from tcgen.notation.conditions import Limit
from tcgen.notation.nodes import Access, Expr, Index, Reduce, Subscript, Symbol
from tcgen.plan.nodes import Stage

# A sum in single precision takes so many terms in each lane before it is added up in double precision.
SERIAL_TERMS = 256


class Fiber(NamedTuple):
    """The children of one position: a tensor, and subscripts down to the level that a loop walks."""

    tensor: Symbol
    subscripts: tuple[Subscript, ...]

    @property
    def level(self) -> int:
        return len(self.subscripts) - 1

    @property
    def repeats(self) -> bool:
        return self.tensor.levels[self.level].repeats

    @property
    def parent(self) -> Fiber:
        return Fiber(self.tensor, self.subscripts[:-1])


@dataclass(frozen=True)
class Range:
    """The coordinates at which a condition may hold."""

    condition: Expr
    limits: tuple[Limit, ...]
    is_exact: bool  # it holds at all of them


@dataclass(frozen=True)
class Count:
    """Through every coordinate."""


class Piece(NamedTuple):
    """The consecutive values that an access reads at one step of a walk: a block, or a part of a diagonal."""

    access: Access
    within: frozenset[Index]  # that move within it
    size: int


@dataclass(frozen=True)
class Follow:
    """Along one fiber."""

    leader: Fiber
    rows: tuple[Access, ...] = ()  # reached through its coordinates, and so worth asking for early
    streams: tuple[Symbol, ...] = ()  # whose values at its own positions are asked for early, with its coordinates
    blocks: tuple[Piece, ...] = field(default=(), kw_only=True)  # whose successors are asked for early
    reads_on: bool = False  # a last step may run on into the following fibers


@dataclass(frozen=True)
class Merge:
    """Takes the least of several fibers' next coordinates, time after time."""

    lattice: Lattice
    starts_in_step: bool  # with a loop of its own for as long as all have the same coordinates
    by_points: bool  # with a loop for each point of the lattice
    in_stretches: bool = False  # a vector of coordinates at a time, on machines that can
    spread: frozenset[Fiber] = frozenset()  # whose values are laid beside the coordinates of a stretch


@dataclass(frozen=True)
class Leap:
    """Jumps to each coordinate that the lattice does not rule out, and gallops the fibers there."""

    lattice: Lattice


@dataclass(frozen=True)
class UnlessSkewed:
    """A fiber that is met again and again is not walked in full where a far shorter one limits the result."""

    steady: Walk
    walked: tuple[Fiber, ...]
    limiting: tuple[Fiber, ...]
    ratio: int
    skewed: Walk


@dataclass(frozen=True)
class When:
    """Picks a walk by whether any of `parts`, which the loop does not change, may be stored."""

    parts: tuple[Expr, ...]
    stored: Walk
    otherwise: Walk


@dataclass(frozen=True)
class Around:
    """Up to a range, through it, and on from its end. Only the middle has to think of the range's condition."""

    range: Range
    outside: Walk
    inside: Walk


Walk: TypeAlias = Count | Follow | Merge | Leap | UnlessSkewed | When | Around | None  # None visits nothing


class Interior(NamedTuple):
    """The part of a loop in which no subscript meets a boundary. It runs apart from the ends, in the loop's form."""

    plain: tuple[tuple[Subscript, Subscript], ...]  # subscripts, and the affine ones that they come to there
    limits: tuple[Limit, ...]


@dataclass(frozen=True)
class Loop:
    index: Index
    domain: Expr  # the body runs wherever this may be stored; it has every access that the body reads
    ranges: tuple[Range, ...]  # it stays within all of these
    lattice: Lattice  # over fibers, other ranges, and over parts of the domain that the loop does not change
    fibers: tuple[Fiber, ...]  # those outside the lattice add no coordinates, but are read where others have them
    looked_up: frozenset[Fiber]  # in a table of positions, where another fiber leads
    walk: Walk
    is_ordered: bool  # its iterations share more than accumulators
    reductions: tuple[Reduction, ...] = ()  # that it binds the last index of
    block: int = 0  # its size, if it runs within a block, which limits seldom cut
    is_written_out: bool = False  # by the C compiler, where its block is whole
    has_whole_version: bool = False  # for whole blocks, in which it and the loops inside have no limits
    unrolls: int = 0  # the copies of its body that the C compiler is asked for, one after another
    form: Form | None = None
    partial_sum: int = 0  # the terms of each sum in single precision, if it does not add each in double
    polls: bool = False  # at each step it looks whether the call is to stop
    is_descending: bool = False
    interior: Interior | None = None
    gathered: tuple[Gathered, ...] = ()  # rows that it asks for early
    streams: tuple[Access, ...] = ()  # that it counts along, and whose later elements it asks for
    sieve: Fiber | None = None  # that must have each coordinate, and whose bitmap turns most away before the look-up

    @property
    def limits(self) -> tuple[Limit, ...]:
        return tuple(limit for one in self.ranges for limit in one.limits)

    @property
    def settled(self) -> tuple[Expr, ...]:
        """The conditions that its limits make sure of."""
        return tuple(one.condition for one in self.ranges if one.is_exact)


@dataclass(frozen=True)
class Reduction:
    node: Reduce
    loops: tuple[Loop, ...]  # one inside the other

    @property
    def is_short(self) -> bool:
        """Whether it keeps within a block, and so is too short to drift in single precision."""
        is_innermost = not self.node.body.reductions
        return is_innermost and 0 < math.prod(loop.block for loop in self.loops) <= SERIAL_TERMS


class Sharing(Enum):
    """How the parts of a loop keep apart."""

    OWN_ELEMENTS = "each writes elements of its own"
    TOTALS = "their totals are joined in order"
    COPIES = "each adds into a private copy of the result"
    APPENDING = "each appends from where the counts of those before it end"
    WORKSPACES = "each thread has a workspace of its own"
    COUNTS = "each counts its own entries of every fiber"
    BLOCKS = "each takes whole blocks"
    LANES = "each runs through all the steps for elements of its own"


@dataclass(frozen=True)
class Threads:
    """A loop, as a rule the outermost, is cut into parts, with equally many of the entries of the `guides`."""

    index: Index
    sharing: Sharing
    guides: tuple[Access, ...]


class Clearing(NamedTuple):
    """Where the dense levels of a target get their first value, if the loops do not assign each element once."""

    depth: int  # inside so many loops, and so while they are in the cache
    is_before_threads: bool = False


class Packing(Enum):
    """How one side of a product gets to its tiles."""

    IN_PLACE = "read where it lies"
    ALONG_DEPTH = "packed along the depth"
    ACROSS_DEPTH = "packed across the depth"
    TRANSPOSED = "packed, and transposed in registers"


@dataclass(frozen=True)
class Panel:
    value: Expr
    packing: Packing
    early: tuple[Access, ...]  # whose next elements the tiles ask for
    outer: tuple[Loop, ...] = ()  # that pack it: one group of indices around the other
    inner: tuple[Loop, ...] = ()


@dataclass(frozen=True)
class Packed:
    """The schedule of a product."""

    left: tuple[Panel, ...]
    right: tuple[Panel, ...]
    tile: Registers
    rows_at_once: int  # that the left side packs
    bytes_in_step: int  # of the L1 cache that a strip of rows takes for each step of the depth
    partial_sum: int
    keeps_rows_whole: bool  # what follows needs all the columns of a row
    polls: bool = False  # before each strip it looks whether the call is to stop


@dataclass(frozen=True)
class InBlocks:
    rest: Expr  # the value of the stage, reading the buffers of a block
    packed: Packed | None  # None for a transposition


@dataclass(frozen=True)
class Nest:
    stage: Stage
    reductions: tuple[Reduction, ...]  # that need none of its loops
    loops: tuple[Loop, ...]  # one inside the other
    threads: Threads | None
    clearing: Clearing | None
    presence: Expr | None  # whether a position in the last sparse level of an appended target has anything under it
    sampled: Fiber | None  # whose coordinates show how far the writes to buckets, or to a workspace, jump about
    knows_workspace: bool  # the loops have one version for a dense workspace, and one for a hashed one
    steps: tuple[Loop, ...] = ()  # of a recurrence: they stand for its first loops, and threads start inside them
    slices: tuple[Nest, ...] = ()  # that each of those steps runs first
    twin: Nest | None = None
    blocks: InBlocks | None = None  # its loops then compute the rest
    joins_band: bool = False  # it takes turns with the nests before it, a few rows at a time
    is_window: bool = False  # only those rows of its target exist

    @property
    def all_loops(self) -> list[Loop]:
        return [*loops_of(self.reductions), *loops_within(self.loops)]


def loops_of(reductions: tuple[Reduction, ...]) -> Iterator[Loop]:
    return (loop for reduction in reductions for loop in loops_within(reduction.loops))


def loops_within(chain: tuple[Loop, ...]) -> Iterator[Loop]:
    """The loops of a chain and of the reductions in it, in the order in which they start."""
    for loop in chain:
        yield loop
        yield from loops_of(loop.reductions)
