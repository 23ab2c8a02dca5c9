"""How a sweep takes the sum over a row: in two halves that meet at the diagonal, or whole.

The halves end on the latest values, so the next step waits least. But where neighbouring rows differ in length, each
half ends in a mispredicted branch, and it is faster to gather the whole row and mask its diagonal.
"""

from collections.abc import Collection
from dataclasses import replace

from tcgen.dtypes import BOOL
from tcgen.notation import build
from tcgen.notation.conditions import is_condition
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Index, Reduce, Subscript, Symbol, replaced, transformed
from tcgen.notation.sparsity import fill_of, fold_presence, has_fill


def with_rows_split(expr: Expr, row: Index, ragged: Collection[Symbol]) -> Expr:
    """Only a term beside a dense one is rewritten, since nothing can tell where such a term is stored."""

    def term(node: Expr) -> Expr:
        if not isinstance(node, Reduce) or node.reducer != "sum" or len(node.indices) > 1 or node.free != {row}:
            return node
        body, sides = node.body, [Coordinate(Subscript.of(index)) for index in (*node.indices, row)]
        rows = [access.tensor for access in body.accesses if access.tensor.sparse_depth and len(access.free) == 2]
        unequal = (build.pruned(build.call("not_equal", *pair, dtype=BOOL), False) for pair in (sides, sides[::-1]))
        skip = next((condition for condition in unequal if _needs(body, condition)), None)
        if any(is_condition(part) and part is not skip for part in body.nodes) or not (skip or rows):
            return node
        body = replaced(body, {skip: build.literal(True, BOOL)}) if skip else body
        if any(tensor in ragged for tensor in rows):
            distance = build.cast(build.call("subtract", *sides), body.type)
            return replace(node, body=build.call("gated", body, distance)) if skip else node
        tests = (build.call(side, *sides, dtype=BOOL) for side in ("less", "greater" if skip else "greater_equal"))
        halves = (build.call("multiply", build.cast(build.pruned(test, False), body.type), body) for test in tests)
        return build.chain("add", (replace(node, body=half) for half in halves))

    def terms(node: Expr) -> Expr:
        is_sum = isinstance(node, Call) and node.operator in ("add", "subtract") and node.type.kind == "f"
        return node.rebuilt(term) if is_sum and fill_of(node) is None else node

    return transformed(expr, terms)


def _needs(term: Expr, condition: Expr) -> bool:
    """Whether `term` is an unstored zero wherever the condition is false."""

    def may_be_stored(node: Expr) -> bool | None:
        return False if node is condition else True if isinstance(node, Access) else None

    return has_fill(term, 0) and not fold_presence(term, may_be_stored, all, any)
