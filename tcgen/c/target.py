"""The processors that code is tuned for. The C holds this table and picks a row as it is compiled, so it suits any."""

from typing import NamedTuple

from tcgen.c.nodes import Const, Helper

KIB = 1024


class Target(NamedTuple):
    """A family of processors, with the least that its common members have."""

    macro: str  # by which C compilers name it
    vector_bytes: int
    registers: int  # for vectors
    l1_bytes: int
    l2_bytes: int  # for each core


USUAL = Target("__AVX__", 32, 16, 32 * KIB, 512 * KIB)  # plans are priced for it, and so are alike on all machines
TARGETS = (
    Target("__AVX512F__", 64, 32, 32 * KIB, 1024 * KIB),
    USUAL,
    Target("__aarch64__", 16, 32, 64 * KIB, 1024 * KIB),
    Target("", 16, 16, 32 * KIB, 256 * KIB),
)
LINE_BYTES = 64

TARGET = Helper("target", (("targets", TARGETS),))
REGISTERS, L1_BYTES, L2_BYTES = (Const(f"TCGEN_{name}", TARGET) for name in ("REGISTERS", "L1_BYTES", "L2_BYTES"))
