"""A recurrence by the rows of a matrix, as a solve or a sweep is. The pattern then tells which steps wait for which."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tcgen.dtypes import BOOL, INT64
from tcgen.notation import build
from tcgen.notation.conditions import is_condition
from tcgen.notation.dependences import own_reads, reads_only_earlier_steps
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Expr,
    Index,
    Literal,
    Recurrence,
    Reduce,
    Size,
    Subscript,
    Symbol,
    bare_access,
    replaced,
    substituted,
)

ROW, COLUMN = Index("i", 0), Index("j", 0)


class Rows(NamedTuple):
    """The entries of a matrix that the terms of a sum stand on, in terms of `ROW` and `COLUMN`."""

    matrix: Access
    conditions: tuple[Expr, ...]


class _Sum(NamedTuple):
    node: Reduce
    column: Index
    matrix: Access
    conditions: tuple[Expr, ...]


@dataclass(frozen=True)
class ByRows:
    target: Access
    recurrence: Recurrence
    sums: tuple[_Sum, ...]

    @staticmethod
    def of(assignment: Assignment, is_kept: Callable[[Symbol], bool]) -> ByRows | None:
        """If each step reads, besides its own element, only those at which its row of a kept matrix is stored."""
        target, value = assignment.target, assignment.value
        if not isinstance(value, Recurrence) or len(target.subscripts) > 1 or target.tensor.sparse_depth:
            return None
        if not value.start and not reads_only_earlier_steps(target, value.steps, value.body):
            return None
        sums = tuple(_sums(value.body, target.subscripts[0].indices[0], is_kept))
        along = {one.node: bare_access(target.tensor, (one.column,)) for one in sums}
        nothing = build.literal(0, target.type)
        rest = replaced(value.body, {node: replaced(node, {read: nothing}) for node, read in along.items()})
        return ByRows(target, value, sums) if sums and set(own_reads(target, rest)) <= {target} else None

    @property
    def row(self) -> Index:
        return self.target.subscripts[0].indices[0]

    @property
    def rows(self) -> tuple[Rows, ...]:
        return tuple(dict.fromkeys(map(self._rows_of, self.sums)))

    @property
    def diagonals(self) -> list[Access]:
        return [read for read in self.recurrence.body.accesses if read.subscripts == self.target.subscripts * 2]

    def reordered(self, order: Symbol, rows: Mapping[Rows, Symbol], diagonals: Mapping[Access, Symbol]) -> Assignment:
        """Takes the steps in the given order, in which the copies are stored. Their entries meet the conditions."""
        turn, sums = Index("turn", self.row.dimension, -1), dict[Expr, Expr]()
        for one in self.sums:
            copy = bare_access(rows[self._rows_of(one)], (turn, one.column))
            sums[one.node] = replaced(
                one.node, {**dict.fromkeys(one.conditions, Literal(True, BOOL)), one.matrix: copy}
            )
        reads: dict[Expr, Expr] = {read: bare_access(copy, (turn,)) for read, copy in diagonals.items()}
        row = Subscript(computed=((build.cast(bare_access(order, (turn,)), INT64), 1),))
        body = substituted(replaced(replaced(self.recurrence.body, sums), reads), {self.row: row})
        return Assignment(Access(self.target.tensor, (row,)), replace(self.recurrence, body=body))

    def _rows_of(self, one: _Sum) -> Rows:
        names = {self.row: Subscript.of(ROW), one.column: Subscript.of(COLUMN)}
        matrix = Access(one.matrix.tensor, tuple(form.substituted(names) for form in one.matrix.subscripts))
        return Rows(matrix, tuple(substituted(condition.children[0], names) for condition in one.conditions))


def _sums(expr: Expr, row: Index, is_kept: Callable[[Symbol], bool]) -> Iterator[_Sum]:
    """The outermost that have a row of a kept matrix as a factor."""
    if isinstance(expr, Reduce) and expr.reducer == "sum":
        factors = _factors(expr.body)
        for column in (index for index in expr.indices if index.dimension == row.dimension):
            for matrix in (factor for factor in factors if isinstance(factor, Access) and is_kept(factor.tensor)):
                if {form.bare for form in matrix.subscripts} == {row, column}:
                    yield _Sum(expr, column, matrix, tuple(f for f in factors if _is_of_places(f, {row, column})))
                    return
    for child in dict.fromkeys(expr.children):
        yield from _sums(child, row, is_kept)


def _is_of_places(factor: Expr, indices: set[Index]) -> bool:
    is_closed = not any(isinstance(node, Size | Access) for node in factor.nodes)
    return is_condition(factor) and is_closed and factor.free <= indices


def _factors(expr: Expr) -> list[Expr]:
    """Where one of them is an unstored zero, so is `expr`."""
    match expr:
        case Call("multiply" | "negative" | "cast", arguments):
            return [factor for argument in arguments for factor in _factors(argument)]
        case Call("divide", (numerator, _)):
            return _factors(numerator)
    return [expr]
