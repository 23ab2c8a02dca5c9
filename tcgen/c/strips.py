"""Vector code for innermost loops: strips of whole vectors, and then a tail."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.forms import Strips
from tcgen.c.functions import fitted_calls
from tcgen.c.nodes import Binary, Block, Comment, Declare, For, If, Shape, Statement, Var
from tcgen.c.target import TARGETS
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
    wide, *narrower = Vector.falling_for(widest_type(body), loop.length)
    kinds = [*((wide, n) for n in dict.fromkeys([vectors, 1])), *((one, 1) for one in narrower if not has_masked_tail)]
    kinds, has_rest = _kinds_that_run(kinds, loop.length)

    def strip(totals: Totals, count: int, left: Var | None = None) -> Block:
        starts = [build.add(k, totals.vector.lanes(n)) for n in range(count)]
        widening = Widening(body, totals.vector, gathers=True, inlines=inlines, left=left)
        return widening.iterations(starts, totals.parts)

    totals = Totals.begun(body, *kinds[0]) if kinds else Totals.begun(body, wide, 1)
    result = [*totals.declarations, Declare(k, loop.start)]
    for vector, n in kinds:
        if vector != totals.vector:
            totals = totals.narrowed(vector)
            result += [Comment(f"The tail of {k.name}: {vector.described()}, if that fits."), *totals.declarations]
        else:
            result.append(Comment(f"Along {k.name}, in strips of {vector.described(n)}."))
        # Of a loop that cannot repeat and that copies, C compilers would make a call of memmove.
        if vector != wide or (n == 1 and (wide, 2) in kinds):
            result.append(_if_it_fits(loop, vector, strip(totals, 1)))
        else:
            result.append(For(k, None, loop.stop, strip(totals, n), wide.lanes(n)))
    if not has_rest:
        return [*result, *totals.ended()]
    if has_masked_tail:
        left = Var("left")
        tail = If(build.less(k, loop.stop), (Declare(left, build.subtract(loop.stop, k)), *strip(totals, 1, left)))
        comment = Comment(f"The tail of {k.name}: one vector, of which only some lanes count.")
        return [*result, comment, tail, *totals.ended()]
    result.append(Comment(f"The tail of {k.name}: single elements."))
    return [*result, *totals.ended(), replace(loop, start=None, shape=Shape.ORDERED)]


def _kinds_that_run(kinds: list[tuple[Vector, int]], length: int | None) -> tuple[list[tuple[Vector, int]], bool]:
    """The strips that some machine would use, each as so many vectors; and whether they can leave elements over."""
    if length is None:
        return kinds, kinds[-1][0].lane_count != 1
    used, has_rest = set(), False
    for target in TARGETS:
        left = length
        for vector, count in kinds:
            if left >= (lanes := count * vector.lanes_on(target)):
                used.add((vector, count))
                left %= lanes
        has_rest = has_rest or left > 0
    return [kind for kind in kinds if kind in used], has_rest


def _if_it_fits(loop: For, vector: Vector, strip: Block) -> If:
    fits = Binary("<=", build.add(loop.variable, vector.lanes()), loop.stop)
    return If(fits, (*strip, build.increment(loop.variable, vector.lanes())))
