"""A dense vector from a matrix that is stored in slices. Each lane of a slice reduces over its slots."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.forms import Form
from tcgen.c.target import INTERLEAVE, LINE_BYTES
from tcgen.dtypes import BOOL, INT32, INT64
from tcgen.lower.arithmetic import accumulation, accumulator_type, applied, converted, identity_of
from tcgen.lower.fibers import advance
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.values import evaluate
from tcgen.notation.nodes import Access, Expr, Reduce, Symbol
from tcgen.notation.sparsity import fill_of
from tcgen.plan.layouts import Part, Slices, Values

AHEAD_BYTES = 4096  # the hardware does not fetch a stream across the end of a page


def write_slices(passes: Passes, slices: Slices) -> None:
    frame, target, scope = passes.frame, passes.stage.target, Scope(passes.team)
    values, rows = frame.arrays(target.tensor).values, frame.count(target.tensor, 0)
    if target.tensor not in frame.plan.program.outputs:
        passes.emit(*passes.memory.allocation(values, rows))
    passes.start_threads()
    shares = passes.even_span(scope, c.subtract(frame.count(slices.cuts, 0), 1))
    first, end = (c.index_at(frame.arrays(slices.cuts).values, share) for share in shares)
    all_lanes = scope.named("lanes", rows if slices.block == 1 else cn.Binary("/", rows, c.integer(slices.block)))
    number, inner = cn.Var("slice"), scope.nested()
    top = inner.declare("top", c.multiply(number, slices.height))

    def lanes(count: cn.Expr, form: Form | None) -> tuple[cn.Statement, ...]:
        lane = _Lane(inner.nested(), slices, number, cn.Var("lane"), top)
        lane.write(target, passes.stage.value)
        return (cn.For(lane.lane, c.ZERO, count, tuple(lane.scope.block), form=form),)

    height, left = c.integer(slices.height), c.subtract(all_lanes, top)
    inner.emit(cn.If(cn.Binary("<=", height, left), lanes(height, slices.form), lanes(left, None)))
    scope.emit(cn.For(number, first, scope.declare("last", end), tuple(inner.block)))
    passes.launch(passes.functions.outlined(f"compute_{passes.name}", scope.block))


class _Total(NamedTuple):
    """Of one reduction, for one row."""

    node: Reduce
    row: Scope
    value: cn.Var
    is_stored: cn.Var

    @staticmethod
    def begun(node: Reduce, row: Scope) -> "_Total":
        dtype, name = accumulator_type(node.reducer, node.type), node.indices[0].name
        value = row.declare(f"{node.reducer}_{name}", identity_of(node.reducer, dtype), c.type_name(dtype))
        return _Total(node, row, value, row.declare(f"met_{name}", c.FALSE, "bool"))

    def add(self, inner: Scope, matrix: Access, column: cn.Expr, entry: cn.Expr, is_entry: cn.Expr) -> None:
        """Padding has a column that exists, so its term may be computed. It is never added."""
        node, scope = self.node, replace(self.row.nested(), block=inner.block)
        dtype = accumulator_type(node.reducer, node.type)
        scope.bound[node.indices[0]], scope.values[matrix] = column, Value(entry, c.TRUE, entry)
        _advance(scope, node.body)
        term = evaluate(scope, node.body)
        added = scope.declare("term", converted(term.stored, node.type, dtype), c.type_name(dtype))
        adding = accumulation(node.reducer, dtype, self.value, added), cn.Assign(self.is_stored, c.TRUE)
        scope.emit(cn.If(c.all_of([is_entry, term.present]), adding))

    def end(self) -> None:
        node = self.node
        result = converted(self.value, accumulator_type(node.reducer, node.type), node.type)
        self.row.values[node] = Value(result, c.TRUE if fill_of(node) is None else self.is_stored, result)


def _advance(scope: Scope, expr: Expr) -> None:
    for access in expr.accesses:
        if not access.tensor.sparse_depth:
            advance(scope, access)


def _compute_invariants(row: Scope, expr: Expr) -> None:
    if not expr.free <= row.bound.keys():
        for child in expr.children:
            _compute_invariants(row, child)
    elif expr.accesses and fill_of(expr) is None:
        value = row.named("value", evaluate(row, expr).total, c.type_name(expr.type))
        row.values[expr] = Value(value, c.TRUE, value)


def _has_bit(bits: cn.Expr, bit: cn.Expr) -> cn.Expr:
    return applied("not_equal", INT64, applied("bitwise_and", INT64, bits, bit), c.ZERO, result=BOOL)


@dataclass(frozen=True)
class _Lane:
    """It has as many rows as a block."""

    scope: Scope
    slices: Slices
    number: cn.Var  # of the slice
    lane: cn.Var
    top: cn.Var  # the place of its first lane among all

    def write(self, target: Access, value: Expr) -> None:
        scope, slices, (index,), place = self.scope, self.slices, target.free, c.add(self.top, self.lane)
        first = c.multiply(scope.declare("own", self._load(slices.rows, place)) if slices.rows else place, slices.block)
        rows = [replace(scope.nested(), block=scope.block) for _ in range(slices.block)]
        for n, row in enumerate(rows):
            row.bound[index] = row.declare(index.name, c.add(first, n))
            _advance(row, value)
            for node in value.reductions:
                _compute_invariants(row, node.body)
        totals = [[_Total.begun(node, row) for node in value.reductions] for row in rows]
        for part in slices.parts:
            first = scope.declare("first", self._load(part.starts, self.number))
            end = scope.declare("end", self._load(part.starts, c.add(self.number, 1)))
            # Few slices have a remainder beside their diagonals, and the others need not read its lengths.
            with scope.branch(c.TRUE if part is slices.parts[0] else c.less(first, end)) as outer:
                replace(self, scope=outer)._add(part, (first, end), totals)
        for row, own in zip(rows, totals):
            for total in own:
                total.end()
            row.emit(cn.Assign(self._load(target.tensor, row.bound[index]), evaluate(row, value).total))

    def _add(self, part: Part, slots: Span, totals: list[list[_Total]]) -> None:
        slot, inner, matrix, block = cn.Var("slot"), self.scope.nested(), self.slices.matrix, self.slices.block
        if part.bits:
            corner = c.add(c.add(self.top, self.lane), inner.declare("offset", self._load(part.columns, slot)))
        else:
            base = self.scope.declare("base", self._load(part.bases, self.number)) if part.bases else c.ZERO
            corner = inner.declare("column", c.add(base, self._streamed(inner, part.columns, slot)))
        conditions = self._conditions(inner, part, slot, slots[0])
        for across, down in product(range(block), repeat=2):
            n = across * block + down
            entry = inner.declare("entry", self._value(inner, part, slot, n), c.type_name(matrix.type))
            for total in totals[down]:
                total.add(inner, matrix, c.add(corner, across), entry, conditions[n])
        self.scope.emit(cn.For(slot, *slots, tuple(inner.block)))

    def _conditions(self, inner: Scope, part: Part, slot: cn.Var, first: cn.Expr) -> list[cn.Expr]:
        """For each place of a block, under which it holds an entry."""
        slices, places = self.slices, range(self.slices.block**2)
        if part.bits:
            bit = _in_register(self.scope, "bit", self._load(slices.lane_bits, self.lane))
            return [_has_bit(inner.declare("bits", self._load(part.bits, slot)), bit)]
        if part.masks:
            mask = _in_register(inner, "mask", self._streamed(inner, part.masks, slot))
            return [_has_bit(mask, c.integer(1 << n)) for n in places]
        assert slices.lengths
        length = _in_register(self.scope, "length", self._load(slices.lengths, c.add(self.top, self.lane)))
        return [c.less(c.subtract(slot, first), length) for _ in places]

    def _value(self, inner: Scope, part: Part, slot: cn.Var, place: int) -> cn.Expr:
        dtype = part.values.dtype
        if part.each is Values.LANE:
            line = c.add(c.multiply(slot, self.slices.block**2), place)
            value: cn.Expr = self._streamed(inner, part.values, line, part.interleaves)
        else:
            value = self._load(part.values, slot if part.each is Values.SLOT else c.ZERO)
        if dtype.kind in "iu" and dtype.itemsize < 4:  # processors convert no narrower integer
            value, dtype = converted(value, dtype, INT32), INT32
        return converted(value, dtype, self.slices.matrix.type)

    def _streamed(self, inner: Scope, tensor: Symbol, line: cn.Expr, interleaves: bool = False) -> cn.Load:
        """The lane's element in a line that has one for each lane."""
        height, size = self.slices.height, tensor.dtype.itemsize
        first = c.multiply(line, height)
        for offset in range(0, height * size, LINE_BYTES):
            request = cn.Prefetch(self._load(tensor, c.add(first, (AHEAD_BYTES + offset) // size)))
            inner.emit(replace(request, helper=INTERLEAVE) if interleaves else request)
        return self._load(tensor, c.add(first, self.lane))

    def _load(self, tensor: Symbol, at: cn.Expr) -> cn.Load:
        return cn.Load(self.scope.frame.arrays(tensor).values, at)


def _in_register(scope: Scope, name: str, value: cn.Expr) -> cn.Var:
    """An integer that is only declared would be taken for a subscript, and read anew wherever it is used."""
    variable = scope.declare(name, c.ZERO)
    scope.emit(cn.Assign(variable, value))
    return variable
