"""Text to statements: syntax only. Implicit sums, dimensions and versions of tensors come later."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from tcgen.dtypes import VALUE_TYPES
from tcgen.errors import NotationError, quoted
from tcgen.notation.nodes import (
    Access,
    Call,
    Coordinate,
    Expr,
    Index,
    Literal,
    Reduce,
    Scatter,
    Size,
    Step,
    Subscript,
    Symbol,
    transformed,
)
from tcgen.notation.operators import OPERATORS, REDUCERS
from tcgen.notation.subscripts import is_never_integer, padded, subscript_of
from tcgen.storage.format import MAX_ORDER
from tcgen.storage.layout import MAX_SIZE

MAX_LENGTH = 100_000  # characters
MAX_NESTING = 64  # brackets, calls and signs inside one another
MAX_OPERATIONS = 1000
MAX_ACCESSES = 256
MAX_INDICES = 48  # in one assignment

_WEAKEST_FIRST = ["< <= > >= == !=", "|", "^", "&", "+ -", "* / // %", "", "**"]  # a sign binds at the blank
PRECEDENCE = {symbol: n for n, symbols in enumerate(_WEAKEST_FIRST, 1) for symbol in symbols.split()}
SIGN_PRECEDENCE = PRECEDENCE["**"] - 1
UPDATES = {"+=": "add", "-=": "subtract"}
_INFIX = {operator.symbol: name for name, operator in OPERATORS.items() if operator.symbol and operator.arity == 2}
_CONSTANTS = ("inf", "nan")
_CLOSING = {"(": ")", "[": "]"}
_TOKEN = re.compile(
    r"(?P<space>[^\S\n]+|\#[^\n]*|\ufeff)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?:j(?!\w))?)"
    r"|(?P<name>(?:\w|[^\x00-\x7f\s])+)"
    r"|(?P<mark>\*\*|//|[-<>=!+]=|[-+*/%&|^<>=()\[\],:;.\n])"
    r"|(?P<stray>.)"
)


class Token(NamedTuple):
    kind: str
    text: str
    at: int


@dataclass(frozen=True)
class Statement:
    target: Access
    value: Expr
    update: str | None  # the operator of `+=` or `-=`
    places: Mapping[str, int]  # where in the text each name first stands bare, as an index does
    steps: tuple[Step, ...] = ()  # of a recurrence

    @property
    def is_joined(self) -> bool:
        """Whether it is a scatter, and its value the reduction that joins what lands together."""
        return isinstance(self.value, Reduce) and not _landing_indices(self.target).isdisjoint(self.value.indices)


def _landing_indices(target: Access) -> set[Index]:
    return {index for form in target.subscripts if not form.bare for index in form.indices}


def parse(text: str) -> list[Statement]:
    """The statements of `text`. Every index has dimension 0 so far, and every tensor a shape of zeros."""
    if not isinstance(text, str):
        raise NotationError(f"an expression is text, such as 'y(i) = A(i,j) * x(j)', not {quoted(text)}")
    if len(text) > MAX_LENGTH:
        raise NotationError(f"the expression has {len(text)} characters; the limit is {MAX_LENGTH}")
    return _Parser(text).statements()


def tokens_of(text: str) -> Iterator[Token]:
    """All but spaces and comments."""
    found = (Token(match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text))
    return (token for token in found if token.kind != "space")


def is_built_in(name: str) -> bool:
    """Whether the name is taken before a round bracket."""
    return _is_callable(name) or name in _CONSTANTS


def square_brackets_for(name: object) -> str:
    """What to add to a message about a name that the user took for a tensor's."""
    if not isinstance(name, str) or not is_built_in(name):
        return ""
    return f"; {name} is a built-in name, so a tensor of that name takes square brackets, as in {name}[i]"


def if_a_function(name: str) -> str:
    """What to add to a message about a tensor that the user may have meant as a function."""
    if is_built_in(name):
        return f"(the function {name} takes round brackets)"
    return f"(if you meant a function, there is none named {name})"


def pointed(text: str, at: int) -> str:
    """The part of `text` around a place, with a caret under it."""
    start = max(text.rfind("\n", 0, at) + 1, at - 70)
    line = text[start : at + 40].partition("\n")[0]
    shown = "".join(character if character.isprintable() else " " for character in line)
    width = sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown[: at - start])
    return f"    {shown}\n    {' ' * width}^"


