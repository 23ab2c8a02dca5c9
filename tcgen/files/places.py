"""Says where in a file a wrong entry stands."""

from collections.abc import Callable
from dataclasses import dataclass

from tcgen.dtypes import Array
from tcgen.errors import FileError
from tcgen.files.paths import File


@dataclass(frozen=True)
class Places:
    """The places of some entries, which are numbered from 0 as rows."""

    file: File
    place_of: Callable[[int], str] = "entry {}".format

    def error(self, row: int, cause: str) -> FileError:
        return self.file.error(self.place_of(row), cause)

    def refuse(self, wrong: Array, cause: Callable[[int], str]) -> None:
        """Raises for the first row that is wrong, if any is."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.error(row, cause(row))
