"""Checks that a target fits its index types."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.dtypes import DType
from tcgen.lower.frame import Frame
from tcgen.lower.memory import Memory
from tcgen.notation.nodes import Symbol


def coordinate_checks(frame: Frame, memory: Memory, tensor: Symbol) -> list[cn.Statement]:
    sizes = dict.fromkeys(frame.level_size(tensor, level) for level in frame.arrays(tensor).coordinates)
    largest = (c.subtract(size, 1) for size in sizes)
    return [check for value in largest for check in _check(memory, value, tensor.format.coordinates, "COORDINATES")]


def position_check(memory: Memory, tensor: Symbol, count: cn.Expr) -> list[cn.Statement]:
    return _check(memory, count, tensor.format.positions, "POSITIONS")


def _check(memory: Memory, largest: cn.Expr, dtype: DType | None, role: str) -> list[cn.Statement]:
    if dtype is None or dtype.itemsize == 8:
        return []
    is_beyond = cn.Binary(">", largest, cn.Const(f"{dtype.name.upper()}_MAX"))
    return [memory.failure(is_beyond, cn.Const(f"TCGEN_{role}_OVERFLOW"))]
