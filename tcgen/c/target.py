"""The processors that code is tuned for. The C holds this table and picks a row as it is compiled, so it suits any."""

from typing import NamedTuple

from tcgen.c.nodes import Const, Helper

KIB = 1024


class Target(NamedTuple):
    """A family of processors, with the least that its common members have."""

    test: str  # for the preprocessor
    vector_bytes: int
    registers: int  # for vectors
    l1_bytes: int
    l2_bytes: int  # for each core
    has_lane_sets: bool = False  # one instruction compares into a set of lanes, or packs or spreads such a set
    gathers: bool = False  # its instruction beats single loads. Not so on AMD, nor on older Intel since a microcode fix
    interleaves: bool = False  # a core draws half as much again from memory by reading several pages in turn
    streams: int = 64  # pages that a loop can read side by side before the hardware loses track of them


# Plans are priced for this one, and so are alike on all machines.
USUAL = Target("defined(__AVX__)", 32, 16, 32 * KIB, 512 * KIB)
_AVX512 = Target("defined(__AVX512F__)", 64, 32, 32 * KIB, 1024 * KIB, has_lane_sets=True)
TARGETS = (
    # Since Sapphire Rapids.
    _AVX512._replace(test="defined(__AVX512VL__) && defined(__AMX_TILE__)", gathers=True, interleaves=True, streams=32),
    _AVX512,
    USUAL,
    Target("defined(__aarch64__)", 16, 32, 64 * KIB, 1024 * KIB),
    Target("", 16, 16, 32 * KIB, 256 * KIB),
)
LINE_BYTES = 64

TARGET = Helper("target", (("targets", TARGETS),))
REGISTERS, L1_BYTES, L2_BYTES = (Const(f"TCGEN_{name}", TARGET) for name in ("REGISTERS", "L1_BYTES", "L2_BYTES"))
HAS_LANE_SETS, GATHERS = (Const(f"TCGEN_{name}", TARGET) for name in ("HAS_LANE_SETS", "GATHERS"))
INTERLEAVE = Helper("interleave", needs=(TARGET, Helper("prefetch")))
