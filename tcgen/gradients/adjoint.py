"""The gradient for one node of an expression, on its way from the result down to the operands."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce

from tcgen.notation.nodes import Call, Expr, Index, Reduce


def apply(operator: str, *arguments: Expr) -> Expr:
    return Call(operator, arguments)


@dataclass(frozen=True)
class Adjoint:
    """`value` where all `gates` are true and zero elsewhere, at every point of the indices in `scope`.

    The value only ever becomes a factor or a numerator, so an unstored zero in it annihilates all that follows. The
    gates are applied last, so a branch that was not taken brings no NaN.
    """

    value: Expr
    scope: tuple[Index, ...]
    gates: tuple[Expr, ...] = ()

    def then(self, operator: str, *arguments: Expr) -> Adjoint:
        return replace(self, value=apply(operator, self.value, *arguments))

    def only_where(self, *conditions: Expr) -> Adjoint:
        return replace(self, gates=tuple(dict.fromkeys(self.gates + conditions)))

    def within(self, indices: tuple[Index, ...]) -> Adjoint:
        return replace(self, scope=self.scope + indices)

    def summed_to(self, kept: Collection[Index]) -> Adjoint:
        """Undoes broadcasting: a node that does not use an index took part once for each of its values."""
        summed = tuple(index for index in self.scope if index not in kept)
        if not summed:
            return self
        inner = [gate for gate in self.gates if not gate.free.isdisjoint(summed)]
        return Adjoint(
            Reduce("sum", summed, _gated(self.value, inner)),
            tuple(index for index in self.scope if index in kept),
            tuple(gate for gate in self.gates if gate not in inner),
        )

    @property
    def expr(self) -> Expr:
        return _gated(self.value, self.gates)


def _gated(value: Expr, gates: Iterable[Expr]) -> Expr:
    return reduce(partial(apply, "gated"), gates, value)
