"""What a planner may know of a pattern. The figures are coarse, so that like patterns have the same ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tcgen.dtypes import Array
from tcgen.levels.level import Level
from tcgen.levels.views import InPython
from tcgen.storage.pattern import Pattern

FEW = 64  # entries, below which all patterns of a shape are alike
SAMPLED = 1 << 13  # entries, from which the skew is worth finding
SAMPLES, JITTER = 64, 37


class Figures(NamedTuple):
    fanouts: tuple[float, ...]  # for each level that is not full, the children of an average parent
    skews: tuple[float, ...]  # for each level, the share of all entries that have its commonest coordinate, if large
    is_ragged: bool = False  # most of the innermost fibers have another length than the one before


def rounded(number: float, base: int = 2) -> float:
    """The nearest power of `base`."""
    return float(base ** round(math.log(number, base)))


def figures_of(pattern: Pattern, levels: Sequence[Level]) -> Figures:
    counts = [1]
    for level, size, positions in zip(levels, pattern.sizes, pattern.positions):
        counts.append(level.kind.first_child(InPython(size, positions), counts[-1]))
    fanouts = [0.0 if level.is_full else _fanout(n, counts[n], counts[n + 1], levels) for n, level in enumerate(levels)]
    is_sampled = counts[-1] >= SAMPLED and all(level.is_full or level.kind.can_walk for level in levels)
    if not is_sampled:
        return Figures(tuple(fanouts), (0.0,) * len(levels))
    return Figures(tuple(fanouts), _skews(pattern, levels, counts[-1]), _is_ragged(pattern.positions[-1]))


def _is_ragged(positions: Array | None) -> bool:
    if positions is None or len(positions) < 3 * SAMPLES:
        return False
    at = np.arange(SAMPLES) * (len(positions) // SAMPLES - 2) + np.arange(SAMPLES) * JITTER % SAMPLES
    return bool(np.count_nonzero(np.diff(positions[at + np.arange(3)[:, None]], 2, axis=0)) > SAMPLES // 2)


def _fanout(level: int, parents: int, count: int, levels: Sequence[Level]) -> float:
    if count >= FEW:
        return rounded(count / parents, 2 if level else 4)  # the length of a frontier changes at every step
    return rounded(FEW / 4 / max(parents, 1)) if all(above.is_full for above in levels[:level]) else 1.0


def _skews(pattern: Pattern, levels: Sequence[Level], entries: int) -> tuple[float, ...]:
    """From the coordinates of evenly spaced entries. Each is moved a little, lest the step match a row's length."""
    at = np.arange(SAMPLES) * (entries // SAMPLES) + np.arange(SAMPLES) * JITTER % SAMPLES
    skews = []
    for level, size, positions, coordinates in reversed(
        list(zip(levels, pattern.sizes, pattern.positions, pattern.coordinates))
    ):
        skews.append(_commonest(at % size if coordinates is None else coordinates[at]))
        if level.is_full:
            at //= size
        elif positions is not None:
            at = positions.searchsorted(at.astype(positions.dtype), "right") - 1
    return tuple(reversed(skews))


def _commonest(keys: Array) -> float:
    """Its share, unless that could be chance."""
    keys = np.sort(keys)
    if not _has_run(keys, SAMPLES // 8):
        return 0.0
    return 1.0 if _has_run(keys, SAMPLES // 2) else 0.25


def _has_run(keys: Array, length: int) -> bool:
    return bool((keys[length:] == keys[:-length]).any())
