"""Replaces each mapped tensor of a program by the plain one that has its arrays. No later step knows of maps.

Where the formats of an assignment line up, its indices are split. Where they do not, its tensors are copied.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tcgen.dtypes import BOOL
from tcgen.levels.axes import Axis, Quotient, Remainder
from tcgen.notation import build
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Expr,
    Index,
    Recurrence,
    Symbol,
    bare_access,
    replaced,
    with_symbols,
)
from tcgen.notation.sparsity import fill_of
from tcgen.notation.specialize import TypedProgram
from tcgen.notation.symmetry import in_order, is_elementwise, mirrored
from tcgen.plan.axes import Axes
from tcgen.plan.gaps import with_gaps_skipped
from tcgen.plan.patterns import pattern_of, with_patterns_kept
from tcgen.plan.products import Contraction
from tcgen.plan.relabelling import packing, unpacking
from tcgen.plan.splitting import Layout, MisalignedError, Splitting, can_split, for_tiles, storage_order
from tcgen.plan.symmetric import Halves, halved, only_triangle, triangle_of
from tcgen.storage.format import Format, is_mapped, symmetry_of, unmapped, with_axes, without_symmetry

SPREAD = 16  # a sparse vector is made dense if it is at most so many times as long as a matrix has rows


def without_maps(typed: TypedProgram, order: Sequence[str]) -> tuple[TypedProgram, Sequence[str]]:
    """Also the order of loops: the user's, with the parts of split indices, or else that in which those are stored."""
    program = typed.program
    if not any(is_mapped(t.format) for t in (*program.operands, *(a.target.tensor for a in program.assignments))):
        return typed, order
    unmapping = _Unmapping(typed, order)
    operands = tuple(map(unmapping.plain, program.operands))
    for assignment in program.assignments:
        unmapping.add(assignment)
    outputs, axes = tuple(map(unmapping.plain, program.outputs)), unmapping.axes
    program = replace(
        program,
        operands=operands,
        assignments=tuple(unmapping.assignments),
        outputs=outputs,
        indices=(*program.indices, *axes.indices),
        derived=axes.derived,
        guards=tuple(unmapping.guards),
    )
    blocks = {number: axis.block for number, axis, _ in axes.derived if isinstance(axis, Remainder)}
    constants = {**typed.constants, **blocks}
    return replace(typed, program=program, fusible=frozenset(unmapping.fusible), constants=constants), unmapping.order


