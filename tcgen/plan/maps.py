"""Replaces each mapped tensor of a program by the plain one that has its arrays. No later step knows of maps."""

from dataclasses import replace

from tcgen.levels.axes import Remainder
from tcgen.notation import build
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import Access, Assignment, Expr, Index, Symbol, bare_access, with_symbols
from tcgen.notation.sparsity import fill_of
from tcgen.notation.specialize import TypedProgram
from tcgen.notation.symmetry import in_order, mirrored
from tcgen.plan.axes import Axes
from tcgen.plan.patterns import pattern_of
from tcgen.plan.relabelling import packing, unpacking
from tcgen.storage.format import is_mapped, symmetry_of, unmapped, without_symmetry


def without_maps(typed: TypedProgram) -> TypedProgram:
    program = typed.program
    if not any(is_mapped(t.format) for t in (*program.operands, *(a.target.tensor for a in program.assignments))):
        return typed
    unmapping = _Unmapping(typed)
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
    )
    blocks = {number: axis.block for number, axis, _ in axes.derived if isinstance(axis, Remainder)}
    return replace(typed, program=program, constants={**typed.constants, **blocks})


class _Unmapping:
    def __init__(self, typed: TypedProgram) -> None:
        self.axes, self._fusible = Axes(typed.program), typed.fusible
        self.assignments: list[Assignment] = []
        self._copies: dict[Symbol, Symbol] = {}

    def plain(self, tensor: Symbol) -> Symbol:
        return self.axes.plain(tensor) if is_mapped(tensor.format) else tensor

    def add(self, assignment: Assignment) -> None:
        tensor = assignment.target.tensor
        mapped = {access.tensor for access in assignment.value.accesses if is_mapped(access.tensor.format)}
        value = with_symbols(assignment.value, {t.name: self._copy(t) for t in sorted(mapped, key=lambda t: t.name)})
        if not is_mapped(tensor.format):
            self.assignments.append(replace(assignment, value=value))
            return
        if _serves(value, assignment.target, self._fusible):
            entries = value.accesses[0].tensor
        else:
            target = replace(assignment.target, tensor=(entries := _temporary(tensor, "draft")))
            value = _upper_part(target, value) if symmetry_of(tensor.format) else value
            self.assignments.append(replace(assignment, target=target, value=value))
        self.assignments.append(packing(self.plain(tensor), entries, tensor.format, self._names(tensor)))

    def _copy(self, tensor: Symbol) -> Symbol:
        """The whole of a mapped tensor, in a format that is not."""
        if tensor not in self._copies:
            entries = _temporary(tensor, "triangle" if symmetry_of(tensor.format) else "entries")
            self.assignments.append(unpacking(entries, self.plain(tensor), tensor.format, self._names(tensor)))
            self._copies[tensor] = self._both_triangles(tensor, entries) if symmetry_of(tensor.format) else entries
        return self._copies[tensor]

    def _both_triangles(self, tensor: Symbol, triangle: Symbol) -> Symbol:
        i, j = (Index(name, tensor.shape[0]) for name in self._names(tensor))
        upper, lower, whole = (
            bare_access(triangle, (i, j)),
            bare_access(triangle, (j, i)),
            _temporary(tensor, "entries"),
        )
        value = build.call("where", in_order("less_equal", *upper.subscripts), upper, mirrored(lower, tensor.format))
        if whole.sparse_depth:
            value = build.masked(build.call("logical_or", build.stored(upper), build.stored(lower)), value, whole.fill)
        self.assignments.append(Assignment(bare_access(whole, (i, j)), value))
        return whole

    def _names(self, tensor: Symbol) -> list[str]:
        """For indices over its modes."""
        names = [self.axes.name(dimension) for dimension in tensor.shape]
        return [f"{name}{n}" if name in names[:n] else name for n, name in enumerate(names)]


def _temporary(tensor: Symbol, role: str) -> Symbol:
    name = f"{tensor.written_name} {role}#{tensor.name}"
    return replace(tensor, name=name, format=unmapped(without_symmetry(tensor.format)))


def _serves(source: Expr, target: Access, fusible: frozenset[str]) -> bool:
    """Whether a tensor that is only copied can be packed as it is."""
    if not isinstance(source, Access) or source.subscripts != target.subscripts:
        return False
    tensor = target.tensor
    is_alike = bool(source.tensor.sparse_depth) == bool(tensor.sparse_depth) and source.tensor.fill == tensor.fill
    return source.is_whole and is_alike and source.tensor.name not in fusible


def _upper_part(target: Access, value: Expr) -> Expr:
    """A factor leaves the planner free to order a contraction, but only a real number is unchanged by one."""
    is_upper = with_conditions(in_order("less_equal", *target.subscripts))
    if value.type.kind in "iuf" and target.tensor.fill == 0 and fill_of(value) in (0, None):
        return build.call("multiply", build.cast(is_upper, value.type), value)
    value = build.with_fill(value, target.tensor.fill)
    return build.masked(build.call("logical_and", is_upper, pattern_of(value)), value, target.tensor.fill)
