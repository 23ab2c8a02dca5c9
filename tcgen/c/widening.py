"""Turns the statements of one iteration into those of a vector of iterations. A branch becomes a mask."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tcgen.c import build
from tcgen.c.functions import fitted_calls
from tcgen.c.fusing import FusedSum
from tcgen.c.lanes import BYTE, Lanes, address_of, both
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Block,
    Cast,
    Declare,
    Evaluate,
    Expr,
    For,
    If,
    Load,
    Prefetch,
    Statement,
    Unary,
    Var,
    statements_of,
)
from tcgen.c.replicate import Body
from tcgen.c.types import BOOL, INDEX, NUMBERS, bytes_of, kind_of, type_of
from tcgen.c.vectors import UnfitError, Vector

_LEFT, _RIGHT = Var("left"), Var("right")


def body_of(loop: For) -> Body:
    """With the subscripts written out, so that each lane can work out its own."""
    body = Body.of(loop)
    if not body.can_be_replicated:
        raise UnfitError
    assigned = {s.target for s in statements_of(loop.body) if isinstance(s, Assign | Accumulate)}
    for branch in (s for s in statements_of(loop.body) if isinstance(s, If) and body.varies(s)):
        inside = statements_of([branch])
        changed = {s.target for s in inside if isinstance(s, Assign | Accumulate)}
        if not changed.isdisjoint(branch.condition.walk()):  # each statement in it asks the condition anew
            raise UnfitError

    def inlined(block: Block) -> Block:
        for n, statement in enumerate(block):
            match statement:
                case Declare(Var(_, "int64_t") as index, Expr() as value) if (
                    index not in assigned and body.varying & value.variables == {loop.variable}
                ):
                    wide = value if type_of(value) == INDEX else Cast(INDEX, value)
                    return inlined((*block[:n], *(build.substituted(s, {index: wide}) for s in block[n + 1 :])))
        return tuple(statement.with_blocks(inlined) for statement in block)

    return Body.of(replace(loop, body=inlined(loop.body)))


def widest_type(body: Body) -> str:
    """Of all that differs from lane to lane. A total in double precision does not count if its terms are single."""

    def types(expr: Expr) -> Iterator[str]:
        if not body.varying.isdisjoint(expr.variables):
            yield type_of(expr)
            for child in () if isinstance(expr, Load) else expr.children:
                yield from types(child) if isinstance(child, Expr) else ()

    found: list[str] = []
    for statement in statements_of(body.statements):
        if isinstance(statement, Accumulate) and statement.target in body.accumulators:
            term = _single_term(statement)
            found += types(term) if term else [type_of(statement.target), *types(statement.value)]
        elif isinstance(statement, Declare | Assign | Accumulate | If):
            found += (name for child in statement.children if isinstance(child, Expr) for name in types(child))
    if not any(kind_of(name) in "fc" for name in found):
        raise UnfitError  # C compilers do well with loops of integers
    return max((name for name in found if name in NUMBERS), key=lambda name: (bytes_of(name), kind_of(name) in "fc"))


def _single_term(step: Accumulate) -> Expr | None:
    match step.value:
        case Cast(wide, term) if isinstance(step.join, FusedSum) and "double" in wide:
            return term if type_of(term) == wide.replace("double", "float") else None
    return None


def joining(vector: Vector, step: Accumulate) -> Callable[[Expr, Expr], Expr]:
    """What `step` does to numbers, for vectors."""
    if isinstance(step.join, FusedSum):
        return FusedSum(vector.function("fma"))
    left, right = (Var(name, vector.element) for name in ("left", "right"))
    pair = Lanes(Body((), _LEFT, frozenset(), frozenset([left, right])), vector)
    model = pair.whole(step.join(left, right), vector.element)
    return _Join(build.substituted(model, {left: _LEFT, right: _RIGHT}))


@dataclass(frozen=True)
class _Join:
    model: Expr

    def __call__(self, left: Expr, right: Expr) -> Expr:
        return build.substituted(self.model, {_LEFT: left, _RIGHT: right})


class Widening(Lanes):
    def iterations(self, starts: Sequence[Expr], accumulators: Sequence[Mapping[Var, Var]] = ()) -> Block:
        private = [variable for variable in self.body.varying if variable is not self.body.variable]
        iterations = [
            {
                self.body.variable: start,
                **{v: self.vector.of(v.type).variable(f"{v.name}_{n}" if starts[1:] else v.name) for v in private},
                **(accumulators[n] if accumulators else {}),
            }
            for n, start in enumerate(starts)
        ]
        return self.body.replicated(iterations, lambda statement, n: self.statements(statement, n, len(starts)))

    def statements(self, statement: Statement, n: int, copies: int) -> list[Statement]:
        """For the nth of so many vectors."""
        match statement:
            case Declare(variable, Expr() as value):
                return [Declare(variable, self.whole(value, variable.type))]
            case Assign(Var() as target, value) if self.varies(target):
                vector, value = self.vector.of(target.type), self.whole(value, target.type)
                taken = self._taken(vector)
                return [Assign(target, vector.function("select", taken, value, target) if taken else value)]
            case Assign(Var(), value) if not self.varies(value) and (taken := self._active(self.vector, n)):
                return [If(self.vector.mask.function("any", taken), (statement,))]
            case Accumulate(Var() as target) if target.type != BOOL:
                return [self._accumulated(statement, target, n)]
            case Assign(Load(Var()) as element) | Accumulate(Load(Var()) as element):
                is_contiguous = self.steps_by_one(element.index)
                return [self._stored(statement, element)] if is_contiguous else self._scattered(statement, element)
            case If(condition, body, otherwise):
                chosen, other = self._under(condition), self._under(build.negation(condition))
                return [*chosen._branch(body, n, copies), *other._branch(otherwise, n, copies)]
            case Prefetch() if self.reads_on:
                return [] if n % 4 else [statement]  # four of a gather's vectors fill a cache line
            case Prefetch(element):
                is_long = copies > 2 and self.steps_by_one(element.index)
                return [replace(statement, count=self.vector.lanes(copies))] if is_long and n == 0 else []
        raise UnfitError

    def _branch(self, block: Block, n: int, copies: int) -> list[Statement]:
        """A dear one is skipped where no lane takes it."""
        widened = [new for statement in block for new in self.statements(statement, n, copies)]
        taken = self._taken(self.vector) if any(map(fitted_calls, block)) else None
        return [If(self.vector.mask.function("any", taken), tuple(widened))] if taken else widened

    def _taken(self, vector: Vector) -> Expr | None:
        """The lanes that take the branch at hand."""
        return replace(self, guards=())._mask(build.all_of(self.guards), vector.mask) if self.guards else None

    def _active(self, vector: Vector, n: int = 0) -> Expr | None:
        """The lanes that may have an effect outside the loop."""
        return both(self._counted(vector, n), self._taken(vector))

    def _accumulated(self, step: Accumulate, total: Var, n: int) -> Accumulate:
        single = _single_term(step) if bytes_of(total.type) > bytes_of(self.vector.element) else None
        terms = self.vector.of(type_of(single) if single else total.type)
        totals = self.vector.holding(total.type) if single else terms
        if active := self._active(terms, n):
            value = self.whole(single or step.value, terms.element)
            value = terms.function("select", active, value, terms.function("splat", step.identity))
        else:
            value = self.whole(single, terms.element) if single else self._term(step, terms)
        value = terms.function("halves_added", value) if single else value
        return _accumulating(totals, step, total, value)

    def _term(self, step: Accumulate, vector: Vector) -> Expr:
        """A product that is to be fused stays one."""
        if isinstance(step.join, FusedSum) and isinstance(step.value, Binary) and step.value.operator == "*":
            return Binary("*", *self._factors(step.value.left, step.value.right, vector))
        return self.whole(step.value, vector.element)

    def _stored(self, store: Assign | Accumulate, element: Load) -> Statement:
        type_name = type_of(element)
        vector = self.vector.of(BYTE if type_name == BOOL else type_name)
        active = self._active(vector)
        if isinstance(store, Accumulate) and not active and type_name != BOOL:
            return _accumulating(vector, store, self._in_memory(element, vector), self._term(store, vector))
        value = self.whole((store.assignment if isinstance(store, Accumulate) else store).value, type_name)
        value = vector.converted(Unary("-", value), self.vector.mask) if type_name == BOOL else value
        if active:
            return Evaluate(vector.function("store_where", active, address_of(element), value))
        return Assign(self._in_memory(element, vector), value)

    def _scattered(self, store: Assign | Accumulate, element: Load) -> list[Statement]:
        """In the order of the lanes, some of which may meet."""
        if not self.gathers:
            raise UnfitError
        type_name, lane = type_of(element), Var("lane")
        values = self.vector.of(type_name).variable("values")
        one = replace(store, target=self._in_lane(element, lane), value=self._lane_of(values, type_name, lane))
        step = If(self._in_lane(build.all_of(self.guards), lane), (one,)) if self.guards else one
        each = For(lane, build.ZERO, self.left or self.vector.lanes(), (step,))
        return [Declare(values, self.whole(store.value, type_name)), each]


def _accumulating(vector: Vector, step: Accumulate, target: Expr, value: Expr) -> Accumulate:
    return Accumulate(target, value, joining(vector, step), vector.function("splat", step.identity))
