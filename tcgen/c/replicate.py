"""Runs several iterations of a loop as one: the tool behind unrolling, jamming and vectorising.

Statements that depend on the loop's variable are repeated for each iteration. All others, inner loops above all,
are shared.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tcgen.c.build import substituted
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Block,
    Comment,
    Declare,
    Evaluate,
    Expr,
    For,
    If,
    Load,
    Prefetch,
    Statement,
    Unary,
    Var,
    declared_in,
    header_of,
    statements_of,
    written_by,
)


def _is_shareable_call(statement: Statement) -> bool:
    """One that is given the address of an element may add to it, which each iteration would have to."""
    addresses = (node.operand for node in statement.walk() if isinstance(node, Unary) and node.operator == "&")
    return isinstance(statement, Evaluate) and not any(isinstance(place, Load) for place in addresses)


@dataclass(frozen=True)
class Body:
    """The body of a loop, with what differs from one iteration to the next."""

    statements: Block
    variable: Var
    local: frozenset[Var]
    varying: frozenset[Var]

    @staticmethod
    def of(loop: For) -> "Body":
        local, varying = frozenset(declared_in(loop.body)), {loop.variable}

        def spread(block: Block, under_varying_control: bool) -> None:
            for statement in block:
                varies = under_varying_control or not varying.isdisjoint(header_of(statement))
                if varies and isinstance(target := written_by(statement), Var) and target in local:
                    varying.add(target)
                for inner in statement.blocks:
                    spread(inner, varies)

        before = 0
        while len(varying) != before:
            before = len(varying)
            spread(loop.body, False)
        return Body(loop.body, loop.variable, local, frozenset(varying))

    def varies(self, statement: Statement) -> bool:
        """Whether each iteration needs a copy of its own."""
        target = written_by(statement)
        is_outside = not (isinstance(target, Var) and target in self.local)
        return not self.varying.isdisjoint(header_of(statement)) or (isinstance(statement, Accumulate) and is_outside)

    @property
    def accumulators(self) -> dict[Var, Accumulate]:
        """The variables from outside the loop that it adds to."""
        found = (s for s in statements_of(self.statements) if isinstance(s, Accumulate))
        return {s.target: s for s in found if isinstance(s.target, Var) and s.target not in self.local}

    @property
    def has_own_branches(self) -> bool:
        """Whether iterations may go different ways."""
        return any(isinstance(s, If) and self.varies(s) for s in statements_of(self.statements))

    @property
    def can_be_replicated(self) -> bool:
        """The copies are interleaved, so they must not jump, or write scratch space that they would then share."""
        return self._is_straight(self.statements, in_shared_loop=False)

    def _is_straight(self, block: Block, in_shared_loop: bool) -> bool:
        for statement in block:
            varies = self.varies(statement)
            if isinstance(statement, If) and any("volatile" in variable.type for variable in statement.variables):
                continue  # a request to stop may be seen at any step
            if statement.blocks and varies and not isinstance(statement, If):
                return False
            if statement.blocks:
                shared = (in_shared_loop or not isinstance(statement, If)) and not varies
                if not all(self._is_straight(inner, shared) for inner in statement.blocks):
                    return False
            elif not (
                isinstance(statement, Declare | Assign | Accumulate | Prefetch | Comment)
                or (not varies and (_is_shareable_call(statement) or in_shared_loop))
            ):
                return False
        return True

    def replicated(
        self,
        iterations: Sequence[Mapping[Var, Expr]],
        copied: Callable[[Statement, int], Sequence[Statement]] = lambda statement, n: [statement],
    ) -> Block:
        """Each iteration maps the loop's variable to a value, and perhaps accumulators to others.

        `copied` may change, split or drop the nth copy of a statement, before its variables are renamed.
        """
        private = [variable for variable in declared_in(self.statements) if variable in self.varying]
        names = [
            {**{v: replace(v, name=f"{v.name}_{n}" if len(iterations) > 1 else v.name) for v in private}, **iteration}
            for n, iteration in enumerate(iterations)
        ]

        def block(statements: Block) -> list[Statement]:
            result: list[Statement] = []
            for statement in statements:
                if not self.varies(statement):
                    result.append(statement.with_blocks(block))
                else:
                    result += [substituted(s, mapping) for n, mapping in enumerate(names) for s in copied(statement, n)]
            return result

        # The result may stand beside other versions of the same body, so what it shares gets new variables too.
        shared = {variable: replace(variable) for variable in self.local - self.varying}
        return tuple(substituted(statement, shared) for statement in block(self.statements))
