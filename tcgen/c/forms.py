"""The forms in which a loop can run. The nest chooses one for each loop, and `optimise` gives the loop that form."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Strips:
    """Neighbouring iterations in the lanes of vectors."""

    vectors: int  # in the widest strip
    has_masked_tail: bool = False  # one more vector, of which only some lanes count, in place of narrower ones

    def __str__(self) -> str:
        return "in vectors"


@dataclass(frozen=True)
class Gather:
    """The entries of a fiber in the lanes of vectors, with what their coordinates lead to read lane by lane."""

    def __str__(self) -> str:
        return "gathered into vectors"


@dataclass(frozen=True)
class Tile:
    """A strip of the result stays in vector registers while the loops inside run."""

    is_shared: bool = False  # with the tiles of other rows, so that each has fewer registers

    def __str__(self) -> str:
        return "in register tiles"


@dataclass(frozen=True)
class Registers:
    """The columns of one tile of a packed product, in as many vectors as the machine has registers for."""

    element: str
    for_each_vector: int  # the registers that one more vector in each row takes

    def __str__(self) -> str:
        return "in register tiles"


@dataclass(frozen=True)
class Unroll:
    """Several iterations at once, which share the loops inside."""

    times: int

    def __str__(self) -> str:
        return f"{self.times} steps at once"


@dataclass(frozen=True)
class Search:
    """An `any` or an `all` that looks for its answer once in each block."""

    def __str__(self) -> str:
        return "in blocks, until one settles the answer"


@dataclass(frozen=True)
class Collapse:
    """One loop with the loop inside it, each run of which goes on where the last ended."""

    def __str__(self) -> str:
        return "joined with the loop inside"


@dataclass(frozen=True)
class Stretch:
    """The coordinates of one stretch of a merge, in the lanes of vectors."""


Form: TypeAlias = Strips | Gather | Stretch | Tile | Registers | Unroll | Search | Collapse
