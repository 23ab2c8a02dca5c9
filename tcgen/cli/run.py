"""`tcgen run`: files in, and a file or the terminal out."""

import copy
import statistics
import timeit
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import click
import numpy as np

from tcgen.api.kernel import Kernel
from tcgen.calls.recipe import Recipe
from tcgen.cli.inputs import read_operands
from tcgen.cli.options import by_name, dimension_sizes, kernel_options, recipe_from
from tcgen.data.tensor import asarray
from tcgen.errors import ArgumentError, quoted
from tcgen.files.paths import file_at
from tcgen.files.writing import write_stored
from tcgen.notation.nodes import Dimension
from tcgen.storage.blocks import blocks
from tcgen.storage.expand import to_coordinates, to_dense
from tcgen.storage.stored import Stored
from tcgen.threads import MOST_THREADS


@click.command()
@kernel_options
@by_name("-i", "--input", "inputs", metavar="TENSOR:FILE", help="Read an operand; for a scalar, also alpha:2.5.")
@by_name("-o", "--output", "outputs", metavar="TENSOR:FILE", help="Write a result to a file, in place of printing it.")
@click.option(
    "--time", "-time", "repeats", type=click.IntRange(min=1), metavar="N", help="Also time N calls of the kernel."
)
@click.option(
    "--threads", "-nthreads", type=click.IntRange(1, MOST_THREADS), metavar="N", help="The most threads to use."
)
def run(
    inputs: dict[str, str],
    outputs: dict[str, str],
    repeats: int | None,
    threads: int | None,
    sizes: Any,
    **described: Any,
) -> None:
    """Computes EXPRESSION on tensors in files.

    Files are Matrix Market (.mtx, .ttx) or FROSTT (.tns), also as .gz, .bz2 or .xz. What the options leave open is
    taken from them.

    \b
    Examples:
      tcgen run "r = A(i,j) * A(i,j)" -i A:matrix.mtx
      tcgen run "y(i) = alpha * A(i,j) * x(j)" -f A:csr -i A:matrix.mtx -i x:x.tns -i alpha:2.5 -o y:y.tns --time 10
      tcgen run "d(i) = min(j, A(i,j) + e(j))" --fill A:inf -i A:roads.mtx -i e:distances.tns
    """
    if described["vjp"] is None:
        results = [*(described["results"] or "").replace(",", " ").split(), *outputs]
        described["results"] = list(dict.fromkeys(results)) or None
    recipe = recipe_from(**described)
    names = [output.written_name for output in recipe.program.outputs]
    for name, path in outputs.items():  # a mistake should not have to wait for the result
        file_at(path)
        if name not in names:
            raise ArgumentError(f"-o names {quoted(name)}, but the result is {' and '.join(names)}")
    sizes = dimension_sizes(recipe.program, sizes)
    call = _call_of(recipe, read_operands(recipe, inputs, sizes), sizes, threads)
    computed = call()
    if repeats:
        computed = copy.deepcopy(computed) if recipe.program.updated else computed  # += goes on adding
        times = [1e3 * seconds for seconds in timeit.repeat(call, number=1, repeat=repeats)]
        click.echo(f"# time: median {statistics.median(times):.4f} ms, least {min(times):.4f} ms, of {repeats} calls")
    for name, result in zip(names, [computed] if recipe.outputs is None else computed):
        if name in outputs:
            write_stored(outputs[name], _for_file(asarray(result)._stored, name, recipe), progress=True)
        else:
            _show(asarray(result)._stored, name, is_alone=len(names) == 1)


def _call_of(
    recipe: Recipe, operands: dict[str, Any], sizes: Mapping[Dimension, int], threads: int | None
) -> Callable[[], Any]:
    """The input of a tensor that `+=` adds to is its `out`."""
    program, kernel = recipe.program, Kernel._of(recipe)
    updated = [output.written_name if output.written_name in program.updated else None for output in program.outputs]
    outs = [None if name is None else _writable(operands.pop(name)) for name in updated]
    by_index = {index.name: sizes[index.dimension] for index in program.indices if index.dimension in sizes}
    return lambda: kernel(operands, out=outs if any(updated) else None, sizes=by_index or None, threads=threads)


def _writable(operand: Any) -> Any:
    return np.array(operand, np.result_type(operand, 0.0)) if np.isscalar(operand) else operand


def _for_file(stored: Stored, name: str, recipe: Recipe) -> Stored:
    """A file's gaps are zeros, so another fill value is written out, unless the user named it and so knows of it."""
    if not stored.is_sparse or stored.fill_value == 0:
        return stored
    return replace(stored, fill_value=0) if name in recipe.fills else asarray(to_dense(stored, name))._stored


def _show(stored: Stored, name: str, is_alone: bool) -> None:
    """As FROSTT does: a line for each stored entry, with indices from 1."""
    if stored.shape:
        fill = f", fill value {stored.fill_value}" * (stored.is_sparse and stored.fill_value != 0)
        click.echo(f"# {name}: {stored.values.dtype}, format {stored.format}{fill}")
        click.echo(f"# shape: {' '.join(map(str, stored.shape))}")
    elif not is_alone:
        click.echo(f"# {name}")
    coords = to_coordinates(stored)
    values = stored.values.view(np.uint8) if stored.values.dtype == bool else stored.values
    for block in blocks(len(values)):
        columns = [*((key[block].astype(np.int64) + 1).tolist() for key in coords), values[block].tolist()]
        click.echo("\n".join(" ".join(map(repr, row)) for row in zip(*columns)))
