"""Computes once the parts of an expression that read only kept operands, and that are no larger than those.

Each is a subtree as the user wrote it. No factor moves past another, so whatever overflowed still does.
"""

from collections.abc import Iterator
from dataclasses import replace

from tcgen.compiler import exclusively
from tcgen.notation import build
from tcgen.notation.conditions import is_condition
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Expr,
    Index,
    Literal,
    Recurrence,
    Size,
    Symbol,
    bare_access,
    replaced,
    substituted,
)
from tcgen.notation.operators import OPERATORS
from tcgen.notation.printer import show
from tcgen.notation.sparsity import fill_of
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.patterns import pattern_of
from tcgen.prepare.preparation import Preparation
from tcgen.storage.format import Format, is_mapped
from tcgen.storage.stored import Stored


def hoisted(typed: TypedProgram, preparation: Preparation) -> TypedProgram:
    with exclusively():
        parts = _Parts(typed, preparation)
    if not parts.found:
        return typed
    steps = [assignment for assignment, _ in parts.found.values()]
    program = replace(
        typed.program,
        assignments=(*parts.steps, *steps),
        outputs=tuple(step.target.tensor for step in steps),
        requirements=(),
        updated=(),
    )
    once = replace(typed, program=program)

    def compute() -> list[Stored]:
        return [_dense_if_full(result) for result in preparation.computed(once, preparation.planned(once))]

    origins = [(tuple(parts.steps), step, parts.sizes_in(step)) for step in steps]
    results, reads = preparation.all_made(origins, compute), dict[Expr, Expr]()
    for (part, (step, indices)), origin, stored in zip(parts.found.items(), origins, results):
        has_gaps = stored.is_sparse and len(indices) == 1  # every loop would have to look for them
        if not has_gaps and preparation.spare_bytes(more=[stored]) >= 0:
            reads[part] = bare_access(preparation.hold_like(step.target.tensor, stored, origin), indices)
            reads |= {build.stored(twin): build.stored(reads[part]) for twin in _twins(part)}
            preparation.notes.append(f"{show(part)} reads only kept operands, and is computed once.")
    with exclusively():
        assignments = [
            replace(s, value=replaced(s.value, reads)) if s in parts.users else s for s in typed.program.assignments
        ]
    return preparation.rewritten(typed, assignments)


def _dense_if_full(stored: Stored) -> Stored:
    is_full = stored.shape == stored.values.shape
    return Stored.dense(stored.shape, Format("d"), stored.values, 0) if is_full else stored


