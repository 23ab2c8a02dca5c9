"""Arrays that hold only a window of a tensor. Loops are lowered as if they held it all, and then shifted."""

from collections.abc import Mapping, Sequence

from tcgen.c.nodes import Binary, Block, Expr, Load, Node, Statement, Var


def shifted(block: Sequence[Statement], origins: Mapping[Var, Expr]) -> Block:
    """`block`, for arrays that start with the elements at these positions."""

    def change(node: Node) -> Node:
        if node.variables.isdisjoint(origins):
            return node
        node = node.rebuilt(change)
        if isinstance(node, Load) and isinstance(node.array, Var) and node.array in origins:
            return Load(node.array, Binary("-", node.index, origins[node.array]))
        return node

    return tuple(statement.rebuilt(change) for statement in block)
