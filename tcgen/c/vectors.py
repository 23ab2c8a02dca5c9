"""Vector code for dense loops, in the vector types of GCC and Clang, whose width follows the machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tcgen.c import build
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Binary,
    Block,
    Call,
    Cast,
    Const,
    Declare,
    Expr,
    For,
    Helper,
    Load,
    Prefetch,
    Select,
    Shape,
    Statement,
    Unary,
    Var,
)
from tcgen.c.replicate import Body

_SUFFIXES = {"float": "f32", "double": "f64"}


class UnfitError(Exception):
    """The loop does something that vectors cannot."""


@dataclass(frozen=True)
class Vector:
    element: str
    lane_count: int = 0  # if it is not as wide as the machine's

    @property
    def type(self) -> str:
        return f"tcgen_{_SUFFIXES[self.element]}{f'x{self.lane_count}' if self.lane_count else '_vector'}"

    @property
    def helper(self) -> Helper:
        settings = (("type", self.type), ("element", self.element), ("lanes", self.lane_count))
        return Helper("vector", settings, () if self.lane_count else (Helper("vector_bytes"),))

    def lanes(self, vectors: int = 1) -> Expr:
        return build.multiply(build.integer(vectors), Const(f"{self.type.upper()}_LANES", self.helper))

    def variable(self, name: str) -> Var:
        return Var(name, self.type, self.helper)

    def function(self, template: str, *arguments: Expr, **settings: object) -> Call:
        helper = Helper(template, (("type", self.type), ("element", self.element), *settings.items()), (self.helper,))
        return Call(f"{self.type}_{template}", arguments, helper)


@dataclass(frozen=True)
class Widening:
    """Turns the statements of one iteration into those of a vector of iterations."""

    body: Body
    vector: Vector

    def iterations(self, starts: Sequence[Expr], accumulators: Sequence[Mapping[Var, Var]] = ()) -> Block:
        private = [variable for variable in self.body.varying if variable is not self.body.variable]
        if any(variable.type != self.vector.element for variable in private):
            raise UnfitError
        iterations = [
            {
                self.body.variable: start,
                **{v: self.vector.variable(v.name + f"_{n}" * (len(starts) > 1)) for v in private},
                **(accumulators[n] if accumulators else {}),
            }
            for n, start in enumerate(starts)
        ]
        return self.body.replicated(iterations, lambda statement, n: self.statement(statement, n, len(starts)))

    def statement(self, statement: Statement, n: int, copies: int) -> Statement | None:
        match statement:
            case Declare(variable, Expr() as value):
                return Declare(variable, self.whole(value))
            case Assign(target, value) if self.varies(target):
                return Assign(self.widened(target), self.whole(value))
            case Accumulate(target, value) if self.varies(target) or target in self.body.accumulators:
                join = statement.join(_LEFT, _RIGHT)
                if not isinstance(join, Binary) and not (isinstance(join, Call) and join.lanewise):
                    raise UnfitError
                identity = self.whole(statement.identity)
                return Accumulate(self.widened(target), self.whole(value), self.joining(join), identity)
            case Prefetch():
                return replace(statement, count=self.vector.lanes(copies)) if n == 0 and copies > 2 else None
        raise UnfitError

    def joining(self, join: Binary | Call) -> _Join:
        return _Join(join if isinstance(join, Binary) else self.lanewise(join, join.arguments))

    def varies(self, expr: Expr) -> bool:
        return not self.body.varying.isdisjoint(expr.variables)

    def whole(self, expr: Expr) -> Expr:
        """A vector, even where all its lanes are alike."""
        return self.widened(expr) if self.varies(expr) else self.vector.function("splat", expr)

    def widened(self, expr: Expr) -> Expr:
        if not self.varies(expr):
            return expr
        match expr:
            case Var() if expr is not self.body.variable:
                return expr
            case Load(Var(_, array_type) as array, index) if array.element == self.vector.element:
                if self.steps_by_one(index):
                    pointer = f"{'const ' * array_type.startswith('const')}{self.vector.type} *"
                    return Unary("*", Cast(pointer, Unary("&", expr), self.vector.helper))
            case Binary("+" | "-" | "*" | "/") | Unary("-"):
                return expr.rebuilt(self.widened)
            case Select(condition, chosen, other) if not self.varies(condition):
                return Select(condition, self.whole(chosen), self.whole(other))
            case Call() if expr.lanewise == self.vector.element:
                return self.lanewise(expr, tuple(map(self.whole, expr.arguments)))
        raise UnfitError

    def lanewise(self, call: Call, arguments: tuple[Expr, ...]) -> Call:
        name = f"{self.vector.type}_{call.function.removeprefix('tcgen_')}"
        needs: tuple[Helper, ...] = ()
        if call.on_vectors:
            template, body = "operator", {"result": self.vector.type, "body": call.on_vectors}
        else:
            template, needs, body = "lanewise", (call.helper,) if call.helper else (), {"function": call.function}
        settings = {"name": name, "type": self.vector.type, "arity": len(arguments), **body}
        return Call(name, arguments, Helper(template, tuple(settings.items()), (self.vector.helper, *needs)))

    def steps_by_one(self, index: Expr) -> bool:
        match index:
            case Binary("+", left, right) if self.varies(left) != self.varies(right):
                return self.steps_by_one(left if self.varies(left) else right)
            case Binary("-", left, right) if not self.varies(right):
                return self.steps_by_one(left)
        return index is self.body.variable


_LEFT, _RIGHT = Var("left"), Var("right")


@dataclass(frozen=True)
class _Join:
    model: Expr

    def __call__(self, left: Expr, right: Expr) -> Expr:
        return build.substituted(self.model, {_LEFT: left, _RIGHT: right})


def element_type(loop: For, body: Body) -> str:
    """The one floating-point type of all the arrays that the loop steps through."""
    loads = (node for node in loop.walk() if isinstance(node, Load) and loop.variable in node.index.variables)
    types = {load.array.element if isinstance(load.array, Var) else "" for load in loads}
    types |= {accumulator.type for accumulator in body.accumulators}
    if len(types) != 1 or not types <= _SUFFIXES.keys() or not body.can_be_replicated:
        raise UnfitError
    return types.pop()


def vectorised(loop: For, vectors: int) -> list[Statement] | None:
    """An innermost dense loop in steps of `vectors` vectors, then of one, then of one element; None if it is unfit."""
    try:
        return _vectorised(loop, vectors)
    except UnfitError:
        return None


def _vectorised(loop: For, vectors: int) -> list[Statement]:
    body, k = Body.of(loop), loop.variable
    vector = Vector(element_type(loop, body))
    widening = Widening(body, vector)
    partial = [{total: vector.variable(f"{total.name}_part{n}") for total in body.accumulators} for n in range(vectors)]
    before = [
        Declare(parts[total], vector.function("splat", step.identity))
        for total, step in body.accumulators.items()
        for parts in partial
    ]
    strips: list[Statement] = []
    for width in dict.fromkeys([vectors, 1]):
        statements = widening.iterations([build.add(k, vector.lanes(n)) for n in range(width)], partial)
        strips.append(For(k, None, loop.stop, statements, vector.lanes(width)))
    after: list[Statement] = []
    for total, step in body.accumulators.items():
        join = step.join(_LEFT, _RIGHT)
        assert isinstance(join, Binary | Call)
        sums: list[Expr] = [parts[total] for parts in partial]
        parts = reduce(widening.joining(join), sums)
        if isinstance(join, Binary) and join.operator == "+":
            after.append(replace(step, value=vector.function("total", parts)))
        else:
            joined, lane = vector.variable(f"{total.name}_lanes"), Var("lane")
            after += [
                Declare(joined, parts),
                For(lane, build.ZERO, vector.lanes(), (replace(step, value=Load(joined, lane)),)),
            ]
    return [*before, Declare(k, loop.start), *strips, *after, replace(loop, start=None, shape=Shape.ORDERED)]
