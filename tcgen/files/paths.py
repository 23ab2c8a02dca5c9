"""A file, given by its path or already open, as a stream."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeAlias

from xopen import xopen

from tcgen.errors import Error, FileError

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[Any]


@dataclass(frozen=True)
class File:
    path: str  # for an open file, what messages call it
    kind: str
    compression: str | None
    is_text: bool
    stream: IO[Any] | None  # if the user opened it

    def error(self, place: str | None, cause: str) -> FileError:
        return FileError(f"{self.path}, {place}: {cause}" if place else f"{self.path}: {cause}")


@contextmanager
def blamed(file: File, action: str) -> Iterator[None]:
    """Names the file in whatever the system or a library raises; each of these has its own exception types."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = str(getattr(error, "strerror", None) or error)[:300]
        raise FileError(f"{file.path} cannot be {action}: {cause}") from error


@contextmanager
def opened(file: File) -> Iterator[IO[Any]]:
    """Text comes decompressed and decoded. The stream of a binary kind can seek."""
    stream: IO[Any]
    with blamed(file, "read"):
        raw = open(file.path, "rb") if file.stream is None else io.BufferedReader(_Borrowed(file.stream))  # noqa: SIM115
    with raw:
        with blamed(file, "read"):
            if file.is_text:
                # Bytes that are not UTF-8 do no harm in a comment, and are no number anywhere else.
                stream = xopen(raw, "rt", threads=0, encoding="utf-8-sig", errors="replace", format=file.compression)
            else:
                stream = raw if raw.seekable() else io.BytesIO(raw.read())
        with stream:
            yield stream


@contextmanager
def written(file: File) -> Iterator[BinaryIO]:
    """Text is compressed as the name asks. The stream of a binary kind can seek and read."""
    with blamed(file, "written"):
        target = _replaced(file) if file.stream is None else io.BufferedWriter(_Borrowed(file.stream))
        with target as raw:
            if file.compression:
                with xopen(raw, "wb", threads=0, format=file.compression) as stream:
                    yield stream
            elif file.is_text or raw.seekable():
                yield raw
            else:
                yield (whole := io.BytesIO())
                raw.write(whole.getbuffer())


@contextmanager
def _replaced(file: File) -> Iterator[BinaryIO]:
    """A stream whose bytes take the file's place once they are whole and on the disk."""
    target = Path(os.path.realpath(file.path))  # a link keeps pointing at the new bytes
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise FileError(f"{file.path} cannot be written: it is read-only, or not a regular file")
    draft = target.with_name(f".tcgen-{secrets.token_hex(8)}.tmp")
    draft.touch(exist_ok=False)
    try:
        if target.exists():
            shutil.copymode(target, draft)
        with draft.open("r+b") as stream:
            yield stream
        with draft.open("ab") as whole:
            os.fsync(whole.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


class _Borrowed(io.RawIOBase):
    """The user's open file, whether of text or of bytes, as bytes. Closing this leaves theirs open."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream, self._unread = stream, b""

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread or self._stream.read(len(buffer))
        data = data.encode(errors="replace") if isinstance(data, str) else data
        count = min(len(data), len(buffer))
        buffer[:count], self._unread = data[:count], data[count:]
        return count

    def write(self, data: Any) -> int:
        count = self._stream.write(str(data, "ascii") if hasattr(self._stream, "encoding") else bytes(data))
        return count or len(data)
