"""What is known at one place in a loop nest, and the block that statements go to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.frame import Frame
from tcgen.lower.memory import Memory
from tcgen.lower.subscripts import Subscripts
from tcgen.nest.nodes import Fiber, Range, Reduction
from tcgen.notation.nodes import Access, Expr, Index, Reduce, Subscript, Symbol
from tcgen.notation.sparsity import fold_presence
from tcgen.plan.graph import reached

Span: TypeAlias = tuple[cn.Expr, cn.Expr]  # from a first coordinate or position to one past the last


@dataclass(frozen=True)
class Cursor:
    """Where a path has got to in its tensor."""

    position: cn.Expr
    present: cn.Expr
    home: Scope  # where it is first known
    run_end: cn.Expr | None = None  # in a level with repeats, the position after the last repeat
    is_readable: bool = False  # its position is inside the arrays even where it is not present


class Value(NamedTuple):
    stored: cn.Expr  # right wherever it is present
    present: cn.Expr
    total: cn.Expr  # right everywhere: the fill value where it is not present


@dataclass
class Team:
    """The threads that run one stage."""

    frame: Frame
    memory: Memory
    setup: list[cn.Statement]  # of the kernel's own function, before the threads start
    target: Access
    work: cn.Var = field(default_factory=lambda: cn.Var("work", "double"))
    size: cn.Expr = c.ONE
    worker: cn.Var = field(default_factory=lambda: cn.Var("worker", "int"))
    written: dict[Symbol, cn.Var] = field(default_factory=dict)  # a private copy, in place of a tensor's values
    copies: dict[cn.Var, cn.Expr] = field(default_factory=dict)  # what its passes get for an operand's values
    cut: dict[Index, Span] = field(default_factory=dict)  # a part's share of an inner loop
    tables: dict[Fiber, cn.Var] = field(default_factory=dict)
    constants: dict[cn.Expr, cn.Var] = field(default_factory=dict)

    def constant(self, name: str, value: cn.Expr, type_name: str = "int64_t") -> cn.Var:
        """A value that is computed once, before the threads start."""
        if value not in self.constants:
            self.constants[value] = cn.Var(name, type_name)
            self.setup.append(cn.Declare(self.constants[value], value))
        return self.constants[value]


@dataclass(eq=False)
class Scope:
    team: Team
    block: list[cn.Statement] = field(default_factory=list)
    bound: dict[Index, cn.Expr] = field(default_factory=dict)
    cursors: dict[Fiber, Cursor] = field(default_factory=dict)
    values: dict[Expr, Value] = field(default_factory=dict)
    facts: dict[cn.Expr, bool] = field(default_factory=dict)
    reductions: dict[Reduce, Reduction] = field(default_factory=dict)  # how those that are known by now run
    whole: dict[Range, bool] = field(default_factory=dict)  # whether a range is known to leave its block whole
    tables: dict[Fiber, cn.Expr] = field(default_factory=dict)  # that this very block has filled
    sieves: dict[Fiber, cn.Var] = field(default_factory=dict)  # likewise
    plain: Mapping[Subscript, Subscript] = field(default_factory=dict)  # what they come to in a loop's interior
    names: dict[cn.Expr, cn.Expr] = field(default_factory=dict)  # the variables that hold parts of subscripts

    @property
    def frame(self) -> Frame:
        return self.team.frame

    def nested(self) -> Scope:
        """A scope for an inner block."""
        known = dict(self.bound), dict(self.cursors), dict(self.values), dict(self.facts), dict(self.reductions)
        return Scope(self.team, [], *known, plain=self.plain, names=dict(self.names), whole=dict(self.whole))

    def schedule(self, reductions: Iterable[Reduction]) -> None:
        self.reductions |= {reduction.node: reduction for reduction in reductions}

    def emit(self, *statements: cn.Statement) -> None:
        self.block += statements

    def declare(self, name: str, value: cn.Expr, type_name: str = "int64_t") -> cn.Var:
        variable = cn.Var(name, type_name)
        self.emit(cn.Declare(variable, value))
        return variable

    def named(self, name: str, value: cn.Expr, type_name: str = "int64_t") -> cn.Expr:
        """`value`, in a constant unless it is already as simple as one."""
        return value if isinstance(value, cn.Var | cn.Const) else self.declare(name, value, type_name)

    def assume(self, condition: cn.Expr, truth: bool = True) -> None:
        self.facts[condition] = truth
        if isinstance(condition, cn.Logical) and (condition.operator == "&&") == truth:
            for term in condition.terms:
                self.assume(term, truth)

    def known(self, condition: cn.Expr) -> cn.Expr:
        """`condition`, less what the enclosing branches have settled."""
        if isinstance(condition, cn.Logical) and condition not in self.facts:
            condition = (c.all_of if condition.operator == "&&" else c.any_of)(map(self.known, condition.terms))
        return condition if condition not in self.facts else c.TRUE if self.facts[condition] else c.FALSE

    @contextmanager
    def branch(self, condition: cn.Expr) -> Iterator[Scope]:
        condition = self.known(condition)
        if condition == c.TRUE:
            yield self
            return
        inner = self.nested()
        inner.assume(condition)
        yield inner
        if condition != c.FALSE:
            self.emit(cn.If(condition, tuple(inner.block)))

    def either(
        self,
        condition: cn.Expr,
        chosen: Callable[[Scope], None],
        other: Callable[[Scope], None],
        comments: tuple[str, str] | None = None,
    ) -> None:
        """Two versions of the same loops, of which `condition` picks one at run time."""
        condition = self.known(condition)
        if condition in (c.TRUE, c.FALSE):
            return (chosen if condition == c.TRUE else other)(self)
        branches = self.nested(), self.nested()
        for n, (inner, emit) in enumerate(zip(branches, (chosen, other))):
            inner.assume(condition, n == 0)
            if comments:
                inner.emit(cn.Comment(comments[n]))
            emit(inner)
        return self.emit(cn.If(condition, *(tuple(inner.block) for inner in branches)))

    @property
    def subscripts(self) -> Subscripts:
        return Subscripts(self.frame, self.bound, self.plain, self.names)

    def coordinate(self, form: Subscript) -> cn.Expr:
        return self.subscripts.coordinate(form)

    def name_parts(self, access: Access) -> None:
        """Computes, once, each part of its subscripts that is known by now."""
        for form in access.subscripts:
            for part in self.plain.get(form, form).parts:
                if part.free <= self.bound.keys() and (value := self.subscripts.part(part)) not in self.names:
                    self.names[value] = self.named(f"{access.tensor.written_name}_at", value)

    def position(self, access: Access, full_levels: Iterable[int], parent: cn.Expr = c.ZERO) -> cn.Expr:
        """Where its subscripts for a run of full levels lead, from the position `parent` above them."""
        for level in full_levels:
            kind, view = access.tensor.levels[level].kind, self.frame.view(access.tensor, level)
            parent, _ = kind.locate(view, parent, self.coordinate(access.by_level[level]))
        return parent

    def cursor(self, access: Access, levels: int | None = None) -> Cursor:
        """The cursor of `access` after so many levels, or after all that the loops so far have reached."""
        levels = reached(access, self.bound) if levels is None else levels
        return self.cursors[Fiber(*access.path(levels))]

    def may_be_stored(self, expr: Expr) -> cn.Expr:
        """A condition without which `expr` is certainly unstored, whatever the inner loops find."""

        def leaf(node: Expr) -> cn.Expr | None:
            if node in self.values:
                return self.values[node].present
            return self.cursor(node).present if isinstance(node, Access) else None

        return self.known(
            fold_presence(expr, leaf, lambda t: self.known(c.all_of(t)), lambda t: self.known(c.any_of(t)))
        )
