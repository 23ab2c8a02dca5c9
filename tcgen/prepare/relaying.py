"""Gives each kept matrix the format in which an expression with dense results reads it fastest."""

from dataclasses import replace
from functools import partial

from tcgen.compiler import exclusively
from tcgen.levels.axes import Quotient, Remainder
from tcgen.notation.nodes import Access, Assignment, Expr, Recurrence, Symbol, replaced
from tcgen.notation.sparsity import has_fill
from tcgen.notation.specialize import TypedProgram
from tcgen.prepare.arranging import whole_block
from tcgen.prepare.preparation import Preparation
from tcgen.runtime.convert import converted
from tcgen.storage.format import Format, arranged, is_mapped, with_axes


def relaid(typed: TypedProgram, preparation: Preparation) -> TypedProgram:
    program = typed.program
    varying = (operand for operand in program.operands if operand.name not in preparation.constants)
    if any(tensor.sparse_depth for tensor in (*varying, *program.outputs)):
        return typed
    assignments = list(map(_Relaying(preparation).changed, program.assignments))
    return preparation.rewritten(typed, assignments)


class _Relaying:
    def __init__(self, preparation: Preparation) -> None:
        self._preparation = preparation
        self._copies: dict[tuple[Symbol, Format], Symbol] = {}

    def changed(self, step: Assignment) -> Assignment:
        sparse = [access for access in step.value.accesses if access.tensor.sparse_depth]
        reads: dict[Expr, Expr] = {}
        for access in sparse:
            # Matrices that meet element by element must stay alike.
            is_alone = not any(other is not access and other.free == access.free for other in sparse)
            if is_alone and self._is_kept_matrix(access) and not isinstance(step.value, Recurrence):
                reads[access] = replace(access, tensor=self._by_rows(access, step))
        with exclusively():
            return replace(step, value=replaced(step.value, reads))

    def _is_kept_matrix(self, access: Access) -> bool:
        tensor = access.tensor
        is_matrix = tensor.sparse_depth == len(tensor.shape) == 2 and access.is_whole and not is_mapped(tensor.format)
        return is_matrix and self._preparation.is_large_constant(tensor)

    def _by_rows(self, access: Access, step: Assignment) -> Symbol:
        """Compressed along the index that is reduced, so that each element of the target is written once."""
        tensor, stored = access.tensor, self._preparation.tensors[access.tensor.name]
        kept = [mode for mode, form in enumerate(access.subscripts) if form.bare in step.target.free]
        row = kept[0] if len(kept) == 1 else tensor.levels[0].mode
        if stored.shape[row] > len(stored.values):
            return tensor
        if _can_share_rows(access, step) and (side := whole_block(stored)):
            axes = [part(mode, side) for part in (Quotient, Remainder) for mode in (row, 1 - row)]
            return self._copy(tensor, with_axes("dsdd", axes), "the rows of a block share what they read")
        reason = f"each element of {step.target.tensor.written_name} is written once"
        return self._copy(tensor, arranged("ds", (row, 1 - row)), reason)

    def _copy(self, tensor: Symbol, format: Format, reason: str) -> Symbol:
        """The tensor itself if it has that format, or if there is no room."""
        preparation = self._preparation
        if str(format) == str(tensor.format):
            return tensor
        if (tensor, format) not in self._copies:
            origin = preparation.constants[tensor.name], format
            copy = preparation.made(origin, partial(converted, preparation.tensors[tensor.name], format))
            if preparation.spare_bytes(but_for=[tensor], more=[copy]) < 0:
                return tensor
            name = preparation.new_name(f"{tensor.written_name} copy")
            self._copies[tensor, format] = preparation.hold_like(replace(tensor, name=name), copy, origin)
            preparation.notes.append(f"{tensor.written_name} is copied into the format {format}, so that {reason}.")
        return self._copies[tensor, format]


def _can_share_rows(matrix: Access, step: Assignment) -> bool:
    """Whether it multiplies several columns at once, in a statement whose loops can all go by blocks."""
    target, value = step.target, step.value
    has_columns = len(target.free & matrix.free) == 1 and bool(target.free - matrix.free)
    is_alone = all(a is matrix or (a.is_whole and not a.tensor.sparse_depth) for a in (target, *value.accesses))
    sums = [node for node in value.reductions if matrix in node.accesses]
    skips_gaps = all(node.reducer == "sum" and has_fill(node.body, 0) for node in sums)
    return has_columns and is_alone and skips_gaps and value.type.kind == "f"
