"""A plan, or any part of one, with other symbols for some of its tensors."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from tcgen.notation.nodes import Symbol
from tcgen.storage.format import Format

T = TypeVar("T")


def renamed(thing: T, symbols: Mapping[Symbol, Symbol]) -> T:
    """A tensor that shares the pattern of one of them follows it, to its index types and its owner."""
    done: dict[int, Any] = {}

    def symbol(tensor: Symbol) -> Symbol:
        if tensor in symbols or not tensor.pattern_owner or tensor.pattern_owner not in symbols:
            return symbols.get(tensor, tensor)
        owner = symbols[tensor.pattern_owner].pattern_owner or symbols[tensor.pattern_owner]
        return replace(
            tensor, format=Format(tensor.format, owner.format.positions, owner.format.coordinates), pattern_owner=owner
        )

    def changed(part: Any) -> Any:
        if isinstance(part, Symbol):
            return symbol(part)
        if isinstance(part, dict):
            return {changed(key): changed(value) for key, value in part.items()}
        if isinstance(part, tuple):
            return getattr(part, "_make", tuple)(map(changed, part))
        if not is_dataclass(part) or isinstance(part, Format | type):
            return part
        if id(part) not in done:  # an expression may have one node many times
            done[id(part)] = type(part)(*(changed(getattr(part, member.name)) for member in fields(part)))
        return done[id(part)]

    result: T = changed(thing)
    return result
