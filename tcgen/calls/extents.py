"""The sizes that only computed subscripts give.

A scatter's target is just long enough for them, as a kernel finds. An index takes the largest size that keeps them in
bounds, as with affine ones.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tcgen.calls.recipe import Recipe
from tcgen.notation.nodes import Access, Assignment, Call, Dimension, Expr, Index, Program, Scatter, Size, Symbol
from tcgen.notation.ranges import largest_inside
from tcgen.notation.sizes import checked_sizes, known_sizes, mode_name
from tcgen.notation.subscripts import checked_subscripts, needed_for
from tcgen.notation.types import Typer

Runner = Callable[[dict[str, Any], Any, Any, Any], Any]  # takes the operands, out, sizes and threads


class _Reach(NamedTuple):
    """A computed subscript of a target."""

    mode: Index
    value: Expr
    needs: frozenset[Dimension]  # the sizes without which it cannot be computed


class Extents:
    def __init__(self, recipe: Recipe, runner_of: Callable[[Recipe], Runner]) -> None:
        self._program, self._runner_of = recipe.program, runner_of
        while recipe.forward:  # a gradient may have dropped the scatter, and still have its dimensions
            recipe = recipe.forward
        self._recipe = recipe
        self._reaches = [
            _Reach(
                Index(mode_name(target.tensor.written_name, mode), size), form.value, _needs(recipe.program, form.value)
            )
            for target in (step.target for step in recipe.program.assignments if isinstance(step.target, Scatter))
            for mode, (form, size) in enumerate(zip(target.subscripts, target.tensor.shape))
            if form.computed
        ]
        self.constants = frozenset[str]()  # operands that have the same values in every call
        self._limits = [
            (Typer({}).typed(form.value), size)
            for form, size in dict.fromkeys(checked_subscripts(recipe.program))
            if not form.value.accesses
        ]
        self._runners: dict[tuple[Any, ...], tuple[Runner, list[str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._reaches or self._limits)

    def found(
        self, operands: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], sizes: Any, threads: Any
    ) -> tuple[dict[str, int], bool]:
        """The sizes to add to `sizes`; and whether they follow from the operands' values, and not only from shapes."""
        named, found, is_by_value = checked_sizes(self._program, sizes), dict[str, int](), False
        while True:
            known, _ = known_sizes(self._program, shapes, named | found)
            if indices := self._open_indices(known):
                found |= indices
                continue
            ready = tuple(r for r in self._reaches if r.mode.dimension not in known and r.needs <= known.keys())
            if not ready:
                return found, is_by_value
            if (key := (ready, frozenset(known))) not in self._runners:
                recipe = self._finding(*key)
                self._runners[key] = self._runner_of(recipe), [operand.name for operand in recipe.program.operands]
            run, names = self._runners[key]
            lengths = run({name: operands[name] for name in names}, None, {f"n{d}": known[d] for d in known}, threads)
            for mode, _, _ in ready:
                found[mode.name] = max(int(n) for r, n in zip(ready, lengths) if r.mode.dimension == mode.dimension)
            is_by_value = is_by_value or not self.constants.issuperset(names)

    def _open_indices(self, known: Mapping[Dimension, int]) -> dict[str, int]:
        lengths: dict[Dimension, int] = {}
        for value, mode in self._limits:
            unknown = _needs(self._program, value) - known.keys()
            if len(unknown) == 1 and mode in known:
                (dimension,) = unknown
                if (length := largest_inside(value, known[mode], dimension, known)) is not None:
                    lengths[dimension] = min(lengths.get(dimension, length), length)
        namesakes = Counter(index.name for index in self._program.indices)  # a size goes by a name
        indices = (index for index in self._program.indices if namesakes[index.name] == 1)
        return {index.name: lengths[index.dimension] for index in indices if index.dimension in lengths}

    def _finding(self, reaches: tuple[_Reach, ...], known: frozenset[Dimension]) -> Recipe:
        whole = self._recipe.program
        results = [Access(Symbol(f"extent#{n}", ()), ()) for n in range(len(reaches))]
        last = [Assignment(result, Call("extent", (reach.value,))) for result, reach in zip(results, reaches)]
        assignments, read = needed_for([*whole.assignments, *last], [result.tensor for result in results])
        bounds = (
            b for b in whole.bounds if known >= {b.tensor.shape[b.mode], *(i.dimension for i in b.subscript.indices)}
        )
        program = Program(
            f"the shapes of the results of\n{whole.text}",
            tuple(operand for operand in whole.operands if operand.name in read),
            tuple(assignments),
            tuple(result.tensor for result in results),
            tuple(Index(f"n{dimension}", dimension) for dimension in sorted(known)),
            tuple(bounds),
            tuple(index for index in whole.nonempty if index.dimension in known),
        )
        options = replace(self._recipe.options, order=(), prune=False)
        return replace(self._recipe, program=program, outputs=tuple(r.tensor.name for r in results), options=options)


def _needs(program: Program, value: Expr) -> frozenset[Dimension]:
    assignments, _ = needed_for(program.assignments, [access.tensor for access in value.accesses])
    nodes = [node for side in (value, *(s for a in assignments for s in (a.target, a.value))) for node in side.nodes]
    indices = [*(i for node in nodes for i in node.free), *(node.index for node in nodes if isinstance(node, Size))]
    modes = (size for node in nodes if isinstance(node, Access) for size in node.tensor.shape)
    return frozenset([*(index.dimension for index in indices), *modes])
