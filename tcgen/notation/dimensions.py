"""Finds which indices and modes of a program must have one size, and gives them one dimension."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from tcgen.notation.nodes import (
    Access,
    Assignment,
    Bound,
    Coordinate,
    Dimension,
    Expr,
    Index,
    Program,
    Recurrence,
    Reduce,
    Scatter,
    Size,
    Subscript,
    Symbol,
    substituted,
    transformed,
)
from tcgen.notation.operators import REDUCERS
from tcgen.notation.sizes import mode_name


class _Dimensions:
    """Numbers the classes of things that have one size: (assignment, index) and (tensor, mode)."""

    def __init__(self) -> None:
        self.parents: dict[Hashable, Hashable] = {}
        self.numbers: dict[Hashable, Dimension] = {}

    def root(self, member: Hashable) -> Hashable:
        while (parent := self.parents.get(member, member)) != member:
            member = parent
        return member

    def join(self, one: Hashable, other: Hashable) -> None:
        self.parents[self.root(other)] = self.root(one)

    def number(self, member: Hashable) -> Dimension:
        return self.numbers.setdefault(self.root(member), len(self.numbers))


def _fixes(subscript: Subscript, tensor: Symbol, value: Expr) -> bool:
    """A bare subscript fixes its index, unless the same tensor is also read through an affine form of it."""
    others = (other for access in value.accesses if access.tensor is tensor for other in access.subscripts)
    shifted = (other for other in others if other.is_affine and not other.bare)
    return bool(subscript.bare) and all(subscript.bare not in other.indices for other in shifted)


def with_dimensions(program: Program) -> Program:
    dimensions = _Dimensions()
    loose: list[tuple[int, Symbol, int, Subscript]] = []
    for n, assignment in enumerate(program.assignments):
        for access in (*assignment.target.accesses, *assignment.value.accesses):
            for mode, subscript in enumerate(access.subscripts):
                is_stepped = access is assignment.target and isinstance(assignment.value, Recurrence)
                if is_stepped or _fixes(subscript, access.tensor, assignment.value):
                    dimensions.join((n, subscript.bare), (access.tensor, mode))
                elif subscript.is_affine:
                    loose.append((n, access.tensor, mode, subscript))

    indices: dict[Index, None] = {}

    def sized_index(n: int, index: Index) -> Index:
        indices[found := Index(index.name, dimensions.number((n, index)))] = None
        return found

    def sized_form(n: int, form: Subscript) -> Subscript:
        return form._replace(terms=tuple((sized_index(n, index), times) for index, times in form.terms))

    def sized_tensor(tensor: Symbol) -> Symbol:
        return replace(tensor, shape=tuple(dimensions.number((tensor, mode)) for mode in range(len(tensor.shape))))

    def sized_access(n: int, access: Access) -> Access:
        subscripts = tuple(sized_form(n, form) for form in access.subscripts)
        if isinstance(access, Scatter):
            access = replace(access, located=tuple(sized_index(n, index) for index in access.located))
        return replace(access, tensor=sized_tensor(access.tensor), subscripts=subscripts)

    def sized(n: int, assignment: Assignment) -> Assignment:
        def change(node: Expr) -> Expr:
            if isinstance(node, Reduce):
                return replace(node, indices=tuple(sized_index(n, index) for index in node.indices))
            if isinstance(node, Coordinate):
                return Coordinate(sized_form(n, node.form))
            if isinstance(node, Size):
                return Size(sized_index(n, node.index))
            return sized_access(n, node) if isinstance(node, Access) else node

        return Assignment(
            sized_access(n, assignment.target.rebuilt(lambda part: transformed(part, change))),
            transformed(assignment.value, change),
        )

    assignments = [sized(n, assignment) for n, assignment in enumerate(program.assignments)]
    renumbered = partial(substituted, mapping={})
    scattered = (assignment.target.tensor for assignment in assignments if isinstance(assignment.target, Scatter))
    modes = [Index(mode_name(t.written_name, mode), size) for t in scattered for mode, size in enumerate(t.shape)]
    reductions = [
        reduction
        for assignment in assignments
        for side in (assignment.target, assignment.value)
        for reduction in side.reductions
    ]
    return replace(
        program,
        operands=tuple(map(sized_tensor, program.operands)),
        assignments=tuple(Assignment(a.target.rebuilt(renumbered), renumbered(a.value)) for a in assignments),
        outputs=tuple(map(sized_tensor, program.outputs)),
        bounds=tuple(dict.fromkeys(Bound(sized_tensor(t), mode, sized_form(n, form)) for n, t, mode, form in loose)),
        nonempty=tuple(dict.fromkeys(i for r in reductions if REDUCERS[r.reducer].needs_elements for i in r.indices)),
        indices=tuple(dict.fromkeys([*indices, *modes])),
    )
