"""Runs the lines of notation in which preparing does its own work."""

from functools import lru_cache
from typing import Any

from tcgen.calls.caller import Caller
from tcgen.calls.recipe import make_recipe
from tcgen.storage.format import Format


def evaluated(text: str, format: Format | str, **operands: Any) -> Any:
    """The result of `text`, which names it `result`, in the given format."""
    return _caller(text, format)(operands, None, None, None)


@lru_cache(maxsize=128)
def _caller(text: str, format: Format | str) -> Caller:
    return Caller(make_recipe(text, {"result": format}))
