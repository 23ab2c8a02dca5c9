"""From a tensor to a file."""

from typing import Any

from tcgen.data.layouts import require_zero_fill
from tcgen.data.tensor import asarray
from tcgen.files.contents import Target
from tcgen.files.kinds import KINDS, file_at, kinds_text
from tcgen.files.paths import File, PathLike, written
from tcgen.files.progress import progress_bar
from tcgen.storage.assemble import without_map
from tcgen.storage.stored import Stored


def write(path: PathLike, tensor: Any, *, kind: str | None = None) -> None:
    """Writes anything that `asarray` takes, with every digit, to a path or an open file.

    The name gives the `kind`, unless that is given. An existing file is replaced only once the new one is whole.
    """
    file = file_at(path, kind, to_write=True)  # swapped arguments are blamed on the path
    stored = asarray(tensor)._stored
    if file.is_text:
        require_zero_fill(stored, file.path)
    write_stored(file, stored)


write.__doc__ = f"{write.__doc__}\n{kinds_text()}"


def write_stored(file: File, stored: Stored, *, progress: bool = False) -> None:
    """Text gets the stored entries, whatever the fill value."""
    write_kind = KINDS[file.kind].write
    assert write_kind is not None
    stored = stored if file.kind == "binsparse" else without_map(stored)  # only that kind can name a map
    with written(file) as stream, progress_bar(progress and file.is_text, file.path, len(stored.values)) as advance:
        write_kind(Target(file, stream, advance), stored)
