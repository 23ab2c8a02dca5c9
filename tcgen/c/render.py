"""The C tree as text. Expressions are printed here; each kind of statement has a macro in `statements.c.j2`."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tcgen.c import build
from tcgen.c.names import unique
from tcgen.c.nodes import (
    Accumulate,
    ArrayOf,
    Assign,
    Binary,
    Call,
    Cast,
    Const,
    Declare,
    Expr,
    Fail,
    For,
    Function,
    Helper,
    Load,
    Logical,
    Member,
    MultiplyAdd,
    Node,
    Select,
    Statement,
    Unary,
    Var,
    statements_of,
)

WIDTH = 118
BLANK = "\0"  # keeps a line that a macro means to be blank; other blank lines are dropped
_PRECEDENCE = {
    "||": 2,
    "&&": 3,
    "==": 4,
    "!=": 4,
    "<": 4,
    "<=": 4,
    ">": 4,
    ">=": 4,
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "%": 6,
}
_SELECT, _PREFIX, _POSTFIX = 1, 7, 8
_BREAK = re.compile(r"(,| [-+*/?:=<>&|]| [<>=!]=| &&| \|\|) ")
_CALL = re.compile(r"\w\(")


def commented(text: str) -> str:
    """`text`, unable to end a comment, continue a line, or hide anything from a reader."""
    printable = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable).replace("\\", "|")


TEMPLATES = Environment(
    loader=PackageLoader("tcgen.templates", ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
TEMPLATES.filters["commented"] = commented


def render(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(values)


def render_helper(helper: Helper) -> str:
    """Under a guard, so that kernels can share a translation unit. Code of another release has another guard."""
    template, settings = f"support/{helper.template}.c.j2", dict(helper.settings)
    usual = render(template, **settings | {"portable": False})  # either version serves any kernel
    guard = f"TCGEN_{helper.template.upper()}_{zlib.crc32(usual.encode()):08X}"
    return f"#ifndef {guard}\n#define {guard}\n{render(template, **settings).strip()}\n#endif"


def helpers_of(functions: Iterable[Function]) -> list[Helper]:
    """The support code that `functions` use, each piece after those that it needs."""
    return helpers_in(root for function in functions for root in (*function.parameters, *function.body))


def helpers_in(roots: Iterable[Node]) -> list[Helper]:
    found: dict[Helper, None] = {}

    def note(helper: Helper | None) -> None:
        if helper and helper not in found:
            for needed in helper.needs:
                note(needed)
            found[helper] = None

    def visit(node: Node) -> None:
        note(getattr(node, "helper", None))
        for child in (node.assignment if isinstance(node, Accumulate) else node).children:
            visit(child)

    for root in roots:
        visit(root)
    return list(found)


def printed(expr: Expr) -> str:
    """For a template, which declares the variables itself."""
    printer = Printer(Function("", "", (), ()))
    printer._names = {variable: variable.name for variable in expr.variables}
    return printer(expr)


class Printer:
    """Prints one function. A variable is named where it is declared, after no variable that is visible there."""

    def __init__(self, function: Function, global_names: Iterable[str] = ()) -> None:
        self.function = function
        self._names: dict[Var, str] = {}
        self._visible = set(global_names)
        self._macros: Any = TEMPLATES.get_template("statements.c.j2").module
        self._changing: set[Node] = set()
        for statement in statements_of(function.body):
            if isinstance(statement, Assign | Accumulate):
                self._changing.add(statement.target)
            elif isinstance(statement, Fail):
                self._changing.add(statement.status)
            elif isinstance(statement, For):
                self._changing.add(statement.variable)
            for part in statement.children if not statement.blocks else ():
                self._changing.update(n.operand for n in part.walk() if isinstance(n, Unary) and n.operator == "&")

    def text(self, is_static: bool = True, aliased: Collection[Var] = ()) -> str:
        """The arrays of a static function do not overlap, unless they are among the `aliased`."""
        parameters = [self.declaration(p, restrict=is_static and p not in aliased) for p in self.function.parameters]
        lines = self._macros.Function(self.function, parameters, is_static, self).splitlines()
        return "\n".join(
            part for line in lines if line.strip() for part in wrapped(line.replace(BLANK, "").rstrip())
        ).rstrip()

    @property
    def names(self) -> list[str]:
        """Of the variables that it has printed."""
        return list(self._names.values())

    def array_declaration(self, variable: Var) -> str:
        """Of an array that the rest of the code knows as a pointer."""
        return self.declaration(variable).replace("*", "", 1)

    def declaration(self, variable: Var, may_be_const: bool = False, restrict: bool = False) -> str:
        name = self._names[variable] = unique(variable.name, self._visible)
        self._visible.add(name)
        if variable.type.endswith("*"):
            return f"{variable.type}{'restrict ' if restrict else ''}{name}"
        return f"{'const ' if may_be_const and variable not in self._changing else ''}{variable.type} {name}"

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outside = set(self._visible)
        yield
        self._visible = outside

    def block(self, statements: Sequence[Statement]) -> str:
        with self._scope():
            lines = "\n".join(self.statement(statement) for statement in statements).splitlines()
        lines = lines[1:] if lines[:1] == [BLANK] else lines
        return "\n".join(line if line.startswith(("#", "done:")) else "  " + line for line in lines if line.strip())

    def statement(self, statement: Statement) -> str:
        statement = statement.assignment if isinstance(statement, Accumulate) else statement
        macro = getattr(self._macros, type(statement).__name__)
        if isinstance(statement, Declare):
            return str(macro(statement, self)).strip()
        with self._scope():
            return str(macro(statement, self)).strip()

    def update(self, target: Expr, value: Expr) -> str:
        """An assignment, in its short form where it has one."""
        if isinstance(value, Binary) and value.operator in "+-*/" and value.left == target:
            if value.right == build.ONE and value.operator == "+" and isinstance(target, Var):
                return f"{self(target)}++"
            return f"{self(target)} {value.operator}= {self(value.right)}"
        return f"{self(target)} = {self(value)}"

    def fits(self, loop: For) -> str:
        if loop.step == build.ONE:
            return self(build.less(loop.variable, loop.stop))
        return self(Binary("<=", build.add(loop.variable, loop.step), loop.stop))

    def advance(self, loop: For) -> str:
        return self.update(loop.variable, Binary("+", loop.variable, loop.step))

    def __call__(self, expr: Expr, context: int = 0) -> str:
        text, precedence = self._printed(expr)
        return f"({text})" if precedence < context else text

    def _printed(self, expr: Expr) -> tuple[str, int]:
        match expr:
            case Var():
                return self._names[expr], _POSTFIX
            case Const(text):
                return text, _PREFIX if text.startswith("-") else _POSTFIX
            case Unary(operator, operand):
                return operator + self(operand, _POSTFIX if operator == "-" else _PREFIX), _PREFIX
            case Cast(type_name, operand):
                return f"({type_name}){self(operand, _PREFIX)}", _PREFIX
            case Binary("<<" | ">>" | "&" | "|" | "^" as operator, left, right):  # compilers ask for brackets all round
                return f"{self(left, _PREFIX)} {operator} {self(right, _PREFIX)}", _SELECT
            case Binary(operator, left, right):
                level = _PRECEDENCE[operator]
                return f"{self(left, level + (level == 4))} {operator} {self(right, level + 1)}", level
            case Logical(operator, terms):  # compilers ask for brackets around && within ||
                return f" {operator} ".join(self(term, 4) for term in terms), _PRECEDENCE[operator]
            case Select(condition, chosen, other):
                return f"{self(condition, 2)} ? {self(chosen, 2)} : {self(other, _SELECT)}", _SELECT
            case Call(function, arguments):
                return f"{function}({', '.join(map(self, arguments))})", _POSTFIX
            case MultiplyAdd(left, right, addend, function):
                return f"{function}({self(left)}, {self(right)}, {self(addend)})", _POSTFIX
            case ArrayOf(type_name, elements):
                return f"({type_name}[]){{{', '.join(map(self, elements))}}}", _POSTFIX
            case Load(array, index):
                return f"{self(array, _POSTFIX)}[{self(index)}]", _POSTFIX
            case Member(record, name):
                is_pointer = isinstance(record, Var) and record.type.endswith("*")
                return f"{self(record, _POSTFIX)}{'->' if is_pointer else '.'}{name}", _POSTFIX
        raise TypeError(expr)


def _tightness(before: str) -> tuple[int, int]:
    """How much a break after this text tears apart: the brackets that are open, and the binding of its last word."""
    return sum(map(before.count, "([")) - sum(map(before.count, ")]")), _PRECEDENCE.get(before.split()[-1], 0)


def wrapped(line: str) -> Iterator[str]:
    """Breaks a long line after a comma or an operator, or else within a call, as far out of brackets as it can."""
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    ending = " \\" if line.startswith("#") else ""
    while len(line) > WIDTH and "/*" not in line:
        breaks = [match.end() for match in _BREAK.finditer(line, len(margin) + 22, WIDTH)]
        breaks = breaks or [match.end() for match in _CALL.finditer(line, len(margin), WIDTH)]
        if not breaks:
            break
        at = min(reversed(breaks), key=lambda at: _tightness(line[:at]))
        yield line[:at].rstrip() + ending
        line = margin + line[at:]
    yield line
