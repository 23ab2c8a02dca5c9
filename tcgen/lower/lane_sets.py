"""Sets of the lanes of a vector, as the bits of a number, and the loop over one."""

from collections.abc import Sequence

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.prune import may_break
from tcgen.lower.scope import Scope

LANE_SET = "uint32_t"


def count_of(lanes: cn.Expr) -> cn.Expr:
    return cn.Call("__builtin_popcount", (lanes,))


def for_each_lane(
    scope: Scope, lanes: cn.Expr, lane: cn.Var, body: Sequence[cn.Statement], leaving: Sequence[cn.Statement] = ()
) -> None:
    """From the lowest up. A break in `body` runs `leaving`, and then leaves the loop around this one too."""
    left = scope.declare("lanes_left", lanes, LANE_SET)
    first, others = cn.Call("__builtin_ctz", (left,)), cn.Binary("&", left, c.subtract(left, 1))
    scope.emit(cn.While(left, (cn.Declare(lane, first), *body, cn.Assign(left, others))))
    if any(map(may_break, body)):
        scope.emit(cn.If(left, (*leaving, cn.Break())))
