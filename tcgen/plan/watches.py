"""A check on all of a recurrence's result, kept up as the steps write it, in place of a pass over it in each step.

`gaps` asks for one where an infinite fill value swallows all values but a few, as in `min(j, A(i,j) + d(j))`.
"""

from collections.abc import Callable

from tcgen.dtypes import BOOL
from tcgen.notation import build
from tcgen.notation.dependences import own_reads
from tcgen.notation.nodes import Access, Call, Expr, Literal, Reduce, substituted, transformed, with_symbols


def with_watches(body: Expr, target: Access, start: Access | None, keep: Callable[[Expr], Expr]) -> Expr:
    """The check fails from the first value on that would fail it. That can only send more steps the long way."""

    def watched(node: Expr) -> Expr:
        match node:
            case Call("unlikely", (Call("pruned", (Call("not_equal", (Reduce() as extreme, Literal() as usual)), _)),)):
                reads = own_reads(target, extreme)
                if len(reads) != 1 or not reads[0].is_whole or set(extreme.indices) != reads[0].free or extreme.free:
                    return node
                written = {form.indices[0]: own for form, own in zip(reads[0].subscripts, target.subscripts)}
                values = [substituted(extreme.body, written)]
                values += [keep(with_symbols(extreme, {target.tensor.name: start.tensor}))] if start else []
                latest, *first = (build.call("not_equal", value, usual, dtype=BOOL) for value in values)
                ever = build.call("ever", build.dense(latest))
                return build.call("unlikely", build.pruned(build.chain("logical_or", [*first, ever]), False))
        return node

    return transformed(body, watched)


def watches_in(expr: Expr) -> list[Call]:
    return [node for node in expr.nodes if isinstance(node, Call) and node.operator == "ever"]
