"""Vector code for innermost loops: strips of whole vectors, and then a tail."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.forms import Strips
from tcgen.c.functions import fitted_calls
from tcgen.c.nodes import Binary, Block, Comment, Declare, For, If, Shape, Statement, Var
from tcgen.c.totals import Totals
from tcgen.c.vectors import UnfitError, Vector
from tcgen.c.widening import Widening, body_of, widest_type

INLINED_FUNCTIONS = 3  # a body with more calls them


def vectorised(loop: For, form: Strips) -> list[Statement] | None:
    """None if the loop is unfit."""
    try:
        return _vectorised(loop, form.vectors, form.has_masked_tail)
    except UnfitError:
        return None


def _vectorised(loop: For, vectors: int, has_masked_tail: bool) -> list[Statement]:
    body, k, inlines = body_of(loop), loop.variable, len(fitted_calls(loop)) <= INLINED_FUNCTIONS
    wide, *narrower = Vector.falling(widest_type(body))

    def strip(totals: Totals, count: int, left: Var | None = None) -> Block:
        starts = [build.add(k, totals.vector.lanes(n)) for n in range(count)]
        widening = Widening(body, totals.vector, gathers=True, inlines=inlines, left=left)
        return widening.iterations(starts, totals.parts)

    totals = Totals.begun(body, wide, vectors)
    result = [*totals.declarations, Declare(k, loop.start)]
    for n in dict.fromkeys([vectors, 1]):
        result.append(Comment(f"Along {k.name}, in strips of {wide.described(n)}."))
        if (vectors, n) == (2, 1):  # it cannot repeat, and C compilers would make a loop that copies a call of memmove
            result.append(_if_it_fits(loop, wide, strip(totals, 1)))
        else:
            result.append(For(k, None, loop.stop, strip(totals, n), wide.lanes(n)))
    if has_masked_tail:
        left = Var("left")
        tail = If(build.less(k, loop.stop), (Declare(left, build.subtract(loop.stop, k)), *strip(totals, 1, left)))
        return [
            *result,
            Comment(f"The tail of {k.name}: one vector, of which only some lanes count."),
            tail,
            *totals.ended(),
        ]
    for vector in narrower:
        totals = totals.narrowed(vector)
        result.append(Comment(f"The tail of {k.name}: {vector.described()}, if that fits."))
        result += [*totals.declarations, _if_it_fits(loop, vector, strip(totals, 1))]
    if totals.vector.lane_count == 1:
        return [*result, *totals.ended()]
    result.append(Comment(f"The tail of {k.name}: single elements."))
    return [*result, *totals.ended(), replace(loop, start=None, shape=Shape.ORDERED)]


def _if_it_fits(loop: For, vector: Vector, strip: Block) -> If:
    fits = Binary("<=", build.add(loop.variable, vector.lanes()), loop.stop)
    return If(fits, (*strip, build.increment(loop.variable, vector.lanes())))
