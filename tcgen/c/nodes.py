"""The C tree. Variables are compared by identity, and get their final names only when the tree is rendered."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Self, TypeAlias

from tcgen.c.forms import Form


@dataclass(frozen=True)
class Helper:
    """A piece of support code, from `templates/support/<template>.c.j2`. A file gets only those that it uses."""

    template: str
    settings: tuple[tuple[str, Any], ...] = ()
    needs: tuple[Helper, ...] = ()


@dataclass(frozen=True)
class Node:
    @cached_property
    def children(self) -> tuple[Node, ...]:
        found: list[Node] = []
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            found += [part for part in (value if isinstance(value, tuple) else (value,)) if isinstance(part, Node)]
        return tuple(found)

    @cached_property
    def variables(self) -> frozenset[Var]:
        """All that it mentions."""
        return frozenset().union(*(child.variables for child in self.children))

    def rebuilt(self, change: Callable[[Any], Any]) -> Self:
        """This node, with `change` applied to each child."""

        def changed(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple([changed(part) for part in value])
            return change(value) if isinstance(value, Node) else value

        return type(self)(*[changed(getattr(self, name)) for name in self.__dataclass_fields__])

    def walk(self) -> Iterator[Node]:
        pending: list[Node] = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)


class Expr(Node):
    pass


@dataclass(frozen=True)
class Var(Expr):
    name: str
    type: str = "int64_t"
    helper: Helper | None = None  # defines the type

    @property
    def element(self) -> str:
        """The type that a pointer points to."""
        return self.type.removeprefix("const ").removesuffix(" *")

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset([self])

    def rebuilt(self, change: Callable[[Any], Any]) -> Self:
        return self


@dataclass(frozen=True)
class Const(Expr):
    text: str
    helper: Helper | None = None


@dataclass(frozen=True)
class Unary(Expr):
    operator: str
    operand: Expr


@dataclass(frozen=True)
class Binary(Expr):
    operator: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Logical(Expr):
    operator: str
    terms: tuple[Expr, ...]


@dataclass(frozen=True)
class Select(Expr):
    condition: Expr
    chosen: Expr
    other: Expr


@dataclass(frozen=True)
class Cast(Expr):
    type: str
    operand: Expr
    helper: Helper | None = None


@dataclass(frozen=True)
class Operation:
    """The operator of the notation that a call computes, by which it finds its form in vectors."""

    name: str
    symbol: str
    argument: str  # the type of all its arguments
    result: str
    is_dear: bool  # as much as many additions
    is_fitted: bool  # tcgen has polynomials of its own for it, whose bits may differ from the C library's


@dataclass(frozen=True)
class Call(Expr):
    function: str
    arguments: tuple[Expr, ...]
    helper: Helper | None = None
    operation: Operation | None = None


@dataclass(frozen=True)
class MultiplyAdd(Expr):
    """`left * right + addend`, rounded once on machines that can. No other product is fused with a sum."""

    left: Expr
    right: Expr
    addend: Expr
    function: str  # that computes it for the type of the addend
    helper: Helper | None


@dataclass(frozen=True)
class ArrayOf(Expr):
    type: str  # of an element
    elements: tuple[Expr, ...]


@dataclass(frozen=True)
class Load(Expr):
    array: Expr
    index: Expr


@dataclass(frozen=True)
class Member(Expr):
    record: Expr
    name: str


class Statement(Node):
    @property
    def is_simple(self) -> bool:
        """Whether it may follow an `if` on the same line."""
        return isinstance(self, Assign | Accumulate | Evaluate | Prefetch | Break | Return)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return ()

    def with_blocks(self, change: Callable[[Block], Sequence[Statement]]) -> Statement:
        return self


Block: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True)
class Declare(Statement):
    variable: Var
    value: Expr | None = None
    length: Expr | None = None  # of an array


@dataclass(frozen=True)
class Assign(Statement):
    target: Expr
    value: Expr


@dataclass(frozen=True)
class Accumulate(Statement):
    """`target = join(target, value)`, in any order and grouping."""

    target: Expr
    value: Expr
    join: Callable[[Expr, Expr], Expr]
    identity: Expr

    @property
    def assignment(self) -> Assign:
        return Assign(self.target, self.join(self.target, self.value))


@dataclass(frozen=True)
class Evaluate(Statement):
    call: Call | Cast


@dataclass(frozen=True)
class Prefetch(Statement):
    """Asks for `count` elements, from `element` on. It is dropped if nothing reads the array."""

    element: Load
    count: Expr | None = None
    helper: Helper = Helper("prefetch")  # or another that takes the same arguments


@dataclass(frozen=True)
class Comment(Statement):
    text: str


@dataclass(frozen=True)
class Break(Statement):
    pass


@dataclass(frozen=True)
class Return(Statement):
    value: Expr


@dataclass(frozen=True)
class Fail(Statement):
    """If `condition` holds, sets the status and jumps to the clean-up."""

    condition: Expr
    status: Var
    code: Expr


@dataclass(frozen=True)
class CleanUp(Statement):
    """Where `Fail` jumps to."""


@dataclass(frozen=True)
class Parallel(Statement):
    """Makes `call` for each `part` below `parts`, on `team` threads. A team of one makes the call `alone`."""

    call: Call
    alone: Call
    team: Expr
    parts: Expr
    part: Var


@dataclass(frozen=True)
class If(Statement):
    condition: Expr
    body: Block
    otherwise: Block = ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.body, self.otherwise

    def with_blocks(self, change: Callable[[Block], Sequence[Statement]]) -> Statement:
        return If(self.condition, tuple(change(self.body)), tuple(change(self.otherwise)))


class _Enclosing(Statement):
    body: Block

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)

    def with_blocks(self, change: Callable[[Block], Sequence[Statement]]) -> Statement:
        node: Any = self
        changed: Statement = replace(node, body=tuple(change(self.body)))
        return changed


class Shape(Enum):
    """What the rewrites may assume of a loop."""

    ORDERED = "nothing"
    SHORT = "it has a small, constant limit, and the C compiler should write it out"
    SPARSE = "it walks the positions of a fiber, and its iterations share only accumulators"


@dataclass(frozen=True)
class For(_Enclosing):
    """Runs while a whole step fits below `stop`."""

    variable: Var
    start: Expr | None  # None if the variable is declared before the loop
    stop: Expr
    body: Block
    step: Expr = Const("1")
    shape: Shape = Shape.ORDERED
    readable_end: Callable[[], Expr] | None = None  # how far the body can read on, past `stop`
    form: Form | None = None  # that it is yet to be given
    partial_sum: int = 0  # the iterations for each partial sum that it is yet to be cut into
    unrolls: int = 0  # the copies of its body that the C compiler is asked for

    @property
    def length(self) -> int | None:
        """If it counts from zero to a number."""
        match self.start, self.stop:
            case Const("0"), Const(number) if number.isdigit():
                return int(number)
        return None


@dataclass(frozen=True)
class While(_Enclosing):
    condition: Expr
    body: Block


@dataclass(frozen=True)
class Scope(_Enclosing):
    body: Block


@dataclass(frozen=True)
class Function:
    name: str
    returns: str
    parameters: tuple[Var, ...]
    body: Block
    comment: str = ""
    stays_apart: bool = False  # it is never inlined, and so has all the registers to itself


def statements_of(block: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement, however deeply nested, in the order of the text."""
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from statements_of(inner)


