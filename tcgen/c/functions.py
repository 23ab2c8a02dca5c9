"""Puts tcgen's own functions in place of the C library's, so that a number has the same bits in and out of vectors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from tcgen.c.nodes import Block, Call, Helper, Node, Statement
from tcgen.c.types import suffix_of
from tcgen.c.vectors import Vector

N = TypeVar("N", bound=Node)


def with_own_functions(block: Sequence[Statement]) -> Block:
    return tuple(_own(statement) if fitted_calls(statement) else statement for statement in block)


def fitted_calls(node: Node) -> list[Call]:
    return [part for part in node.walk() if isinstance(part, Call) and part.operation and part.operation.is_fitted]


def _own(node: N) -> N:
    node = node.rebuilt(_own)
    if not (isinstance(node, Call) and (operation := node.operation) and operation.is_fitted):
        return node
    vector = Vector.falling(operation.argument)[-1]
    routine, splat = vector.outlined(operation, *node.arguments), vector.function("splat")
    assert routine.helper and splat.helper
    name = f"tcgen_{suffix_of(operation.argument)}_{operation.name}"
    settings = {"name": name, "type": operation.argument, "result": operation.result, "arity": len(node.arguments)}
    settings |= {"function": routine.function, "splat": splat.function}
    return replace(
        node, function=name, helper=Helper("scalar", tuple(settings.items()), (routine.helper, splat.helper))
    )
