"""The accumulators of a loop, spread over the lanes of vectors while it runs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

from tcgen.c.nodes import Accumulate, Binary, Call, Declare, Expr, Helper, Statement, Var
from tcgen.c.render import helpers_in, printed
from tcgen.c.replicate import Body
from tcgen.c.types import NUMBERS
from tcgen.c.vectors import UnfitError, Vector
from tcgen.c.widening import joining


@dataclass(frozen=True)
class Totals:
    steps: dict[Var, Accumulate]  # how the loop adds to each accumulator
    vector: Vector  # of the loop's widest type
    parts: list[dict[Var, Var]]  # each has a vector for every accumulator
    declarations: list[Statement]

    @staticmethod
    def begun(body: Body, vector: Vector, count: int) -> Totals:
        """`count` vectors for each accumulator."""
        steps = {total: replace(step, value=total) for total, step in body.accumulators.items()}
        if any(total.type not in NUMBERS for total in steps):
            raise UnfitError
        parts = [{t: vector.holding(t.type).variable(f"{t.name}_part{n}") for t in steps} for n in range(count)]
        starts = {t: vector.holding(t.type).function("splat", step.identity) for t, step in steps.items()}
        return Totals(steps, vector, parts, [Declare(part[total], starts[total]) for total in steps for part in parts])

    def narrowed(self, vector: Vector) -> Totals:
        """What the parts have so far, in one vector that is no wider."""
        part = {total: vector.holding(total.type).variable(f"{total.name}_{vector.width}") for total in self.steps}
        starts = {total: self._folded(total, vector.holding(total.type)) for total in self.steps}
        return Totals(self.steps, vector, [part], [Declare(part[total], starts[total]) for total in self.steps])

    def ended(self) -> list[Statement]:
        """Adds all lanes to the loop's own accumulators."""
        return [replace(step, value=self._folded(total, None)) for total, step in self.steps.items()]

    def _folded(self, total: Var, narrower: Vector | None) -> Expr:
        """The pieces of the parts, joined as the loop would: into a narrower vector, or else into a number."""
        step, vector = self.steps[total], self.vector.holding(total.type)
        parts: list[Expr] = [part[total] for part in self.parts]
        so_far, piece = Var("total"), Var("split.pieces[n]")
        join = (joining(narrower, step) if narrower else step.join)(so_far, piece)
        plain = step.join(so_far, piece)
        how = plain.operation.name if isinstance(plain, Call) and plain.operation else "add"
        how = "multiply" if isinstance(plain, Binary) and plain.operator == "*" else how
        name = f"{vector.type}_{how}_{f'to_{narrower.width}' if narrower else 'lanes'}"
        settings = {"name": name, "type": vector.type, "piece": narrower.type if narrower else total.type}
        needs = (vector.helper, *([narrower.helper] if narrower else []), *helpers_in([join]))
        helper = Helper("fold", (*settings.items(), ("join", printed(join))), needs)
        return Call(name, (reduce(joining(vector, step), parts),), helper)
