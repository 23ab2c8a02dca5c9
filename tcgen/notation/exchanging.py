"""Exchanges symbols or indices throughout a program, a plan, or any part of one."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from tcgen.notation.nodes import Index, Symbol
from tcgen.storage.format import Format

T = TypeVar("T")


def exchanged(thing: T, symbol: Callable[[Symbol], Symbol], index: Callable[[Index], Index] = lambda same: same) -> T:
    done: dict[int, Any] = {}

    def changed(part: Any) -> Any:
        if isinstance(part, Symbol):
            return symbol(part)
        if isinstance(part, Index):
            return index(part)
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