def loops_in(block: Sequence[Statement]) -> list[For | While]:
    return [statement for statement in statements_of(block) if isinstance(statement, For | While)]


def with_loops_rewritten(block: Sequence[Statement], rewrite: Callable[[For], Sequence[Statement] | None]) -> Block:
    """Offers each loop to `rewrite`, from the outside in, and goes on into those that it declines."""
    result: list[Statement] = []
    for statement in block:
        rewritten = rewrite(statement) if isinstance(statement, For) else None
        result += rewritten or [statement.with_blocks(lambda inner: with_loops_rewritten(inner, rewrite))]
    return tuple(result)


def header_of(statement: Statement) -> frozenset[Var]:
    """The variables of a statement, without those of the blocks inside it."""
    return frozenset().union(*(child.variables for child in statement.children if isinstance(child, Expr)))


def declared_in(block: Sequence[Statement]) -> list[Var]:
    found: list[Var] = []
    for statement in statements_of(block):
        if isinstance(statement, Declare) or (isinstance(statement, For) and statement.start is not None):
            found.append(statement.variable)
        elif isinstance(statement, Parallel):
            found.append(statement.part)
    return found


def written_by(statement: Statement) -> Expr | None:
    match statement:
        case Declare(variable) | For(variable):
            return variable
        case Assign(target) | Accumulate(target):
            return target
    return None
