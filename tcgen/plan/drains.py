"""Fuses what follows a sparse product into the draining of its workspace, so that the whole product is never held."""

from collections.abc import Iterator
from dataclasses import replace

from tcgen.notation.nodes import Access, Call, Expr, Reduce, Selection, Symbol, replaced
from tcgen.notation.sparsity import fill_of, fold_presence, is_sparse
from tcgen.plan.costs import SEARCH
from tcgen.plan.nodes import Drain, Writer
from tcgen.plan.orders import OrderSearch, Schedule
from tcgen.storage.format import Format

RECOMPUTING = 1.25  # the pass that counts must now add the values up too


def drained(orders: OrderSearch, target: Access, value: Expr) -> Schedule | None:
    """A stage that gathers the one reduction in `value`, and computes the rest of it as each entry is taken out."""
    if not isinstance(value, Call) or (value.operator != "pruned" and not isinstance(target, Selection)):
        return None  # the result is as large as the product
    totals = list(dict.fromkeys(_outermost(value)))
    if len(totals) != 1 or not target.is_whole or target.tensor.sparse_depth < max(len(target.subscripts), 1):
        return None
    total, fill = totals[0], fill_of(totals[0])
    if total.free != target.free or fill is None or _is_stored_without(value, total):
        return None
    gathered = replace(target, tensor=replace(target.tensor, dtype=total.type, fill=fill))
    schedule = orders.schedule(gathered, total, lambda pattern: False)
    if schedule.stage.writer is not Writer.WORKSPACE:
        return None
    taken = Access(Symbol(total.reducer, (), total.type, Format("")), ())
    drain = Drain(taken, replaced(value, {total: taken}))
    cost = schedule.cost * RECOMPUTING + 2 * schedule.entries * SEARCH * sum(map(is_sparse, drain.value.accesses))
    return schedule._replace(cost=cost, stage=replace(schedule.stage, target=target, drain=drain))


def _outermost(expr: Expr) -> Iterator[Reduce]:
    if isinstance(expr, Reduce):
        yield expr
    elif expr.reductions:
        for child in expr.children:
            yield from _outermost(child)


def _is_stored_without(value: Expr, total: Expr) -> bool:
    def leaf(node: Expr) -> bool | None:
        return False if node is total else True if isinstance(node, Access) else None

    return fold_presence(value, leaf, all, any)
