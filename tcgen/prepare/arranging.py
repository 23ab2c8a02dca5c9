"""Which rows share a slice, where each lane has its own columns. Rows of like lengths waste few slots."""

from typing import Any, NamedTuple

import numpy as np

from tcgen.dtypes import INT32, Array
from tcgen.prepare.entries import BLOCKS, SHORT, Entries, Task
from tcgen.storage.format import letters_of
from tcgen.storage.stored import Stored

WINDOWS = (1, 64, 512, 4096, 1 << 31)  # lanes that may be sorted by length among themselves
PADDING = 1.04  # slots for each that is used, beyond which a wider window is worth its scattered writes
NEAR = 1 << 16  # columns that 16 bits reach


class Arrangement(NamedTuple):
    height: int
    block: int
    has_gaps: bool  # in its blocks, which then need masks
    rows: Array  # of blocks, for each lane
    is_sorted: bool
    lengths: Array
    widths: Array  # the slots of each slice
    bases: Array
    is_near: Array  # whether the columns of a slice are all within 16 bits of its base

    @property
    def slots(self) -> int:
        return self.height * int(self.widths.sum())

    def bytes_with(self, value_bytes: int) -> int:
        near = self.height * int(self.widths[self.is_near].sum())
        each = 4 + 4 * self.has_gaps + value_bytes * self.block**2
        return self.slots * each - 2 * near + len(self.rows) * (5 + 4 * self.is_sorted)


def block_counts(entries: Entries, height: int, block: int, step: int = 1) -> tuple[Array, Array, Array]:
    """For each lane of every so many slices: how many blocks it has, and the columns of the first and the last."""
    lengths, least, most = np.zeros((3, -(-entries.rows // (block * height)) * height), INT32)
    entries.run(Task.COUNT_BLOCKS, height, [lengths, least, most], block, step)
    return lengths, least, most


def whole_block(stored: Stored) -> int | None:
    """The side of the largest blocks that the entries of a compressed matrix fill without a gap, if there are any."""
    if letters_of(stored.format) != "ds" or not (entries := Entries.of(stored)):
        return None
    for side in sorted(BLOCKS, reverse=True):
        may_fill = entries.rows % side == entries.columns % side == 0 and not (entries.positions % side).any()
        if may_fill and int(block_counts(entries, SHORT, side)[0].sum()) * side**2 == len(stored.values):
            return side
    return None


def in_order(lengths: Array, widths: Array, height: int) -> Arrangement:
    """For a remainder, whose rows stay beside their diagonals."""
    rows, bases = np.arange(len(lengths), dtype=INT32), np.zeros_like(widths)
    return Arrangement(height, 1, False, rows, False, lengths, widths, bases, np.zeros(len(widths), bool))


def arranged(entries: Entries, height: int, block: int) -> Arrangement:
    own, least, most = block_counts(entries, height, block)
    count = int(own.sum())
    for window in WINDOWS:
        rows = _by_length(own, window)
        widths = _across(np.maximum, lengths := own[rows], height)
        if int(widths.sum()) * height <= PADDING * count:
            break
    bases = _across(np.minimum, np.where(lengths, least[rows], entries.columns), height)
    is_near = _across(np.maximum, most[rows], height) - bases < NEAR
    is_near &= 4 * widths[is_near].sum() > widths.sum()  # a second loop must be worth its mispredictions
    has_gaps = count * block**2 > len(entries.values)
    return Arrangement(height, block, has_gaps, rows, window > 1, lengths, widths, bases, is_near)


def _across(operation: Any, lanes: Array, height: int) -> Array:
    """For each slice. NumPy is slow to reduce along a short last mode."""
    reduced: Array = operation.reduce(np.ascontiguousarray(lanes.reshape(-1, height).T))
    return reduced


def _by_length(lengths: Array, window: int) -> Array:
    """The longest rows of each window first. The lanes beyond the last row are empty, and so stay last."""
    if window == 1:
        return np.arange(len(lengths), dtype=INT32)
    window, longest = min(window, len(lengths)), np.iinfo(np.uint16).max
    keys = np.full(-(-len(lengths) // window) * window, longest, np.uint16)  # so narrow a key is sorted by radix
    keys[: len(lengths)] = longest - np.minimum(lengths, longest)
    order = np.argsort(keys.reshape(-1, window), kind="stable") + np.arange(0, len(keys), window)[:, None]
    return order.ravel()[: len(lengths)].astype(INT32)
