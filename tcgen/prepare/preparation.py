"""What is known while one kind of call is prepared: the tensors at hand, those that stay, and the memory to spare."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

from tcgen.compiler import Options, compile_plan, exclusively
from tcgen.dtypes import Array
from tcgen.errors import FormatError
from tcgen.levels.level import position_count
from tcgen.levels.views import InPython
from tcgen.notation.nodes import Assignment, Dimension, Program, Symbol
from tcgen.notation.profile import Profile
from tcgen.notation.specialize import Traits, TypedProgram
from tcgen.plan.nodes import Plan
from tcgen.plan.planner import make_plan
from tcgen.runtime.launch import Launch
from tcgen.runtime.library import load
from tcgen.runtime.remembering import remembered
from tcgen.runtime.units import units_of
from tcgen.runtime.variant import Variant
from tcgen.storage.format import Format, levels_of
from tcgen.storage.stored import Stored

T = TypeVar("T")


class Request(NamedTuple):
    """One kind of call, as a `Launch` takes it."""

    traits: Mapping[str, Traits]
    shapes: Mapping[str, tuple[int, ...]]
    sizes: Any
    profile: Profile


@dataclass
class Preparation:
    options: Options
    request: Request
    sizes: dict[Dimension, int]
    tensors: dict[str, Stored]  # the operands of the call and all that is held, by the names of their symbols
    constants: dict[str, Hashable]  # for each tensor whose values stay, how it came about
    patterns: frozenset[str]  # the operands of which only the patterns stay
    budget: int  # bytes, for all that is held
    shared: MutableMapping[Hashable, Any]  # what other kinds of call hold, for as long as they do
    held: list[Symbol] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    owners: list[Any] = field(default_factory=list)  # that keep entries of `shared` alive

    def __post_init__(self) -> None:
        self._given = list(self.tensors.values())
        self._serials = count(1)
        self._derived: list[Dimension] = []  # that the plan has added

    def new_name(self, stem: str) -> str:
        return f"{stem}#kept{next(self._serials)}"

    def made(self, origin: Hashable, make: Callable[[], T]) -> T:
        """`make()`, unless another kind of call has it already."""
        found: T | None = self.shared.get(origin)
        if found is None and (found := make()) is not None:
            self.shared[origin] = found
        return found  # type: ignore[return-value]

    def hold(self, symbol: Symbol, stored: Stored, origin: Hashable) -> Symbol:
        self.held.append(symbol)
        self.tensors[symbol.name], self.constants[symbol.name] = stored, origin
        return symbol

    def hold_like(self, model: Symbol, stored: Stored, origin: Hashable) -> Symbol:
        """Under a symbol that has the format of `stored`."""
        format = stored.layout if stored.is_sparse else Format(str(stored.format))
        symbol = Symbol(model.name, model.shape, stored.values.dtype, format, model.fill if stored.is_sparse else 0)
        return self.hold(symbol, stored, origin)

    def hold_array(self, stem: str, array: Array) -> Symbol:
        """As a dense vector, with a dimension of its own."""
        dimension = max([*self.sizes, *self._derived]) + 1
        self.sizes[dimension] = len(array)
        symbol = Symbol(self.new_name(stem), (dimension,), array.dtype, Format("d"))
        return self.hold(symbol, Stored.dense((len(array),), symbol.format, array, 0), symbol)

    def release(self, needed: Iterable[Symbol]) -> None:
        """Lets go of all else that is held."""
        names = {tensor.name for tensor in needed}
        for symbol in self.held:
            if symbol.name not in names:
                del self.tensors[symbol.name]
        self.held = [symbol for symbol in self.held if symbol.name in names]

    def spare_bytes(self, but_for: Iterable[Symbol] = (), more: Iterable[Stored] = ()) -> int:
        """With `more` held too, and the others no longer. Arrays that are shared count once."""
        dropped = {symbol.name for symbol in but_for}
        held = [*(self.tensors[symbol.name] for symbol in self.held if symbol.name not in dropped), *more]
        given = {id(array) for stored in self._given for array in stored.arrays}
        arrays = {id(array): array for stored in held for array in stored.arrays if id(array) not in given}
        return self.budget - sum(array.nbytes for array in arrays.values())

    def is_large_constant(self, tensor: Symbol) -> bool:
        return tensor.name in self.constants and self.tensors[tensor.name].is_large

    def volume(self, dimensions: Iterable[Dimension]) -> int:
        return math.prod(self.sizes[dimension] for dimension in dimensions)

    def with_held(self, program: Program) -> Program:
        """Taking what is held as its last operands."""
        own = [operand for operand in program.operands if operand.name in self.request.shapes]
        by_axes = {operand.mapped: operand for operand in program.operands}  # as a plan has a mapped one
        return replace(program, operands=(*own, *(by_axes.get(symbol, symbol) for symbol in self.held)))

    def rewritten(self, typed: TypedProgram, assignments: Iterable[Assignment]) -> TypedProgram:
        """With assignments that read what is held, and with the figures of that to plan for."""
        program = self.with_held(replace(typed.program, assignments=tuple(assignments)))
        tensors = {symbol.name: self.tensors[symbol.name] for symbol in self.held}
        figures = {name: stored.figures for name, stored in tensors.items() if stored.is_sparse}
        profile = replace(typed.profile, figures={**typed.profile.figures, **figures})
        return replace(typed, program=program, profile=profile)

    def planned(self, typed: TypedProgram, order: Sequence[str] = ()) -> Plan:
        with exclusively():
            plan = remembered((typed, order, self.options), partial(make_plan, typed, order, self.options.portable))
        self._derived += [one.dimension for one in plan.program.derived]
        return plan

    def built(self, typed: TypedProgram, plan: Plan) -> Variant:
        options = replace(self.options, name="kernel", is_stoppable=True)

        def lowered() -> tuple[Variant, list[str]]:
            compiled = compile_plan(typed, plan, options)
            return Variant.of(compiled), units_of(compiled)

        with exclusively():
            variant, units = remembered((typed.narrowed, plan, options), lowered)
        return replace(variant, function=load(*units))

    def shapes(self, outputs: Iterable[Symbol]) -> dict[str, tuple[int, ...]]:
        """Of all that a launch for these outputs takes and gives."""
        held = {symbol.name: self.tensors[symbol.name].shape for symbol in self.held}
        return {**self.request.shapes, **held, **{o.name: tuple(self.sizes[size] for size in o.shape) for o in outputs}}

    def computed(self, typed: TypedProgram, plan: Plan) -> list[Stored]:
        """The outputs of a plan, for the tensors at hand."""
        variant, traits = self.built(typed, plan), self.request.traits

        def only_variant(asked: Mapping[str, Traits], profile: Profile) -> Variant:
            if asked is not traits:
                raise FormatError("a tensor has outgrown its index types")
            return variant

        launch = Launch(only_variant, traits, self.shapes(variant.program.outputs), self.request.sizes)
        return launch.computed([self.tensors[operand.name] for operand in plan.program.operands])

    def all_made(self, origins: Sequence[Hashable], make: Callable[[], Sequence[Stored]]) -> list[Stored]:
        """For tensors that one run makes together."""
        found = [self.shared.get(origin) for origin in origins]
        fresh = make() if None in found else found
        return [self.shared.setdefault(origin, stored) for origin, stored in zip(origins, fresh)]


def value_count(stored: Stored) -> int:
    """How many its pattern has places for. The values themselves may have been left out."""
    return position_count(levels_of(stored.format), lambda n: InPython(stored.pattern.sizes[n], stored.positions[n]), 1)
