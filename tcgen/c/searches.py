"""Dense loops of `any` and `all` look for an answer once in each block, so that C compilers can vectorise the block."""

from dataclasses import replace
from functools import partial

from tcgen.c import build
from tcgen.c.forms import Strips
from tcgen.c.functions import fitted_calls
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Break,
    Cast,
    Comment,
    Declare,
    For,
    If,
    Shape,
    Statement,
    Var,
    While,
)
from tcgen.c.strips import vectorised

BLOCK = 256


def in_blocks(loop: For) -> list[Statement] | None:
    """None unless the loop only accumulates a truth value, and ends early once that is settled."""
    match loop.body:
        case (*before, Accumulate(Var(_, "bool")) as step, If(_, (Break(),), ()) as ending):
            if not all(isinstance(statement, Declare) for statement in before):
                return None
        case _:
            return None
    has_functions = bool(fitted_calls(loop))  # which no C compiler would put in vectors
    first, end, hits = Var("first"), Var("end"), Var("hits", "float" if has_functions else "int")
    settles, outcome = step.value, Binary(">", hits, build.ZERO)
    if step.identity == build.TRUE:
        settles, outcome = build.negation(settles), Binary("==", hits, build.ZERO)
    hit = Accumulate(hits, Cast(hits.type, settles), partial(Binary, "+"), build.ZERO)
    counting = replace(loop, start=first, stop=end, body=(*before, hit), shape=Shape.ORDERED)
    block = (
        Declare(end, build.lowest([build.add(first, BLOCK), loop.stop])),
        Declare(hits, build.ZERO),
        *((has_functions and vectorised(counting, Strips(1, has_masked_tail=True))) or [counting]),
        replace(step, value=outcome),
        ending,
        Assign(first, end),
    )
    comment = Comment(f"Along {loop.variable.name} in blocks of {BLOCK}, until one settles the answer.")
    return [comment, Declare(first, loop.start), While(build.less(first, loop.stop), block)]
