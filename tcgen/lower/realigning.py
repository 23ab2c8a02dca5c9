"""Gives a stage an aligned copy of a dense operand whose rows it reads again and again."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import L1_BYTES
from tcgen.lower.fibers import spread
from tcgen.lower.memory import LINES
from tcgen.lower.scope import Scope
from tcgen.nest.nodes import Fiber
from tcgen.notation.nodes import Access

_REALIGNED = cn.Helper("realigned", needs=(LINES, cn.Helper("share")))


def realign(scope: Scope, leader: Fiber, access: Access) -> None:
    """For the rows that the coordinates of `leader` pick. Those of a mesh stay in the cache, and would not repay it."""
    frame, team, tensor = scope.frame, scope.team, access.tensor
    values, known = frame.arrays(tensor).values, access.by_level.index(leader.subscripts[-1]) + 1
    if tensor.sparse_depth or frame.is_view(tensor) or not values.type.startswith("const") or values in team.copies:
        return
    rows = frame.count(tensor, known - 1)
    sizes = [frame.level_size(tensor, level) for level in range(known, len(tensor.levels))]
    row_bytes = c.product([*sizes, c.integer(tensor.dtype.itemsize)], is_checked=True)
    reach = c.product([spread(frame, leader.tensor, leader.level), rows, row_bytes])
    copy = cn.Var(f"{frame.name_of(tensor)}_aligned", f"{values.element} *")
    arguments = values, rows, row_bytes, frame.count(leader.tensor, leader.level), team.size
    team.memory.own_lines(copy)
    copying = cn.Assign(copy, cn.Call("tcgen_realigned", arguments, _REALIGNED))
    team.setup.append(cn.If(c.less(L1_BYTES, reach), (copying,)))
    team.copies[values] = c.select(copy, copy, values)
