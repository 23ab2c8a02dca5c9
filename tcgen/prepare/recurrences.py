"""What a solve or a sweep gains from a matrix that stays: only its entries, in an order in which rows seldom wait.

A row waits for the division of the row before it, and a row of another length than the last costs a mispredicted
branch. So within a window the rows go level by level, where none in a level touches another, and by their lengths.
Each element is computed from the same values in any such order.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tcgen.compiler import exclusively
from tcgen.data.tensor import Tensor, asarray
from tcgen.dtypes import Array
from tcgen.notation.nodes import Assignment, Symbol
from tcgen.notation.printer import show
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.recurrences import WINDOW
from tcgen.prepare.evaluating import evaluated
from tcgen.prepare.preparation import Preparation
from tcgen.prepare.rows import ByRows, Rows
from tcgen.storage.stored import Stored

LENGTHS = 32  # of rows that are told apart


def with_rows_ordered(typed: TypedProgram, preparation: Preparation) -> TypedProgram:
    assignments = tuple(map(_Ordering(preparation).applied, typed.program.assignments))
    return typed if assignments == typed.program.assignments else preparation.rewritten(typed, assignments)


@dataclass
class _Ordering:
    preparation: Preparation

    def applied(self, assignment: Assignment) -> Assignment:
        """Sweeps in both directions share one order, which one of them takes backwards."""
        with exclusively():
            found = ByRows.of(assignment, self._is_kept)
        if not found:
            return assignment
        parts, result = found.rows, assignment.target.tensor
        origins = [("ordered rows", parts, n) for n in range(len(parts) + 1)]
        order, *copies = self.preparation.all_made(origins, lambda: self._ordered(parts))
        if self.preparation.spare_bytes(more=[order, *copies]) < 0:
            return assignment
        steps = self._held(f"{result.written_name} order", result.shape, order, origins[0])
        rows = {
            part: self._held(f"{part.matrix.tensor.written_name} rows", result.shape * 2, copy, origin)
            for part, copy, origin in zip(parts, copies, origins[1:])
        }
        entries = " and ".join(" * ".join(show(e, 6) for e in (*part.conditions, part.matrix)) for part in parts)
        self._note(f"{entries} is stored apart, so that rows that do not wait for each other run side by side.")
        diagonals = {read: copy for read in found.diagonals if (copy := self._diagonal(read.tensor, steps))}
        with exclusively():
            return found.reordered(steps, rows, diagonals)

    def _is_kept(self, tensor: Symbol) -> bool:
        is_matrix = len(tensor.shape) == 2 and tensor.sparse_depth and tensor.fill == 0
        return bool(is_matrix) and tensor.name in self.preparation.constants

    def _ordered(self, parts: Sequence[Rows]) -> list[Stored]:
        """The order, and then the rows of each part in it."""
        selected = [self._selected(part) for part in parts]
        order = asarray(_order_of(selected))
        copies = [evaluated("result(r,j) = T(order(r), j)", "csr", T=one, order=order) for one in selected]
        return [tensor._stored for tensor in (order, *copies)]

    def _selected(self, rows: Rows) -> Tensor:
        """Its explicit zeros stay."""
        read = show(replace(rows.matrix, tensor=replace(rows.matrix.tensor, name="A")))
        for condition in rows.conditions:
            read = f"where({show(condition)}, {read}, 0)"
        text = f"result(i,j) = {rows.matrix.type}({read})"
        selected: Tensor = evaluated(text, "csr", A=self._tensor(rows.matrix.tensor))
        return selected

    def _diagonal(self, matrix: Symbol, order: Symbol) -> Symbol | None:
        """A dense vector, which can stand only for a diagonal without gaps."""

        def taken_out() -> Stored | None:
            # Searching the rows as they lie, and ordering afterwards, takes a quarter of the time.
            diagonal: Stored = evaluated("result(i) = A(i,i)", "s", A=self._tensor(matrix))._stored
            if diagonal.values.shape != diagonal.shape:
                return None
            ordered = evaluated("result(r) = d(order(r))", "d", d=diagonal.values, order=self._tensor(order))
            return asarray(ordered)._stored

        origin = ("ordered diagonal", matrix, self.preparation.constants[order.name])
        diagonal = self.preparation.made(origin, taken_out) if self._is_kept(matrix) else None
        if diagonal is None or self.preparation.spare_bytes(more=[diagonal]) < 0:
            return None
        self._note(f"The diagonal of {matrix.written_name} is taken out.")
        return self._held(f"{matrix.written_name} diagonal", order.shape, diagonal, origin)

    def _tensor(self, symbol: Symbol) -> Tensor:
        return Tensor._of(self.preparation.tensors[symbol.name])

    def _held(self, stem: str, shape: tuple[int, ...], stored: Stored, origin: Hashable) -> Symbol:
        preparation = self.preparation
        known = next((one for one in preparation.held if preparation.tensors[one.name] is stored), None)
        return known or preparation.hold_like(Symbol(preparation.new_name(stem), shape), stored, origin)

    def _note(self, note: str) -> None:
        if note not in self.preparation.notes:
            self.preparation.notes.append(note)


def _order_of(parts: Sequence[Tensor]) -> Array:
    """The rows by window, level and length."""
    touch = " | ".join(f"stored(T{n}(i,j)) | stored(T{n}(j,i))" for n in range(len(parts)))
    pairs = evaluated(f"result(i,j) = {touch}", "csr", **{f"T{n}": part for n, part in enumerate(parts)})
    waits = f"(j < i) * (j >= i - i % {WINDOW}) * stored(T(i,j))"
    level = evaluated(f"for i: result(i) = 1 + max(j, {waits} * result(j))", "d", T=pairs)
    rows, lengths = np.arange(len(level)), sum(np.diff(part.positions(1)) for part in parts)
    starts, places = rows - rows % WINDOW, rows % WINDOW
    keys = ((starts + level) * LENGTHS + np.minimum(lengths, LENGTHS - 1)) * WINDOW + places
    order: Array = starts + np.sort(keys) % WINDOW  # far quicker than argsort
    return order.astype(np.int32) if len(order) < 2**31 else order
