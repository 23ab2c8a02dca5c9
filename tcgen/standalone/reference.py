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
from tcgen.lower.arithmetic import applied, converted, identity_of
from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Affine,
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
    Size,
    Symbol,
    replaced,
)
from tcgen.notation.operators import REDUCERS
from tcgen.notation.sparsity import annihilates, fill_of, sparsity
from tcgen.notation.specialize import TypedProgram
from tcgen.storage.dtypes import BOOL, FLOAT64, DType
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
        if isinstance(value, Recurrence):
            assignments.append(Assignment(_next_values(target), Literal(0, value.type)))
        assignments.append(Assignment(target, value))
    return replace(typed.program, assignments=tuple(assignments))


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
    def store(inner: _Nest) -> None:
        element, place = inner.evaluate(value), inner.element_of(target)
        # Values may meet in a target with affine subscripts. It starts from zero.
        total = element.value if target.is_whole else applied("add", value.type, place.value, element.value)
        inner.block.append(cn.Assign(place.value, total))
        if target.tensor.sparse_depth:
            inner.block.append(cn.If(element.stored, (cn.Assign(place.stored, c.TRUE),)))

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

    def _computed(self, expr: Expr) -> _Element:
        match expr:
            case Literal(value, dtype):
                return _Element(c.number(value, dtype), c.FALSE)
            case Coordinate(form):
                return _Element(self._coordinate(form), c.TRUE)
            case Size(index):
                return _Element(self._size(index.dimension), c.TRUE)
            case Access():
                return self.element_of(expr)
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

    def _coordinate(self, form: Affine) -> cn.Expr:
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
