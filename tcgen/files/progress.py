"""A progress bar for long files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(wanted: bool, path: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """A function that counts entries as done. The bar shows on a terminal only, and after a second."""
    if not wanted:  # even a disabled bar starts a thread
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=path, total=total, unit=" entries", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        yield bar.update
