"""The accumulators of a loop, spread over the lanes of vectors while it runs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

from tcgen.c.nodes import Accumulate, Declare, Expr, Statement, Var
from tcgen.c.replicate import Body
from tcgen.c.vectors import Vector


@dataclass(frozen=True)
class Totals:
    steps: dict[Var, Accumulate]  # how the loop adds to each accumulator
    vector: Vector
    parts: list[dict[Var, Var]]  # each has a vector for every accumulator
    declarations: list[Statement]

    @staticmethod
    def begun(body: Body, vector: Vector, count: int) -> Totals:
        """`count` vectors for each accumulator."""
        steps = body.accumulators
        parts = [{total: vector.variable(f"{total.name}_part{n}") for total in steps} for n in range(count)]
        starts = {total: vector.function("splat", step.identity) for total, step in steps.items()}
        return Totals(steps, vector, parts, [Declare(part[total], starts[total]) for total in steps for part in parts])

    def narrowed(self, vector: Vector) -> Totals:
        """What the parts have so far, in one vector that is no wider."""
        part = {total: vector.variable(f"{total.name}_{vector.width}") for total in self.steps}
        return Totals(self.steps, vector, [part], [Declare(part[t], self._folded(t, vector)) for t in self.steps])

    def ended(self) -> list[Statement]:
        """Adds all lanes to the loop's own accumulators."""
        return [replace(step, value=self._folded(total, None)) for total, step in self.steps.items()]

    def _folded(self, total: Var, narrower: Vector | None) -> Expr:
        step = self.steps[total]
        parts: list[Expr] = [part[total] for part in self.parts]
        return self.vector.folded(reduce(self.vector.joining(step), parts), step, narrower)
