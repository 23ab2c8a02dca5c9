"""What a module that was built ahead of time says about its C. Modules outlive releases, so this is plain JSON.

It has the recipe, and all that `Variant` has, with the numbering of dimensions that the C was compiled for.
"""

import json
from typing import Any

from tcgen.calls.recipe import Recipe
from tcgen.dtypes import VALUE_TYPES
from tcgen.errors import ArgumentError, quoted
from tcgen.gradients.recipes import from_state
from tcgen.notation.nodes import Bound, Index, Program, Subscript, Symbol
from tcgen.runtime.variant import Variant
from tcgen.storage.format import Format, arguments_of

VERSION = 1


def manifest_of(recipe: Recipe, variant: Variant) -> str:
    program = variant.program
    manifest = {
        "version": VERSION,
        "recipe": recipe.state,
        "operands": [_tensor_state(tensor) for tensor in program.operands],
        "outputs": [_tensor_state(tensor) for tensor in program.outputs],
        "indices": [[index.name, index.dimension] for index in program.indices],
        "nonempty": [[index.name, index.dimension] for index in program.nonempty],
        "bounds": [_bound_state(bound) for bound in program.bounds],
        "lenders": dict(variant.pattern_owners),
        "in_place": dict(variant.in_place),
        "errors": variant.errors,
    }
    return json.dumps(manifest, default=lambda number: {"#complex": [number.real, number.imag]})


def from_manifest(text: str | bytes, entry: Any) -> tuple[Recipe, Variant]:
    """Nothing is planned again: today's planner might choose other layouts than the C has."""
    manifest = json.loads(
        text, object_hook=lambda fields: complex(*fields["#complex"]) if "#complex" in fields else fields
    )
    if manifest["version"] != VERSION:
        raise ArgumentError(f"this module was built by a newer tcgen (as version {quoted(manifest['version'])})")
    recipe = from_state(manifest["recipe"])
    program = Program(
        text=recipe.program.text,
        operands=tuple(map(_tensor, manifest["operands"])),
        assignments=(),
        outputs=tuple(map(_tensor, manifest["outputs"])),
        indices=tuple(Index(*index) for index in manifest["indices"]),
        bounds=tuple(map(_bound, manifest["bounds"])),
        nonempty=tuple(Index(*index) for index in manifest["nonempty"]),
    )
    return recipe, Variant(program, manifest["lenders"], manifest["in_place"], (), manifest.get("errors", ()), entry)


def _tensor_state(tensor: Symbol) -> dict[str, Any]:
    format = tensor.format
    return {
        "name": tensor.name,
        "dimensions": tensor.shape,
        "dtype": tensor.dtype.name,
        "format": list(arguments_of(format)),
        "fill": tensor.fill,
    }


def _tensor(state: dict[str, Any]) -> Symbol:
    shape, dtype = tuple(state["dimensions"]), VALUE_TYPES[state["dtype"]]
    return Symbol(state["name"], shape, dtype, Format(*state["format"]), state["fill"])


def _bound_state(bound: Bound) -> dict[str, Any]:
    tensor, mode, subscript = bound
    terms = [[index.name, index.dimension, times] for index, times in subscript.terms]
    return {"tensor": tensor.name, "dimensions": tensor.shape, "mode": mode, "terms": terms, "offset": subscript.offset}


def _bound(state: dict[str, Any]) -> Bound:
    terms = tuple((Index(name, dimension), times) for name, dimension, times in state["terms"])
    return Bound(Symbol(state["tensor"], tuple(state["dimensions"])), state["mode"], Subscript(terms, state["offset"]))
