"""From the recipe of a kernel to the recipes of its gradients."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from tcgen.calls.recipe import Recipe, written_recipe
from tcgen.compiler import exclusively
from tcgen.errors import ArgumentError, quoted
from tcgen.notation.nodes import Program, Symbol
from tcgen.notation.printer import show
from tcgen.notation.recurrences import with_starts
from tcgen.notation.specialize import Traits, specialize
from tcgen.runtime.remembering import remembered


def from_state(state: Mapping[str, Any]) -> Recipe:
    """The recipe that has this `state`. A gradient is stored as what it was derived from, and is derived again."""
    return reduce(gradient_recipe, state.get("vjp", ()), written_recipe(state))


def started_recipe(recipe: Recipe, names: Collection[str]) -> Recipe:
    """With an operand for each of these recurrences, which need no starting value but are given one."""
    if recipe.forward:
        return gradient_recipe(started_recipe(recipe.forward, names), recipe.variables)
    return replace(recipe, program=with_starts(recipe.program, names))


def gradient_recipe(forward: Recipe, variables: Sequence[str]) -> Recipe:
    _check_variables(forward.program, variables)
    program, assumed = remembered(
        (forward.program, forward.traits, tuple(variables)), lambda: _derived(forward, variables)
    )
    return replace(
        forward,
        program=program,
        outputs=tuple(output.name for output in program.outputs) if len(variables) > 1 else None,
        options=replace(forward.options, prune=False, order=()),
        assumed={**forward.assumed, **assumed},
        forward=forward,
        variables=tuple(variables),
    )


def _derived(forward: Recipe, variables: Sequence[str]) -> tuple[Program, dict[str, Traits]]:
    """The gradient's program, and what its seeds are unless a call gives others."""
    with exclusively():
        # It needs SymPy, which is slow to import, and slower still while garbage is collected.
        from tcgen.gradients.reverse import differentiated

        results = _real_results(forward)
        program = differentiated(forward.program, variables, results)
        seeds = program.operands[-len(results) :]
        assumed = {seed.name: Traits(result.format, result.dtype) for seed, result in zip(seeds, results)}
        traits = replace(forward, program=program, assumed={**forward.assumed, **assumed}).traits
        specialize(program, traits)  # a variable that was declared an integer should not wait for a call
    return program, assumed


def _real_results(recipe: Recipe) -> list[Symbol]:
    """The results that a gradient takes a seed for, with the formats and types that the declarations give them."""
    typed = specialize(recipe.program, recipe.traits).program
    values = {assignment.target.tensor: assignment.value for assignment in typed.assignments}
    if found := [node for value in values.values() for node in value.nodes if node.type.kind == "c"]:
        raise ArgumentError(f"{show(found[-1])[:200]} is complex, but only real expressions have gradients")
    if results := [output for output in typed.outputs if output.dtype.kind == "f"]:
        return results
    first = typed.outputs[0]
    raise ArgumentError(
        f"{first.written_name} = {show(values[first])[:200]} is {first.dtype}, "
        "and an integer or boolean result has no gradient"
    )


def _check_variables(program: Program, variables: Sequence[str]) -> None:
    operands = [operand.name for operand in program.operands]
    for n, name in enumerate(variables):
        if name not in operands:
            raise ArgumentError(
                f"{quoted(name)} is not an operand, so it has no gradient; the kernel takes {quoted(operands, 300)}"
            )
        if name in variables[:n]:
            raise ArgumentError(f"the gradient with respect to {name} is asked for twice")
