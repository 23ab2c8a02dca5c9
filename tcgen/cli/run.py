"""`tcgen run`: files in, and a file or the terminal out."""

import copy
import os
import statistics
import timeit
from collections.abc import Callable, Mapping
from typing import Any

import click
import numpy as np

from tcgen.api.kernel import Kernel
from tcgen.calls.recipe import Recipe
from tcgen.cli.inputs import Input, read_operands
from tcgen.cli.options import KINDS_HELP, by_name, dimension_sizes, kernel_options, recipe_from
from tcgen.cli.outputs import save, show
from tcgen.data.tensor import asarray
from tcgen.errors import ArgumentError, quoted
from tcgen.files.kinds import file_at
from tcgen.files.paths import File
from tcgen.gradients.recipes import started_recipe
from tcgen.notation.nodes import Dimension
from tcgen.threads import MOST_THREADS


class _Run(click.Command):
    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        """TACO's bare `-time` times one call."""
        pairs = zip(words, [*words[1:], ""])
        spelt = ["-time=1" if word == "-time" and not following.isdecimal() else word for word, following in pairs]
        return super().parse_args(context, spelt)


@click.command(cls=_Run, epilog=KINDS_HELP)
@kernel_options
@by_name("-i", "--input", "inputs", metavar="TENSOR:FILE", help="Read an operand; for a scalar, also alpha:2.5.")
@by_name("-o", "--output", "outputs", metavar="TENSOR:FILE", help="Write a result to a file, in place of printing it.")
@by_name("--kind", "kinds", metavar="TENSOR:KIND", help="The kind of a tensor's file, if its name does not tell.")
@by_name("--name", "variables", metavar="TENSOR:NAME", help="Which tensor to read, of several in one file.")
@by_name("--base", "bases", metavar="TENSOR:0|1", read=int, help="The file's first index, if not its kind's own.")
@click.option(
    "--time", "-time", "repeats", type=click.IntRange(min=1), metavar="N", help="Also time N calls of the kernel."
)
@click.option(
    "--threads", "-nthreads", type=click.IntRange(1, MOST_THREADS), metavar="N", help="The most threads to use."
)
def run(
    inputs: dict[str, str],
    outputs: dict[str, str],
    kinds: dict[str, str],
    variables: dict[str, str],
    bases: dict[str, int],
    repeats: int | None,
    threads: int | None,
    sizes: Any,
    **described: Any,
) -> None:
    """Computes EXPRESSION on tensors in files.

    What the options leave open is taken from the files.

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
    if starts := recipe.optional_starts.intersection(inputs):
        recipe = started_recipe(recipe, starts)
    names = [output.written_name for output in recipe.program.outputs]
    files = _output_files(outputs, kinds, names)  # a mistake should not have to wait for the result
    if idle := [*(kinds.keys() - inputs - outputs.keys()), *((variables | bases).keys() - inputs)]:
        raise ArgumentError(
            f"--kind, --name or --base names {quoted(idle[0])}, which has no file that it could apply to"
        )
    given = {name: Input(text, kinds.get(name), variables.get(name), bases.get(name)) for name, text in inputs.items()}
    sizes = dimension_sizes(recipe.program, sizes)
    call = _call_of(recipe, read_operands(recipe, given, sizes), sizes, threads)
    computed = call()
    if repeats:
        computed = copy.deepcopy(computed) if recipe.program.updated else computed  # += goes on adding
        times = [1e3 * seconds for seconds in timeit.repeat(call, number=1, repeat=repeats)]
        click.echo(f"# time: median {statistics.median(times):.4f} ms, least {min(times):.4f} ms, of {repeats} calls")
    for name, result in zip(names, [computed] if recipe.outputs is None else computed):
        if name in files:
            save(files[name], asarray(result)._stored, is_fill_named=name in recipe.fills)
        else:
            show(asarray(result)._stored, name, is_alone=len(names) == 1)


def _output_files(outputs: Mapping[str, str], kinds: Mapping[str, str], results: list[str]) -> dict[str, File]:
    writers: dict[str, str] = {}
    for name, path in outputs.items():
        if name not in results:
            raise ArgumentError(f"-o names {quoted(name)}, but the result is {' and '.join(results)}")
        if (earlier := writers.setdefault(os.path.realpath(path), name)) != name:
            raise ArgumentError(f"-o sends both {earlier} and {name} to {path}; a file holds one tensor")
    return {name: file_at(path, kinds.get(name), to_write=True) for name, path in outputs.items()}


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
