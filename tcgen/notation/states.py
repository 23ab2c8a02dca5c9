"""The type and format of a recurrence's result, which must be settled before its body can be typed."""

from dataclasses import replace

import numpy as np

from tcgen.dtypes import FLOAT64, INT64, DType, Number, fill_value_of, same_number
from tcgen.errors import ArgumentError
from tcgen.notation.nodes import Access, Assignment, Expr, Program, Recurrence, Symbol
from tcgen.notation.printer import show
from tcgen.notation.recurrences import recurrences_of
from tcgen.notation.types import Typer
from tcgen.storage.format import Format, is_dense, unmapped

_WIDEST = (INT64, FLOAT64, np.dtype("complex128"))  # of each kind


def state_of(
    result: Symbol, recurrence: Recurrence, typer: Typer, format: Format | None, dtype: DType | None
) -> Symbol:
    """What the steps read and write. It has the pattern of a sparse start; `format` and `dtype` are the result's."""
    start = typer.typed(recurrence.start) if recurrence.start else None
    if dtype is None:
        dtype = _steady_type(result, recurrence.body, typer, start)
    elif start and not np.can_cast(start.type, dtype, "same_kind"):
        name = result.written_name
        raise ArgumentError(f"the starting value of {name} is {start.type}, which {name}, of type {dtype}, cannot hold")
    if isinstance(start, Access) and start.tensor.sparse_depth:
        fill = fill_value_of(start.tensor.fill, dtype, result.written_name)
        levels = Format(str(unmapped(start.tensor.format)))
        return Symbol(
            result.name, result.shape, dtype, format if format and str(format) == str(levels) else levels, fill
        )
    if not format or not is_dense(format):
        format = unmapped(start.tensor.format) if isinstance(start, Access) else Format("d" * len(result.shape))
    return Symbol(result.name, result.shape, dtype, format)


def is_as_declared(state: Symbol, format: Format | None, fill: Number | None, is_pruned: bool) -> bool:
    """Whether it can be the result itself."""
    has_fill = fill is None or same_number(fill, state.fill)
    return format in (None, state.format) and (not state.sparse_depth or (has_fill and not is_pruned))


def _steady_type(result: Symbol, body: Expr, typer: Typer, start: Expr | None) -> DType:
    """A type that holds the starting value, and every value that a step computes from elements of that type."""

    def outcome(dtype: DType) -> DType:
        symbols = {**typer.symbols, result.name: replace(result, dtype=dtype)}
        return Typer(symbols, typer.weak_names).typed(body).type

    def is_steady(dtype: DType) -> bool:
        try:
            return bool(np.can_cast(outcome(dtype), dtype))
        except ArgumentError:  # the body is not defined for this type
            return False

    if start:
        dtype = start.type
        while not np.can_cast(wider := outcome(dtype), dtype):
            dtype = np.promote_types(dtype, wider)
        return dtype
    # With nothing to start from, it is as narrow as the other tensors allow, and else as wide as Python's numbers.
    widest = next(filter(is_steady, _WIDEST), INT64)
    names = {access.tensor.name for access in body.accesses} - typer.weak_names - {result.name}
    others = sorted((typer.symbols[name].dtype for name in names), key=lambda dtype: (dtype.itemsize, dtype.kind))
    return next((d for d in (*others, outcome(widest)) if np.can_cast(d, widest) and is_steady(d)), widest)


def before_steps(arrays: list[Assignment], state: Symbol) -> list[Assignment]:
    """The index arrays of a recurrence, which are computed before it starts."""
    for array in arrays:
        if any(access.tensor is state for access in array.value.accesses):
            raise ArgumentError(
                f"the subscript {show(array.value)[:200]} is computed before the recurrence for "
                f"{state.written_name} starts, so it cannot depend on {state.written_name}"
            )
    return arrays


def check_requirements(program: Program) -> None:
    """Requirements are checked before a result is written, and so cannot be about its values along the way."""
    for target, recurrence in recurrences_of(program):
        for requirement in program.requirements:
            if (
                target.tensor in (a.tensor for a in requirement.holds.accesses)
                and requirement.value in recurrence.nodes
            ):
                raise ArgumentError(
                    f"{show(requirement.value)[:200]} has to be checked before the recurrence for "
                    f"{target.tensor.written_name} starts, so it cannot depend on {target.tensor.written_name}; "
                    "put such a subscript inside padded(...), and make the base of such a power a float"
                )