class _Unmapping:
    def __init__(self, typed: TypedProgram, order: Sequence[str]) -> None:
        self.axes, self.fusible, self.order = Axes(typed.program), set(typed.fusible), list(order)
        self.assignments: list[Assignment] = []
        self.guards: list[Expr] = []
        self._typed, self._asked = typed, order
        self._copies: dict[Symbol, Symbol] = {}
        self._views: dict[Symbol, Symbol] = {}  # of dense results, by the parts of their rows
        tensors = (*typed.program.operands, *(assignment.target.tensor for assignment in typed.program.assignments))
        self._read = {access.tensor for assignment in typed.program.assignments for access in assignment.value.accesses}
        self._layouts = {
            triangle_of(tensor): Layout(self.plain(tensor), without_symmetry(tensor.format))
            for tensor in tensors
            if is_mapped(tensor.format) and can_split(tensor.format)
        }

    def plain(self, tensor: Symbol) -> Symbol:
        return self.axes.plain(tensor) if is_mapped(tensor.format) else self._views.get(tensor, tensor)

    def add(self, assignment: Assignment) -> None:
        target, tensor, value = assignment.target, assignment.target.tensor, assignment.value
        has_maps = any(is_mapped(access.tensor.format) for access in value.accesses)
        if has_maps and is_elementwise(target) and not symmetry_of(tensor.format) and not isinstance(value, Recurrence):
            with suppress(MisalignedError):
                return self._add_split(target, value)
        if is_mapped(tensor.format):
            return self._add_packed(target, value)
        mapped = dict.fromkeys(access.tensor for access in value.accesses if is_mapped(access.tensor.format))
        if isinstance(value, Access) and mapped and self._is_plain_copy(target, value):
            self.fusible.discard(tensor.name)
            source = value.tensor
            return self.assignments.append(unpacking(tensor, self.plain(source), source.format, self._names(tensor)))
        value = with_symbols(value, {t.name: self._copy(t) for t in mapped})
        return self.assignments.append(replace(assignment, value=value))

    def _add_packed(self, target: Access, value: Expr) -> None:
        tensor = target.tensor
        if isinstance(value, Access) and not is_mapped(value.tensor.format) and self._is_plain_copy(target, value):
            entries = value.tensor
        else:
            draft = replace(target, tensor=(entries := _temporary(tensor, "draft")))
            self.add(Assignment(draft, _upper_part(draft, value) if symmetry_of(tensor.format) else value))
        self.assignments.append(packing(self.plain(tensor), entries, tensor.format, self._names(tensor)))

    def _is_plain_copy(self, target: Access, source: Access) -> bool:
        """Whether entries only move, so that no step need stand between the two tensors."""
        ours, theirs = target.tensor, source.tensor
        is_alike = bool(ours.sparse_depth) == bool(theirs.sparse_depth) and ours.fill == theirs.fill
        is_held = theirs.name not in self.fusible and not symmetry_of(theirs.format)
        return (
            source.subscripts == target.subscripts
            and is_elementwise(target)
            and source.is_whole
            and is_alike
            and is_held
        )

    def _add_split(self, target: Access, value: Expr) -> None:
        tensor, splitting = target.tensor, Splitting(self.axes, self._layouts.get)
        value = with_gaps_skipped(with_patterns_kept(value) if tensor.sparse_depth else value)
        value, spreading = self._with_dense_vectors(value)
        is_halved = bool(only_triangle(value)) and Contraction.of(value).reducer == "sum" and not tensor.sparse_depth
        value = halved(value)
        if any(is_mapped(t.format) and t not in self._layouts for t in _tensors(target, value)):
            raise MisalignedError
        value, after = splitting.split(target, value), []
        layout = self._layouts.get(tensor)
        if not layout and (format := _by_parts(target, splitting)):
            layout = Layout(self.axes.plain(tensor, format), format)
            if not self._is_view(target, splitting):
                draft = replace(layout.plain, name=f"{tensor.written_name} parts#{tensor.name}", mapped=None)
                layout = layout._replace(plain=draft)
                after.append(unpacking(tensor, draft, format, self._names(tensor)))
        written = splitting.access(target, layout, splitting.free)
        if not written.is_whole:
            raise MisalignedError
        if layout and not after and not is_mapped(tensor.format):
            self._views[tensor] = layout.plain
        self.fusible.discard(tensor.name)
        self.guards += splitting.guards
        self.assignments += [*spreading, (Halves if is_halved else Assignment)(written, value), *after]
        if not (after and tensor.sparse_depth):  # a target of single entries may be best written in its own order
            self._add_order(written, value, splitting)

    def _is_view(self, target: Access, splitting: Splitting) -> bool:
        """Whether it is a dense result, split only by rows. Its arrays are then those of its parts, cut short."""
        tensor = target.tensor
        is_by_rows = not any(splitting.block_of(form.indices[0]) for form in target.by_level[1:])
        is_last = tensor in self._typed.program.outputs and tensor not in self._read
        return is_by_rows and is_last and not tensor.sparse_depth

    def _add_order(self, target: Access, value: Expr, splitting: Splitting) -> None:
        stored = [access for access in value.accesses if access.tensor.sparse_depth]
        # A sparse product is made row by row, even if an operand must be copied: its terms are too many to list.
        is_product = target.tensor.sparse_depth > 1 and bool(value.reductions)
        rows = [index.name for index in target.by_level[0].indices] if is_product else []
        order = storage_order([*stored, target], splitting.origins, [*splitting.tiles, *rows])
        if not self._asked:
            self.order += for_tiles(order, target, value)
        for name in (name for name in reversed(order) if splitting.origins[name] in self._asked):
            self.order.insert(self.order.index(splitting.origins[name]) + 1, name)

    def _with_dense_vectors(self, value: Expr) -> tuple[Expr, list[Assignment]]:
        """Split indices cannot walk a sparse vector. Beside a matrix that has as many rows, it is spread out."""
        sizes = self._typed.profile.sizes
        matrices = [a.tensor for a in value.accesses if is_mapped(a.tensor.format) and a.tensor.levels[0].is_full]
        rows = max((sizes.get(matrix.shape[matrix.levels[0].mode], 1) for matrix in matrices), default=0)
        short = {size for matrix in matrices for size in matrix.shape if sizes.get(size, 1) <= SPREAD * rows}
        spreading: list[Assignment] = []
        reads: dict[Expr, Expr] = {}
        for access in value.accesses:
            vector = access.tensor
            is_sparse_vector = vector.sparse_depth == len(vector.shape) == 1 and not is_mapped(vector.format)
            if is_sparse_vector and access.is_whole and vector.shape[0] in short:
                stem, serial = vector.written_name, self.axes.new_name(vector.name)
                values = Symbol(f"{stem} spread#{serial}", vector.shape, vector.dtype, Format("d"))
                mask = Symbol(f"{stem} mask#{serial}", vector.shape, BOOL, Format("d"))
                spread, is_stored = (Access(part, access.subscripts) for part in (values, mask))
                spreading += [Assignment(spread, access), Assignment(is_stored, build.stored(access))]
                reads[access] = build.masked(build.pruned(is_stored, False), spread, vector.fill)
        return replaced(value, reads), spreading

    def _copy(self, tensor: Symbol) -> Symbol:
        """The whole of a mapped tensor, in a format that is not."""
        if tensor not in self._copies:
            entries = _temporary(tensor, "triangle" if symmetry_of(tensor.format) else "entries")
            self.assignments.append(unpacking(entries, self.plain(tensor), tensor.format, self._names(tensor)))
            self._copies[tensor] = self._both_triangles(tensor, entries) if symmetry_of(tensor.format) else entries
        return self._copies[tensor]

    def _both_triangles(self, tensor: Symbol, triangle: Symbol) -> Symbol:
        i, j = (Index(name, tensor.shape[0]) for name in self._names(tensor))
        upper, lower = bare_access(triangle, (i, j)), bare_access(triangle, (j, i))
        whole = _temporary(tensor, "entries")
        value = build.call("where", in_order("less_equal", *upper.subscripts), upper, mirrored(lower, tensor.format))
        if whole.sparse_depth:
            value = build.masked(build.call("logical_or", build.stored(upper), build.stored(lower)), value, whole.fill)
        self.assignments.append(Assignment(bare_access(whole, (i, j)), value))
        return whole

    def _names(self, tensor: Symbol) -> list[str]:
        """For indices over its modes."""
        names = [self.axes.name(dimension) for dimension in tensor.shape]
        return [f"{name}{n}" if name in names[:n] else name for n, name in enumerate(names)]


