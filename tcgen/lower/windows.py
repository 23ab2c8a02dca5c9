"""Arrays that hold only a window of a tensor. Loops are lowered as if they held it all, and then shifted."""

from collections.abc import Mapping, Sequence

from tcgen.c import build as c
from tcgen.c.nodes import Block, Expr, Load, Node, Statement, Var


def shifted(block: Sequence[Statement], offsets: Mapping[Var, Expr]) -> Block:
    """`block`, with an offset added to every subscript of each of the arrays."""

    def change(node: Node) -> Node:
        if node.variables.isdisjoint(offsets):
            return node
        node = node.rebuilt(change)
        if isinstance(node, Load) and isinstance(node.array, Var) and node.array in offsets:
            return Load(node.array, c.add(offsets[node.array], node.index))
        return node

    return tuple(statement.rebuilt(change) for statement in block)
