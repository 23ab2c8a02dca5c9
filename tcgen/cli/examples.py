"""Plans a kernel for example operands, or for sizes, without tying the C to them."""

from collections.abc import Mapping
from dataclasses import replace

from tcgen.calls.recipe import Recipe
from tcgen.cli.inputs import Input, read_given
from tcgen.data.tensor import Tensor
from tcgen.errors import ShapeError
from tcgen.notation.nodes import Dimension
from tcgen.notation.profile import Profile
from tcgen.storage.figures import rounded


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
