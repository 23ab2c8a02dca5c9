"""Reads damaged files of the kinds that tcgen parses itself, under a cap on memory and time."""

import io
import random
import resource
import signal
import warnings
from pathlib import Path

import tcgen
from tcgen.files.kinds import file_at
from tests.file_samples import BINARIES, TEXTS

_WORDS = [
    0,
    1,
    -1,
    2**31,
    2**62,
    2**63,
    "9" * 5000,
    "nan",
    "1e999",
    "1e9",
    " ",
    "\t",
    "\n",
    "\r",
    "\0",
    "%",
    "(",
    "٣",
    "²",
]
_PIECES = [*(str(word).encode() for word in _WORDS), b"\xff\xff\xff\x7f", b"\xff" * 4]
_SPARE_BYTES, _SECONDS_EACH = 1 << 28, 60


def fuzz(examples, seed=0):
    """How many gave a tensor, and how many an error. Anything else ends the process, which should be one of its own."""
    rng, tensors = random.Random(seed), 0
    samples = [(name, text.encode()) for name, text, _ in TEXTS]
    samples += [(name, content) for name, content, _ in BINARIES if b"\x89HDF" not in content]
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + _SPARE_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
    warnings.simplefilter("error", RuntimeWarning)
    for _ in range(examples):
        name, content = rng.choice(samples)
        file, damaged = file_at(name), bytearray(content)
        for _ in range(rng.randint(1, 3)):
            at, piece = rng.randint(0, len(damaged)), rng.choice([rng.choice(_PIECES), rng.randbytes(1), b""])
            damaged[at : at + (rng.randint(0, 2) if file.is_text else len(piece))] = piece
        signal.alarm(_SECONDS_EACH)
        try:
            tensor = tcgen.read(io.BytesIO(damaged), kind=file.kind, dtype=rng.choice([None, None, "int8", "float32"]))
        except tcgen.Error as error:
            # What this project parses has a cause in its own words, and not whatever went wrong in Python.
            assert not (file.is_text and "cannot be read:" in str(error)), (error, damaged)
            assert "the open file" in str(error) and len(str(error)) < 1000, (error, damaged)
        else:
            tensors += 1
            assert all(((key >= 0) & (key < size)).all() for key, size in zip(tensor.to_coo()[0], tensor.shape)), (
                damaged
            )
    signal.alarm(0)
    return tensors, examples - tensors
