"""What the planner is told by example operands, sizes and widths. Only a width binds the C."""

from collections.abc import Mapping
from dataclasses import replace

from tcgen.calls.recipe import Recipe
from tcgen.cli.inputs import Input, read_given
from tcgen.data.tensor import Tensor
from tcgen.errors import ArgumentError, ShapeError, quoted
from tcgen.notation.nodes import Dimension
from tcgen.notation.profile import Profile
from tcgen.storage.figures import rounded
from tcgen.storage.format import for_order, levels_of, unmapped


def planned_for(recipe: Recipe, paths: Mapping[str, str], sizes: Mapping[Dimension, int]) -> Recipe:
    """A format, type or fill value that was not declared is taken from the example, as `tcgen run` would take it."""
    examples = read_given(recipe, {name: Input(path, None, None, None) for name, path in paths.items()}, sizes)
    tensors = {name: example for name, example in examples.items() if isinstance(example, Tensor)}
    found = dict(sizes)
    for operand in (operand for operand in recipe.program.operands if operand.name in tensors):
        for dimension, size in zip(operand.shape, tensors[operand.name].shape):
            if found.setdefault(dimension, size) != size:
                raise ShapeError(f"{operand.name} has the size {size} where another example has {found[dimension]}")
    sparse = {name: tensor for name, tensor in tensors.items() if tensor._stored.is_sparse}
    profile = Profile(
        {dimension: rounded(max(size, 1)) for dimension, size in found.items()},
        {name: tensor._stored.figures for name, tensor in sparse.items()},
    )
    return replace(
        recipe,
        formats={**{name: tensor.format for name, tensor in tensors.items()}, **recipe.formats},
        dtypes={**{name: tensor.dtype for name, tensor in tensors.items()}, **recipe.dtypes},
        fills={**{name: tensor.fill_value for name, tensor in sparse.items()}, **recipe.fills},
        options=replace(recipe.options, profile=profile),
    )


def with_widths(recipe: Recipe, widths: Mapping[str, tuple[int, ...]]) -> Recipe:
    operands, traits = {operand.name: operand for operand in recipe.program.operands}, recipe.traits
    sizes: dict[Dimension, int] = {}
    for name, (size, *more) in widths.items():
        shape = operands[name].shape if name in operands else ()
        levels = levels_of(unmapped(for_order(traits[name].format or "dense", len(shape), name))) if shape else ()
        if not levels or not levels[-1].is_full or more or not size:
            raise ArgumentError(f"--width needs one size above 0, and {quoted(name)} to be an operand with dense rows")
        if (earlier := sizes.setdefault(shape[levels[-1].mode], size)) != size:
            raise ShapeError(f"--width gives {name} the size {size}, where another gave {earlier}")
    return replace(recipe, options=replace(recipe.options, profile=replace(recipe.options.profile, widths=sizes)))
