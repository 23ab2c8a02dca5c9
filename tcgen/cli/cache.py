"""`tcgen cache`."""

import click

from tcgen.errors import FileError
from tcgen.runtime.cache import LIMIT, entries, folder, shrink, why_unusable


@click.command()
@click.option("--clear", is_flag=True, help="Remove them all. They are compiled again when they are needed.")
def cache(clear: bool) -> None:
    """Shows where compiled kernels are kept, and how many there are.

    \b
    Examples:
      tcgen cache
      tcgen cache --clear
    """
    if reason := why_unusable():
        raise FileError(f"the cache is not in use, and nothing in it is touched: {reason}")
    if clear:
        shrink(0)
    sizes = [size for _, size in entries()]
    click.echo(f"folder   {folder()}\nkernels  {len(sizes)}\nbytes    {sum(sizes):,} of at most {LIMIT:,}")
