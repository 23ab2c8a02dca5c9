"""What a file's name says about it, and how it is opened."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO, TypeAlias

from xopen import xopen

from tcgen.errors import ArgumentError, Error, FileError, quoted

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


@dataclass(frozen=True)
class File:
    path: str
    kind: str  # mtx, ttx or tns
    compression: str | None


def file_at(path: PathLike) -> File:
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentError(f"the path must be text or a pathlib.Path, not {quoted(path)}")
    path = os.fsdecode(path)
    suffixes = os.path.basename(path).lower().split(".")[1:]
    compression = suffixes.pop() if suffixes and suffixes[-1] in ("gz", "bz2", "xz") else None
    if not suffixes or suffixes[-1] not in ("mtx", "ttx", "tns"):
        raise FileError(f"{path}: the name must end in .mtx, .ttx or .tns, and then perhaps in .gz, .bz2 or .xz")
    return File(path, suffixes[-1], compression)


@contextmanager
def blamed(file: File, action: str) -> Iterator[None]:
    """Names the file in whatever the system or a decompressor raises; each of these has its own exception types."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise FileError(f"{file.path} cannot be {action}: {getattr(error, 'strerror', None) or error}") from error


def opened(file: File) -> TextIO:
    with blamed(file, "read"):
        # Bytes that are not UTF-8 do no harm in a comment, and are no number anywhere else.
        return xopen(file.path, "rt", threads=0, encoding="utf-8-sig", errors="replace", format=file.compression)


@contextmanager
def replaced(file: File) -> Iterator[TextIO]:
    """A stream whose text takes the file's place once it is whole and on the disk."""
    with blamed(file, "written"):
        target = Path(os.path.realpath(file.path))  # a link keeps pointing at the new text
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise FileError(f"{file.path} cannot be written: it is read-only, or not a regular file")
        draft = target.with_name(f".tcgen-{secrets.token_hex(8)}.tmp")
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, draft)
            with xopen(draft, "wt", threads=0, newline="\n", format=file.compression) as stream:
                yield stream
            with draft.open("ab") as whole:
                os.fsync(whole.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
