"""`tcgen generate` and `tcgen explain`, which need no data, but can plan for some."""

from pathlib import Path
from typing import Any

import click

from tcgen.api.kernel import Kernel
from tcgen.cli.options import by_name, dimension_sizes, kernel_options, recipe_from, whole_numbers
from tcgen.cli.profiles import planned_for, with_widths
from tcgen.standalone.companions import companions_of
from tcgen.standalone.extension import module_files
from tcgen.standalone.folder import is_generated, write_files
from tcgen.standalone.project import project_files
from tcgen.standalone.sources import compile_recipe, single_source, source_files

_examples = by_name("-i", "--input", "inputs", metavar="TENSOR:FILE", help="Plan for operands like this one.")


@click.command()
@kernel_options
@_examples
@click.option("--name", default="kernel", show_default=True, metavar="NAME", help="Of the function and its files.")
@click.option("--dir", "folder", type=click.Path(file_okay=False, path_type=Path), help="Write NAME.h and NAME.c here.")
@click.option("--project", is_flag=True, help="Also write a Makefile and a driver, for `make test` and `make bench`.")
@click.option("--python", is_flag=True, help="Also build a Python module, which then needs no C compiler.")
@click.option("--force", is_flag=True, help="Replace files even if they were edited, or are not tcgen's.")
@by_name("--width", "widths", metavar="TENSOR:SIZE", read=whole_numbers, help="Compile in the length of dense rows.")
def generate(
    folder: Path | None,
    project: bool,
    python: bool,
    force: bool,
    sizes: Any,
    inputs: dict[str, str],
    widths: dict[str, tuple[int, ...]],
    **described: Any,
) -> None:
    """Writes the C for EXPRESSION, or prints it.

    An operand is dense, float64 and has the fill value 0, unless an option says otherwise. The plan is made for the
    examples of -i and the sizes of -d, but the C is right for any others, apart from a --width.

    \b
    Examples:
      tcgen generate "y(i) = A(i,j) * x(j)" -f A:csr --portable
      tcgen generate "C(i,j) = A(i,k) * B(k,j)" -f A:csr -f B:csr --name spgemm --dir kernels --project
      tcgen generate "r = A(i,j) * x(i) * x(j)" -f A:csr --vjp x --name slope --dir kernels --python
    """
    if folder is None and (project or python):
        raise click.UsageError("--project and --python write several files, so they need --dir")
    recipe = recipe_from(**described)
    sizes = dimension_sizes(recipe.program, sizes)
    recipe = with_widths(planned_for(recipe, inputs, sizes), widths)
    compiled = compile_recipe(recipe)
    companions = companions_of(compiled)
    if folder is None:
        click.echo(single_source(compiled, companions), nl=False)
        return
    files = source_files(compiled, companions)
    # What an earlier run wrote for this name must not be left to describe another kernel.
    if project or is_generated(folder / f"{recipe.options.name}.driver.c"):
        files |= project_files(compiled, companions, sizes)
    if python or is_generated(folder / f"{recipe.options.name}.py"):
        files |= module_files(recipe, compiled)
    for note in write_files(folder, files, force=force):
        click.echo(note, err=True)


@click.command()
@kernel_options
@_examples
@click.option("--graphviz", is_flag=True, help="Print the iteration graph for Graphviz's dot instead.")
def explain(graphviz: bool, sizes: Any, inputs: dict[str, str], **described: Any) -> None:
    """Says how the kernel for EXPRESSION works, and what it costs.

    \b
    Examples:
      tcgen explain "C(i,j) = A(i,k) * B(k,j)" -f A:csr -f B:csc -f C:csr
      tcgen explain "Y(i,r) = B(i,j,k) * U(j,r) * V(k,r)" -f B:csf --graphviz | dot -Tsvg > graph.svg
    """
    recipe = recipe_from(**described)
    recipe = planned_for(recipe, inputs, dimension_sizes(recipe.program, sizes))
    click.echo(Kernel._of(recipe).explain(graphviz=graphviz).rstrip())
