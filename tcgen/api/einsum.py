"""NumPy's `einsum` subscripts, as index notation."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

import numpy as np

from tcgen.api.kernel import Kernel, compile
from tcgen.data.foreign import stored_of
from tcgen.data.tensor import Tensor
from tcgen.dtypes import DType, value_type
from tcgen.errors import ArgumentError, NotationError, ShapeError, quoted
from tcgen.storage.format import Format
from tcgen.storage.halves import HALVES

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


def einsum(
    subscripts: str,
    *operands: Any,
    format: Format | str | None = None,
    dtype: Any = None,
    out: Any = None,
    optimize: Any = False,
) -> Any:
    """As `numpy.einsum`, on dense or sparse operands. `format` is that of the result.

    `optimize` changes nothing, since the order of the contractions is always chosen by cost.
    """
    if not isinstance(subscripts, str) or not re.fullmatch(
        rf"{_TERM}(,{_TERM})*(->{_TERM})?", subscripts.replace(" ", "")
    ):
        raise NotationError(f"{quoted(subscripts)} is not a list of einsum subscripts, such as 'ik,kj->ij'")
    named = {f"operand{n}": _as_array(operand, f"operand{n}") for n, operand in enumerate(operands)}
    kernel = _kernel(
        subscripts.replace(" ", ""),
        tuple([tuple(operand.shape) for operand in named.values()]),
        tuple([operand.dtype for operand in named.values()]),
        None if dtype is None else value_type(dtype, "dtype"),
        getattr(out, "dtype", None),
        None if format is None else Format(format),
    )
    return kernel(named, out=out)


def _as_array(operand: Any, name: str) -> Any:
    """A Python number becomes an array too, so it is not weak."""
    return operand if hasattr(operand, "shape") and hasattr(operand, "dtype") else Tensor._of(stored_of(operand, name))


@lru_cache(maxsize=1024)
def _kernel(
    subscripts: str,
    shapes: tuple[tuple[int, ...], ...],
    types: tuple[Any, ...],
    dtype: DType | None,
    out_type: Any,
    format: Format | None,
) -> Kernel:
    kept, accesses = _notation(subscripts, shapes)
    given = {f"operand{n}": _counted_as(kind, f"operand{n}") for n, kind in enumerate(types)}
    outs = [] if out_type is None else [_counted_as(out_type, "out")]
    common = np.result_type(*given.values(), *outs) if dtype is None else dtype
    for name, kind in given.items():
        if not np.can_cast(kind, common):
            raise ArgumentError(f"dtype is {common}, which cannot hold every {kind}; cast {name} first")
    if outs and not np.can_cast(common, outs[0]):
        raise ArgumentError(f"the result is {common}, which out, of type {outs[0]}, cannot hold")
    product = " * ".join(a if kind == common else f"{common}({a})" for a, kind in zip(accesses, given.values()))
    # A sum of small integers is wider than they are, unless a type was asked for.
    if (dtype is not None or outs) and common.kind in "biu":
        return _compiled(f"total({kept}) = {product}; result({kept}) = {common}(total({kept}))", format)
    return _compiled(f"result({kept}) = {product}", format)


@lru_cache(maxsize=256)
def _compiled(text: str, format: Format | None) -> Kernel:
    return compile(text, formats={"result": format} if format else None)


def _counted_as(kind: Any, owner: str) -> DType:
    """The value type of any library's dtype."""
    name = kind.name if isinstance(kind, np.dtype) else str(kind).removeprefix("torch.")
    return value_type("float32" if name in HALVES.values() else name, owner)


def _notation(subscripts: str, shapes: tuple[tuple[int, ...], ...]) -> tuple[str, list[str]]:
    """The subscripts of the result, and the access to each operand."""
    inputs, arrow, output = subscripts.partition("->")
    if len(terms := inputs.split(",")) != len(shapes):
        raise NotationError(f"{quoted(subscripts)} is for {len(terms)} operands, but {len(shapes)} were given")
    labels = []
    for n, (term, shape) in enumerate(zip(terms, shapes)):
        spare = len(shape) - len(term.replace("...", ""))
        if spare < 0 or (spare and "..." not in term):
            raise ShapeError(f"operand{n} has the subscripts {term!r}, but the shape {shape}")
        labels.append(_spelled(term, spare))
        if len(set(zip(labels[-1], shape))) > len(set(labels[-1])):
            raise ShapeError(f"operand{n} has the subscripts {term!r}, but the shape {shape} has no such diagonal")
    counts = Counter(label for term in labels for label in term)
    broadcast = sum(len(label) > 1 for label in counts)
    if arrow and broadcast and "..." not in output:
        raise NotationError(f"the result of {quoted(subscripts)} needs '...' for the modes that it stands for")
    once = "".join(sorted(label for label, count in counts.items() if count == 1 and len(label) == 1))
    result = _spelled(output if arrow else "..." + once, broadcast)
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise NotationError(
            f"each subscript of the result of {quoted(subscripts)} must be an operand's, and stand once"
        )
    # A mode of size 1 broadcasts against a longer one of another operand.
    long = {label for term, shape in zip(labels, shapes) for label, size in zip(term, shape) if size != 1}
    factors = [
        f"operand{n}({','.join('0' if size == 1 and label in long else label for label, size in zip(term, shape))})"
        for n, (term, shape) in enumerate(zip(labels, shapes))
    ]
    return ",".join(result), factors


def _spelled(term: str, spare: int) -> list[str]:
    """The labels of a term, with its ellipsis as indices counted from the right."""
    before, ellipsis, after = term.partition("...")
    batch = [f"batch{n}" for n in reversed(range(spare))] if ellipsis else []
    return [*before, *batch, *after]
