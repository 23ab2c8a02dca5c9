"""Checks that a target fits its index types."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.frame import Frame
from tcgen.notation.nodes import Symbol
from tcgen.storage.dtypes import DType


def coordinate_checks(frame: Frame, tensor: Symbol) -> list[cn.Statement]:
    sizes = dict.fromkeys(frame.level_size(tensor, level) for level in frame.arrays(tensor).coordinates)
    largest = (c.subtract(size, 1) for size in sizes)
    return [check for value in largest for check in _check(frame, value, tensor.format.coordinates, "COORDINATES")]


def position_check(frame: Frame, tensor: Symbol, count: cn.Expr) -> list[cn.Statement]:
    return _check(frame, count, tensor.format.positions, "POSITIONS")


def _check(frame: Frame, largest: cn.Expr, dtype: DType | None, role: str) -> list[cn.Statement]:
    if dtype is None or dtype.itemsize == 8:
        return []
    is_beyond = cn.Binary(">", largest, cn.Const(f"{dtype.name.upper()}_MAX"))
    return [frame.failure(is_beyond, cn.Const(f"TCGEN_{role}_OVERFLOW"))]
