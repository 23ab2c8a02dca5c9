"""`tcgen cache`."""

import click

from tcgen.runtime.cache import LIMIT, entries, folder, shrink


@click.command()
@click.option("--clear", is_flag=True, help="Remove them all. They are compiled again when they are needed.")
def cache(clear: bool) -> None:
    """Shows where compiled kernels are kept, and how many there are.

    \b
    Examples:
      tcgen cache
      tcgen cache --clear
    """
    if clear:
        shrink(0)
    sizes = [size for _, size in entries()]
    click.echo(f"folder   {folder()}\nkernels  {len(sizes)}\nbytes    {sum(sizes):,} of at most {LIMIT:,}")
