"""Runs the iterations of a short loop in the lanes of vectors, through all the loops inside it."""

from dataclasses import dataclass

from tcgen.c import build
from tcgen.c.forms import Strips
from tcgen.c.nodes import For, Statement
from tcgen.c.vectors import UnfitError, Vector
from tcgen.c.widening import Widening, body_of


@dataclass(frozen=True)
class Abreast(Strips):
    """Strips that make up the whole loop, and so have no tail."""

    width: str = "vector"

    def __str__(self) -> str:
        return "side by side in vectors"


def abreast(loop: For, form: Abreast) -> list[Statement] | None:
    """None if the loop is unfit."""
    vector = Vector("double", form.width)
    starts = [build.add(loop.variable, vector.lanes(n)) for n in range(form.vectors)]
    try:
        body = Widening(body_of(loop), vector, gathers=True).iterations(starts)
    except UnfitError:
        return None
    return [For(loop.variable, loop.start, loop.stop, body, vector.lanes(form.vectors))]
