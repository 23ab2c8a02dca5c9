"""Gives each kept matrix the format in which an expression with dense results reads it fastest."""

from dataclasses import replace
from functools import partial

from tcgen.compiler import exclusively
from tcgen.notation.nodes import Access, Assignment, Expr, Recurrence, Symbol, replaced
from tcgen.notation.specialize import TypedProgram
from tcgen.prepare.preparation import Preparation
from tcgen.runtime.convert import converted
from tcgen.storage.format import Format, arranged, is_mapped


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
        tensor, preparation = access.tensor, self._preparation
        kept = [mode for mode, form in enumerate(access.subscripts) if form.bare in step.target.free]
        row = kept[0] if len(kept) == 1 else tensor.levels[0].mode
        stored, format = preparation.tensors[tensor.name], arranged("ds", (row, 1 - row))
        if str(format) == str(tensor.format) or stored.shape[row] > len(stored.values):
            return tensor
        if (tensor, format) not in self._copies:
            origin = preparation.constants[tensor.name], format
            copy = preparation.made(origin, partial(converted, stored, format))
            if preparation.spare_bytes(but_for=[tensor], more=[copy]) < 0:
                return tensor
            name = preparation.new_name(f"{tensor.written_name} copy")
            self._copies[tensor, format] = preparation.hold_like(replace(tensor, name=name), copy, origin)
            preparation.notes.append(
                f"{tensor.written_name} is copied into the format {format}, so that each element of "
                f"{step.target.tensor.written_name} is written once."
            )
        return self._copies[tensor, format]
