"""The options that describe a kernel, which `run`, `generate` and `explain` share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from tcgen.calls.recipe import Recipe, make_recipe
from tcgen.compiler import exclusively
from tcgen.dtypes import Number
from tcgen.errors import ArgumentError, ShapeError, quoted
from tcgen.files.kinds import kinds_text
from tcgen.files.spelling import number_in
from tcgen.gradients.recipes import gradient_recipe
from tcgen.notation.nodes import Dimension, Program
from tcgen.notation.specialize import specialize
from tcgen.storage.format import Format
from tcgen.storage.layout import MAX_SIZE

Command = TypeVar("Command", bound=Callable[..., Any])

# As in C and in TACO. To NumPy, `float` and `int` would have 64 bits.
_C_TYPES = {"char": "int8", "short": "int16", "int": "int32", "long": "int64", "longlong": "int64"}
_TYPE_NAMES = {
    **_C_TYPES,
    **{f"u{name}": f"u{dtype}" for name, dtype in _C_TYPES.items()},
    "float": "float32",
    "double": "float64",
    "complexfloat": "complex64",
    "complexdouble": "complex128",
}


KINDS_HELP = f"\b\n{kinds_text()}"  # click rewraps no paragraph that opens so


def type_named(text: str) -> str:
    return _TYPE_NAMES.get(text.lower(), text.lower())


def whole_numbers(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and len(part) < 20 and int(part) <= MAX_SIZE for part in parts):
        raise ValueError(f"{quoted(text)} must be sizes from 0 to 2**62, with commas between them")
    return tuple(map(int, parts))


def by_name(*spellings: str, metavar: str, help: str, read: Callable[[str], Any] = str) -> Callable[[Command], Command]:
    """An option that is given once for each name, as NAME:VALUE, and arrives as a dictionary."""

    def collected(context: click.Context, option: click.Parameter, words: Sequence[str]) -> dict[str, Any]:
        found = {}
        for word in words:
            name, _, value = word.removeprefix("=").partition(":")  # TACO writes -f=A:ds
            if not name or not value:
                raise click.BadParameter(f"expected {metavar}, but found {quoted(word)}")
            if name in found:
                raise click.BadParameter(f"{quoted(name)} is given twice")
            try:
                found[name] = read(value)
            except ValueError as error:
                raise click.BadParameter(f"for {quoted(name)}, {error}") from None
        return found

    return click.option(*spellings, multiple=True, metavar=metavar, help=help, callback=collected)


def _index_types(text: str) -> Format:
    positions, _, coordinates = text.partition(",")
    return Format("csf", type_named(positions), type_named(coordinates or positions))


_KERNEL_OPTIONS: list[Callable[[Any], Any]] = [
    click.argument("expression"),
    by_name("-f", "--format", "formats", metavar="TENSOR:FORMAT", read=Format, help="As in A:csr, B:sss or C:ds:1,0."),
    by_name("-t", "--type", "dtypes", metavar="TENSOR:TYPE", read=type_named, help="As in A:float32, or C's A:float."),
    by_name("--fill", "fills", metavar="TENSOR:VALUE", read=number_in, help="What unstored entries stand for: A:inf."),
    by_name(
        "--index-type",
        "index_types",
        metavar="TENSOR:TYPE[,TYPE]",
        read=_index_types,
        help="The type of positions, and of coordinates if it differs: A:int64, or A:int64,int32.",
    ),
    by_name("-d", "--size", "sizes", metavar="NAME:SIZE", read=whole_numbers, help="Of an index, i:10; or A:10,20."),
    click.option("--results", metavar="TENSOR,...", help="The results of a program, if not just the last."),
    click.option("--order", metavar="INDEX,...", help="The order of the loops, in place of the compiler's choice."),
    click.option("--prune", is_flag=True, help="Leave computed fill values out of sparse results."),
    click.option("--portable", is_flag=True, help="Textbook loops, without tiling or compiler extensions."),
    click.option("--vjp", metavar="OPERAND,...", help="Take the kernel for the gradient with respect to these."),
]


def kernel_options(command: Command) -> Command:
    for option in reversed(_KERNEL_OPTIONS):
        command = option(command)
    return command


def recipe_from(
    expression: str,
    formats: Mapping[str, Format],
    dtypes: Mapping[str, str],
    fills: Mapping[str, Number],
    index_types: Mapping[str, Format],
    results: str | Sequence[str] | None,
    order: str | None,
    prune: bool,
    portable: bool,
    vjp: str | None,
    name: str | None = None,
) -> Recipe:
    if index_types.keys() - formats.keys():
        inferred = _sparse_results(make_recipe(expression, formats, dtypes, fills, results))
        formats = {**{tensor: inferred[tensor] for tensor in index_types if tensor in inferred}, **formats}
    for tensor, typed in index_types.items():
        if tensor not in formats:
            raise ArgumentError(f"--index-type names {quoted(tensor)}, which is not sparse; give it a format with -f")
        formats = {**formats, tensor: Format(formats[tensor], typed.positions, typed.coordinates)}
    recipe = make_recipe(expression, formats, dtypes, fills, results, prune, order, portable, name)
    return recipe if vjp is None else gradient_recipe(recipe, [operand.strip() for operand in vjp.split(",")])


def _sparse_results(recipe: Recipe) -> dict[str, Format]:
    with exclusively():
        outputs = specialize(recipe.program, recipe.traits).program.outputs
    return {output.written_name: output.format for output in outputs if output.sparse_depth}


def dimension_sizes(program: Program, sizes: Mapping[str, tuple[int, ...]]) -> dict[Dimension, int]:
    """What `-d` says of indices and of the shapes of tensors."""
    shapes = {tensor.written_name: tensor.shape for tensor in (*program.outputs, *program.operands)}
    found: dict[Dimension, int] = {}
    for name, given in sizes.items():
        pairs = [(index.dimension, given[0]) for index in program.indices if index.name == name and len(given) == 1]
        if not pairs and len(shapes.get(name, ())) != len(given):
            raise ShapeError(f"-d names {quoted(name)}, which is no index, and no tensor of order {len(given)}")
        for dimension, size in pairs or zip(shapes[name], given):
            if found.setdefault(dimension, size) != size:
                raise ShapeError(f"-d gives {name} the size {size}, where another gave {found[dimension]}")
    return found
