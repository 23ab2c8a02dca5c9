"""Tiles of a packed product: a few rows of a few vectors, which stay in registers through a layer of the depth."""

from tcgen.c import build
from tcgen.c.forms import Registers
from tcgen.c.nodes import Binary, Block, Comment, Expr, For, If, Statement
from tcgen.c.target import REGISTERS, TARGETS
from tcgen.c.vectors import UnfitError, Vector
from tcgen.c.widening import Widening, body_of

SPARE = 2  # registers for an element of the left side, and for a step of a term


def lanes_of(form: Registers) -> Expr:
    return Vector(form.element, "vector").lanes()


def vectors_of(form: Registers) -> Expr:
    """In a row of a full tile."""
    return Binary("/", build.subtract(REGISTERS, SPARE), build.integer(form.for_each_vector))


def in_registers(loop: For, form: Registers) -> list[Statement] | None:
    """The loop has the columns of one tile. A last vector runs on past them, into padding."""
    vector, most = Vector(form.element, "vector"), max(target.registers for target in TARGETS)
    choice: Block = ()
    try:
        body = body_of(loop)
        for count in range(1, (most - SPARE) // form.for_each_vector + 1):
            statements = Widening(body, vector).iterations([vector.lanes(n) for n in range(count)])
            tile = (Comment(f"A tile with {vector.described(count)} in each row."), *statements)
            fits = Binary(">=", vectors_of(form), build.integer(count))
            is_wanted = build.all_of([fits, Binary(">", loop.stop, vector.lanes(count - 1))])
            choice = (If(is_wanted, tile, choice),) if choice else tile
    except UnfitError:
        return None
    return list(choice)
