"""A dense vector from a matrix that is stored in slices. Each row of a slice is a lane, and reduces over its slots."""

from dataclasses import dataclass, replace

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.forms import Form
from tcgen.lower.arithmetic import accumulation, accumulator_type, applied, converted, identity_of
from tcgen.lower.fibers import advance
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.values import evaluate
from tcgen.notation.nodes import Expr, Reduce, Symbol
from tcgen.notation.sparsity import fill_of
from tcgen.plan.layouts import Part, Slices, Values
from tcgen.storage.dtypes import BOOL, INT32, INT64

AHEAD_BYTES = 4096  # the hardware does not fetch a stream across the end of a page


def write_slices(passes: Passes, slices: Slices) -> None:
    frame, target, scope = passes.frame, passes.stage.target, Scope(passes.team)
    values, rows = frame.arrays(target.tensor).values, frame.count(target.tensor, 0)
    if target.tensor not in frame.plan.program.outputs:
        passes.emit(*passes.memory.allocation(values, rows))
    passes.start_threads()
    shares = passes.even_span(scope, c.subtract(frame.count(slices.cuts, 0), 1))
    first, end = (c.index_at(frame.arrays(slices.cuts).values, share) for share in shares)
    number, inner = cn.Var("slice"), scope.nested()
    top = inner.declare("top", c.multiply(number, slices.height))

    def lanes(count: cn.Expr, form: Form | None) -> tuple[cn.Statement, ...]:
        lane = _Lane(inner.nested(), slices, number, cn.Var("lane"), top)
        lane.write(target, passes.stage.value)
        return (cn.For(lane.lane, c.ZERO, count, tuple(lane.scope.block), form=form),)

    height, left = c.integer(slices.height), c.subtract(rows, top)
    inner.emit(cn.If(cn.Binary("<=", height, left), lanes(height, slices.form), lanes(left, None)))
    scope.emit(cn.For(number, first, scope.declare("last", end), tuple(inner.block)))
    passes.launch(passes.functions.outlined(f"compute_{passes.name}", scope.block))


