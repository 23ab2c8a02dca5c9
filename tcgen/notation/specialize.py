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
from tcgen.notation.scatters import is_part, joined_first, located, untouched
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
    specializer = _Specializer(program, traits, prune)
    for assignment in program.assignments:
        specializer.add(assignment)
    typed, profile = specializer.typed(), profile or Profile()
    check_requirements(typed)
    return TypedProgram(
        typed, frozenset(specializer.fusible), tuple(specializer.typer.narrowed), profile, profile.widths
    )


class _Specializer:
    """Follows the assignments of a program in turn."""

    def __init__(self, program: Program, traits: Mapping[str, Traits], prune: bool) -> None:
        self.program, self.traits, self.prune = program, traits, prune
        indexing = index_arrays(program)
        self.operands = tuple(_operand(o, traits.get(o.name, Traits()), o.name in indexing) for o in program.operands)
        self.symbols = {operand.name: operand for operand in self.operands}
        adjoints.check_operands(program, self.symbols)
        self.typer = Typer(self.symbols, frozenset(name for name, known in traits.items() if known.weak))
        self.zeros = Zeros()
        self.assignments: list[Assignment] = []
        self.requirements: list[Requirement] = []
        self.scalars: dict[Expr, Expr] = {}  # temporaries, which have no levels to say that they may be unstored
        self.fusible: dict[str, Symbol] = {}  # each in the format that it would have as a result
        self.laid_out = starts_of(program) | indexing | gathered(program)  # temporaries that are read as tensors

    def typed(self) -> Program:
        program = self.program
        return replace(
            program,
            operands=self.operands,
            assignments=tuple(self.assignments),
            outputs=tuple(self.symbols[output.name] for output in program.outputs),
            requirements=(*self.typer.all_requirements(program.requirements), *self.requirements),
        )

    def add(self, assignment: Assignment) -> None:
        program, target, tensor = self.program, assignment.target, assignment.target.tensor
        known = self.traits.get(tensor.name, Traits())
        if tensor.written_name in program.updated:
            before = self.symbols[tensor.written_name]
            known = Traits(known.format or Format(str(before.format)), before.dtype, before.fill)
        known = known._replace(fill=None) if is_part(tensor) else known
        value = adjoints.with_real_seeds(assignment.value, program, self.symbols)
        value = adjoints.with_triangular_seeds(value, program, self.symbols)
        if not isinstance(value, Recurrence):
            self._assign(target, value, known)
        elif self._add_steps(target, value, known).name != tensor.name:
            self._assign(target, target, known)  # a copy, into the declared format

    def _add_steps(self, target: Access, recurrence: Recurrence, known: Traits) -> Symbol:
        """Gives what the steps write, which has the name of the target only if it is as that was declared."""
        tensor, typer = target.tensor, self.typer
        state = state_of(tensor, recurrence, typer, known.format, known.dtype)
        if not is_as_declared(state, known.format, known.fill, self.prune and tensor in self.program.outputs):
            state = replace(state, name=f"{tensor.name}#steps")
        self.symbols[tensor.name] = state
        body = _as_declared(self._simplified(typer.typed(recurrence.body)), state.dtype, tensor.written_name)
        body = with_conditions(self.zeros.settled(state.name, body))
        steps = Recurrence(recurrence.steps, body, recurrence.start and typer.typed(recurrence.start))
        self.assignments += before_steps(typer.taken_arrays(), state)
        self.assignments.append(Assignment(replace(target, tensor=state), steps))
        return state

    def _assign(self, target: Access, value: Expr, known: Traits) -> None:
        tensor, name = target.tensor, target.tensor.written_name
        is_output = tensor in self.program.outputs
        target, value = self.typer.assignment(target, value)
        self.assignments += self.typer.taken_arrays()
        value = self._simplified(value)
        if model := self.symbols.get(dict(self.program.adjoints).get(tensor.name, "")):  # what it is the gradient for
            if symmetry_of(model.format) and is_output:
                value = symmetry.with_both_places(target, value)
            value = adjoints.confined(value, target, model, self.fusible.get(model.name, model).format)
            if is_output:
                known = Traits(known.format or model.format, model.dtype, 0)
        if isinstance(target, Scatter) and target.located:
            format = self._format(target, value, known)
            finding, target, value = located(target, with_conditions(self.zeros.settled(tensor.name, value)), format)
            self.assignments += finding
            known = known._replace(format=format)
        value = self.zeros.settled(tensor.name, _as_declared(value, known.dtype, name))
        format = self._format(target, value, known)
        value = with_conditions(value)  # they make no result sparse that was not declared so
        natural_fill = _natural_fill(target, replaced(value, self.scalars))
        fill = fill_value_of(natural_fill if known.fill is None else known.fill, value.type, name)
        symbol = Symbol(tensor.name, tensor.shape, value.type, format, fill)
        if is_output and self.prune and not is_dense(format):
            if isinstance(target, Scatter):  # values that meet may cancel
                joining, target, value = joined_first(target, symbol, value)
                self.assignments.append(joining)
            value = build.pruned(value, fill)
        elif not (is_output or known.format or tensor.name in self.laid_out or isinstance(target, Scatter | Selection)):
            symbol = self._left_to_planner(symbol, target, value)
        self.symbols[tensor.name] = symbol
        assignments = [Assignment(replace(target, tensor=symbol), value)]
        if symmetry_of(format) and not model:
            assignments, needed = symmetry.made_sure(assignments[0])
            self.requirements += needed
        self.assignments += assignments

    def _left_to_planner(self, temporary: Symbol, target: Access, value: Expr) -> Symbol:
        """Gives the temporary as later assignments read it: with its gaps unstored, whatever its format."""
        self.fusible[temporary.name] = temporary
        value = replaced(value, self.scalars)
        if not temporary.shape:
            self.scalars[Access(temporary, ())] = value
        if fill_of(value) is None and target.is_whole:
            return temporary
        return replace(temporary, format=for_order("csf", len(temporary.shape), temporary.written_name))

    def _format(self, target: Access, value: Expr, known: Traits) -> Format:
        """Plain `bsr` takes the blocks of a tensor that `value` reads, or else those of any operand."""
        format = known.format or result_format(target, with_symbols(value, self.fusible))
        models = [*(access.tensor for access in value.accesses), *self.operands]
        return for_order(format, len(target.subscripts), target.tensor.written_name, [model.format for model in models])

    def _simplified(self, value: Expr) -> Expr:
        return adjoints.simplified(value) if self.program.adjoints else value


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
