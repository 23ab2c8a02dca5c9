"""What the operations share: the way to the compiler, and the spelling of subscripts."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from tcgen.dtypes import DType, Number
from tcgen.errors import IndexingError, ShapeError, quoted
from tcgen.storage.format import Format

# From a dictionary of operands, and perhaps one of sizes, to the result. A sparse one is always a `Tensor`.
Line = Callable[..., Any]

# Kernels give tensors, and tensors call kernels. The layer that has kernels closes the circle by setting this.
compile_line: Callable[..., Line]


@lru_cache(maxsize=1024, typed=True)
def line(
    text: str,
    format: Format | str | None = None,
    dtype: DType | None = None,
    fill: Number | None = None,
    prune: bool = False,
    order: tuple[str, ...] | None = None,
) -> Line:
    """The declarations are for the result, which `text` must name Y."""
    return compile_line(text, {"Y": format}, {"Y": dtype}, {"Y": fill}, prune=prune, order=order)  # noqa: F821


def access(name: str, subscripts: Iterable[str]) -> str:
    return f"{name}({','.join(subscripts)})"


def indices(order: int) -> list[str]:
    return [f"i{mode}" for mode in range(order)]


def contraction(summed: Sequence[str], left: str, right: str, dtype: DType) -> str:
    """A sum of products that stays bool on bool, as in NumPy's `@`."""
    if dtype.kind == "b":
        return f"any({','.join(summed)}, logical_and({left}, {right}))"
    return f"sum({','.join(summed)}, {left} * {right})"


def broadcast(shapes: Sequence[tuple[int, ...]]) -> tuple[list[str], list[list[str]]]:
    """The indices of the result, and the subscripts of each operand: 0 for a mode of size 1 that is stretched."""
    order = max(map(len, shapes))
    every, found = indices(order), [{shape[-n] for shape in shapes if n <= len(shape)} for n in range(order, 0, -1)]
    if any(len(sizes - {1}) > 1 for sizes in found):
        raise ShapeError(f"the shapes {' and '.join(map(str, shapes))} cannot be broadcast together")
    return every, [
        [
            "0" if size == 1 and found[mode] != {1} else every[mode]
            for mode, size in enumerate(shape, order - len(shape))
        ]
        for shape in shapes
    ]


def modes_named(axes: Any, order: int) -> tuple[int, ...]:
    """NumPy's `axis` or `axes`, counted from 0."""
    try:
        given = [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else [axes])]
    except TypeError:
        raise IndexingError(f"an axis is an integer, not {quoted(axes)}") from None
    modes = tuple(axis % order for axis in given if -order <= axis < order)
    if len(set(modes)) < len(given):
        raise IndexingError(f"{quoted(axes)} must name each axis at most once, and the tensor has {order}")
    return modes
