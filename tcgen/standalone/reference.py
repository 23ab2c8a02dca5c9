"""An assignment as a plain dense loop nest, which a project's driver compares the kernel with.

It follows the expression as it was written and owes nothing to the planner. Every tensor is a full array in C order;
a sparse one has a second array that says where it is stored.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.prune import pruned
from tcgen.dtypes import BOOL, FLOAT64, INT64, DType
from tcgen.lower.arithmetic import applied, converted, identity_of
from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Coordinate,
    Dimension,
    Expr,
    Index,
    Literal,
    Program,
    Recurrence,
    Reduce,
    Selection,
    Size,
    Subscript,
    Symbol,
    bare_access,
    reducer_of,
    replaced,
    substituted,
)
from tcgen.notation.operators import REDUCERS
from tcgen.notation.scatters import untouched
from tcgen.notation.sparsity import annihilates, fill_of, sparsity
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.ledger import own_indices
from tcgen.storage.format import Format

_WIDER = {"float32": FLOAT64, "complex64": np.dtype("complex128")}


class Source(NamedTuple):
    """What the driver passes for a parameter: a `size`, or the `dense` or `stored` array of a tensor."""

    kind: str
    of: Dimension | str


class Reference(NamedTuple):
    function: cn.Function
    sources: list[Source]
    target: Symbol


class _Element(NamedTuple):
    value: cn.Expr
    stored: cn.Expr


def as_written(typed: TypedProgram) -> Program:
    """A scalar temporary may be an unstored zero, which no array can show, so its value stands where it is read."""
    meanings: dict[Expr, Expr] = {}
    assignments = []
    for assignment in typed.program.assignments:
        target, value = assignment.target, replaced(assignment.value, meanings) if meanings else assignment.value
        if not target.subscripts and target.tensor.name in typed.fusible and fill_of(value) is not None:
            meanings[target] = value
            continue
        if isinstance(target, Selection):
            value, target = _by_rank(target, value), Access(target.tensor, target.subscripts)
        if isinstance(value, Recurrence):
            assignments.append(Assignment(_next_values(target), Literal(0, value.type)))
        assignments.append(Assignment(target, value))
    return replace(typed.program, assignments=tuple(assignments))


def _by_rank(target: Selection, value: Expr) -> Expr:
    """A value is kept if fewer than the count come before it."""
    (index,) = target.subscripts[-1].indices
    other = index._replace(depth=-1)
    rival = substituted(value, {index: Subscript.of(other)})

    def test(operator: str, *arguments: Expr) -> Expr:
        return build.call(operator, *arguments, dtype=BOOL)

    def beats(x: Expr, y: Expr) -> Expr:
        is_more = test("logical_or", test("greater", x, y), test("isnan", x))
        return test("logical_and", is_more, test("logical_not", test("isnan", y)))

    is_earlier = test("less", *(Coordinate(Subscript.of(one)) for one in (other, index)))
    is_before = test("where", is_earlier, test("logical_not", beats(value, rival)), beats(rival, value))
    is_kept = build.pruned(test("less", Reduce("sum", (other,), build.cast(is_before, INT64)), target.count), False)
    return build.masked(test("logical_and", is_kept, build.stored(build.with_fill(value, 0))), value, 0)


def _next_values(target: Access) -> Access:
    """Where a step of a recurrence keeps its values until all its reads are done."""
    tensor = target.tensor
    name = f"{tensor.written_name} next#{tensor.name}"
    return replace(target, tensor=Symbol(name, tensor.shape, tensor.dtype, Format("d" * len(tensor.shape))))


def reference_for(assignment: Assignment, program: Program, name: str) -> Reference:
    target, value = assignment.target, assignment.value
    if isinstance(value, Recurrence):
        nest = _Nest(program, (target.tensor, _next_values(target).tensor))
        _run_steps(nest, target, value)
    else:
        nest = _Nest(program, (target.tensor,))
        _assign(nest, target, value)
    body = tuple(pruned(nest.block))
    used = frozenset().union(*(statement.variables for statement in body))
    sources = sorted((s for s, variable in nest.parameters.items() if variable in used), key=lambda s: s.kind != "size")
    function = cn.Function(name, "void", tuple(nest.parameters[source] for source in sources), body)
    return Reference(function, sources, target.tensor)


def _assign(nest: _Nest, target: Access, value: Expr) -> None:
    tensor, joining = target.tensor, REDUCERS[reducer_of(target)].operator

    def clear(inner: _Nest) -> None:
        inner.block.append(cn.Assign(inner.element_of(whole).value, identity_of(reducer_of(target), tensor.dtype)))

    def store(inner: _Nest) -> None:
        element, place = inner.evaluate(value), inner.element_of(target)
        total = element.value if target.is_whole else applied(joining, value.type, place.value, element.value)
        writes: list[cn.Statement] = [cn.Assign(place.value, total)]
        if tensor.sparse_depth:
            writes.append(cn.If(element.stored, (cn.Assign(place.stored, c.TRUE),)))
        is_inside = inner.is_inside(target)
        inner.block += writes if is_inside == c.TRUE else [cn.If(is_inside, tuple(writes))]

    if not target.is_whole:
        whole = bare_access(tensor, own_indices(target))
        nest.loops(sorted(whole.free), clear)
        value = build.with_fill(value, untouched(target, tensor.dtype))
    for reduction in reversed(value.reductions):
        if not reduction.free:  # it is the same everywhere
            nest.evaluate(reduction)
    nest.loops(sorted(target.free | value.free), store)


def _run_steps(nest: _Nest, target: Access, recurrence: Recurrence) -> None:
    indices = [subscript.indices[0] for subscript in target.subscripts]
    steps = [indices[step.mode] for step in recurrence.steps]
    within = [index for index in indices if index not in steps]

    def compute(inner: _Nest) -> None:
        inner.block.append(
            cn.Assign(inner.element_of(_next_values(target)).value, inner.evaluate(recurrence.body).value)
        )

    def store(inner: _Nest) -> None:
        place, new = inner.element_of(target), inner.element_of(_next_values(target))
        inner.block.append(cn.Assign(place.value, c.select(place.stored, new.value, place.value)))

    def step(inner: _Nest) -> None:
        inner.loops(within, compute)
        inner.loops(within, store)

    if recurrence.start:
        _assign(nest, target, build.cast(recurrence.start, target.type))
    nest.loops(steps, step, [indices[step.mode] for step in recurrence.steps if step.is_descending])


@dataclass
class _Nest:
    """One block of the loop nest."""

    program: Program
    written: tuple[Symbol, ...]
    parameters: dict[Source, cn.Var] = field(default_factory=dict)
    counters: dict[Index, cn.Expr] = field(default_factory=dict)
    known: dict[Expr, _Element] = field(default_factory=dict)
    block: list[cn.Statement] = field(default_factory=list)

    def loops(self, indices: Sequence[Index], body: Callable[[_Nest], None], descending: Sequence[Index] = ()) -> None:
        if not indices:
            body(self)
            return
        index, counter = indices[0], cn.Var(indices[0].name)
        known = {expr: element for expr, element in self.known.items() if index not in expr.free}
        size = self._size(index.dimension)
        coordinate = c.subtract(c.subtract(size, 1), counter) if index in descending else counter
        inner = replace(self, counters=self.counters | {index: coordinate}, known=known, block=[])
        inner.loops(indices[1:], body, descending)
        self.block.append(cn.For(counter, c.ZERO, size, tuple(inner.block)))

    def evaluate(self, expr: Expr) -> _Element:
        if expr not in self.known:
            self.known[expr] = self._computed(expr)
        return self.known[expr]

    def element_of(self, access: Access) -> _Element:
        tensor, name = access.tensor, access.tensor.written_name
        offset: cn.Expr = c.ZERO
        for dimension, subscript in zip(tensor.shape, access.subscripts):
            offset = c.add(c.multiply(offset, self._size(dimension)), self._coordinate(subscript))
        const = "" if tensor in self.written else "const "
        values = self._parameter(Source("dense", tensor.name), name, f"{const}{c.type_name(tensor.dtype)} *")
        stored = self._parameter(Source("stored", tensor.name), f"{name}_stored", f"{const}bool *")
        return _Element(cn.Load(values, offset), cn.Load(stored, offset) if tensor.sparse_depth else c.TRUE)

    def is_inside(self, access: Access) -> cn.Expr:
        """Computed subscripts are tested too, since these loops also run on operands that the kernel must refuse."""
        tests = []
        for dimension, form in zip(access.tensor.shape, access.subscripts):
            if not form.is_affine:
                at = self._coordinate(form)
                tests += [cn.Binary(">=", at, c.ZERO), c.less(at, self._size(dimension))]
        return c.all_of(tests)

    def _computed(self, expr: Expr) -> _Element:
        match expr:
            case Literal(value, dtype):
                return _Element(c.number(value, dtype), c.FALSE)
            case Coordinate(form):
                return _Element(self._coordinate(form), c.TRUE)
            case Size(index):
                return _Element(self._size(index.dimension), c.TRUE)
            case Access():
                element, is_inside = self.element_of(expr), self.is_inside(expr)
                read = c.select(is_inside, element.value, c.number(expr.tensor.fill, expr.type))
                return _Element(read, c.all_of([is_inside, element.stored]) if expr.tensor.sparse_depth else c.TRUE)
            case Reduce():
                return self._located(expr) if expr.locates else self._reduced(expr)
            case Call():
                return self._called(expr)
        raise TypeError(expr)

    def _called(self, call: Call) -> _Element:
        values = [self.evaluate(argument).value for argument in call.arguments]
        stored = c.all_of(self._any_stored(clause) for clause in sparsity(call).clauses)
        if isinstance(stored, cn.Logical):
            stored = self._declared("stored", stored, BOOL)
        source, fill = call.arguments[-1].type, c.number(fill_of(call) or 0, call.type)
        match call.operator:
            case "stored":
                value = stored
            case "dense" | "unlikely":
                value = values[0]
            case "masked":
                value = c.select(stored, values[1], fill)
            case "pruned":
                value = values[0]
                stored = c.all_of([stored, applied("not_equal", source, value, fill, result=BOOL)])
            case "cast":
                value = converted(values[0], source, call.type)
            case operator:
                value = applied(operator, source, *values, result=call.type)
                value = c.select(stored, value, fill) if annihilates(call) else value
        return _Element(self._declared("value", value, call.type), stored)

    def _reduced(self, node: Reduce) -> _Element:
        """A sum in single precision is taken in double, so that the rounding that is seen is the kernel's."""
        dtype = _WIDER.get(node.type.name, node.type) if node.reducer == "sum" else node.type
        total = self._declared(f"{node.reducer}_{node.indices[0].name}", identity_of(node.reducer, dtype), dtype)
        met = self._declared("met", c.FALSE, BOOL)

        def join(inner: _Nest) -> None:
            value, stored = inner.evaluate(node.body)
            inner.block.append(cn.Assign(total, applied(REDUCERS[node.reducer].operator, dtype, total, value)))
            inner.block.append(cn.Assign(met, c.any_of([met, stored])))

        self.loops(node.indices, join)
        value = total if dtype == node.type else converted(total, dtype, node.type)
        return _Element(value, c.TRUE if fill_of(node) is None else met)

    def _located(self, node: Reduce) -> _Element:
        """The first of the best values wins, and NaN is the best of all."""
        dtype, (index,) = node.body.type, node.indices
        best = self._declared("best", identity_of(node.reducer, dtype), dtype)
        found = self._declared(f"{node.reducer}_{index.name}", c.integer(-1), node.type)

        def compare(inner: _Nest) -> None:
            value = inner.evaluate(node.body).value
            is_nan, has_nan = (applied("isnan", dtype, x, result=BOOL) for x in (value, best))
            is_better = applied(REDUCERS[node.reducer].operator, dtype, value, best, result=BOOL)
            wins = c.any_of([c.less(found, c.ZERO), c.all_of([c.negation(has_nan), c.any_of([is_nan, is_better])])])
            inner.block.append(cn.If(wins, (cn.Assign(best, value), cn.Assign(found, inner.counters[index]))))

        self.loops(node.indices, compare)
        return _Element(found, c.TRUE)

    def _any_stored(self, children: Iterable[Expr]) -> cn.Expr:
        return c.any_of([self.evaluate(child).stored for child in children])

    def _coordinate(self, form: Subscript) -> cn.Expr:
        if form.computed:
            return self.evaluate(form.value).value
        total: cn.Expr = c.ZERO
        for index, times in form.terms:
            total = c.add(total, c.multiply(c.integer(times), self.counters[index]))
        return c.add(total, form.offset)

    def _declared(self, name: str, value: cn.Expr, dtype: DType) -> cn.Var:
        variable = cn.Var(name, c.type_name(dtype))
        self.block.append(cn.Declare(variable, value))
        return variable

    def _size(self, dimension: Dimension) -> cn.Var:
        name = next((index.name for index in self.program.indices if index.dimension == dimension), "mode")
        return self._parameter(Source("size", dimension), f"{name}_size", "int64_t")

    def _parameter(self, source: Source, name: str, type: str) -> cn.Var:
        return self.parameters.setdefault(source, cn.Var(name, type))
