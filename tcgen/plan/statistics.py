"""Nominal sizes. A plan is made without data, for tensors of a typical shape: large, with short sparse fibers."""

import math
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from tcgen.notation.conditions import Limit, solved, width
from tcgen.notation.nodes import Access, Call, Dimension, Expr, Index, Symbol
from tcgen.notation.sparsity import fold_presence
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.graph import walked_level

LARGE = 2.0**18  # a dimension along which some tensor is sparse
MEDIUM = 2.0**9  # the first mode of a dense matrix
SMALL = 2.0**6  # any other, such as a rank
NARROWEST = 2.0**4  # a width that is known counts as no less, lest its loop go outermost and starve the threads
WINDOW = 4.0  # the width of a convolution
FIBER = 16.0  # entries in a row of a sparse matrix
SURVIVAL = 0.25  # the share of a fiber's entries that another fiber also has


class _Walk(NamedTuple):
    visits: float
    needed: frozenset[Hashable] = frozenset()  # the short fibers that must all hold a coordinate
    limits: frozenset[Limit] = frozenset()


class Statistics:
    def __init__(self, typed: TypedProgram) -> None:
        program = typed.program
        tensors = [*program.operands, *program.outputs]
        self._sizes = {dimension: min(max(size, NARROWEST), SMALL) for dimension, size in typed.constants.items()}
        self._sizes |= {t.shape[t.levels[0].mode]: MEDIUM for t in program.operands if len(t.shape) > 1}
        self._sizes |= {t.shape[level.mode]: LARGE for t in tensors for level in t.levels[: t.sparse_depth]}
        fixed = {dimension for operand in program.operands for dimension in operand.shape}
        for tensor, mode, subscript in program.bounds:  # in x(i+k) * w(k), i slides along x and k is a window
            if subscript.terms:
                sliding, *windows = sorted((index.dimension for index in subscript.indices), key=fixed.__contains__)
                pair = tensor.shape[mode], sliding
                self._sizes |= dict.fromkeys(windows, WINDOW)
                self._sizes |= dict.fromkeys(pair, max(MEDIUM if windows else 0, *map(self.size, pair)))
        self._fanouts: dict[Symbol, list[float]] = {}
        # An array as long as one of these fits in memory, because an operand or a result has a dense level of it.
        self.short = {t.shape[level.mode] for t in tensors for level in t.levels if level.is_full}
        # So does one as long as a row of a CSR matrix, unless the matrix is known, or made, to be far wider than tall.
        rows = (t for t in program.operands if t.sparse_depth and t.levels[0].is_full and t.name not in typed.vast)
        self.short.update(
            *(t.shape for t in rows if t.format.coordinates is not None and t.format.coordinates.itemsize <= 4)
        )

    def size(self, dimension: Dimension) -> float:
        return self._sizes.get(dimension, SMALL)

    def volume(self, dimensions: Iterable[Dimension]) -> float:
        return math.prod(map(self.size, dimensions))

    def fanouts(self, tensor: Symbol) -> list[float]:
        """For each level, the number of children of one parent."""
        if tensor not in self._fanouts:
            self._fanouts[tensor] = [self._typical_fanout(tensor, n) for n in range(len(tensor.shape))]
        return self._fanouts[tensor]

    def _typical_fanout(self, tensor: Symbol, n: int) -> float:
        size = self.size(tensor.shape[tensor.levels[n].mode])
        if tensor.levels[n].is_full:
            return size
        return min(size, FIBER) if n else size / (1.1 if tensor.sparse_depth > 1 else FIBER)

    def entries(self, tensor: Symbol) -> float:
        return math.prod(self.fanouts(tensor))

    def expect(self, tensor: Symbol, entries: float) -> None:
        """Records how many entries a computed tensor will have, spreading them over its compressed levels."""
        fanouts = [self.size(tensor.shape[level.mode]) for level in tensor.levels]
        compressed = [n for n, level in enumerate(tensor.levels) if not level.is_full]
        entries /= math.prod(size for n, size in enumerate(fanouts) if n not in compressed)
        for done, n in enumerate(compressed):
            share = entries ** (1 / (len(compressed) - done)) if n else entries
            fanouts[n] = min(fanouts[n], max(share, 1))
            entries /= fanouts[n]
        self._fanouts[tensor] = fanouts

    def within(self, limits: Collection[Limit], index: Index) -> float:
        """How many coordinates a loop with these limits has."""
        size = self.size(index.dimension)
        return min(width(limits, FIBER) or size, size / 2) if limits else size

    def trips(self, expr: Expr, bound: Collection[Index], index: Index) -> tuple[float, float]:
        """How many coordinates a loop over `index` visits, and at how many of them `expr` may be stored."""
        size = self.size(index.dimension)

        def leaf(node: Expr) -> _Walk | None:
            if isinstance(node, Call) and node.operator == "unlikely":
                return _Walk(0)
            if isinstance(node, Access) and (level := walked_level(node, bound, index)) is not None:
                fanout = self.fanouts(node.tensor)[level]
                return _Walk(fanout, frozenset([node.path(level + 1)] if fanout < size / 2 else []))
            if solution := solved(node, index, bound):
                return _Walk(self.within(solution.limits, index), limits=frozenset(solution.limits))
            return _Walk(size) if isinstance(node, Access) else None

        def all_of(parts: Iterable[_Walk]) -> _Walk:
            visits, needed, limits = zip(_Walk(size), *parts)
            together = frozenset().union(*limits)
            return _Walk(min(*visits, self.within(together, index)), frozenset().union(*needed), together)

        def any_of(parts: Iterable[_Walk]) -> _Walk:
            real = list(dict.fromkeys(part for part in parts if part.visits))
            return real[0] if len(real) == 1 else _Walk(min(size, sum(part.visits for part in real)))

        visits, needed, _ = fold_presence(expr, leaf, all_of, any_of)
        return visits, visits * (SURVIVAL if len(needed) > 1 else 1)
