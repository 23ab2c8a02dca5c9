"""Turns the statements of one iteration into those of a vector of iterations.

All vectors of a loop have as many lanes as that of its widest type. What has no form in vectors goes lane by lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tcgen.c import build
from tcgen.c.fusing import FusedSum
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Block,
    Call,
    Cast,
    Declare,
    Evaluate,
    Expr,
    For,
    Helper,
    Load,
    Logical,
    MultiplyAdd,
    Operation,
    Prefetch,
    Select,
    Statement,
    Unary,
    Var,
    statements_of,
)
from tcgen.c.replicate import Body
from tcgen.c.types import BOOL, COMPARISONS, INDEX, NUMBERS, bytes_of, common_type, kind_of, part_of, type_of
from tcgen.c.vectors import LANE, UnfitError, Vector

_LEFT, _RIGHT = Var("left"), Var("right")
_BYTE = "uint8_t"  # what a truth value is in memory


def body_of(loop: For) -> Body:
    """With the subscripts written out, so that each lane can work out its own."""
    body = Body.of(loop)
    if not body.can_be_replicated or body.has_own_branches:
        raise UnfitError
    assigned = {s.target for s in statements_of(loop.body) if isinstance(s, Assign | Accumulate)}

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
        elif isinstance(statement, Declare | Assign | Accumulate):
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
        return FusedSum(vector.function("fma")) if _is_product(step.value) else _Join(Binary("+", _LEFT, _RIGHT))
    left, right = (Var(name, vector.element) for name in ("left", "right"))
    pair = Widening(Body((), _LEFT, frozenset(), frozenset([left, right])), vector)
    model = pair.whole(step.join(left, right), vector.element)
    return _Join(build.substituted(model, {left: _LEFT, right: _RIGHT}))


def _is_product(term: Expr) -> bool:
    return isinstance(term, Binary) and term.operator == "*"


@dataclass(frozen=True)
class _Join:
    model: Expr

    def __call__(self, left: Expr, right: Expr) -> Expr:
        return build.substituted(self.model, {_LEFT: left, _RIGHT: right})


@dataclass(frozen=True)
class Widening:
    body: Body
    vector: Vector  # of the widest type
    gathers: bool = False  # whether elements that are not neighbours are worth reading and writing lane by lane
    inlines: bool = False  # whether the fitted functions are worth a copy here
    left: Var | None = None  # how many of the iterations count, if not all
    reads_on: bool = False  # whether the others may read what they would
    guards: tuple[Expr, ...] = ()  # the conditions under which the expression at hand is evaluated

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
                return [Assign(target, self.whole(value, target.type))]
            case Accumulate(Var() as target) if target.type != BOOL:
                return [self._accumulated(statement, target, n)]
            case Assign(Load(Var()) as element) | Accumulate(Load(Var()) as element):
                return self._stored(statement, element)
            case Prefetch() if self.reads_on:
                return [] if n % 4 else [statement]  # four of a gather's vectors fill a cache line
            case Prefetch(element):
                is_long = copies > 2 and self.steps_by_one(element.index)
                return [replace(statement, count=self.vector.lanes(copies))] if is_long and n == 0 else []
        raise UnfitError

    def _accumulated(self, step: Accumulate, total: Var, n: int) -> Accumulate:
        single = _single_term(step) if bytes_of(total.type) > bytes_of(self.vector.element) else None
        terms = self.vector.of(type_of(single) if single else total.type)
        totals = self.vector.holding(total.type) if single else terms
        join, identity = joining(totals, step), totals.function("splat", step.identity)
        if isinstance(step.value, Binary) and isinstance(join, FusedSum) and not self._is_partial(total):
            return Accumulate(
                total, Binary("*", *self._factors(step.value.left, step.value.right, terms)), join, identity
            )
        value = self.whole(single or step.value, terms.element)
        if self._is_partial(total):
            value = terms.function("select", self._counted(terms, n), value, terms.function("splat", step.identity))
        value = terms.function("halves_added", value) if single else value
        return Accumulate(total, value, joining(totals, replace(step, value=value)), identity)

    def _is_partial(self, total: Var) -> bool:
        return self.left is not None and total in self.body.accumulators

    def _counted(self, vector: Vector, n: int = 0) -> Expr:
        assert self.left
        return vector.mask.function("below", build.integer(n * self.vector.lane_count), self.left)

    def _stored(self, store: Assign | Accumulate, element: Load) -> list[Statement]:
        type_name = type_of(element)
        if not self.steps_by_one(element.index):
            return self._scattered(store, element)
        if isinstance(store, Accumulate) and not self.left and type_name != BOOL:
            vector = self.vector.of(type_name)
            join, identity = joining(vector, store), vector.function("splat", store.identity)
            term = store.value
            if isinstance(term, Binary) and isinstance(join, FusedSum):
                value: Expr = Binary("*", *self._factors(term.left, term.right, vector))
            else:
                value = self.whole(term, type_name)
            return [Accumulate(self._in_memory(element, vector), value, join, identity)]
        value = self.whole((store.assignment if isinstance(store, Accumulate) else store).value, type_name)
        vector = self.vector.of(_BYTE if type_name == BOOL else type_name)
        value = vector.converted(Unary("-", value)) if type_name == BOOL else value
        if self.left:
            return [Evaluate(vector.function("store_where", self._counted(vector), _address(element), value))]
        return [Assign(self._in_memory(element, vector), value)]

    def _scattered(self, store: Assign | Accumulate, element: Load) -> list[Statement]:
        if not self.gathers:
            raise UnfitError
        type_name, lane = type_of(element), Var("lane")
        values = self.vector.of(type_name).variable("values")
        one = replace(store, target=self._in_lane(element, lane), value=self._lane_of(values, type_name, lane))
        each = For(lane, build.ZERO, self.left or self.vector.lanes(), (one,))
        return [Declare(values, self.whole(store.value, type_name)), each]

    def varies(self, expr: Expr) -> bool:
        return not self.body.varying.isdisjoint(expr.variables)

    def steps_by_one(self, index: Expr) -> bool:
        match index:
            case Binary("+", left, right) if self.varies(left) != self.varies(right):
                return self.steps_by_one(left if self.varies(left) else right)
            case Binary("-", left, right) if not self.varies(right):
                return self.steps_by_one(left)
        return index is self.body.variable

    def whole(self, expr: Expr, type_name: str) -> Expr:
        """A vector of this type, even where all its lanes are alike."""
        if type_name == BOOL:
            return self._mask(expr, self.vector.mask)
        vector, found = self.vector.of(type_name), type_of(expr)
        if not self.varies(expr):
            return vector.function("splat", self._invariant(expr))
        if found != type_name and kind_of(found) != "?":
            return self._cast(expr, found, vector)
        return self._widened(expr, vector) or self._by_lanes(expr, vector)

    def _operand(self, expr: Expr, vector: Vector) -> Expr:
        """C's operators take a real number for a vector of it."""
        is_number = not self.varies(expr) and kind_of(vector.element) == "f" and type_of(expr) == vector.element
        return self._invariant(expr) if is_number else self.whole(expr, vector.element)

    def _factors(self, left: Expr, right: Expr, vector: Vector) -> list[Expr]:
        """A complex product takes its first factor apart, which all vectors can share if it is the same for them."""
        is_swapped = kind_of(vector.element) == "c" and not self.varies(right)
        return [self._operand(factor, vector) for factor in ((right, left) if is_swapped else (left, right))]

    def _widened(self, expr: Expr, vector: Vector) -> Expr | None:
        kind = kind_of(vector.element)
        match expr:
            case _ if vector.element == INDEX and self.steps_by_one(expr):
                return vector.function("counting", expr)
            case Var():
                return expr
            case Load(Var(), index) if self.steps_by_one(index):
                return self._loaded(expr, vector)
            case Cast(_, operand) if kind_of(type_of(operand)) != "?":
                return self.whole(operand, vector.element)
            case Binary("*", left, right) if kind == "c":
                return vector.function("multiply", *self._factors(left, right, vector))
            case Binary("+" | "-" | "*" | "/" as operator, left, right) if kind in "fc":
                return Binary(operator, self._operand(left, vector), self._operand(right, vector))
            case Unary("-", operand) if kind in "fc":
                return Unary("-", self.whole(operand, vector.element))
            case MultiplyAdd(left, right, addend):
                product = Binary("*", *self._factors(left, right, vector))
                return FusedSum(vector.function("fma"))(self._operand(addend, vector), product)
            case Select(condition, chosen, other) if not self.varies(condition):
                return Select(self._invariant(condition), *(self.whole(arm, vector.element) for arm in (chosen, other)))
            case Select(condition, chosen, other):
                arms = self._under(condition).whole(chosen, vector.element)
                others = self._under(build.negation(condition)).whole(other, vector.element)
                return vector.function("select", self._mask(condition, vector.mask), arms, others)
            case Call() if expr.operation:
                return self._called(expr, expr.operation)
        return None

    def _cast(self, expr: Expr, source: str, vector: Vector) -> Expr:
        is_from_complex, is_to_complex = (kind_of(name) == "c" for name in (source, vector.element))
        if is_to_complex and not is_from_complex:
            return vector.function("of_real", self.whole(expr, part_of(vector.element)))
        if source == BOOL:
            return vector.function(
                "select", self._mask(expr, vector.mask), *(vector.function("splat", n) for n in (build.ONE, build.ZERO))
            )
        if vector.element == "double" and source == INDEX and self.steps_by_one(expr):
            return vector.function("counting", Cast("double", expr))
        value = self.whole(expr, source)
        return vector.converted(
            self.vector.of(source).function("real", value) if is_from_complex > is_to_complex else value
        )

    def _called(self, call: Call, operation: Operation) -> Expr:
        """A truth value comes as the mask of the arguments' type."""
        vector, kind = self.vector.of(operation.argument), kind_of(operation.argument)
        arguments = [self.whole(argument, operation.argument) for argument in call.arguments]
        if operation.is_fitted and not self.inlines:
            return vector.outlined(operation, *arguments)
        if vector.has_routine(operation.name):
            return vector.function(operation.name, *arguments)
        if kind in "iu" and operation.symbol in (*COMPARISONS, "&", "|", "^"):
            return Binary(operation.symbol, *arguments)
        if kind in "iu" and operation.symbol in ("+", "-", "*") and len(arguments) == 2:  # which must wrap
            unsigned = self.vector.of(f"u{operation.argument.removeprefix('u')}")
            wrapping = Binary(operation.symbol, *(Cast(unsigned.type, x, unsigned.helper) for x in arguments))
            return Cast(vector.type, wrapping, vector.helper)
        result = vector.mask if operation.result == BOOL else self.vector.of(operation.result)
        name = f"{vector.type}_{call.function.removeprefix('tcgen_')}_by_lanes"
        settings = {
            "name": name,
            "function": call.function,
            "parameters": ((vector.type, vector.element),) * len(arguments),
            "result": result.type,
            "result_element": result.element,
            "is_mask": operation.result == BOOL,
            "lanes": f"{vector.type.upper()}_LANES",
        }
        needs = (vector.helper, result.helper, *([call.helper] if call.helper else []))
        return Call(name, tuple(arguments), Helper("lanewise", tuple(settings.items()), needs))

    def _mask(self, condition: Expr, mask: Vector) -> Expr:
        def resized(value: Expr, source: Vector) -> Expr:
            return value if source.mask == mask else mask.converted(value)

        match condition:
            case _ if not self.varies(condition):
                return mask.function("splat", Unary("-", Cast(BOOL, self._invariant(condition))))
            case Var(_, "bool"):
                return resized(condition, self.vector)
            case Unary("!", operand):
                return Unary("~", self._mask(operand, mask))
            case Logical(operator, terms):
                passed = terms if operator == "&&" else tuple(map(build.negation, terms))
                masks = (self._under(*passed[:n])._mask(term, mask) for n, term in enumerate(terms))
                return reduce(lambda left, right: Binary(operator[0], left, right), masks)
            case Select(choice, chosen, other):
                arms = self._under(choice)._mask(chosen, mask), self._under(build.negation(choice))._mask(other, mask)
                return mask.function("select", self._mask(choice, mask), *arms)
            case Binary(operator, left, right) if (
                operator in COMPARISONS and kind_of(common_type(left, right)) in "iuf"
            ):
                vector = self.vector.of(common_type(left, right))
                return resized(Binary(operator, self._operand(left, vector), self._operand(right, vector)), vector)
            case Call() if condition.operation and condition.operation.result == BOOL:
                return resized(
                    self._called(condition, condition.operation), self.vector.of(condition.operation.argument)
                )
            case Load(Var(), index) if type_of(condition) == BOOL and self.steps_by_one(index):
                return Unary("-", mask.converted(self._loaded(condition, self.vector.of(_BYTE))))
        return Unary("-", self._by_lanes(Cast(BOOL, condition), mask))

    def _under(self, *conditions: Expr) -> Widening:
        return replace(self, guards=(*self.guards, *conditions))

    def _guard(self, mask: Vector) -> Expr | None:
        """The lanes that may read their neighbouring elements. Whether those exist does not hang on any value."""

        def tests_values(condition: Expr) -> bool:
            match condition:
                case Logical() | Unary("!"):
                    return all(tests_values(term) for term in condition.children if isinstance(term, Expr))
                case Binary(_, left, right):
                    return self.varies(condition) and kind_of(common_type(left, right)) in "fc"
                case Call() if condition.operation:
                    return self.varies(condition) and kind_of(condition.operation.argument) in "fc"
            return isinstance(condition, Load) and self.varies(condition)

        guard = build.all_of(condition for condition in self.guards if not tests_values(condition))
        return None if guard == build.TRUE else replace(self, guards=())._mask(guard, mask)

    def _invariant(self, expr: Expr) -> Expr:
        """A number that all lanes share. It is read only if one of them would."""
        guard = self._guard(self.vector.mask) if any(isinstance(node, Load) for node in expr.walk()) else None
        return Select(self.vector.mask.function("any", guard), expr, build.ZERO) if guard else expr

    def _loaded(self, element: Load, vector: Vector) -> Expr:
        counted = self._counted(vector) if self.left and not self.reads_on else None
        masks = [mask for mask in (counted, self._guard(vector.mask)) if mask]
        if not masks:
            return self._in_memory(element, vector)
        return vector.function("load_where", reduce(lambda a, b: Binary("&", a, b), masks), _address(element))

    def _in_memory(self, element: Load, vector: Vector) -> Expr:
        qualifier = "const " if type_of(element.array).startswith("const") else ""
        return Unary("*", Cast(f"{qualifier}{vector.type} *", Unary("&", element), vector.helper))

    def _by_lanes(self, expr: Expr, vector: Vector) -> Expr:
        if not self.gathers:
            raise UnfitError
        expr = build.select(build.all_of(self.guards), expr, build.ZERO)

        def in_lane(lane: Expr) -> Expr:
            """Lanes that do not count repeat the last that does."""
            last = [build.subtract(self.left, 1)] if self.left and not self.reads_on else []
            return self._in_lane(expr, build.lowest([lane, *last]))

        if kind_of(vector.element) != "c":
            return vector.function("each", in_lane(LANE))
        if isinstance(expr, Load) and vector.lane_count == 1:
            return self._in_memory(expr, vector)
        if isinstance(expr, Load) and bytes_of(vector.element) == 8:
            pairs = vector.as_large("double").function("each", vector.function("bits", Unary("&", in_lane(LANE))))
            return Cast(vector.type, pairs, vector.helper)
        number = in_lane(Binary("/", LANE, build.integer(2)))
        return vector.parts.function("each", vector.function("part", number, LANE))

    def _in_lane(self, expr: Expr, lane: Expr) -> Expr:
        index = self.body.variable
        lanes = {v: build.add(v, lane) if v is index else self._lane_of(v, v.type, lane) for v in self.body.varying}
        return build.substituted(expr, lanes)

    def _lane_of(self, values: Var, type_name: str, lane: Expr) -> Expr:
        if kind_of(type_name) == "c":
            return self.vector.of(type_name).function("lane", values, lane)
        return Cast(BOOL, Load(values, lane)) if type_name == BOOL else Load(values, lane)


def _address(element: Load) -> Expr:
    address = Unary("&", element)
    return Cast(f"{type_of(element.array).replace(BOOL, _BYTE)}", address) if type_of(element) == BOOL else address
