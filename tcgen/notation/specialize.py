"""Fixes the format, dtype and fill value of every tensor of a program."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tcgen.dtypes import FLOAT64, INT32, INT64, DType, Number, fill_value_of
from tcgen.errors import ArgumentError
from tcgen.notation import adjoints, build, symmetry
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Dimension,
    Expr,
    Program,
    Recurrence,
    Requirement,
    Scatter,
    Selection,
    Symbol,
    replaced,
    with_symbols,
)
from tcgen.notation.precision import with_wide_sums
from tcgen.notation.profile import Profile
from tcgen.notation.recurrences import starts_of
from tcgen.notation.results import result_format
from tcgen.notation.scatters import located, untouched
from tcgen.notation.sparsity import fill_of
from tcgen.notation.states import before_steps, check_requirements, is_as_declared, state_of
from tcgen.notation.subscripts import gathered, index_arrays
from tcgen.notation.types import Typer
from tcgen.notation.zeros import Zeros
from tcgen.storage.format import Format, for_order, is_dense, symmetry_of


class Traits(NamedTuple):
    """What is known of a tensor. What is None takes its default in an operand, and is inferred in a result."""

    format: Format | None = None
    dtype: DType | None = None
    fill: Number | None = None
    weak: bool = False  # the operand is a Python number


@dataclass(frozen=True)
class TypedProgram:
    program: Program
    fusible: frozenset[str]  # temporaries whose layout the user left to the compiler
    narrowed: tuple[tuple[str, DType], ...]  # Python integers among the operands, and types that they must fit
    profile: Profile
    constants: Mapping[Dimension, int]  # the sizes that are known now


def specialize(
    program: Program, traits: Mapping[str, Traits], prune: bool = False, profile: Profile | None = None
) -> TypedProgram:
    """`traits` goes by the names of the symbols. Results keep index types of None where those are left open."""
    program = symmetry.with_square(program, [n for n, t in traits.items() if t.format and symmetry_of(t.format)])
    indexing = index_arrays(program)
    symbols = {o.name: _operand(o, traits.get(o.name, Traits()), o.name in indexing) for o in program.operands}
    typer = Typer(symbols, frozenset(name for name, known in traits.items() if known.weak))
    assignments: list[Assignment] = []
    requirements: list[Requirement] = []
    models, zeros = dict(program.adjoints), Zeros()
    adjoints.check_operands(program, symbols)
    scalars: dict[Expr, Expr] = {}  # temporaries, which have no levels to say that they may be unstored
    fusible: dict[str, Symbol] = {}  # each in the format that it would have as a result
    laid_out = starts_of(program) | indexing | gathered(program)  # temporaries that are read as tensors
    for assignment in program.assignments:
        target, tensor, name = assignment.target, assignment.target.tensor, assignment.target.tensor.written_name
        known, order = traits.get(tensor.name, Traits()), len(tensor.shape)
        if name in program.updated:
            before = symbols[name]
            known = Traits(known.format or Format(str(before.format)), before.dtype, before.fill)
        value = adjoints.with_real_seeds(assignment.value, program, symbols)
        value = adjoints.with_triangular_seeds(value, program, symbols)
        if isinstance(value, Recurrence):
            state = state_of(tensor, value, typer, known.format, known.dtype)
            is_result = is_as_declared(state, known.format, known.fill, prune and tensor in program.outputs)
            state = symbols[tensor.name] = state if is_result else replace(state, name=f"{tensor.name}#steps")
            body = adjoints.simplified(typer.typed(value.body)) if models else typer.typed(value.body)
            body = with_conditions(zeros.settled(state.name, _as_declared(body, state.dtype, name)))
            steps = Recurrence(value.steps, body, value.start and typer.typed(value.start))
            assignments += [
                *before_steps(typer.taken_arrays(), state),
                Assignment(replace(target, tensor=state), steps),
            ]
            if is_result:
                continue
            value = target  # a copy, into the declared format
        target, value = typer.assignment(target, value)
        assignments += typer.taken_arrays()
        value = adjoints.simplified(value) if models else value
        if model := symbols.get(models.get(tensor.name, "")):
            if symmetry_of(model.format) and tensor in program.outputs:
                value = symmetry.with_both_places(target, value)
            value = adjoints.confined(value, target, model, fusible.get(model.name, model).format)
            if tensor in program.outputs:
                known = Traits(known.format or model.format, model.dtype, 0)
        if isinstance(target, Scatter) and target.located:
            format = for_order(known.format or result_format(target, with_symbols(value, fusible)), order, name)
            finding, target, value = located(target, with_conditions(zeros.settled(tensor.name, value)), format)
            assignments, known = [*assignments, *finding], known._replace(format=format)
        value = zeros.settled(tensor.name, _as_declared(value, known.dtype, name))
        format = known.format or result_format(target, with_symbols(value, fusible))
        format = for_order(format, order, name, like=[access.tensor.format for access in value.accesses])
        value = with_conditions(value)  # they make no result sparse that was not declared so
        natural_fill = _natural_fill(target, replaced(value, scalars))
        fill = fill_value_of(natural_fill if known.fill is None else known.fill, value.type, name)
        symbol = Symbol(tensor.name, tensor.shape, value.type, format, fill)
        if tensor in program.outputs:
            value = build.pruned(value, fill) if prune and not is_dense(format) else value
        elif known.format is None and tensor.name not in laid_out and not isinstance(target, Scatter | Selection):
            fusible[tensor.name] = symbol
            value_in_full = replaced(value, scalars)
            scalars |= {} if order else {Access(symbol, ()): value_in_full}
            if (
                fill_of(value_in_full) is not None or not target.is_whole
            ):  # its gaps stay unstored for those who read it
                symbol = replace(symbol, format=for_order("csf", order, name))
        symbols[tensor.name] = symbol
        assignments.append(Assignment(replace(target, tensor=symbol), value))
        if symmetry_of(format) and not model:
            assignments[-1:], needed = symmetry.made_sure(assignments[-1])
            requirements += needed
    typed = replace(
        program,
        operands=tuple(symbols[operand.name] for operand in program.operands),
        assignments=tuple(assignments),
        outputs=tuple(symbols[output.name] for output in program.outputs),
        requirements=(*typer.all_requirements(program.requirements), *requirements),
    )
    check_requirements(typed)
    profile = profile or Profile()
    return TypedProgram(typed, frozenset(fusible), tuple(typer.narrowed), profile, profile.widths)


def _natural_fill(target: Access, value: Expr) -> Number:
    if not target.is_whole or isinstance(target, Selection):
        return untouched(target, value.type)
    return fill_of(value) or 0  # a negative zero becomes a plain one


def _operand(operand: Symbol, known: Traits, is_in_subscript: bool) -> Symbol:
    dtype = (INT64 if is_in_subscript else FLOAT64) if known.dtype is None else known.dtype
    format = for_order(known.format or "dense", len(operand.shape), operand.name)
    widths = (INT32 if width is None else width for width in (format.positions, format.coordinates))
    format = Format(str(format)) if is_dense(format) else Format(format, *widths)
    return Symbol(operand.name, operand.shape, dtype, format, fill_value_of(known.fill or 0, dtype, operand.name))


def _as_declared(value: Expr, dtype: DType | None, name: str) -> Expr:
    if dtype is None:
        return value
    if not np.can_cast(value.type, dtype, "same_kind") and not (value.type.kind in "iu" and dtype.kind in "iu"):
        raise ArgumentError(f"the value assigned to {name} is {value.type}, which {name}, of type {dtype}, cannot hold")
    return build.cast(with_wide_sums(value, dtype), dtype)
