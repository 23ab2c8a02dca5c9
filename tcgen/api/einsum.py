"""NumPy's `einsum` subscripts, as index notation."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

from tcgen.api.kernel import Kernel, compile
from tcgen.data.foreign import stored_of
from tcgen.data.tensor import Tensor
from tcgen.errors import NotationError, ShapeError, quoted
from tcgen.notation.types import WEAK_TYPES
from tcgen.storage.format import Format

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


def einsum(subscripts: str, *operands: Any, format: Format | str | None = None) -> Any:
    """As `numpy.einsum`, on dense or sparse operands. `format` is that of the result."""
    if not isinstance(subscripts, str) or not re.fullmatch(
        rf"{_TERM}(,{_TERM})*(->{_TERM})?", subscripts.replace(" ", "")
    ):
        raise NotationError(f"{quoted(subscripts)} is not a list of einsum subscripts, such as 'ik,kj->ij'")
    named = {f"operand{n}": _with_shape(operand, f"operand{n}") for n, operand in enumerate(operands)}
    shapes = tuple(tuple(getattr(operand, "shape", ())) for operand in named.values())
    return _kernel(_notation(subscripts.replace(" ", ""), shapes), None if format is None else Format(format))(named)


def _with_shape(operand: Any, name: str) -> Any:
    return operand if hasattr(operand, "shape") or type(operand) in WEAK_TYPES else Tensor._of(stored_of(operand, name))


@lru_cache(maxsize=256)
def _kernel(text: str, format: Format | None) -> Kernel:
    return compile(text, formats={"result": format} if format else None)


@lru_cache(maxsize=1024)
def _notation(subscripts: str, shapes: tuple[tuple[int, ...], ...]) -> str:
    inputs, arrow, output = subscripts.partition("->")
    if len(terms := inputs.split(",")) != len(shapes):
        raise NotationError(f"{quoted(subscripts)} is for {len(terms)} operands, but {len(shapes)} were given")
    labels = []
    for n, (term, shape) in enumerate(zip(terms, shapes)):
        spare = len(shape) - len(term.replace("...", ""))
        if spare < 0 or (spare and "..." not in term):
            raise ShapeError(f"operand{n} has the subscripts {term!r}, but the shape {shape}")
        labels.append(_spelled(term, spare))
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
    # A mode of size 1 broadcasts against a longer one.
    long = {label for term, shape in zip(labels, shapes) for label, size in zip(term, shape) if size != 1}
    factors = [
        f"operand{n}({','.join('0' if size == 1 and label in long else label for label, size in zip(term, shape))})"
        for n, (term, shape) in enumerate(zip(labels, shapes))
    ]
    return f"result({','.join(result)}) = {' * '.join(factors)}"


def _spelled(term: str, spare: int) -> list[str]:
    """The labels of a term, with its ellipsis as indices counted from the right."""
    before, _, after = term.partition("...")
    return [*before, *(f"batch{n}" for n in reversed(range(spare * ("..." in term)))), *after]
