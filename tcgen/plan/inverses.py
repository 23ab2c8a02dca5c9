"""Turns a computed subscript round, so that a loop can go from a coordinate to the indices that lead there.

The inverse of `p(j)` is a pattern over a new index `at` and `j`, stored where `at == p(j)`. Through it a sparse operand
is walked by its entries, and a scatter becomes a gather that writes its target in order.
"""

from dataclasses import dataclass, field, replace

from tcgen.dtypes import BOOL
from tcgen.notation import build
from tcgen.notation.conditions import solved
from tcgen.notation.nodes import (
    FAR_INSIDE,
    Access,
    Coordinate,
    Dimension,
    Expr,
    Index,
    Literal,
    Subscript,
    Symbol,
    reducer_of,
    substituted,
    transformed,
)
from tcgen.notation.operators import REDUCERS
from tcgen.plan.digits import digits_of
from tcgen.plan.ledger import Ledger
from tcgen.plan.orders import OrderSearch
from tcgen.plan.patterns import pattern_of
from tcgen.plan.products import reduction
from tcgen.storage.format import Format


@dataclass
class Inverses:
    ledger: Ledger
    orders: OrderSearch
    _tensors: dict[Access, Symbol] = field(default_factory=dict)

    def turned(self, target: Access, value: Expr) -> tuple[Access, Expr] | None:
        """Another way to write an assignment, if it has a subscript to turn round."""
        walking = self._walking(value)
        return (target, walking) if walking else self._gathering(target, value)

    def _walking(self, value: Expr) -> Expr | None:
        """`value`, with a sum over the stored coordinates for each sparse level that could only be searched."""
        changed = transformed(value, lambda node: self._walked(node) if isinstance(node, Access) else node)
        return None if changed is value else substituted(changed, {})

    def _gathering(self, target: Access, value: Expr) -> tuple[Access, Expr] | None:
        """The same assignment, with a plain index for the first level of the target that no loops reach in order."""
        tensor, reducer = target.tensor, reducer_of(target)
        leading = tensor.levels[: max(tensor.sparse_depth - 1, 1)]
        mode = next((level.mode for level in leading if not digits_of(target.subscripts[level.mode])), None)
        if mode is None or not target.subscripts[mode].computed or not target.subscripts[mode].indices:
            return None
        at = Index(f"at{mode}", tensor.shape[mode], -FAR_INSIDE)
        plain = _with_index(target, mode, at)
        terms = _where(self._inverse(target.subscripts[mode], at), value, reducer)
        return plain, substituted(reduction(reducer, tuple(sorted(target.free - plain.free)), terms), {})

    def _walked(self, access: Access) -> Expr:
        tensor, plain = access.tensor, access
        patterns: dict[Index, Expr] = {}
        for level in tensor.levels:
            form = access.subscripts[level.mode]
            if level.kind.can_walk and any(part.free for part in form.parts):
                at = Index(f"at{level.mode}", tensor.shape[level.mode], FAR_INSIDE)
                plain, patterns[at] = _with_index(plain, level.mode, at), self._inverse(form, at)
        if not patterns:
            return access
        terms = plain if tensor.fill == 0 else build.masked(plain, plain, 0)
        for pattern in patterns.values():
            terms = _where(pattern, terms, "sum")
        only = reduction("sum", tuple(patterns), terms)
        return only if tensor.fill == 0 else build.masked(only, only, tensor.fill)

    def _inverse(self, form: Subscript, at: Index) -> Expr:
        """A condition, if that limits the loop over the one index. Otherwise a sparse tensor."""
        equality = build.call("equal", Coordinate(Subscript.of(at)), form.value, dtype=BOOL)
        condition, indices = build.pruned(equality, False), _as_stored(form)
        if len(indices) == 1 and (solution := solved(condition, indices[0], [at])) and solution.is_exact:
            return condition
        shape: tuple[Dimension, ...] = (at.dimension, *(index.dimension for index in indices))
        own = {index: Subscript.of(index._replace(depth=-1 - n)) for n, index in enumerate(indices)}
        entries = Access(Symbol("", shape), (form.substituted(own), *own.values()))
        if entries not in self._tensors:
            tensor = Symbol(self.ledger.new_name("inverse"), shape, BOOL, Format(self.ledger.sparse_letters(shape)))
            self._tensors[entries] = self._listed(replace(entries, tensor=tensor))
        return build.stored(Access(self._tensors[entries], tuple(map(Subscript.of, (at, *indices)))))

    def _listed(self, entries: Access) -> Symbol:
        """The loops follow the later levels, so that only the first is left to sort by."""

        def is_next(bound: tuple[Index, ...], index: Index) -> bool:
            return entries.subscripts[1 + len(bound)].bare == index

        everywhere = build.dense(Literal(True, BOOL))
        return self.ledger.record(self.orders.schedule(entries, everywhere, lambda pattern: False, is_next))


def _as_stored(form: Subscript) -> tuple[Index, ...]:
    """Its indices, in the order in which its index arrays have them."""
    stored = (i for part in form.parts for array in part.accesses for level in array.by_level for i in level.indices)
    return tuple(dict.fromkeys([*stored, *(i for part in form.parts for i in sorted(part.free)), *form.indices]))


def _with_index(access: Access, mode: int, index: Index) -> Access:
    return replace(access, subscripts=(*access.subscripts[:mode], Subscript.of(index), *access.subscripts[mode + 1 :]))


def _where(pattern: Expr, value: Expr, reducer: str) -> Expr:
    """The terms of a reduction: `value`, where the pattern has an entry. A product shows the planner its factors."""
    identity = REDUCERS[reducer].identity(value.type)
    value = build.with_fill(value, identity)
    if reducer == "sum" and value.type.kind in "iuf":
        return build.call("multiply", build.cast(pattern, value.type), value)
    stored = pattern_of(value)
    both = pattern if stored is Literal(True, BOOL) else build.call("logical_and", pattern, stored)
    return build.masked(both, value, identity)
