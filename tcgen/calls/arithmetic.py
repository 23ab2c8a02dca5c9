"""Takes the arithmetic among a call's Python numbers out of the kernel, and does it in Python.

Each such part of the program becomes an operand of its own. So `10 ** -p` can be a float and `n ** 3` need not wrap,
while the C depends only on the types of the outcomes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np

from tcgen.calls.operands import with_written_names
from tcgen.calls.recipe import Recipe
from tcgen.compiler import exclusively
from tcgen.dtypes import Number
from tcgen.errors import ArgumentError
from tcgen.notation.nodes import Access, Assignment, Call, Expr, Literal, Symbol, replaced
from tcgen.notation.numbers import ARITHMETIC, computed
from tcgen.notation.printer import show
from tcgen.notation.types import WEAK_TYPES, not_defined

K = TypeVar("K")  # what runs a recipe


class Arithmetic(Generic[K]):
    def __init__(self, recipe: Recipe, kernel_of: Callable[[Recipe], K]) -> None:
        program = recipe.program
        self._recipe, self._kernel_of = recipe, kernel_of
        self._names = [operand.name for operand in program.operands]
        self._allowed = set(self._names)
        self._required = self._allowed - recipe.accumulators.keys() - recipe.starts.keys()
        weak = self._required - recipe.dtypes.keys() - dict(program.seeds).keys()
        with exclusively():
            parts = _parts(recipe, {o.name for o in program.operands if o.name in weak and not o.shape})
            self._scalars = sorted({access.tensor.name for part in parts.values() for access in part.accesses})
        self._splits: dict[tuple[type, ...], _Split[K] | None] = {}

    def done(self, given: dict[str, Any]) -> tuple[K, dict[str, Any]] | None:
        """The kernel for the rest, and its operands. None if Python has nothing to do, or the names are wrong."""
        if not self._scalars:
            return None
        if given.keys() != self._required:
            given = with_written_names(given, self._names)
            if not self._required <= given.keys() <= self._allowed:
                return None
        types = tuple([type(given[name]) for name in self._scalars])
        if types not in self._splits:
            with exclusively():
                parts = _parts(self._recipe, {n for n, kind in zip(self._scalars, types) if kind in WEAK_TYPES})
                self._splits[types] = _Split(self._recipe, parts, self._kernel_of) if parts else None
        split = self._splits[types]
        return split.done(given) if split else None


class _Split(Generic[K]):
    """For one choice of which operands are Python numbers."""

    def __init__(self, recipe: Recipe, parts: Mapping[Expr, Expr], kernel_of: Callable[[Recipe], K]) -> None:
        self._recipe = recipe
        self._names = {part: f"({show(part).replace(' ', '')})" for part in parts}
        # A temporary is a tensor, so what is computed from one is not weak.
        self._work = [(self._names[part], _steps(meaning), meaning is part) for part, meaning in parts.items()]
        self._spent = {o.name for o in recipe.program.operands} - {o.name for o in self._rest(()).program.operands}
        self._kernel = cache(lambda huge: kernel_of(self._rest(huge)))

    def done(self, given: dict[str, Any]) -> tuple[K, dict[str, Any]]:
        operands = given.copy()
        huge: tuple[str, ...] = ()
        for name, steps, is_weak in self._work:
            value: Any = _outcome(steps, given)
            if type(value) is int and not -(2**63) <= value < 2**63:
                value = np.uint64(value) if 0 < value < 2**64 else np.float64(value)
                huge = (*huge, name) if is_weak else huge
            elif not is_weak:
                value = WEAK_TYPES[type(value)].type(value)
            operands[name] = value
        for name in self._spent:
            del operands[name]
        return self._kernel(huge), operands

    def _rest(self, huge: tuple[str, ...]) -> Recipe:
        program, symbols = self._recipe.program, {part: Symbol(name, ()) for part, name in self._names.items()}
        plain: dict[Expr, Expr] = {part: Access(symbol, ()) for part, symbol in symbols.items()}
        reads = {part: Call("huge", (read,)) if self._names[part] in huge else read for part, read in plain.items()}

        def rest_of(step: Assignment) -> Assignment:
            """A temporary takes any type that holds its value."""
            is_free = step.value in plain and step.target.tensor not in program.outputs
            return replace(step, value=replaced(step.value, plain if is_free else reads))

        with exclusively():
            assignments = tuple(map(rest_of, program.assignments))
            values = [*(step.value for step in assignments), *(e for r in program.requirements for e in r[:2])]
            used = {access.tensor.name for value in values for access in value.accesses}
            used.update(dict(program.adjoints).values())
            spent = {access.tensor.name for part in symbols for access in part.accesses} - used
        operands = (*symbols.values(), *(operand for operand in program.operands if operand.name not in spent))
        return replace(self._recipe, program=replace(program, operands=operands, assignments=assignments))


def _parts(recipe: Recipe, numbers: set[str]) -> dict[Expr, Expr]:
    """The largest subtrees that are arithmetic on `numbers`, and each with its temporaries written out."""
    meanings: dict[Expr, Expr] = {}

    @cache
    def is_number(node: Expr) -> bool:
        if isinstance(node, Call):
            return node.operator in ARITHMETIC and all(map(is_number, node.arguments))
        return (
            isinstance(node, Literal) or node in meanings or (isinstance(node, Access) and node.tensor.name in numbers)
        )

    found: list[Expr] = []
    for assignment in recipe.program.assignments if numbers else ():
        target, value = assignment.target, assignment.value
        found += [value, *(child for node in value.nodes if not is_number(node) for child in node.children)]
        if is_number(value) and not target.subscripts and target.tensor.written_name not in recipe.dtypes:
            meanings[target] = replaced(value, meanings)
    parts = {node: replaced(node, meanings) for node in found if node.children and is_number(node)}
    return {part: meaning for part, meaning in parts.items() if meaning.accesses}


# A node, what it starts from (the operands, or the values so far), and for an operation its name.
_Step = tuple[Expr, Callable[[Any], Any], str]


def _steps(part: Expr) -> list[_Step]:
    """Children first. A loop runs them, as a long sum is deeper than Python lets a call recurse."""
    places: dict[Expr, int] = {}
    steps: list[_Step] = []

    def visit(node: Expr) -> int:
        if node not in places:
            match node:
                case Call(operator, arguments):
                    first, *rest = map(visit, arguments)
                    steps.append((node, itemgetter(first, *rest) if rest else lambda found: (found[first],), operator))
                case Access(tensor):
                    steps.append((node, itemgetter(tensor.name), ""))
                case Literal(value):
                    steps.append((node, lambda _: value, ""))
            places[node] = len(steps) - 1
        return places[node]

    visit(part)
    return steps


def _outcome(steps: list[_Step], given: Mapping[str, Any]) -> Number:
    values: list[Number] = []
    for node, source, operator in steps:
        try:
            values.append(computed(operator, *source(values)) if operator else source(given))
        except TypeError:
            assert isinstance(node, Call)
            raise ArgumentError(not_defined(node, [WEAK_TYPES[type(value)] for value in source(values)])) from None
    return values[-1]
