"""The sizes of axes, from those of modes."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.levels.axes import Difference, Quotient, Remainder
from tcgen.lower.frame import Frame
from tcgen.notation.nodes import Derived

LONGEST = cn.Const("(INT64_C(1) << 62)")  # of a mode that has axes, whose sizes must not overflow


def derived_sizes(frame: Frame) -> list[cn.Statement]:
    return [cn.Declare(frame.size(one.dimension), _size(frame, one)) for one in frame.plan.program.derived]


def too_long(frame: Frame) -> list[cn.Expr]:
    modes = dict.fromkeys(dimension for one in frame.plan.program.derived for dimension in one.shape)
    return [cn.Binary(">", frame.size(dimension), LONGEST) for dimension in modes]


def _size(frame: Frame, derived: Derived) -> cn.Expr:
    sizes = [frame.size(dimension) for dimension in derived.shape]
    match derived.axis:
        case Quotient(mode, block):
            return cn.Binary("/", c.add(sizes[mode], block - 1), c.integer(block))
        case Remainder(_, block):
            return c.integer(block)
        case Difference(mode, other):
            return c.highest([c.add(c.subtract(sizes[mode], 1), sizes[other]), c.ZERO])
    return sizes[derived.axis.mode]
