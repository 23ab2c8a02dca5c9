"""What a kernel was asked to be: the arguments of `compile`, checked."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tcgen.c.names import is_taken_globally
from tcgen.compiler import Options, exclusively
from tcgen.dtypes import DType, Number, fill_value_of, value_type
from tcgen.errors import ArgumentError, quoted
from tcgen.notation.migration import from_version_1
from tcgen.notation.nodes import Program
from tcgen.notation.parser import square_brackets_for
from tcgen.notation.program import read_program
from tcgen.notation.recurrences import optional_starts, starts_of
from tcgen.notation.specialize import Traits
from tcgen.storage.format import Format, arguments_of, for_order

VERSION = 2  # of the state in pickles


@dataclass(frozen=True)
class Recipe:
    program: Program
    formats: Mapping[str, Format]
    dtypes: Mapping[str, DType]
    fills: Mapping[str, Number]
    outputs: tuple[str, ...] | None  # None if a call returns one result, not a tuple
    options: Options
    assumed: Mapping[str, Traits] = field(default_factory=dict)  # of undeclared operands, until a call shows them
    forward: Recipe | None = None  # what this is the gradient of
    variables: tuple[str, ...] = ()  # and with respect to what

    def declared(self, name: str) -> Traits:
        return Traits(self.formats.get(name), self.dtypes.get(name), self.fills.get(name))

    @property
    def traits(self) -> dict[str, Traits]:
        """By the names of the symbols: every version of a tensor has what was declared for its name."""
        tensors = [*self.program.operands, *(assignment.target.tensor for assignment in self.program.assignments)]
        return {tensor.name: self.declared(tensor.written_name) for tensor in tensors} | dict(self.assumed)

    @cached_property
    def accumulators(self) -> dict[str, int]:
        """For each operand that `+=` adds to and that is a result, its place among the results."""
        written = [output.written_name for output in self.program.outputs]
        return {name: written.index(name) for name in self.program.updated if name in written}

    @cached_property
    def starts(self) -> dict[str, int]:
        """For each operand that a recurrence starts from and that is a result, its place among the results."""
        written, names = [output.written_name for output in self.program.outputs], starts_of(self.program)
        return {o.name: written.index(o.name) for o in self.program.operands if o.name in names and o.name in written}

    @cached_property
    def optional_starts(self) -> set[str]:
        return self.forward.optional_starts if self.forward else optional_starts(self.program)

    @property
    def state(self) -> dict[str, Any]:
        """Plain data, from which `gradients.recipes.from_state` makes the recipe again in any later release."""
        if self.forward:
            state = self.forward.state
            return state | {"vjp": [*state.get("vjp", ()), list(self.variables)]}
        return {
            "version": VERSION,
            "text": self.program.text,
            "formats": {name: arguments_of(format) for name, format in self.formats.items()},
            "dtypes": {name: dtype.name for name, dtype in self.dtypes.items()},
            "fills": dict(self.fills),
            "outputs": self.outputs,
            "prune": self.options.prune,
            "order": self.options.order or None,
            "portable": self.options.portable,
            "name": self.options.name,
        }


def written_recipe(state: Mapping[str, Any]) -> Recipe:
    """The recipe for the text in a `Recipe.state`, before any gradient was taken."""
    if state.get("version") == 1:
        with exclusively():
            state = {**state, "version": 2, "text": from_version_1(state["text"])}
    if state.get("version") != VERSION:
        raise ArgumentError(f"this kernel was stored by a newer tcgen (as version {quoted(state.get('version'))})")
    arguments = {key: value for key, value in state.items() if key not in ("version", "vjp")}
    arguments["formats"] = {name: Format(*parts) for name, parts in state["formats"].items()}
    return make_recipe(**arguments)


def make_recipe(
    text: str,
    formats: Mapping[str, Any] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    fills: Mapping[str, Any] | None = None,
    outputs: str | Sequence[str] | None = None,
    prune: bool = False,
    order: str | Sequence[str] | None = None,
    portable: bool = False,
    name: str | None = None,
) -> Recipe:
    wanted = None if outputs is None else _names(outputs, "outputs")
    with exclusively():
        program = read_program(text, wanted)
    tensors = [*program.operands, *(assignment.target.tensor for assignment in program.assignments)]
    orders = {tensor.written_name: len(tensor.shape) for tensor in tensors}
    formats, dtypes, fills = (
        _by_tensor(d, role, orders) for d, role in [(formats, "formats"), (dtypes, "dtypes"), (fills, "fills")]
    )
    dtypes = {tensor: value_type(dtype, tensor) for tensor, dtype in dtypes.items()}
    loops, indices = (
        _names(() if order is None else order, "order"),
        list(dict.fromkeys(index.name for index in program.indices)),
    )
    if not set(loops) <= set(indices) or len(set(loops)) < len(loops):
        raise ArgumentError(f"order must name indices of the expression, each once: {indices}, not {quoted(order)}")
    return Recipe(
        program,
        {tensor: for_order(format, orders[tensor], tensor, like=None) for tensor, format in formats.items()},
        dtypes,
        {tensor: _fill(fill, dtypes.get(tensor), tensor) for tensor, fill in fills.items()},
        None if isinstance(outputs, str) and len(wanted or ()) == 1 else wanted,
        Options(_function_name("kernel" if name is None else name), bool(prune), loops, bool(portable)),
    )


def _names(given: Any, role: str) -> tuple[str, ...]:
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"{role} must be a list of names, or names with commas between them, not {quoted(given)}")
    return tuple(names)


def _by_tensor(given: Any, role: str, tensors: Mapping[str, int]) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ArgumentError(f"{role} must be a dictionary with the names of tensors as keys, not {quoted(given)}")
    for name in given or ():
        if name not in tensors:
            known = quoted([tensor for tensor in tensors if tensor.isidentifier()], 300)
            advice = square_brackets_for(name) or f"; its tensors are {known}"
            raise ArgumentError(f"{role} names {quoted(name)}, which is not in the expression{advice}")
    return {name: value for name, value in (given or {}).items() if value is not None}


def _fill(fill: Any, dtype: DType | None, tensor: str) -> Number:
    return fill_value_of(fill, np.asarray(fill if np.isscalar(fill) else 0.0).dtype if dtype is None else dtype, tensor)


def _function_name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ArgumentError(f"the name {quoted(name)} is not a C identifier: use up to 64 letters, digits and _")
    if is_taken_globally(name):
        raise ArgumentError(f"the name {quoted(name)} is taken in C or C++; choose another")
    return name
