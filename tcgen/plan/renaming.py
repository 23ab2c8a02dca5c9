"""A plan, or any part of one, with other symbols for some of its tensors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from tcgen.notation.exchanging import exchanged
from tcgen.notation.nodes import Symbol
from tcgen.storage.format import Format

T = TypeVar("T")


def renamed(thing: T, symbols: Mapping[Symbol, Symbol]) -> T:
    """A tensor that shares the pattern of one of them follows it, to its index types and its owner."""

    def symbol(tensor: Symbol) -> Symbol:
        if tensor in symbols or not tensor.pattern_owner or tensor.pattern_owner not in symbols:
            return symbols.get(tensor, tensor)
        owner = symbols[tensor.pattern_owner].pattern_owner or symbols[tensor.pattern_owner]
        return replace(
            tensor, format=Format(tensor.format, owner.format.positions, owner.format.coordinates), pattern_owner=owner
        )

    return exchanged(thing, symbol)
