"""What all stages of a kernel share: the variables for sizes and arrays, the memory to free, the functions so far."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce

from tcgen.c import build as c
from tcgen.c.fusing import fused
from tcgen.c.names import prefixed
from tcgen.c.nodes import (
    Assign,
    Call,
    Cast,
    Const,
    Declare,
    Evaluate,
    Expr,
    Fail,
    Function,
    Load,
    Statement,
    Var,
    declared_in,
)
from tcgen.c.optimise import optimised
from tcgen.c.prune import pruned
from tcgen.lower.lattice import Lattice
from tcgen.notation.nodes import Dimension, Index, Symbol
from tcgen.plan.nodes import Plan
from tcgen.storage.dtypes import INT64, DType

NO_MEMORY = Const("TCGEN_NO_MEMORY")


@dataclass(frozen=True)
class Arrays:
    positions: dict[int, Var]  # by level
    coordinates: dict[int, Var]
    values: Var  # for a scalar operand, the value itself

    @property
    def members(self) -> dict[str, Var]:
        """By their names in the tensor's struct, in its order."""
        found = {}
        for level, coordinates in self.coordinates.items():
            if level in self.positions:
                found[f"pos{level}"] = self.positions[level]
            found[f"crd{level}"] = coordinates
        return found | {"vals": self.values}


@dataclass(frozen=True)
class LoopNote:
    """How one loop was lowered, for `explain`."""

    index: Index
    lattice: Lattice  # its atoms are names
    method: str


@dataclass
class StageNotes:
    loops: dict[Index, LoopNote] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    threads: str = "one thread"


def widened(element: Expr, array: Var) -> Expr:
    """An element of an index array, safe to mix with signed numbers. C widens the smaller types by itself."""
    return Cast("int64_t", element) if array.element in ("uint32_t", "uint64_t") else element


def narrowed(value: Expr, array: Var) -> Expr:
    """A number that is known to fit, for storing in an index array."""
    return value if array.element == "int64_t" else Cast(array.element, value)


def pointer(name: str, dtype: DType | None, is_const: bool = False) -> Var:
    return Var(name, f"{'const ' * is_const}{c.type_name(INT64 if dtype is None else dtype)} *")


class Frame:
    def __init__(self, plan: Plan, name: str, global_names: Iterable[str]) -> None:
        self.plan, self.name = plan, name
        self.threads, self.status = Var("threads", "int"), Var("status", "int")
        self.global_names = list(global_names)
        self.functions: list[Function] = []
        self.owned: dict[Var, Statement] = {}  # memory, and what frees it
        self.notes: list[StageNotes] = []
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

    def size(self, dimension: Dimension) -> Var:
        return self._sizes.setdefault(dimension, Var("size"))

    def level_size(self, tensor: Symbol, level: int) -> Var:
        return self.size(tensor.shape[tensor.levels[level].mode])

    def arrays(self, tensor: Symbol) -> Arrays:
        if tensor not in self._arrays:
            name, is_operand = self.name_of(tensor), tensor in self.plan.program.operands
            is_by_value = is_operand and not tensor.shape
            values = pointer(f"{name}_vals" if tensor.shape else name, tensor.dtype, is_operand)
            levels = [(n, level) for n, level in enumerate(tensor.levels) if not level.is_dense]
            if tensor.lender:
                lent = self.arrays(tensor.lender)
                positions = {n: lent.positions[n] for n, level in levels if level.has_positions}
                coordinates = {n: lent.coordinates[n] for n, _ in levels}
            else:
                format = tensor.format
                positions = {
                    n: pointer(f"{name}_pos{n}", format.positions, is_operand) for n, v in levels if v.has_positions
                }
                coordinates = {n: pointer(f"{name}_crd{n}", format.coordinates, is_operand) for n, _ in levels}
            self._arrays[tensor] = Arrays(
                positions, coordinates, Var(name, c.type_name(tensor.dtype)) if is_by_value else values
            )
        return self._arrays[tensor]

    def name_of(self, tensor: Symbol) -> str:
        return self.plan.names[tensor]

    def count(self, tensor: Symbol, level: int, is_checked: bool = False) -> Expr:
        """The number of positions in a level. A checked count cannot overflow, though the tensor may not fit."""
        if level < 0:
            return c.ONE
        parents = self.count(tensor, level - 1, is_checked)
        if tensor.levels[level].is_dense:
            return product([parents, self.level_size(tensor, level)], is_checked)
        if tensor.levels[level].is_singleton:
            return parents
        positions = self.arrays(tensor).positions[level]
        return widened(Load(positions, parents), positions)

    def allocation(self, array: Var, count: Expr, zeroed: bool = False) -> list[Statement]:
        self.own(array)
        memory = c.support("allocate", count, c.element_size(array), c.TRUE if zeroed else c.FALSE)
        return [Assign(array, memory), self.failure(c.negation(array))]

    def own(self, array: Var, release: Call | None = None) -> None:
        self.owned[array] = Evaluate(release or Call("free", (array,)))

    def failure(self, condition: Expr, code: Const = NO_MEMORY) -> Statement:
        return Fail(condition, self.status, code)

    def outlined(self, name: str, body: Sequence[Statement], returns: str = "void", comment: str = "") -> Call:
        """Makes a function of `body`, and gives a call of it. Its arrays, as parameters, can be declared `restrict`."""
        constants = [Declare(self.size(dimension), c.integer(size)) for dimension, size in self.plan.constants.items()]
        body = pruned([*constants, *body])
        body = body if self.plan.portable else pruned(optimised(fused(body)))
        local = set(declared_in(body))
        found = (node for statement in body for node in statement.walk() if isinstance(node, Var))
        used = [variable for variable in dict.fromkeys(found) if variable not in local]
        arrays = [array for tensor in self.plan.names for array in self.arrays(tensor).members.values()]
        ranks = {variable: n for n, variable in enumerate(dict.fromkeys([*self._sizes.values(), *arrays]))}
        parameters = tuple(sorted(used, key=lambda v: (v.type != "int", ranks.get(v, len(ranks)))))
        function = Function(prefixed(self.name, name, self.global_names), returns, parameters, body, comment)
        self.global_names.append(function.name)
        self.functions.append(function)
        self.notes[-1].functions.append(function)
        return Call(function.name, parameters)


def product(factors: Iterable[Expr], is_checked: bool = False) -> Expr:
    kept = [factor for factor in factors if factor != c.ONE] or [c.ONE]
    return reduce((lambda a, b: c.support("times", a, b)) if is_checked else c.multiply, kept)
