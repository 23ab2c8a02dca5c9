"""Whether the iterations of an innermost loop gain from the lanes of vectors, and in which form.

Any body can be widened. What it must read or write lane by lane pays only beside a fitted function, or in a sum
along a fiber.
"""

from collections.abc import Sequence

from tcgen.c.forms import Gather, Strips
from tcgen.notation.nodes import Access, Call, Expr, Index, Reduce
from tcgen.notation.operators import OPERATORS
from tcgen.plan.costs import is_contiguous

# For functions or a short fiber, one vector is work enough, and the body is written only twice.
_ONE_VECTOR = Strips(1, has_masked_tail=True)


def counting_form(exprs: Sequence[Expr], index: Index, vectors: int) -> Strips | None:
    """For a loop that counts. `exprs` are what it computes and writes."""
    varying = _varying(exprs, index)
    if not _is_arithmetic(varying):
        return None
    if calls_functions(exprs, index):
        return _ONE_VECTOR
    if exprs[-1].type.kind == "b":
        return None  # C compilers pack truth values from several vectors at once
    return Strips(vectors) if all(is_contiguous(node, index) for node in varying if isinstance(node, Access)) else None


def fiber_form(value: Expr, target: Access | None, index: Index, vectors: int | None) -> Strips | Gather | None:
    """For a loop along a fiber, which reduces if it has no target. It has `vectors` if it is known to be long."""
    exprs = [value, *([target] if target else [])]
    varying = _varying(exprs, index)
    if not _is_arithmetic(varying):
        return None
    if calls_functions(exprs, index):
        return _ONE_VECTOR
    is_at_own_positions = all(a.tensor.sparse_depth == len(a.subscripts) for a in varying if isinstance(a, Access))
    if is_at_own_positions and (vectors or target):
        return Strips(vectors) if vectors else _ONE_VECTOR
    may_run_in_vain = not any(OPERATORS[node.operator].is_dear for node in varying if isinstance(node, Call))
    return Gather() if not target and may_run_in_vain else None


def calls_functions(exprs: Sequence[Expr], index: Index) -> bool:
    """Whether each iteration computes a function for which tcgen has polynomials."""
    calls = (node for node in _varying(exprs, index) if isinstance(node, Call))
    return any(call.arguments[-1].type.kind in OPERATORS[call.operator].fitted for call in calls)


def _varying(exprs: Sequence[Expr], index: Index) -> list[Expr]:
    """The nodes whose values differ from lane to lane. Nothing reads those of a mask, or of what is asked if stored."""
    found: dict[Expr, None] = {}
    pending = list(exprs)
    while pending:
        if index in (node := pending.pop()).free and node not in found:
            match node:
                case Call("stored"):
                    continue
                case Call("masked", (_, value, _)):
                    pending.append(value)
                case _:
                    pending += node.children
            found[node] = None
    return list(found)


def _is_arithmetic(nodes: Sequence[Expr]) -> bool:
    """Whether they compute straight through, and not in integers alone, with which C compilers do well."""
    has_loops = any(isinstance(n, Reduce) or (isinstance(n, Call) and n.operator == "fallback") for n in nodes)
    return not has_loops and any(node.type.kind in "fc" for node in nodes)
