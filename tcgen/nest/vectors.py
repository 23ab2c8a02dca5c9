"""Whether the iterations of a loop can run in the lanes of vectors."""

from collections.abc import Sequence

from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Index, Reduce
from tcgen.notation.operators import OPERATORS
from tcgen.plan.costs import is_contiguous


def fits_strips(exprs: Sequence[Expr], index: Index) -> bool:
    """For a loop that counts. `exprs` are what it computes and writes."""
    varying = _varying(exprs, index)
    accesses = (node for node in varying if isinstance(node, Access))
    return _is_arithmetic(varying) and all(is_contiguous(access, index) for access in accesses)


def fits_entry_strips(exprs: Sequence[Expr], index: Index) -> bool:
    """For a loop along a fiber, all of whose reads and writes are at the fiber's own positions."""
    varying = _varying(exprs, index)
    accesses = [node for node in varying if isinstance(node, Access)]
    return _is_arithmetic(varying) and all(a.tensor.sparse_depth == len(a.subscripts) for a in accesses)


def fits_gather(term: Expr, index: Index) -> bool:
    """For a reduction along a fiber. Lanes may run in vain, so it must call nothing dear."""
    varying = _varying([term], index)
    calls = (node for node in varying if isinstance(node, Call))
    return _is_arithmetic(varying) and all(OPERATORS[call.operator].cost <= 4 for call in calls)


def _varying(exprs: Sequence[Expr], index: Index) -> list[Expr]:
    """The nodes whose values differ from lane to lane. A mask has none that anything reads."""
    found: dict[Expr, None] = {}
    pending = list(exprs)
    while pending:
        if index in (node := pending.pop()).free and node not in found:
            found[node] = None
            pending += node.children[1:2] if isinstance(node, Call) and node.operator == "masked" else node.children
    return list(found)


def _is_arithmetic(nodes: Sequence[Expr]) -> bool:
    """Whether they compute straight through, in one floating-point type."""
    branches = ("pruned", "fallback", "stored")
    is_plain = not any(
        isinstance(n, Coordinate | Reduce) or (isinstance(n, Call) and n.operator in branches) for n in nodes
    )
    return is_plain and len({node.type for node in nodes}) == 1 and nodes[0].type.kind == "f"
