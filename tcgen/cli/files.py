"""`tcgen convert` and `tcgen info`, which work on one tensor's file."""

from typing import Any

import click
import numpy as np

from tcgen.cli.options import KINDS_HELP, Command, type_named, whole_numbers
from tcgen.cli.outputs import save
from tcgen.data.picture import pattern_text
from tcgen.files.kinds import file_at
from tcgen.files.reading import read_stored
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.expand import to_coordinates
from tcgen.storage.format import Format, for_order
from tcgen.storage.structure import bytes_in, natural_block, symmetry_in

_MATRIX_FORMATS = ("dense", "csr", "csc", "dcsr", "dcsc", "coo")


def _reading_options(command: Command) -> Command:
    base = click.option("--base", type=click.IntRange(0, 1), help="The file's first index, if not its kind's own.")
    name = click.option("--name", metavar="NAME", help="Which tensor to read, of several in one file.")
    kind = click.option("--kind", metavar="KIND", help="The kind of the file to read, if its name does not tell.")
    return kind(name(base(command)))


@click.command(epilog=KINDS_HELP)
@click.argument("source")
@click.argument("target")
@click.option("-t", "--type", "dtype", type=type_named, metavar="TYPE", help="Convert the values to this type.")
@click.option("--shape", type=whole_numbers, metavar="SIZE,...", help="For a file that does not give its own.")
@_reading_options
def convert(source: str, target: str, kind: str | None, **options: Any) -> None:
    """Copies the tensor in SOURCE to TARGET, in the kind of file that its name asks for.

    Entries come out sorted, with repeats summed and symmetry expanded.

    \b
    Examples:
      tcgen convert matrix.mtx matrix.tns.gz
      tcgen convert links.csv graph.mtx --kind edges --base 1 --shape 1000,1000
    """
    file = file_at(target, to_write=True)  # a mistake should not have to wait for the reading
    save(file, read_stored(file_at(source, kind), progress=True, **options))


@click.command(epilog=KINDS_HELP)
@click.argument("file")
@_reading_options
def info(file: str, kind: str | None, **options: Any) -> None:
    """Shows the shape and entries of the tensor in FILE, its structure, its bytes in each format, and its pattern.

    \b
    Example:
      tcgen info matrix.mtx.gz
    """
    stored = read_stored(file_at(file, kind), "coo", progress=True, **options)
    coords, order = to_coordinates(stored), len(stored.shape)
    click.echo(f"shape    {' x '.join(map(str, stored.shape)) or 'a scalar'}")
    click.echo(f"entries  {len(stored.values)}")
    click.echo(f"type     {stored.values.dtype}")
    if stored.fill_value != 0:
        click.echo(f"fill     {stored.fill_value}")
    names = ["dense", "csf", "coo"]
    if order == 2:
        symmetry, block = symmetry_in(stored), natural_block(stored)
        click.echo(f"symmetry {symmetry or 'none'}")
        click.echo(f"blocks   {'none' if block == (1, 1) else '{} x {}'.format(*block)}")
        blocked = [] if block == (1, 1) else ["bsr{}x{}".format(*block)]
        triangles = [f"{name}+{symmetry}" for name in ("csr", *blocked, "dia")] if symmetry else []
        names = [*_MATRIX_FORMATS, *blocked, "dia", *triangles]
    click.echo(f"\n{'format':<18}{'bytes':>16}")
    for name in names:
        click.echo(f"{name:<18}{bytes_in(stored, for_order(name, order, file)):>16,}")
    if order >= 2:
        face = from_coordinates(coords[:2], np.ones(len(stored.values), bool), stored.shape[:2], Format("uq"), 0, file)
        title = "pattern, seen along all but the first two modes" if order > 2 else "pattern"
        click.echo(f"\n{title}\n{pattern_text(face)}")
