"""`tcgen convert` and `tcgen info`, which work on one tensor's file."""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from tcgen.cli.options import KINDS_HELP, Command, type_named, whole_numbers
from tcgen.cli.outputs import save
from tcgen.data.picture import pattern_text
from tcgen.files.kinds import file_at
from tcgen.files.reading import read_stored
from tcgen.storage.assemble import from_coordinates
from tcgen.storage.dtypes import Array
from tcgen.storage.expand import to_coordinates
from tcgen.storage.format import Format, for_order, levels_of, modes_of
from tcgen.storage.layout import coordinate_type, index_type, runs_of
from tcgen.storage.ordering import firsts
from tcgen.storage.stored import Stored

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
    """Shows the shape and entries of the tensor in FILE, its bytes in each format, and its pattern.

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
    click.echo(f"\n{'format':<8}{'bytes':>16}")
    for name in _MATRIX_FORMATS if order == 2 else ("dense", "csf", "coo"):
        click.echo(f"{name:<8}{_bytes_in(for_order(name, order, file), stored, coords):>16,}")
    if order >= 2:
        face = from_coordinates(coords[:2], np.ones(len(stored.values), bool), stored.shape[:2], Format("uq"), 0, file)
        click.echo(f"\npattern{', seen along all but the first two modes' * (order > 2)}\n{pattern_text(face)}")


def _bytes_in(format: Format, stored: Stored, coords: Sequence[Array]) -> int:
    """Counted, not built, because a dense level might not fit in memory."""
    levels, entries = levels_of(format), len(stored.values)
    position_size, coordinate_size = index_type(entries).itemsize, coordinate_type(stored.shape, format, "").itemsize
    count, total = 1, 0
    for is_dense, run in runs_of(format):
        if is_dense:
            count *= stored.shape[levels[run.start].mode]
            continue
        total += (count + 1) * position_size
        above = [coords[mode] for mode in modes_of(format)[: run.stop]]
        count = entries if run.stop == len(levels) or not entries else _distinct(above)
        total += count * len(run) * coordinate_size
    return total + count * stored.values.itemsize


def _distinct(keys: list[Array]) -> int:
    """Several keys are the first modes, by which the entries are already sorted."""
    return int(firsts(keys if len(keys) > 1 else [np.sort(keys[0])]).sum())
