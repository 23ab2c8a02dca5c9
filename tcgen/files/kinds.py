"""The table of the kinds of file, which reading, writing, the command line and their help all follow."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

from tcgen.errors import ArgumentError, FileError, quoted
from tcgen.files import binsparse, edges, frostt, matlab, matrix_market, metis, numpy_files, rutherford_boeing, smtx
from tcgen.files.contents import Contents, Source, Target
from tcgen.files.paths import File, PathLike
from tcgen.storage.stored import Stored


@dataclass(frozen=True)
class Kind:
    title: str
    suffixes: str  # as help shows them
    read: Callable[[Source], Contents]
    write: Callable[[Target, Stored], None] | None = None
    base: int | None = None  # the number of the first index; only text has one
    has_names: bool = False  # a file may hold several tensors
    more_suffixes: str = "(?!)"  # a pattern

    @property
    def is_text(self) -> bool:
        return self.base is not None

    def has_suffix(self, suffix: str) -> bool:
        return f".{suffix}" in self.suffixes.split() or bool(re.fullmatch(self.more_suffixes, suffix))


KINDS = {
    "mtx": Kind("Matrix Market", ".mtx .mm", matrix_market.read, matrix_market.write, base=1),
    "ttx": Kind("Matrix Market of any order", ".ttx", matrix_market.read, matrix_market.write, base=1),
    "tns": Kind("FROSTT and Tensor Toolbox", ".tns", frostt.read, frostt.write, base=1),
    "rb": Kind(
        "Rutherford-Boeing and Harwell-Boeing",
        ".rb .hb .rua ...",
        rutherford_boeing.read,
        base=1,
        more_suffixes=rutherford_boeing.TYPE_CODE,
    ),
    "npy": Kind("NumPy's array", ".npy", numpy_files.read_npy, numpy_files.write_npy),
    "npz": Kind(
        "SciPy's, pydata/sparse's or NumPy's archive",
        ".npz",
        numpy_files.read_npz,
        numpy_files.write_npz,
        has_names=True,
    ),
    "mat": Kind("MATLAB 5 and 7.3", ".mat", matlab.read, has_names=True),
    "binsparse": Kind("Binsparse in HDF5", ".h5 .hdf5", binsparse.read, binsparse.write, has_names=True),
    "edges": Kind("a list of edges", ".edges .el", edges.read, base=0),
    "graph": Kind("METIS", ".graph", metis.read, base=1),
    "smtx": Kind("the Deep Learning Matrix Collection's pattern", ".smtx", smtx.read, base=0),
}
_COMPRESSIONS = ("gz", "bz2", "xz")


def kinds_text() -> str:
    """The table, for help."""
    rows = [
        f"  {name:<11}{kind.suffixes:<18}{kind.title}{'' if kind.write else ', read only'}"
        for name, kind in KINDS.items()
    ]
    return "\n".join(["Kinds of file, and the names that imply them (text may also be .gz, .bz2 or .xz):", *rows])


def file_at(path: PathLike, kind: str | None = None, *, to_write: bool = False) -> File:
    """What a name says about a file, unless `kind` says otherwise."""
    name, stream = _name_and_stream(path, "write" if to_write else "read")
    suffixes = os.path.basename(name).lower().split(".")[1:]
    compression = suffixes.pop() if suffixes and suffixes[-1] in _COMPRESSIONS else None
    if stream is not None and not isinstance(getattr(stream, "raw", stream), io.FileIO):
        compression = None  # such as the file of gzip.open, which has the name but does the work itself
    usable = {key: entry for key, entry in KINDS.items() if entry.write or not to_write}
    listing = ", ".join(f"{key} ({entry.suffixes})" for key, entry in usable.items())
    if kind is None:
        kind = next((key for key, entry in KINDS.items() if suffixes and entry.has_suffix(suffixes[-1])), None)
        if kind is None:
            raise FileError(f"{name}: the name does not tell the kind of file; give kind= as one of {listing}")
    if not isinstance(kind, str) or kind not in KINDS:
        raise ArgumentError(f"{name}: there is no kind {quoted(kind)}; the kinds are {listing}")
    if kind not in usable:
        raise FileError(f"{name}: the kind {kind} is read only; the kinds that are written are {listing}")
    if compression and not KINDS[kind].is_text:
        raise FileError(f"{name}: only text may be .{compression}, and the kind {kind} is binary")
    if hasattr(stream, "encoding") and not KINDS[kind].is_text:
        raise ArgumentError(f"{name} is open for text, but the kind {kind} is binary; open it with the mode 'b'")
    return File(name, kind, compression, KINDS[kind].is_text, stream)


def _name_and_stream(path: PathLike, method: str) -> tuple[str, IO[Any] | None]:
    if isinstance(path, str | bytes | os.PathLike):
        return os.fsdecode(path), None
    if not hasattr(path, method):
        raise ArgumentError(f"the path must be text, a pathlib.Path or an open file, not {quoted(path)}")
    name = getattr(path, "name", None)
    return os.fsdecode(name) if name and isinstance(name, str | bytes | os.PathLike) else "the open file", path
