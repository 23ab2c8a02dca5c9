"""Writes a tensor to a file, or prints it."""

import click

from tcgen.data.tensor import asarray
from tcgen.files.paths import File
from tcgen.files.spelling import entry_lines
from tcgen.files.writing import write_stored
from tcgen.storage.blocks import blocks
from tcgen.storage.expand import to_dense, to_entries
from tcgen.storage.stored import Stored


def save(file: File, stored: Stored, is_fill_named: bool = False) -> None:
    """The gaps of text are zeros, so another fill value is written out, unless the user named it and so knows of it."""
    if file.is_text and stored.is_sparse and stored.fill_value != 0 and not is_fill_named:
        stored = asarray(to_dense(stored, file.path))._stored
    write_stored(file, stored, progress=True)


def show(stored: Stored, name: str, is_alone: bool) -> None:
    """As FROSTT, which `read` takes back with its shape and fill value."""
    if stored.shape:
        fill = f", fill value {stored.fill_value}" if stored.is_sparse and stored.fill_value != 0 else ""
        click.echo(f"# {name}: {stored.values.dtype}, format {stored.format}{fill}")
        click.echo(f"# shape: {' '.join(map(str, stored.shape))}")
    elif not is_alone:
        click.echo(f"# {name}")
    coords, values = to_entries(stored)
    for block in blocks(len(values)):
        click.echo(entry_lines([key[block] for key in coords], values[block]), nl=False)