def _tensors(target: Access, value: Expr) -> list[Symbol]:
    return [access.tensor for access in (target, *value.accesses)]


def _temporary(tensor: Symbol, role: str) -> Symbol:
    name = f"{tensor.written_name} {role}#{tensor.name}"
    # Dense levels under a triangle's sparse ones would make entries of the places beside it, so the map goes first.
    return replace(tensor, name=name, format=unmapped(tensor.format))


def _by_parts(target: Access, splitting: Splitting) -> Format | None:
    """For a target that is not mapped: a map with a level for each part of its indices, if any is split."""
    letters, axes = "", list[Axis]()
    blocks = [splitting.block_of(form.indices[0]) for form in target.by_level]
    levels = list(zip(target.tensor.levels, blocks))
    if not target.tensor.sparse_depth:
        levels.sort(key=lambda level: not level[1])  # the loops over other indices run inside, in vectors
    for level, block in levels:
        parts = [Quotient(level.mode, block), Remainder(level.mode, block)] if block else [Axis(level.mode)]
        letters, axes = letters + ("d" if level.is_full else "s") * len(parts), [*axes, *parts]
    if target.tensor.sparse_depth and sum(map(bool, blocks)) > 1:
        raise MisalignedError  # single entries of a matrix are better made from single entries
    return with_axes(letters, axes) if any(blocks) else None


def _upper_part(target: Access, value: Expr) -> Expr:
    """A factor leaves the planner free to order a contraction, but only a real number is unchanged by one."""
    is_upper = with_conditions(in_order("less_equal", *target.subscripts))
    if value.type.kind in "iuf" and target.tensor.fill == 0 and fill_of(value) in (0, None):
        return build.call("multiply", build.cast(is_upper, value.type), value)
    value = build.with_fill(value, target.tensor.fill)
    return build.masked(build.call("logical_and", is_upper, pattern_of(value)), value, target.tensor.fill)
