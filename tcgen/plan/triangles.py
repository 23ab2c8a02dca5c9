"""Splits the sum over a row at the diagonal, so that neither half tests its coordinates."""

from dataclasses import replace

from tcgen.notation import build
from tcgen.notation.conditions import is_condition
from tcgen.notation.nodes import Access, Affine, Call, Coordinate, Expr, Index, Reduce, replaced, transformed
from tcgen.notation.sparsity import fold_presence, has_fill


def with_rows_split(expr: Expr, row: Index) -> Expr:
    """A sum over all `j != row` becomes one over `j < row`, plus one over `j > row`."""

    def split(node: Expr) -> Expr:
        if not isinstance(node, Reduce) or node.reducer != "sum" or len(node.indices) > 1:
            return node
        sides = {Coordinate(Affine.of(index)) for index in (row, *node.indices)}
        for condition in filter(is_condition, node.body.nodes):
            match condition:
                case Call(_, (Call("not_equal", pair) as test, _)) if set(pair) == sides and _needs(
                    node.body, condition
                ):
                    halves = (build.pruned(replace(test, operator=side), False) for side in ("less", "greater"))
                    return build.chain("add", (replaced(node, {condition: half}) for half in halves))
        return node

    return transformed(expr, split)


def _needs(term: Expr, condition: Expr) -> bool:
    """Whether `term` is an unstored zero wherever the condition is false."""

    def may_be_stored(node: Expr) -> bool | None:
        return False if node is condition else True if isinstance(node, Access) else None

    return has_fill(term, 0) and not fold_presence(term, may_be_stored, all, any)
