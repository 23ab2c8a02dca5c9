"""The counts and the doubles with which each part of a float32 scatter keeps its sums from drifting."""

from collections.abc import Mapping
from dataclasses import dataclass

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.passes import PADDING, Passes
from tcgen.lower.scope import Scope
from tcgen.plan.nodes import Stage

_HELPER = cn.Helper("spill")


@dataclass(frozen=True)
class Spills:
    stage: Stage
    sums: cn.Var
    terms: cn.Var  # for each row
    arguments: Mapping[cn.Var, cn.Expr]  # what those are for one part

    @staticmethod
    def allocated(passes: Passes) -> "Spills":
        frame, stage, tensor = passes.frame, passes.stage, passes.stage.target.tensor
        memory, last, arguments = passes.memory, len(tensor.shape) - 1, dict[cn.Var, cn.Expr]()
        for role, element, level in ("sums", "double", last), ("terms", "int64_t", last - stage.spilled_levels):
            whole, own = (cn.Var(f"{passes.name}_{role}", f"{element} *") for _ in range(2))
            stride = c.add(frame.count(tensor, level), PADDING)
            count = c.product([passes.parts, stride], is_checked=True)
            passes.emit(*(memory.seldom_used(whole, count) if level == last else memory.allocation(whole, count, True)))
            arguments[own] = c.address(whole, c.multiply(passes.part, stride))
        sums, terms = arguments
        return Spills(stage, sums, terms, arguments)

    def tally(self, scope: Scope, values: cn.Var) -> None:
        """After the loops that add to one row."""
        row = scope.position(self.stage.target, range(self._levels_above))
        scope.emit(self._call("tally", scope, values, row))

    def finish(self, scope: Scope, values: cn.Var) -> None:
        rows = scope.frame.count(self.stage.target.tensor, self._levels_above - 1)
        scope.emit(self._call("back", scope, values, rows))

    @property
    def _levels_above(self) -> int:
        return len(self.stage.target.subscripts) - self.stage.spilled_levels

    def _call(self, name: str, scope: Scope, values: cn.Var, rows: cn.Expr) -> cn.Evaluate:
        width = c.product(scope.frame.size(index.dimension) for index in self.stage.loops[-self.stage.spilled_levels :])
        return cn.Evaluate(cn.Call(f"tcgen_spill_{name}", (values, self.sums, self.terms, rows, width), _HELPER))
