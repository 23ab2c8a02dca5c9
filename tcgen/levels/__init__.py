"""The kinds of level. Each is one class, and the rest of the compiler asks only what a kind can do."""

from tcgen.levels.compressed import Compressed
from tcgen.levels.dense import Dense
from tcgen.levels.kind import LevelKind
from tcgen.levels.singleton import Singleton

__all__ = ["KINDS", "LevelKind"]

KINDS: dict[str, LevelKind] = {
    "d": Dense(),
    "s": Compressed(),
    "u": Compressed(may_repeat=True),
    "c": Singleton(may_repeat=True),
    "q": Singleton(),
}