@dataclass(frozen=True)
class _Lane:
    scope: Scope
    slices: Slices
    number: cn.Var  # of the slice
    lane: cn.Var
    top: cn.Var  # the place of its first lane among all

    def write(self, target: Expr, value: Expr) -> None:
        scope, (row,), place = self.scope, target.free, c.add(self.top, self.lane)
        scope.bound[row] = scope.declare(row.name, self._load(self.slices.rows, place) if self.slices.rows else place)
        self._advance(scope, value)
        for reduction in value.reductions:
            self._compute_invariants(reduction.body)
            scope.values[reduction] = self._reduced(reduction)
        scope.emit(cn.Assign(self._load(target.accesses[0].tensor, scope.bound[row]), evaluate(scope, value).total))

    def _load(self, tensor: Symbol, at: cn.Expr) -> cn.Load:
        return cn.Load(self.scope.frame.arrays(tensor).values, at)

    def _advance(self, scope: Scope, expr: Expr) -> None:
        for access in expr.accesses:
            if not access.tensor.sparse_depth:
                advance(scope, access)

    def _compute_invariants(self, expr: Expr) -> None:
        if not expr.free <= self.scope.bound.keys():
            for child in expr.children:
                self._compute_invariants(child)
        elif expr.accesses and fill_of(expr) is None:
            value = self.scope.named("value", evaluate(self.scope, expr).total, c.type_name(expr.type))
            self.scope.values[expr] = Value(value, c.TRUE, value)

    def _reduced(self, node: Reduce) -> Value:
        scope, slices, (column,) = self.scope, self.slices, node.indices
        dtype = accumulator_type(node.reducer, node.type)
        total = scope.declare(f"{node.reducer}_{column.name}", identity_of(node.reducer, dtype), c.type_name(dtype))
        found = scope.declare(f"met_{column.name}", c.FALSE, "bool")
        for part in slices.parts:
            first = scope.declare("first", self._load(part.starts, self.number))
            end = scope.declare("end", self._load(part.starts, c.add(self.number, 1)))
            # Few slices have a remainder beside their diagonals, and the others need not read its lengths.
            with scope.branch(c.less(first, end) if part is not slices.parts[0] else c.TRUE) as outer:
                replace(self, scope=outer)._add(part, (first, end), node, total, found)
        result = converted(total, dtype, node.type)
        return Value(result, c.TRUE if fill_of(node) is None else found, result)

    def _add(self, part: Part, slots: Span, node: Reduce, total: cn.Var, found: cn.Var) -> None:
        """Padding has a column that exists, so its term may be computed. It is never added."""
        slot, inner, matrix = cn.Var("slot"), self.scope.nested(), self.slices.matrix
        column, dtype = node.indices[0], accumulator_type(node.reducer, node.type)
        if part.bits:
            inner.bound[column], is_entry = self._on_diagonal(inner, part, part.bits, slot)
        else:
            place, is_entry = self._gathered(inner, part, slot, slots[0])
            inner.bound[column] = inner.declare(column.name, place)
        entry = inner.declare("entry", self._value(inner, part, slot), c.type_name(matrix.type))
        inner.values[matrix] = Value(entry, c.TRUE, entry)
        self._advance(inner, node.body)
        term = evaluate(inner, node.body)
        added = inner.declare("term", converted(term.stored, node.type, dtype), c.type_name(dtype))
        adding = accumulation(node.reducer, dtype, total, added), cn.Assign(found, c.TRUE)
        inner.emit(cn.If(c.all_of([is_entry, term.present]), adding))
        self.scope.emit(cn.For(slot, *slots, tuple(inner.block)))

    def _on_diagonal(self, inner: Scope, part: Part, bits: Symbol, slot: cn.Var) -> tuple[cn.Expr, cn.Expr]:
        """The lane's column, and the condition under which it has an entry."""
        offset = inner.declare("offset", self._load(part.columns, slot))
        bit = self._for_all_slots("bit", self.slices.lane_bits, self.lane)
        own = applied("bitwise_and", INT64, inner.declare("bits", self._load(bits, slot)), bit)
        return c.add(c.add(self.top, self.lane), offset), applied("not_equal", INT64, own, c.ZERO, result=BOOL)

    def _gathered(self, inner: Scope, part: Part, slot: cn.Var, first: cn.Expr) -> tuple[cn.Expr, cn.Expr]:
        assert self.slices.lengths
        base = self.scope.declare("base", self._load(part.bases, self.number)) if part.bases else c.ZERO
        length = self._for_all_slots("length", self.slices.lengths, c.add(self.top, self.lane))
        return c.add(base, self._streamed(inner, part.columns, slot)), c.less(c.subtract(slot, first), length)

    def _for_all_slots(self, name: str, tensor: Symbol, at: cn.Expr) -> cn.Var:
        """It is assigned, and so stays in a register. A plain integer would be read anew wherever it is used."""
        variable = self.scope.declare(name, c.ZERO)
        self.scope.emit(cn.Assign(variable, self._load(tensor, at)))
        return variable

    def _value(self, inner: Scope, part: Part, slot: cn.Var) -> cn.Expr:
        dtype = part.values.dtype
        if part.each is not Values.LANE:
            value: cn.Expr = self._load(part.values, slot if part.each is Values.SLOT else c.ZERO)
        else:
            value = self._streamed(inner, part.values, slot)
        if dtype.kind in "iu" and dtype.itemsize < 4:  # processors convert no narrower integer
            value, dtype = converted(value, dtype, INT32), INT32
        return converted(value, dtype, self.slices.matrix.type)

    def _streamed(self, inner: Scope, tensor: Symbol, slot: cn.Var) -> cn.Load:
        height, size = self.slices.height, tensor.dtype.itemsize
        first = c.multiply(slot, height)
        for line in range(0, height * size, 64):
            inner.emit(cn.Prefetch(self._load(tensor, c.add(first, (AHEAD_BYTES + line) // size))))
        return self._load(tensor, c.add(first, self.lane))
