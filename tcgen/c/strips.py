"""Vector code for innermost dense loops: strips of falling width, and at last single elements."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.nodes import Binary, Block, Comment, Declare, For, If, Shape, Statement
from tcgen.c.replicate import Body
from tcgen.c.totals import Totals
from tcgen.c.vectors import UnfitError, Vector, Widening, element_type


def vectorised(loop: For, vectors: int) -> list[Statement] | None:
    """The widest strip has `vectors` vectors. None if the loop is unfit."""
    try:
        return _vectorised(loop, vectors)
    except UnfitError:
        return None


def _vectorised(loop: For, vectors: int) -> list[Statement]:
    body, k = Body.of(loop), loop.variable
    wide, *narrower = Vector.falling(element_type(loop, body))

    def strip(totals: Totals, count: int) -> Block:
        starts = [build.add(k, totals.vector.lanes(n)) for n in range(count)]
        return Widening(body, totals.vector).iterations(starts, totals.parts)

    totals = Totals.begun(body, wide, vectors)
    result = [*totals.declarations, Declare(k, loop.start)]
    for n in dict.fromkeys([vectors, 1]):
        result.append(Comment(f"Along {k.name}, in strips of {wide.described(n)}."))
        result.append(For(k, None, loop.stop, strip(totals, n), wide.lanes(n)))
    for vector in narrower:
        totals, fits = totals.narrowed(vector), Binary("<=", build.add(k, vector.lanes()), loop.stop)
        result.append(Comment(f"The tail of {k.name}: {vector.described()}, if that fits."))
        result += [*totals.declarations, If(fits, (*strip(totals, 1), build.increment(k, vector.lanes())))]
    result.append(Comment(f"The tail of {k.name}: single elements."))
    return [*result, *totals.ended(), replace(loop, start=None, shape=Shape.ORDERED)]
