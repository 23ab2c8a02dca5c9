"""The variables that all stages of a kernel share: those for its sizes, and for the arrays of its tensors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from tcgen.c import build as c
from tcgen.c.nodes import Expr, Var
from tcgen.dtypes import INT64, DType
from tcgen.levels.level import IndexArray, index_arrays, position_count
from tcgen.levels.views import InC
from tcgen.notation.nodes import Dimension, Symbol
from tcgen.plan.nodes import Plan
from tcgen.storage.format import is_dense


@dataclass(frozen=True)
class Arrays:
    indices: dict[IndexArray, Var]
    values: Var  # for a scalar operand, the value itself

    @property
    def positions(self) -> dict[int, Var]:
        """By level."""
        return {array.level: variable for array, variable in self.indices.items() if array.role == "positions"}

    @property
    def coordinates(self) -> dict[int, Var]:
        return {array.level: variable for array, variable in self.indices.items() if array.role == "coordinates"}

    @property
    def members(self) -> dict[str, Var]:
        """By their names in the tensor's struct, in its order."""
        return {array.name: variable for array, variable in self.indices.items()} | {"vals": self.values}


def pointer(name: str, dtype: DType | None, is_const: bool = False) -> Var:
    return Var(name, f"{'const ' if is_const else ''}{c.type_name(INT64 if dtype is None else dtype)} *")


class Frame:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.threads, self.stop = Var("threads", "int"), Var("stop", "const volatile int *")
        self._sizes: dict[Dimension, Var] = {}
        self._arrays: dict[Symbol, Arrays] = {}
        for index in plan.program.indices:
            self._sizes.setdefault(index.dimension, Var(f"{index.name}_size"))
        for tensor in plan.program.operands:
            for mode, dimension in enumerate(tensor.shape):
                self._sizes.setdefault(dimension, Var(f"{tensor.name}_size{mode}"))
        for output in plan.program.outputs:
            if before := plan.overwritten(output):
                self._arrays[before] = self.arrays(output)
        for start in (stage.sweep.start for stage in plan.stages if stage.sweep and stage.sweep.start):
            if (final := plan.last_version(start)) is not start:
                self._arrays[start] = self.arrays(final)

    @property
    def variables(self) -> list[Var]:
        """In the order in which functions take them."""
        arrays = (array for tensor in self.plan.names for array in self.arrays(tensor).members.values())
        return list(dict.fromkeys([*self._sizes.values(), *arrays]))

    def size(self, dimension: Dimension) -> Var:
        return self._sizes.setdefault(dimension, Var("size"))

    def level_size(self, tensor: Symbol, level: int) -> Var:
        return self.size(tensor.shape[tensor.levels[level].mode])

    def arrays(self, tensor: Symbol) -> Arrays:
        if tensor not in self._arrays:
            name, is_operand = self.name_of(tensor), tensor in self.plan.program.operands
            indices = {
                array: self.arrays(tensor.pattern_owner).indices[array]
                if tensor.pattern_owner
                else pointer(f"{name}_{array.name}", getattr(tensor.format, array.role), is_operand)
                for array in index_arrays(tensor.levels)
            }
            is_by_value = is_operand and not tensor.shape
            values = pointer(f"{name}_vals" if tensor.shape else name, tensor.dtype, is_operand)
            self._arrays[tensor] = Arrays(indices, Var(name, c.type_name(tensor.dtype)) if is_by_value else values)
        return self._arrays[tensor]

    def stand_in(self, tensor: Symbol, values: Var) -> None:
        """For a dense tensor that is not in the plan, because only a part of it exists at a time."""
        self._arrays[tensor] = Arrays({}, values)

    def name_of(self, tensor: Symbol) -> str:
        return self.plan.names[tensor]

    def view(self, tensor: Symbol, level: int, is_checked: bool = False) -> InC:
        arrays = self.arrays(tensor)
        return InC(
            self.level_size(tensor, level), arrays.positions.get(level), arrays.coordinates.get(level), is_checked
        )

    def is_view(self, tensor: Symbol) -> bool:
        """Whether it is a dense tensor with its rows in blocks. The last block then ends where the tensor does."""
        return tensor.mapped is not None and is_dense(tensor.mapped.format)

    def count(self, tensor: Symbol, level: int, is_checked: bool = False) -> Expr:
        """The number of positions in a level. A checked count cannot overflow, though the tensor may not fit."""
        if self.is_view(tensor) and tensor.mapped and level == len(tensor.shape) - 1:
            return c.product([self.size(dimension) for dimension in tensor.mapped.shape], is_checked)
        one: Expr = c.ONE
        return position_count(tensor.levels[: level + 1], partial(self.view, tensor, is_checked=is_checked), one)
