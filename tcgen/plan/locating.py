"""argmin and argmax along a dense row, as two reductions in vectors. One would branch at each element."""

import numpy as np

from tcgen.dtypes import BOOL, FLOAT64, INT64
from tcgen.notation import build
from tcgen.notation.nodes import Call, Coordinate, Expr, Reduce, Subscript
from tcgen.notation.operators import OPERATORS
from tcgen.plan.blocking import is_dense, lies_along
from tcgen.plan.costs import LANES
from tcgen.plan.statistics import Statistics

CHEAP = 4  # additions, for a term that is worth computing twice
_EXTREMES = {"argmin": "min", "argmax": "max"}


def in_two_passes(statistics: Statistics, node: Reduce) -> Expr | None:
    """The first finds the best value, and the second the first coordinate that has it, or that has a NaN."""
    term, index = node.body, node.indices[0]
    if node.reducer not in _EXTREMES or term.type.kind != "f" or term.reductions or not is_dense(term):
        return None
    cost = sum(OPERATORS[call.operator].cost for call in term.nodes if isinstance(call, Call) and index in call.free)
    if cost > CHEAP or not lies_along(term, index) or statistics.size(index.dimension) < 4 * LANES:
        return None
    is_best = build.call("equal", term, Reduce(_EXTREMES[node.reducer], (index,), term), dtype=BOOL)
    wins = build.call("logical_or", is_best, build.call("isnan", term, dtype=BOOL))
    never = build.literal(np.inf, FLOAT64)  # not every machine has vectors for the least of 64-bit integers
    first = Reduce(
        "min", (index,), build.call("where", wins, build.cast(Coordinate(Subscript.of(index)), FLOAT64), never)
    )
    found = build.call("where", build.call("less", first, never, dtype=BOOL), first, build.literal(-1, FLOAT64))
    return build.cast(found, INT64)