class _Parts:
    def __init__(self, typed: TypedProgram, preparation: Preparation) -> None:
        self._preparation = preparation
        self._meanings: dict[Symbol, Assignment] = {}  # of temporaries that read only kept operands
        self.found: dict[Expr, tuple[Assignment, tuple[Index, ...]]] = {}
        self.users: list[Assignment] = []
        for step in typed.program.assignments:
            target, value = step.target, step.value
            if isinstance(value, Recurrence):
                continue
            if target.tensor.name in typed.fusible and target.is_whole and self._is_constant(value):
                self._meanings[target.tensor] = step
                continue
            self.users.append(step)
            for part in self._largest(value):
                # To walk a tensor and a part of it side by side would take longer than to compute the part.
                rest = replaced(value, dict.fromkeys([part, *map(build.stored, _twins(part))], Literal(0)))
                is_last = not any(access in rest.accesses for access in _spanning(part))
                if is_last and part not in self.found and (found := self._assignment(part)):
                    self.found[part] = found

    @property
    def steps(self) -> list[Assignment]:
        return list(self._meanings.values())

    def sizes_in(self, step: Assignment) -> tuple[int, ...]:
        nodes = [node for one in (*self.steps, step) for node in one.value.nodes]
        indices = {*(i for node in nodes for i in node.free), *(n.index for n in nodes if isinstance(n, Size))}
        return tuple(self._preparation.sizes[index.dimension] for index in sorted(indices))

    def _is_constant(self, expr: Expr) -> bool:
        """A condition on indices stays where it is, since it limits loops there."""

        def stays(access: Access) -> bool:
            is_kept = access.tensor.name in self._preparation.constants or access.tensor in self._meanings
            return is_kept and all(form.bare for form in access.subscripts) and not is_mapped(access.tensor.format)

        return all(map(stays, expr.accesses)) and not any(map(is_condition, expr.nodes))

    def _largest(self, expr: Expr) -> Iterator[Expr]:
        if self._is_constant(expr) and self._pays(self._written_out(expr)):
            yield expr
        elif not isinstance(expr, Access):
            for child in expr.children:
                yield from self._largest(child)

    def _written_out(self, expr: Expr) -> Expr:
        if not isinstance(expr, Access) or expr.tensor not in self._meanings:
            return expr.rebuilt(self._written_out) if self._meanings else expr
        meaning = self._meanings[expr.tensor]
        return replace(meaning, value=substituted(self._written_out(meaning.value), {})).at(expr.subscripts)

    def _pays(self, expr: Expr) -> bool:
        """Whether one pass over its operands computes it, and reading it then takes no longer than that."""
        accesses, tensors = expr.accesses, self._preparation.tensors
        if not accesses or not all(any(node.free <= access.free for access in accesses) for node in expr.nodes):
            return False
        most = max(len(tensors[access.tensor.name].values) for access in accesses)
        is_dense = fill_of(expr) is None or len(expr.free) < 2
        extents = (node.free for node in expr.nodes if fill_of(node) is None or (node is expr and is_dense))
        if any(self._preparation.volume(index.dimension for index in free) > most for free in extents):
            return False
        if not is_dense and not _model(expr):
            return False
        if isinstance(expr, Access):
            return len(expr.free) < len(expr.subscripts)  # a diagonal
        is_dear = any(isinstance(node, Call) and OPERATORS[node.operator].is_dear for node in expr.nodes)
        read = (access for access in set(values_read(expr)) if access.free >= expr.free)
        return is_dear or bool(expr.reductions) or expr.type.itemsize <= sum(access.type.itemsize for access in read)

    def _assignment(self, part: Expr) -> tuple[Assignment, tuple[Index, ...]] | None:
        whole = self._written_out(part)
        fill = fill_of(whole)
        if fill is not None and not part.free:
            return None  # a scalar has no level to say that it is unstored
        model = _model(whole)
        indices = tuple(form.indices[0] for form in model.subscripts) if model else tuple(sorted(part.free))
        format = Format(str(model.tensor.format)) if model else Format(("d" if fill is None else "s") * len(indices))
        name = self._preparation.new_name(f"{(model or whole.accesses[0]).tensor.written_name} part")
        tensor = Symbol(
            name, tuple(index.dimension for index in indices), part.type, format, 0 if fill is None else fill
        )
        target = bare_access(tensor, tuple(index._replace(depth=-1 - n) for n, index in enumerate(indices)))
        return Assignment(target, substituted(part, dict(zip(indices, target.subscripts)))), indices


def _twins(part: Expr) -> list[Access]:
    """The access that is stored just where a sparse part is, if there is one."""
    return [access for access in _spanning(part) if pattern_of(part) is build.stored(access)]


def _spanning(part: Expr) -> list[Access]:
    """Its sparse accesses that have all its indices."""
    return [access for access in part.accesses if access.tensor.sparse_depth and access.free == part.free]


def _model(expr: Expr) -> Access | None:
    """An access whose format suits it: one with its indices, that is sparse in each level or not at all."""
    is_sparse = fill_of(expr) is not None
    fitting = (access for access in expr.accesses if access.free == expr.free and access.is_whole)
    depth = len(expr.free) if is_sparse else 0
    return next((access for access in fitting if access.tensor.sparse_depth == depth), None)


def values_read(expr: Expr) -> Iterator[Access]:
    if isinstance(expr, Access):
        yield expr
    elif not (isinstance(expr, Call) and expr.operator == "stored"):
        for child in expr.children:
            yield from values_read(child)
