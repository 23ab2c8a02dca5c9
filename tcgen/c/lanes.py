"""Turns an expression of one iteration into that of a vector of iterations.

All vectors of a loop have as many lanes as that of its widest type. What has no form in vectors goes lane by lane.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

from tcgen.c import build
from tcgen.c.fusing import FusedSum
from tcgen.c.nodes import (
    Binary,
    Call,
    Cast,
    Expr,
    Helper,
    Load,
    Logical,
    MultiplyAdd,
    Operation,
    Select,
    Unary,
    Var,
)
from tcgen.c.replicate import Body
from tcgen.c.types import BOOL, COMPARISONS, INDEX, bytes_of, common_type, kind_of, part_of, type_of
from tcgen.c.vectors import LANE, UnfitError, Vector

BYTE = "uint8_t"  # what a truth value is in memory


@dataclass(frozen=True)
class Lanes:
    body: Body
    vector: Vector  # of the widest type
    gathers: bool = False  # whether elements that are not neighbours are worth reading and writing lane by lane
    inlines: bool = False  # whether the fitted functions are worth a copy here
    left: Var | None = None  # how many of the iterations count, if not all
    reads_on: bool = False  # whether the others may read what they would
    guards: tuple[Expr, ...] = ()  # the conditions under which the expression at hand is evaluated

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
        if kind_of(source) in "iu" and self.reads_on:  # a gather has too few lanes to convert them at once
            return self._by_lanes(Cast(vector.element, expr), vector)
        value, given = self.whole(expr, source), self.vector.of(source)
        if is_from_complex and not is_to_complex:
            value, given = given.function("real", value), given.of(part_of(source))
        return vector.converted(value, given)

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
            return value if source.mask == mask else mask.converted(value, source.mask)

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
                stored = self.vector.of(BYTE)
                return Unary("-", mask.converted(self._loaded(condition, stored), stored))
        return Unary("-", self._by_lanes(Cast(BOOL, condition), mask))

    def _under(self, *conditions: Expr) -> Self:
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

    def _counted(self, vector: Vector, n: int = 0) -> Expr | None:
        """The lanes of the nth vector that count, if not all do."""
        return self.left and vector.mask.function("below", build.integer(n * self.vector.lane_count), self.left)

    def _loaded(self, element: Load, vector: Vector) -> Expr:
        mask = both(None if self.reads_on else self._counted(vector), self._guard(vector.mask))
        return vector.function("load_where", mask, address_of(element)) if mask else self._in_memory(element, vector)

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


def address_of(element: Load) -> Expr:
    address = Unary("&", element)
    return Cast(f"{type_of(element.array).replace(BOOL, BYTE)}", address) if type_of(element) == BOOL else address


def both(mask: Expr | None, other: Expr | None) -> Expr | None:
    """None stands for all lanes."""
    return Binary("&", mask, other) if mask and other else mask or other
