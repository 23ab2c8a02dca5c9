"""A Python function for one kind of call, with its checks written out. On small operands, loops would cost the most."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from tcgen.c.render import render
from tcgen.data.tensor import Tensor
from tcgen.runtime.launch import Launch
from tcgen.storage.buffers import PLAIN, pointer_to

Shortcut = Callable[[Mapping[str, Any]], Any]  # the result, or None if the operands are of another kind


def no_shortcut(given: Mapping[str, Any]) -> None:
    return None


def shortcut_for(launch: Launch, names: Sequence[str], given: Mapping[str, Any]) -> Shortcut:
    """For calls like this one, whose operands went to `launch` as they stand, and whose result is one new array."""
    operands = [given[name] for name in names]
    if not all(type(operand) in (Tensor, np.ndarray) for operand in operands):
        return no_shortcut
    # Names and shapes go in as values, never as text.
    known: dict[str, Any] = {"Tensor": Tensor, "ndarray": np.ndarray, "PLAIN": PLAIN, "pointer_to": pointer_to}
    known |= {"empty": np.empty, "shape": launch.shapes[0], "dtype": launch.outputs[0].dtype, "failed": launch.after}
    known |= {"entry": launch.variant.entry, "sizes": launch.sizes, "threads": launch.threads}
    for n, (name, operand) in enumerate(zip(names, operands)):
        known |= {f"name{n}": name, f"shape{n}": operand.shape, f"dtype{n}": operand.dtype}
        known |= {f"kind{n}": operand._stored.kind} if type(operand) is Tensor else {}
    exec(_code(tuple(type(operand) is Tensor for operand in operands), not launch.shapes[0]), known)
    shortcut: Shortcut = known["shortcut"]
    return shortcut


@lru_cache(maxsize=256)
def _code(are_tensors: tuple[bool, ...], is_scalar: bool) -> CodeType:
    return compile(render("shortcut.py.j2", are_tensors=are_tensors, is_scalar=is_scalar), "<shortcut>", "exec")
