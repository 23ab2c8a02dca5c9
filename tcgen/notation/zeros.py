"""Tells the zeros that make a product vanish from those that only happen to lie in gaps.

An unstored zero wins over inf, NaN and a zero denominator. But where a reduction runs over an operand with another
fill value, its zero is a computed one, and 0 / 0 must be NaN whether or not it met any entry. So is a zero that a dense
condition chose.
"""

import math
from dataclasses import dataclass, field

from tcgen.notation import build
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import Access, Call, Expr, Literal, Reduce, transformed
from tcgen.notation.sparsity import has_fill, is_sparse, sparsity


@dataclass
class Zeros:
    """Follows the assignments of a program in turn."""

    _foreign: set[str] = field(default_factory=set)  # temporaries whose gaps come from another fill value
    _computed: set[str] = field(default_factory=set)  # and those in which a reduction has met such gaps

    def settled(self, name: str, value: Expr) -> Expr:
        """`value`, to be assigned to `name`, with each computed zero stored before it is multiplied or divided."""
        value = transformed(value, self._stored_where_it_matters)
        if self._is_foreign(value):
            self._foreign.add(name)
        if self._is_computed(value):
            self._computed.add(name)
        return value

    def _stored_where_it_matters(self, node: Expr) -> Expr:
        if not isinstance(node, Call) or node.operator not in ("multiply", "divide") or node.type.kind not in "fc":
            return node
        if any(isinstance(side, Literal) and 0 < abs(side.value) < math.inf for side in node.arguments):
            return node
        return node.rebuilt(lambda side: build.dense(side) if has_fill(side, 0) and self._is_computed(side) else side)

    def _is_foreign(self, expr: Expr) -> bool:
        match expr:
            case Access(tensor) if tensor.sparse_depth:
                return tensor.fill != 0 or tensor.name in self._foreign
            case Call("stored"):
                return False
        return any(map(self._is_foreign, _deciding(expr)))

    def _is_computed(self, expr: Expr) -> bool:
        match expr:
            case Access(tensor):
                return tensor.name in self._computed
            case Reduce(_, _, body):
                return self._is_foreign(body)
            case Call("where", (condition, _, _)) if not is_sparse(with_conditions(condition)):
                return True
        return any(map(self._is_computed, _deciding(expr)))


def _deciding(expr: Expr) -> set[Expr]:
    """The children whose gaps make those of `expr`."""
    return {child for clause in sparsity(expr).clauses for child in clause if is_sparse(child)}
