"""A Python function for one kind of call, with its checks written out. On small operands, loops would cost the most."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from tcgen.c.render import render
from tcgen.calls import compressed, outputs
from tcgen.calls.recipe import Recipe
from tcgen.data.tensor import Tensor
from tcgen.dtypes import VALUE_TYPES
from tcgen.notation.types import WEAK_TYPES
from tcgen.runtime.launch import Launch
from tcgen.storage.buffers import PLAIN, pointer_to
from tcgen.storage.format import modes_of
from tcgen.storage.stored import Stored
from tcgen.threads import checked_threads

# From the operands, out, sizes and threads, to the result; or to None if the call is of another kind.
Shortcut = Callable[[dict[str, Any], Any, Any, Any], Any]

_NUMBERS = {**WEAK_TYPES, bool: np.dtype(bool), **{dtype.type: dtype for dtype in VALUE_TYPES.values()}}
_TOOLS = {
    "PLAIN": PLAIN,
    "array": np.array,
    "checked_threads": checked_threads,
    "empty": np.empty,
    "pointer_to": pointer_to,
    "trusted": compressed.trusted,
}


class _Passing(NamedTuple):
    """How an operand goes to the kernel as it stands."""

    way: str  # a case of the template
    facts: dict[str, Any]  # what that case compares a later operand with


def shortcut_for(
    recipe: Recipe, launch: Launch, given: Mapping[str, Any], operands: Sequence[Stored], out: Any, sizes: Any
) -> Shortcut | None:
    """For calls like this one, which has passed every check. None if some operand had to be converted."""
    names = [symbol.name for symbol in recipe.program.operands]
    passings = [found for name, stored in zip(names, operands) if (found := _passing(given[name], stored))]
    if len(passings) < len(names) or launch.variant.narrowed:
        return None
    # Names and shapes go in as values, never as text.
    known: dict[str, Any] = {
        **_TOOLS,
        "default_threads": launch.threads,
        "entry": launch.variant.entry,
        "entry_sizes": launch.sizes,
        "extras": outputs.extras_of(recipe, out, sizes),
        "extras_of": partial(outputs.extras_of, recipe),
        "failed": launch.after,
        "run": partial(outputs.results_of, recipe, launch),
        "with_updated": partial(outputs.with_updated, recipe),
    }
    for n, (name, passing) in enumerate(zip(names, passings)):
        facts = {"name": name, "type": type(given[name]), **passing.facts}
        known |= {f"{fact}{n}": value for fact, value in facts.items()}
    for n, (shape, output) in enumerate(zip(launch.shapes, launch.outputs)):
        known |= {f"result_shape{n}": shape, f"result_dtype{n}": output.dtype}
    are_new_arrays = all(launch.are_in_c_order) and out is None and not launch.variant.in_place
    are_scalars = tuple(not shape for shape in launch.shapes) if are_new_arrays else ()
    has_extras = out is not None or sizes is not None
    exec(_code(tuple(p.way for p in passings), are_scalars, has_extras, recipe.outputs is not None), known)
    shortcut: Shortcut = known.pop("shortcut")
    return shortcut


def _passing(value: Any, stored: Stored) -> _Passing | None:
    kind, dtype = type(value), stored.values.dtype
    if kind is Tensor and value._stored is stored:
        return _Passing("tensor", {"kind": stored.kind})
    if kind is np.ndarray and value.dtype == dtype and value.flags.num & PLAIN == PLAIN and not stored.is_sparse:
        is_in_c_order = modes_of(stored.format) == tuple(range(len(stored.shape)))
        return _Passing("array", {"dtype": dtype, "shape": value.shape}) if is_in_c_order else None
    if kind in _NUMBERS and _NUMBERS[kind] == dtype:
        return _Passing("number", {"dtype": dtype})
    check = compressed.checker_like(value, stored)
    return _Passing("matrix", {"check": check}) if check else None


@lru_cache(maxsize=256)
def _code(passings: tuple[str, ...], are_scalars: tuple[bool, ...], has_extras: bool, gives_tuple: bool) -> CodeType:
    """`are_scalars` is empty unless every result is a new array in C order."""
    settings = {"passings": passings, "are_scalars": are_scalars, "has_extras": has_extras, "gives_tuple": gives_tuple}
    return compile(render("shortcut.py.j2", **settings), "<shortcut>", "exec")
