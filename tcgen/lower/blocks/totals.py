"""Where a strip takes several visits, what they compute is kept in totals for the whole block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.dtypes import DType
from tcgen.lower.arithmetic import accumulation, accumulator_type, converted
from tcgen.lower.blocks.cuts import Cuts
from tcgen.lower.blocks.groups import length_of
from tcgen.lower.scope import Scope, Span
from tcgen.notation.nodes import Reduce


def total_type(reduction: Reduce) -> DType:
    return accumulator_type(reduction.reducer, reduction.type)


@dataclass(frozen=True)
class Totals:
    """Each method is for the strip that has `rows`."""

    reduction: Reduce
    cuts: Cuts
    strip: cn.Var
    values: cn.Var
    first: cn.Var  # of the task's block

    def add(self, scope: Scope, rows: Span, columns: Span, is_first: cn.Expr) -> None:
        def visit(adds: bool, inner: Scope) -> None:
            def one(element: cn.Load, total: cn.Load) -> cn.Statement:
                value = converted(element, self.reduction.type, total_type(self.reduction))
                return self._joining(total, value) if adds else cn.Assign(total, value)

            self._each(inner, rows, columns, one)

        scope.either(is_first, partial(visit, False), partial(visit, True))

    def join(self, scope: Scope, rows: Span) -> None:
        """Adds those of the other tasks that shared the depth."""

        def one(_: cn.Load, total: cn.Load) -> cn.Statement:
            return self._joining(total, cn.Load(self.values, c.add(other, total.index)))

        split, inner = cn.Var("split"), scope.nested()
        other = inner.declare("other", c.multiply(split, self.cuts.block_length))
        self._each(inner, rows, self.cuts.columns, one)
        scope.emit(cn.For(split, c.ONE, self.cuts.splits, tuple(inner.block)))

    def fetch(self, scope: Scope, rows: Span) -> None:
        def one(element: cn.Load, total: cn.Load) -> cn.Statement:
            return cn.Assign(element, converted(total, total_type(self.reduction), self.reduction.type))

        self._each(scope, rows, self.cuts.columns, one)

    def _joining(self, total: cn.Expr, value: cn.Expr) -> cn.Statement:
        return accumulation(self.reduction.reducer, total_type(self.reduction), total, value)

    def _each(self, scope: Scope, rows: Span, columns: Span, body: Callable[[cn.Load, cn.Load], cn.Statement]) -> None:
        """The body gets each element of the strip, and its total."""
        cuts, row, at, inner = self.cuts, cn.Var("row"), cn.Var("at"), scope.nested()
        above = scope.declare("above", c.add(self.first, c.multiply(c.subtract(rows[0], cuts.rows[0]), cuts.stride)))
        offset = inner.declare("offset", c.subtract(c.multiply(row, cuts.stride), cuts.columns[0]))
        statement = body(cn.Load(self.strip, at), cn.Load(self.values, c.add(above, at)))
        inner.emit(cn.For(at, c.add(offset, columns[0]), c.add(offset, columns[1]), (statement,)))
        scope.emit(cn.For(row, c.ZERO, length_of(rows), tuple(inner.block)))
