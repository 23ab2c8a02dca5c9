"""Which targets of a plan stay from call to call, in their values or only in their patterns."""

from collections.abc import Collection
from dataclasses import dataclass, field

from tcgen.notation.nodes import Access, Call, Expr, Symbol
from tcgen.notation.sparsity import fill_of
from tcgen.plan.nodes import Plan, Stage
from tcgen.plan.patterns import pattern_of


@dataclass
class Constancy:
    values: set[Symbol] = field(default_factory=set)
    patterns: set[Symbol] = field(default_factory=set)  # all of the former too

    def of_value(self, expr: Expr) -> bool:
        match expr:
            case Call("stored", (inner,)):
                return self.of_pattern(inner)
            case Access(tensor) if tensor not in self.values:
                return False
        return all(map(self.of_value, expr.children))

    def of_pattern(self, expr: Expr) -> bool:
        match expr:
            case _ if fill_of(expr) is None:
                return True
            case Access(tensor):
                return (tensor.pattern_owner or tensor) in self.patterns and all(map(self.of_value, expr.children))
            case Call("pruned" | "unlikely"):
                return all(map(self.of_value, expr.children))
        return self.of_value(pattern_of(expr))

    def add(self, stage: Stage) -> None:
        target, sweep = stage.target, stage.sweep
        is_aimed_alike = all(map(self.of_value, target.children)) and not stage.keeps_rest
        if sweep or stage.drain or stage.selects:
            stays = has_pattern = is_aimed_alike and self.values.issuperset(stage.reads)
        else:
            lies_alike = not stage.pattern or self.of_pattern(stage.pattern)
            has_pattern = is_aimed_alike and lies_alike and self.of_pattern(stage.value)
            stays = has_pattern and self.of_value(stage.value)
        if has_pattern:
            self.patterns.add(target.tensor)
        if stays:
            self.values.add(target.tensor)


def constancy_in(plan: Plan, constants: Collection[str], patterns: Collection[str]) -> Constancy:
    """Given the names of the operands whose values stay, and of those whose patterns do."""
    operands = plan.program.operands
    found = Constancy({operand for operand in operands if operand.name in constants})
    found.patterns = found.values | {operand for operand in operands if operand.name in patterns}
    for stage in plan.stages:
        found.add(stage)
    return found
