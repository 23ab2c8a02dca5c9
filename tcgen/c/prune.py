"""Removes what has no effect. Lowering can then compute freely: a counting pass is a filling pass without its stores."""

from collections.abc import Sequence

from tcgen.c.build import negation
from tcgen.c.nodes import (
    Block,
    Break,
    Comment,
    For,
    If,
    Load,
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
    local = set(declared_in(block))
    needed: set[Var] = set()

    def has_effect(statement: Statement) -> bool:
        """Also notes the variables that such a statement reads."""
        target = written_by(statement)
        is_local = isinstance(target, Var) and target in local
        if statement.blocks:
            inner = [has_effect(s) for part in statement.blocks for s in reversed(part)]
            found = any(inner) or (isinstance(statement, For) and statement.start is None and target in needed)
            if found and isinstance(statement, For | While):
                needed.update(*(header_of(s) for s in statements_of(statement.body) if _may_break(s)))
        else:
            found = target in needed if is_local else not isinstance(statement, Break | Comment | Prefetch)
        if found:
            needed.update(header_of(statement))
            effective.add(id(statement))
        return found

    def kept(statements: Sequence[Statement]) -> list[Statement]:
        result = []
        for statement in statements:
            if id(statement) in effective or isinstance(statement, Break | Comment) or _may_break(statement):
                statement = statement.with_blocks(kept)
                if isinstance(statement, If) and not statement.body:
                    statement = If(negation(statement.condition), statement.otherwise)
                result.append(statement)
            elif isinstance(statement, Prefetch) and statement.element.array in read:
                result.append(statement)
        return result

    effective: set[int] = set()
    before = -1
    while len(needed) != before:
        before = len(needed)
        for statement in reversed(block):
            has_effect(statement)
        live = [s for s in statements_of(block) if id(s) in effective and not s.blocks]
        read = {node.array for s in live for node in s.walk() if isinstance(node, Load)}
        prefetches = [s for s in statements_of(block) if isinstance(s, Prefetch) and s.element.array in read]
        needed.update(*(s.variables for s in prefetches if _is_beside_effects(s, block, effective)))
    return tuple(kept(block))


def _may_break(statement: Statement) -> bool:
    """Whether it is a branch that can leave the loop around it."""
    inner = (s for part in statement.blocks for s in part)
    return isinstance(statement, If) and any(isinstance(s, Break) or _may_break(s) for s in inner)


def _is_beside_effects(prefetch: Statement, block: Sequence[Statement], effective: set[int]) -> bool:
    loops = (s for s in statements_of(block) if isinstance(s, For) and id(s) in effective)
    return any(prefetch is statement for loop in loops for statement in loop.body)
