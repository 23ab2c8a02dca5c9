"""Sorts entries by their keys, one array for each level, and sums those that repeat."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tcgen.dtypes import Array
from tcgen.errors import ArgumentError
from tcgen.storage.blocks import blocks, in_blocks, mapped, threads_for


def rises(keys: Sequence[Array], block: slice, strictly: bool = True) -> Array:
    """Whether each entry of `block` is followed by a larger one. The last entry of all must not be in the block."""
    following = slice(block.start + 1, block.stop + 1)
    rising: Array = (np.less if strictly else np.less_equal)(keys[-1][block], keys[-1][following])
    for key in keys[-2::-1]:
        rising &= key[block] == key[following]
        rising |= key[block] < key[following]
    return rising


def firsts(keys: Sequence[Array]) -> Array:
    """Whether each entry differs from the one before it."""
    differs = np.ones(len(keys[0]), bool)

    def compare(block: slice) -> None:
        following = slice(block.start + 1, block.stop + 1)
        np.not_equal(keys[0][block], keys[0][following], out=differs[following])
        for key in keys[1:]:
            differs[following] |= key[block] != key[following]

    in_blocks(compare, len(differs) - 1)
    return differs


def tidied(keys: Sequence[Array], values: Array, owner: str) -> tuple[list[Array], Array]:
    """The entries sorted and unique: the given arrays if they are so already. Repeats are added in the given order."""
    pairs = blocks(len(values) - 1)
    unproven = next((n for n, block in enumerate(pairs) if not rises(keys, block).all()), None)
    if unproven is None:
        return list(keys), values
    shuffled = not all(rises(keys, block, strictly=False).all() for block in pairs[unproven:])
    if shuffled:
        keys, values = _sorted(keys, values)
    keep = firsts(keys)
    repeats = np.flatnonzero(~keep)
    if not len(repeats):
        return list(keys), values
    addends = values[repeats]
    in_place = shuffled and len(repeats) < len(keep) // 8  # the arrays are ours, and little of them would lie idle
    *unique_keys, values = mapped(lambda a: _compacted(a, keep) if in_place else a[keep], [*keys, values], len(keep))
    repeats -= np.arange(1, len(repeats) + 1)
    if values.dtype.kind in "iu":
        _add_integers(values, repeats, addends, owner)
    else:
        with np.errstate(all="ignore"):
            np.add.at(values, repeats, addends)
    return unique_keys, values


def _add_integers(values: Array, places: Array, addends: Array, owner: str) -> None:
    """A sum that has wrapped is off by the whole range of its type, which a sum in floating point shows."""
    starts = np.flatnonzero(firsts([places]))
    places = places[starts]
    rough = values[places] + np.add.reduceat(addends, starts, dtype=np.float64)
    values[places] += np.add.reduceat(addends, starts, dtype=values.dtype)
    wrapped = np.abs(rough - values[places]) > 2.0 ** (8 * values.itemsize - 1)
    if wrapped.any():
        raise ArgumentError(
            f"repeated entries of {owner} add up to {rough[wrapped.argmax()]:.15g}, which does not fit {values.dtype}; "
            "give it a wider type"
        )


def _compacted(array: Array, keep: Array) -> Array:
    end = 0
    for block in blocks(len(array)):
        kept = array[block][keep[block]]
        array[end : end + len(kept)] = kept
        end += len(kept)
    return array[:end]


class _Field(NamedTuple):
    """Some bits of one key, and their place in a packed word."""

    level: int
    skipped: int  # low bits of the key that an earlier pass has sorted by
    width: int
    shift: int
    whole: bool


def _sorted(keys: Sequence[Array], values: Array) -> tuple[list[Array], Array]:
    """A stable sort, least significant bits first.

    NumPy sorts plain words with vector instructions, many times faster than `lexsort` or `argsort`. So each pass
    packs as many bits of the keys as fit above an entry's position.
    """
    count = len(values)
    position_bits = (count - 1).bit_length()
    position_mask = (1 << position_bits) - 1
    *earlier, last = _passes([int(key.max()).bit_length() for key in keys], position_bits)
    order = None
    for fields in earlier:
        words = _sorted_words(keys, fields, order)
        words &= position_mask
        order = words.view(np.int64) if order is None else order[words.view(np.int64)]
    words = _sorted_words(keys, last, order)

    packed_whole = {field.level: field for field in last if field.whole}
    sorted_keys = [np.empty(count, key.dtype) for key in keys]
    # Fresh pages are dear, so values of the right size take the place of the words that have been read.
    sorted_values = words.view(values.dtype) if values.itemsize == 8 else np.empty(count, values.dtype)

    def unpack(block: slice) -> None:
        sources = (words[block] & position_mask).view(np.int64)
        if order is not None:
            sources = order[sources]
        for level, key in enumerate(keys):
            if field := packed_whole.get(level):
                mask = (1 << field.width) - 1
                np.bitwise_and(words[block] >> field.shift, mask, out=sorted_keys[level][block], casting="unsafe")
            else:
                sorted_keys[level][block] = key[sources]
        sorted_values[block] = values[sources]

    in_blocks(unpack, count)
    return sorted_keys, sorted_values


def _passes(widths: list[int], position_bits: int) -> list[list[_Field]]:
    """Cuts the keys, written one after another in binary, into the fields of each pass."""
    free_bits, total = 64 - position_bits, sum(widths)
    lowest_bits = [total - above for above in accumulate(widths)]
    passes = []
    for top in range(total, 0, -free_bits):
        bottom = max(top - free_bits, 0)
        fields = []
        for level, (lowest, width) in enumerate(zip(lowest_bits, widths)):
            low, high = max(lowest, bottom), min(lowest + width, top)
            if low < high:
                fields.append(
                    _Field(level, low - lowest, high - low, position_bits + low - bottom, high - low == width)
                )
        passes.append(fields)
    return passes[::-1]


def _sorted_words(keys: Sequence[Array], fields: list[_Field], order: Array | None) -> Array:
    words = np.empty(len(keys[0]), np.uint64)

    def pack(block: slice) -> None:
        words[block] = np.arange(block.start, block.stop, dtype=np.uint64)
        for field in fields:
            bits = keys[field.level][block if order is None else order[block]].astype(np.uint64)
            if not field.whole:
                bits >>= field.skipped
                bits &= (1 << field.width) - 1
            bits <<= field.shift
            words[block] |= bits

    in_blocks(pack, len(words))
    pieces = [words]
    while len(pieces) < threads_for(len(words)):
        pieces = [half for halves in mapped(_halved, pieces, len(words)) for half in halves]
    mapped(lambda piece: piece.sort(), pieces, len(words))
    return words


def _halved(words: Array) -> tuple[Array, Array]:
    middle = len(words) // 2
    words.partition(middle)
    return words[:middle], words[middle:]
