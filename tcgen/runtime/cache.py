"""The disk cache of compiled kernels. It is disposable: whatever goes wrong with it costs only a rebuild."""

import hashlib
import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
from jinja2.bccache import Bucket, BytecodeCache

LIMIT = 256 << 20  # bytes; past it, the kernels that were used longest ago go
_DIGEST = hashlib.sha256().digest_size
_OWN_NAME = re.compile(r"[0-9a-f]{40}\.[a-z]+")


def folder() -> Path:
    """Each user has a folder of their own, even under a shared TCGEN_CACHE_DIR."""
    return Path(os.environ.get("TCGEN_CACHE_DIR") or platformdirs.user_cache_dir("tcgen")) / f"kernels-{os.getuid()}"


def _private_folder() -> Path:
    """Its files are loaded as code, so nobody else may be able to write there. A link may lead to anybody's files."""
    path = folder().absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"{path} is a link, or others can write to it")
    return path


def why_unusable() -> str | None:
    try:
        _private_folder()
    except OSError as error:
        return str(error)
    return None


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:40]


def read(name: str) -> tuple[Path, bytes] | None:
    """A file ends with its own checksum, because loading a truncated one would crash the process."""
    with suppress(OSError):
        path = _private_folder() / name
        whole = path.read_bytes()
        content = whole[:-_DIGEST]
        if _checksum(name, content) == whole[-_DIGEST:]:
            with suppress(OSError):
                path.touch()
            return path, content
    return None


def write(name: str, content: bytes) -> Path | None:
    """The file appears whole or not at all."""
    with suppress(OSError):
        home = _private_folder()
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            whole = Path(scratch, "whole")
            whole.write_bytes(content + _checksum(name, content))
            path = whole.replace(home / name)
        shrink(LIMIT)
        return path
    return None


class CompiledTemplates(BytecodeCache):
    """Jinja takes longer to compile the templates than all else that a cached kernel needs."""

    def load_bytecode(self, bucket: Bucket) -> None:
        if found := read(f"{bucket.key}.template"):
            bucket.bytecode_from_string(found[1])

    def dump_bytecode(self, bucket: Bucket) -> None:
        write(f"{bucket.key}.template", bucket.bytecode_to_string())


def entries(pattern: str = "*.so") -> list[tuple[Path, int]]:
    """Each library, or other file of the cache's own, with its size, the most recently used first."""
    found = []
    for path in [] if why_unusable() else folder().glob(pattern):
        with suppress(OSError):  # another process may remove it meanwhile
            status = path.lstat()
            if _OWN_NAME.fullmatch(path.name) and stat.S_ISREG(status.st_mode):
                found.append((status.st_mtime_ns, path, status.st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def shrink(limit: int) -> None:
    total = 0
    for path, size in entries("*.*"):
        total += size
        if total > limit or not limit:
            path.unlink(missing_ok=True)


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
