"""A long sum of terms in single precision, by way of short partial sums, which need no conversion and do not drift."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tcgen.c import build
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Block,
    Break,
    Cast,
    Comment,
    Const,
    Declare,
    For,
    If,
    Node,
    Scope,
    Select,
    Statement,
    Var,
    While,
    declared_in,
    statements_of,
)
from tcgen.c.types import type_of

_ZERO = Const("0.0f")


def in_partial_sums(loop: For) -> list[Statement]:
    """Each partial sum takes `loop.partial_sum` iterations, and is then added to the total in double precision."""

    def around(step: Accumulate, partial: Var, first: Var, end: Var, run: Block) -> list[Statement]:
        body = (Declare(partial, _ZERO), *run, replace(step, value=Cast("double", partial)), Assign(first, end))
        comment = Comment(f"Partial sums of {loop.partial_sum} terms are added up in double precision.")
        return [comment, Declare(first, loop.start), While(build.less(first, loop.stop), body)]

    return _cut(loop, around)


def in_compensated_sums(loop: For) -> list[Statement]:
    """The same in a register tile, which would have half as many lanes if it had any variable in double precision.

    What is rounded off as a partial sum joins the total is where the next one starts, as in Kahan's summation.
    """

    def around(step: Accumulate, partial: Var, first: Var, end: Var, run: Block) -> list[Statement]:
        earlier, both, rest = (Var(f"{partial.name}_{role}", "float") for role in ("earlier", "both", "rest"))
        carrying = (
            Declare(both, Binary("+", earlier, partial)),
            Declare(rest, Binary("-", partial, Binary("-", both, earlier))),
            Assign(partial, Select(build.equal(Binary("-", rest, rest), _ZERO), rest, _ZERO)),  # if it is finite
            Assign(earlier, both),
        )
        ending = If(Binary(">=", end, loop.stop), (Break(),))
        return [
            Comment(f"Partial sums of {loop.partial_sum} terms. Each starts with what was rounded off the last."),
            *(Declare(variable, _ZERO) for variable in (earlier, partial)),
            Declare(first, loop.start),
            While(build.TRUE, (*run, ending, *carrying, Assign(first, end))),
            replace(step, value=Cast("double", Binary("+", earlier, partial))),
        ]

    return _cut(loop, around)


def with_single_totals(block: Block) -> list[Statement]:
    """A total in double precision that no loop adds to, and that is only ever rounded, need not be one."""
    for n, statement in enumerate(block):
        if isinstance(statement, Declare) and statement.value == Const("0.0"):
            total, single = statement.variable, replace(statement.variable, type="float")
            following = _narrowed(block[n + 1 :], total, single)
            if not any(total in other.variables for other in following):
                return with_single_totals((*block[:n], Declare(single, _ZERO), *following))
    return [statement.with_blocks(with_single_totals) for statement in block]


def _narrowed(block: Block, total: Var, single: Var) -> Block:
    steps = _steps(block)

    def change(node: Node) -> Node:
        if isinstance(node, Accumulate) and node.target is total and isinstance(node.value, Cast) and node in steps:
            is_single = type_of(node.value.operand) == "float"
            return replace(node, target=single, value=node.value.operand, identity=_ZERO) if is_single else node
        return single if node == Cast("float", total) else node.rebuilt(change) if total in node.variables else node

    return Scope(block).rebuilt(change).body


def _cut(loop: For, around: Callable[[Accumulate, Var, Var, Var, Block], list[Statement]]) -> list[Statement]:
    """`around` gets the loop's step, a partial sum, its limits, and the statements that add its terms to it."""
    inner = declared_in(loop.body)
    if not (
        steps := [step for step in _steps(loop.body) if step.target not in inner]
    ):  # a pass that only counts has no sum
        return [replace(loop, partial_sum=0)]
    (step,) = steps
    assert isinstance(step.target, Var) and isinstance(step.value, Cast)
    partial, first, end = Var(f"{step.target.name}_partial", "float"), Var("first"), Var("end")
    narrow = replace(step, target=partial, value=step.value.operand, identity=_ZERO)

    def narrowed(block: Block) -> list[Statement]:
        return [narrow if statement is step else statement.with_blocks(narrowed) for statement in block]

    run = (
        Declare(end, build.lowest([build.add(first, loop.partial_sum), loop.stop])),
        replace(loop, start=first, stop=end, body=tuple(narrowed(loop.body)), partial_sum=0),
    )
    return around(step, partial, first, end, run)


def _steps(block: Sequence[Statement]) -> list[Accumulate]:
    """That add a term in single precision to a variable in double, outside any inner loop."""
    inner = {id(s) for loop in statements_of(block) if isinstance(loop, For | While) for s in statements_of(loop.body)}
    own = (s for s in statements_of(block) if isinstance(s, Accumulate) and id(s) not in inner)
    widening = (s for s in own if isinstance(s.value, Cast) and s.value.type == "double")
    return [step for step in widening if isinstance(step.target, Var)]
