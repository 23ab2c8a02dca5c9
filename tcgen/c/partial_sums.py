"""A sum in double precision of terms in single precision, by way of short partial sums, which need no conversion."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Block,
    Cast,
    Comment,
    Const,
    Declare,
    For,
    Statement,
    Var,
    While,
    statements_of,
)

_ZERO = Const("0.0f")


def in_partial_sums(loop: For) -> list[Statement]:
    """Each partial sum takes `loop.partial_sum` iterations."""
    own = (s for s in _own_statements(loop.body) if isinstance(s, Accumulate) and isinstance(s.target, Var))
    steps = [s for s in own if isinstance(s.value, Cast) and s.value.type == "double"]
    if not steps:  # a pass that only counts has no sum
        return [replace(loop, partial_sum=0)]
    (step,) = steps
    assert isinstance(step.target, Var) and isinstance(step.value, Cast)
    partial, first, end = Var(f"{step.target.name}_partial", "float"), Var("first"), Var("end")
    narrow = replace(step, target=partial, value=step.value.operand, identity=_ZERO)

    def narrowed(block: Block) -> list[Statement]:
        return [narrow if statement is step else statement.with_blocks(narrowed) for statement in block]

    run = (
        Declare(end, build.lowest([build.add(first, loop.partial_sum), loop.stop])),
        Declare(partial, _ZERO),
        replace(loop, start=first, stop=end, body=tuple(narrowed(loop.body)), partial_sum=0),
        replace(step, value=Cast("double", partial)),
        Assign(first, end),
    )
    comment = Comment(f"Partial sums of {loop.partial_sum} terms are added up in double precision.")
    return [comment, Declare(first, loop.start), While(build.less(first, loop.stop), run)]


def _own_statements(block: Block) -> list[Statement]:
    """Without those of inner loops."""
    inner = {id(s) for loop in statements_of(block) if isinstance(loop, For | While) for s in statements_of(loop.body)}
    return [statement for statement in statements_of(block) if id(statement) not in inner]
