"""Removes what has no effect. So lowering can compute freely: a counting pass is a filling pass less its stores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tcgen.c.build import negation
from tcgen.c.nodes import (
    Block,
    Break,
    Comment,
    For,
    If,
    Prefetch,
    Statement,
    Var,
    While,
    declared_in,
    header_of,
    statements_of,
    written_by,
)


def pruned(block: Sequence[Statement]) -> Block:
    liveness = _Liveness(set(declared_in(block)))
    liveness.settle(block)
    # A prefetch is worth keeping only for an array that its loop still uses.
    for loop in statements_of(block):
        if isinstance(loop, For | While) and id(loop) in liveness.effective:
            inside = list(statements_of(loop.body))
            used = frozenset().union(*(header_of(s) for s in inside if id(s) in liveness.effective))
            requests = (s for s in _outside_loops(loop.body) if isinstance(s, Prefetch))
            liveness.wanted.update(id(request) for request in requests if request.element.array in used)
    liveness.settle(block)
    return tuple(liveness.kept(block))


@dataclass
class _Liveness:
    """Statements are known by their ids, since equal ones in different places may differ in effect."""

    local: set[Var]
    needed: set[Var] = field(default_factory=set)
    effective: set[int] = field(default_factory=set)
    wanted: set[int] = field(default_factory=set)

    def settle(self, block: Sequence[Statement]) -> None:
        before = -1
        while len(self.needed) != before:
            before = len(self.needed)
            for statement in reversed(block):
                self.has_effect(statement)

    def has_effect(self, statement: Statement) -> bool:
        """Also notes the variables that such a statement reads."""
        target = written_by(statement)
        if statement.blocks:
            inner = [self.has_effect(s) for part in statement.blocks for s in reversed(part)]
            found = any(inner) or (isinstance(statement, For) and statement.start is None and target in self.needed)
            if found and isinstance(statement, For | While):
                self.needed.update(*(header_of(s) for s in _outside_loops(statement.body) if may_break(s)))
        elif isinstance(statement, Break | Comment | Prefetch):
            found = id(statement) in self.wanted
        else:
            found = target in self.needed or target not in self.local
        if found:
            self.needed.update(header_of(statement))
            self.effective.add(id(statement))
        return found

    def kept(self, block: Sequence[Statement]) -> list[Statement]:
        result = []
        for statement in block:
            if id(statement) in self.effective or isinstance(statement, Comment) or may_break(statement):
                statement = statement.with_blocks(self.kept)
                if isinstance(statement, If) and not statement.body:
                    statement = If(negation(statement.condition), statement.otherwise)
                result.append(statement)
        return result


def _outside_loops(block: Sequence[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in statement.blocks if isinstance(statement, If) else ():
            yield from _outside_loops(inner)


def may_break(statement: Statement) -> bool:
    """Whether it can leave the loop around it."""
    return any(isinstance(inner, Break) for inner in _outside_loops([statement]))
