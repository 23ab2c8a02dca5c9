"""The vector types of GCC and Clang, whose width follows the machine, and statements that compute with them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tcgen.c import build
from tcgen.c.fusing import FUSES, FusedSum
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
    MultiplyAdd,
    Prefetch,
    Select,
    Statement,
    Unary,
    Var,
)
from tcgen.c.replicate import Body

_BYTES = {"float": 4, "double": 8}
_LEFT, _RIGHT = Var("left"), Var("right")


class UnfitError(Exception):
    """The loop does something that vectors cannot."""


@dataclass(frozen=True)
class Vector:
    element: str
    width: str  # "vector" for the machine's, "half" for half of that, or so many lanes: "x4"

    @staticmethod
    def falling(element: str) -> list[Vector]:
        """From the machine's width down to 16 bytes, which is all that some machines have."""
        if element not in _BYTES:
            raise UnfitError
        return [Vector(element, width) for width in ("vector", "half", f"x{16 // _BYTES[element]}")]

    @property
    def lane_count(self) -> int:
        """Zero if it follows the machine."""
        return int(self.width[1:]) if self.width.startswith("x") else 0

    @property
    def type(self) -> str:
        return f"tcgen_f{8 * _BYTES[self.element]}{'' if self.lane_count else '_'}{self.width}"

    @property
    def size(self) -> int | str:
        return self.lane_count * _BYTES[self.element] or f"TCGEN_{self.width.upper()}_BYTES"

    @property
    def fused_sum(self) -> FusedSum:
        sizes = {"vector": (64, 32, 16), "half": (32, 16)}.get(self.width, (self.size,))
        settings = (("type", self.type), ("element", self.element), ("size", self.size), ("sizes", sizes))
        return FusedSum(f"{self.type}_fma", Helper("vector_fma", settings, (self.helper, FUSES)))

    def described(self, count: int = 1) -> str:
        """So many of them, for a comment."""
        noun = "half vector" if self.width == "half" else "vector"
        counted = f"one {noun}" if count == 1 else f"{count} {noun}s"
        return f"{counted} of {self.lane_count} lanes" if self.lane_count else counted

    @property
    def helper(self) -> Helper:
        settings = (("type", self.type), ("element", self.element), ("size", self.size))
        return Helper("vector", settings, () if self.lane_count else (Helper("vector_bytes"),))

    def lanes(self, vectors: int = 1) -> Expr:
        return build.multiply(build.integer(vectors), Const(f"{self.type.upper()}_LANES", self.helper))

    def variable(self, name: str) -> Var:
        return Var(name, self.type, self.helper)

    def function(self, template: str, *arguments: Expr) -> Call:
        settings = (("type", self.type), ("element", self.element), ("lanes", self.lane_count))
        return Call(f"{self.type}_{template}", arguments, Helper(template, settings, (self.helper,)))

    def lanewise(self, call: Call, arguments: tuple[Expr, ...]) -> Call:
        name = f"{self.type}_{call.function.removeprefix('tcgen_')}"
        needs: tuple[Helper, ...] = ()
        if call.on_vectors:
            template, body = "operator", {"result": self.type, "body": call.on_vectors}
        else:
            template, needs, body = "lanewise", (call.helper,) if call.helper else (), {"function": call.function}
        settings = {"name": name, "type": self.type, "arity": len(arguments), **body}
        return Call(name, arguments, Helper(template, tuple(settings.items()), (self.helper, *needs)))

    def joining(self, step: Accumulate) -> Callable[[Expr, Expr], Expr]:
        """What `step` does to numbers, for vectors."""
        if isinstance(step.join, FusedSum):
            return self.fused_sum
        join = step.join(_LEFT, _RIGHT)
        if isinstance(join, Call) and join.lanewise:
            join = self.lanewise(join, join.arguments)
        elif not isinstance(join, Binary):
            raise UnfitError
        return _Join(join)

    def folded(self, value: Expr, step: Accumulate, narrower: Vector | None) -> Call:
        """The pieces of a vector, joined as `step` would: into a narrower vector, or else into a number."""
        join = (narrower.joining(step) if narrower else step.join)(_LEFT, _RIGHT)
        needs = [self.helper, *([narrower.helper] if narrower else [])]
        if isinstance(join, Binary):
            outcome = {"+": "sum", "*": "product"}[join.operator] + (f"_{narrower.width}" if narrower else "")
            text = f"total {join.operator} split.pieces[n]"
        else:
            assert isinstance(join, Call)
            outcome, text = f"by_{join.function.removeprefix('tcgen_')}", f"{join.function}(total, split.pieces[n])"
            needs += [join.helper] if join.helper else []
        name = f"{self.type}_{outcome}"
        settings = {"name": name, "type": self.type, "piece": narrower.type if narrower else self.element, "join": text}
        return Call(name, (value,), Helper("fold", tuple(settings.items()), tuple(needs)))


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
                **{v: self.vector.variable(f"{v.name}_{n}" if len(starts) > 1 else v.name) for v in private},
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
                join, identity = self.vector.joining(statement), self.whole(statement.identity)
                return Accumulate(self.widened(target), self.whole(value), join, identity)
            case Prefetch():
                return replace(statement, count=self.vector.lanes(copies)) if n == 0 and copies > 2 else None
        raise UnfitError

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
                    pointer = f"{'const ' if array_type.startswith('const') else ''}{self.vector.type} *"
                    return Unary("*", Cast(pointer, Unary("&", expr), self.vector.helper))
            case Binary("+" | "-" | "*" | "/") | Unary("-"):
                return expr.rebuilt(self.widened)
            case MultiplyAdd(left, right, addend):
                return self.vector.fused_sum(self.widened(addend), Binary("*", self.widened(left), self.widened(right)))
            case Select(condition, chosen, other) if not self.varies(condition):
                return Select(condition, self.whole(chosen), self.whole(other))
            case Call() if expr.lanewise == self.vector.element:
                return self.vector.lanewise(expr, tuple(map(self.whole, expr.arguments)))
        raise UnfitError

    def steps_by_one(self, index: Expr) -> bool:
        match index:
            case Binary("+", left, right) if self.varies(left) != self.varies(right):
                return self.steps_by_one(left if self.varies(left) else right)
            case Binary("-", left, right) if not self.varies(right):
                return self.steps_by_one(left)
        return index is self.body.variable


@dataclass(frozen=True)
class _Join:
    model: Expr

    def __call__(self, left: Expr, right: Expr) -> Expr:
        return build.substituted(self.model, {_LEFT: left, _RIGHT: right})


def element_type(loop: For, body: Body) -> str:
    """The one type of all the arrays that the loop steps through."""
    loads = (node for node in loop.walk() if isinstance(node, Load) and loop.variable in node.index.variables)
    types = {load.array.element if isinstance(load.array, Var) else "" for load in loads}
    types |= {accumulator.type for accumulator in body.accumulators}
    if len(types) != 1 or not body.can_be_replicated:
        raise UnfitError
    return types.pop()