def _is_callable(name: str) -> bool:
    is_function = name in OPERATORS and OPERATORS[name].public and not OPERATORS[name].symbol
    return is_function or name in REDUCERS or name in VALUE_TYPES or name in ("padded", "topk")


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = self.scan()[::-1]
        self.orders: dict[str, int] = {}
        self.indices: set[str] = set()  # of the current statement
        self.bare_names: dict[str, Token] = {}  # scalars, or indices used as values: the statement's end will tell
        self.sized_names: dict[str, Token] = {}  # those before `.size`
        self.unchecked: list[tuple[Token, Expr]] = []  # the argument of each `stored`, and the count of each `topk`
        self.nesting = self.operations = self.accesses = 0

    def scan(self) -> list[Token]:
        tokens: list[Token] = []
        open_brackets = 0
        for token in tokens_of(self.text):
            if token.kind == "stray" or (token.kind == "name" and not token.text.isidentifier()):
                self.fail(f"{quoted(token.text)} has no meaning here", token)
            open_brackets += (token.text in _CLOSING) - (token.text in _CLOSING.values())
            unfinished = open_brackets > 0 or bool(tokens and tokens[-1].text in (*PRECEDENCE, "=", ":", *UPDATES))
            if not (token.text == "\n" and unfinished):
                tokens.append(token)
        return [*tokens, Token("end", "", len(self.text.rstrip()))]

    def fail(self, problem: str, token: Token) -> NoReturn:
        raise NotationError(f"{problem}\n{pointed(self.text, token.at)}")

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    @property
    def after_next(self) -> str:
        return self.tokens[-2].text if len(self.tokens) > 1 else ""

    def take(self, *marks: str) -> str:
        return self.tokens.pop().text if self.next.text in marks else ""

    def expected(self, what: str) -> NoReturn:
        found = "the end" if self.next.kind == "end" else quoted(self.next.text)
        self.fail(f"expected {what}, but found {found}", self.next)

    def statements(self) -> list[Statement]:
        statements = []
        while self.next.kind != "end":
            if not self.take(";", "\n"):
                statements.append(self.statement())
                if self.next.kind != "end" and not self.take(";", "\n"):
                    self.expected("an operator")
        return statements or self.expected("an assignment, such as 'y(i) = A(i,j) * x(j)'")

    def statement(self) -> Statement:
        self.indices, self.bare_names, self.sized_names, self.unchecked = set(), {}, {}, []
        loops = self.loops()
        name = self.name("the name of a result")
        target = self.access(name)
        sign = self.take("=", *UPDATES) or self.expected("'=', '+=' or '-='")
        value = transformed(self.expression(), self.resolved)
        self.check_arguments()
        target = target.rebuilt(lambda part: transformed(part, self.resolved))
        if len(self.indices) > MAX_INDICES:
            self.fail(f"this assignment has {len(self.indices)} indices; the limit is {MAX_INDICES}", name)
        if not all(subscript.bare for subscript in target.subscripts):
            target = self.scatter(target, value, name)
        places = {name: token.at for name, token in self.bare_names.items()}
        return Statement(target, value, UPDATES.get(sign), places, self.steps(loops, target, name))

    def scatter(self, target: Access, value: Expr, result: Token) -> Scatter:
        """A reduction over an index of a computed subscript says how the values that land together are joined."""
        landing = _landing_indices(target)
        joining = [reduction for reduction in value.reductions if not landing.isdisjoint(reduction.indices)]
        if inner := [reduction for reduction in joining if reduction is not value]:
            reducer, index = inner[0].reducer, min(landing.intersection(inner[0].indices)).name
            self.fail(
                f"{reducer} runs over {index}, which says where in {result.text} a value lands, so it must be the "
                "whole right side; compute the rest in another assignment",
                result,
            )
        if not joining:
            return Scatter(target.tensor, target.subscripts)
        located = joining[0].indices if joining[0].locates else ()
        return Scatter(target.tensor, target.subscripts, joining[0].reducer, located)

    def loops(self) -> list[tuple[Token, bool]]:
        """Those of `for i, j descending:`. Before anything but a name, `for` is the name of a tensor."""
        if not self.after_next.isidentifier() or not self.take("for"):
            return []
        loops: list[tuple[Token, bool]] = []
        while not loops or self.take(","):
            loops.append((self.name("an index"), bool(self.take("descending"))))
        return loops if self.take(":") else self.expected("'descending', ',' or ':'")

    def steps(self, loops: list[tuple[Token, bool]], target: Access, result: Token) -> tuple[Step, ...]:
        names = [subscript.bare and subscript.bare.name for subscript in target.subscripts]
        if loops and (None in names or len(set(names)) < len(names)):
            self.fail(f"in a recurrence, the subscripts of the result {result.text} must be distinct indices", result)
        for n, (index, _) in enumerate(loops):
            if index.text not in names:
                self.fail(f"a recurrence runs through indices of its result, and {index.text} is not one", index)
            if any(index.text == earlier.text for earlier, _ in loops[:n]):
                self.fail(f"this recurrence already runs through {index.text}", index)
        return tuple(Step(names.index(index.text), is_descending) for index, is_descending in loops)

    def resolved(self, node: Expr) -> Expr:
        """Turns a bare name that is not an index of the statement into a scalar."""
        if isinstance(node, Coordinate) and (name := node.form.indices[0].name) not in self.indices:
            return self.tensor(self.bare_names[name], ())
        if isinstance(node, Size) and (name := node.index.name) not in self.indices:
            self.fail(f"only an index has a size, and {name} is no index of this assignment", self.sized_names[name])
        return node

    def check_arguments(self) -> None:
        """Only at the end of a statement is it known whether a bare name is an index or a scalar."""
        for function, argument in self.unchecked:
            has_index = any(index.name in self.indices for index in argument.free)
            if function.text == "topk" and has_index:
                self.fail("the count of topk is an integer or a scalar, and has no index", function)
            is_tensor = isinstance(argument, Access) or (isinstance(argument, Coordinate) and not has_index)
            if function.text == "stored" and not is_tensor:
                self.fail("stored takes one tensor, as in stored(A(i,j))", function)

    def name(self, what: str) -> Token:
        if self.next.kind != "name":
            self.expected(what)
        name = self.next.text
        if (is_built_in(name) and self.after_next == "(") or (name in _CONSTANTS and self.after_next != "["):
            self.fail(f"expected {what}{square_brackets_for(name)}", self.next)
        return self.tokens.pop()

    def counted(self, node: Expr) -> Expr:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            self.fail(f"the expression has more than {MAX_OPERATIONS} operations", self.next)
        return node

    def expression(self, weakest: int = 1) -> Expr:
        self.nesting += 1
        if self.nesting > 3 * MAX_NESTING:  # a bracket holds a comparison of sums of products
            self.fail(f"the expression is nested more than {MAX_NESTING} deep", self.next)
        if sign := self.take("-", "+"):
            left = self.expression(SIGN_PRECEDENCE)
            left = self.counted(Call("negative", (left,))) if sign == "-" else left
        else:
            left = self.atom()
        while (precedence := PRECEDENCE.get(self.next.text, 0)) >= weakest:
            symbol = self.tokens.pop().text
            right = self.expression(SIGN_PRECEDENCE if symbol == "**" else precedence + 1)
            left = self.counted(Call(_INFIX[symbol], (left, right)))
            if precedence == 1 == PRECEDENCE.get(self.next.text):
                self.fail("comparisons do not chain; write logical_and(a < b, b < c)", self.next)
        self.nesting -= 1
        return left

    def atom(self) -> Expr:
        token = self.next
        if token.kind == "number":
            if len(token.text) > 400:
                self.fail("this number has too many digits", token)
            kind = int if token.text.isdigit() else complex if token.text.endswith("j") else float
            return Literal(kind(self.tokens.pop().text))
        if self.take("("):
            inner = self.expression()
            return inner if self.take(")") else self.expected("an operator or ')'")
        if self.after_next not in _CLOSING and self.take(*_CONSTANTS):
            return Literal(float(token.text))
        if _is_callable(token.text) and self.after_next == "(":
            return self.counted(self.call(self.tokens.pop()))
        name = self.name("a tensor, a number or '('")
        if self.next.text in _CLOSING:
            return self.access(name)
        if self.take("."):
            self.sized_names.setdefault(name.text, name)
            return Size(Index(name.text, 0)) if self.take("size") else self.expected(f"'size', as in {name.text}.size")
        self.bare_names.setdefault(name.text, name)
        return Coordinate(Subscript.of(Index(name.text, 0)))

    def listed(self) -> list[tuple[Expr, Token]]:
        """The expressions between brackets, each with its first token."""
        closing = _CLOSING[self.take(*_CLOSING) or self.expected("'('")]
        items: list[tuple[Expr, Token]] = []
        while not self.take(closing):
            if items and not self.take(","):
                self.expected(f"',' or '{closing}'")
            start = self.next
            items.append((self.expression(), start))
        return items

    def call(self, name: Token) -> Expr:
        arguments = tuple(argument for argument, _ in self.listed())
        if name.text in REDUCERS:
            return self.reduction(name, arguments)
        advice = square_brackets_for(name.text)
        if name.text == "padded":
            if len(arguments) != 1 or not isinstance(arguments[0], Access):
                self.fail(f"padded takes one tensor, as in padded(x(i-1)){advice}", name)
            return padded(arguments[0])
        if name.text == "topk":
            if len(arguments) != 3 or not isinstance(arguments[0], Coordinate):
                self.fail(f"topk takes an index, a count and a value, as in topk(j, 3, A(i,j)){advice}", name)
            self.indices.add(arguments[0].form.indices[0].name)
            self.unchecked.append((name, arguments[1]))
            return Call(name.text, arguments)
        is_cast = name.text in VALUE_TYPES
        if len(arguments) != (arity := 1 if is_cast else OPERATORS[name.text].arity):
            takes = f"{arity} arguments" if arity > 1 else "1 argument"
            self.fail(f"{name.text} takes {takes}, not {len(arguments)}{advice}", name)
        if name.text == "stored":
            self.unchecked.append((name, arguments[0]))
        return Call("cast", arguments, VALUE_TYPES[name.text]) if is_cast else Call(name.text, arguments)

    def reduction(self, name: Token, arguments: tuple[Expr, ...]) -> Reduce:
        indices = tuple(a.form.indices[0] for a in arguments[:-1] if isinstance(a, Coordinate))
        if not indices or len(set(indices)) < len(arguments) - 1 or (REDUCERS[name.text].locates and indices[1:]):
            takes = "one index" if REDUCERS[name.text].locates else "distinct indices"
            advice = f"; for two values use {name.text}imum" if name.text in ("max", "min") else ""
            self.fail(f"{name.text} takes {takes} and then a value, as in {name.text}(j, A(i,j)){advice}", name)
        self.indices.update(index.name for index in indices)
        return Reduce(name.text, indices, arguments[-1])

    def access(self, name: Token) -> Access:
        items = self.listed() if self.next.text in _CLOSING else []
        subscripts = tuple(self.subscript(item, start, name) for item, start in items)
        self.indices.update(index.name for subscript in subscripts for index in subscript.indices)
        return self.tensor(name, subscripts)

    def tensor(self, name: Token, subscripts: tuple[Subscript, ...]) -> Access:
        self.accesses += 1
        order = len(subscripts)
        if self.accesses > MAX_ACCESSES:
            self.fail(f"the expression names tensors more than {MAX_ACCESSES} times", name)
        if order > MAX_ORDER:
            self.fail(f"{name.text} has {order} subscripts; the limit is {MAX_ORDER}", name)
        if self.orders.setdefault(name.text, order) != order:
            self.fail(f"{name.text} has {order} subscripts here, but {self.orders[name.text]} elsewhere", name)
        return Access(Symbol(name.text, (0,) * order), subscripts)

    def subscript(self, node: Expr, start: Token, tensor: Token) -> Subscript:
        if is_never_integer(node):
            self.fail(f"a subscript of {tensor.text} must be an integer {if_a_function(tensor.text)}", start)
        form = subscript_of(node)
        if any(abs(number) > MAX_SIZE for number in (form.offset, *(n for _, n in (*form.terms, *form.computed)))):
            self.fail("a number in a subscript must be at most 2**62", start)
        return form
