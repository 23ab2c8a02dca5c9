"""The sizes that a plan is priced on: those of its profile, and else typical ones: large, with short fibers."""

import math
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from tcgen.notation.conditions import Limit, is_condition, solved, width
from tcgen.notation.nodes import Access, Call, Dimension, Expr, Index, Reduce, Symbol
from tcgen.notation.sparsity import fold_presence
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.digits import digits_of
from tcgen.plan.graph import walked_level

LARGE = 2.0**18  # a dimension along which some tensor is sparse
MEDIUM = 2.0**9  # the first mode of a dense matrix
SMALL = 2.0**6  # any other, such as a rank
WINDOW = 4.0  # the width of a convolution
OPEN_BAND = 256.0  # the width of a band that data decide; to guess too narrow is the dearer mistake
FIBER = 16.0  # entries in a row of a sparse matrix
SURVIVAL = 0.25  # the share of a fiber's entries that another fiber also has
GALLOP = 4  # steps through a long fiber for each entry of a short one
NEARLY_ALL = 0.95  # no fiber is taken to have every coordinate, lest its loop count through them
SPARE_MEMORY = 2.0**21  # elements that a temporary may have, however small the operands


class _Walk(NamedTuple):
    visits: float
    needed: frozenset[Hashable] = frozenset()  # the short fibers that must all hold a coordinate
    limits: frozenset[Limit] = frozenset()
    longest: float = 0  # of those fibers


class Statistics:
    def __init__(self, typed: TypedProgram) -> None:
        program, profile = typed.program, typed.profile
        tensors = _at_hand(typed)
        self.is_measured = bool(profile.sizes)
        self._sizes = _typical_sizes(typed) | dict(profile.sizes) | {d: float(n) for d, n in typed.constants.items()}
        for dimension, axis, shape in program.derived:
            self._sizes[dimension] = max(axis.size([int(self.size(mode)) for mode in shape]), 1)
        self._fanouts: dict[Symbol, list[float]] = {}
        self._skews: dict[Symbol, dict[int, float]] = {}  # by mode
        self._densities: dict[Expr, float] = {}
        self.is_small = profile.is_small
        for operand in program.operands:
            if (figures := profile.figures.get(operand.name)) and len(figures.fanouts) == len(operand.levels):
                self._fanouts[operand] = [self._possible(operand, n, f) for n, f in enumerate(figures.fanouts)]
                self._skews[operand] = {level.mode: skew for level, skew in zip(operand.levels, figures.skews)}
        self.ragged = {o for o in program.operands if o.name in profile.figures and profile.figures[o.name].is_ragged}
        given = [*program.operands, *(output for output in program.outputs if not output.sparse_depth)]
        self.data = sum(map(self.entries, given))
        self.memory = max(self.data, SPARE_MEMORY)  # the elements that a temporary should keep to
        # An array as long as one of these fits in memory, because an operand or a result has a full level of it.
        self.short = {t.shape[level.mode] for t in tensors for level in t.levels if level.is_full}
        self.short.update(dimension for dimension, size in profile.sizes.items() if size <= 2 * self.memory)
        # If its size is unknown, so does one as long as a row of a CSR matrix with narrow coordinates.
        rows = (t for t in program.operands if t.sparse_depth and t.levels[0].is_full)
        narrow = (t for t in rows if t.format.coordinates is not None and t.format.coordinates.itemsize <= 4)
        self.short.update(dimension for t in narrow for dimension in t.shape if dimension not in profile.sizes)

    def size(self, dimension: Dimension) -> float:
        return self._sizes.get(dimension, SMALL)

    def volume(self, dimensions: Iterable[Dimension]) -> float:
        return math.prod(map(self.size, dimensions))

    def fanouts(self, tensor: Symbol) -> list[float]:
        """For each level, the number of children of one parent."""
        if tensor not in self._fanouts:
            sizes = [self.size(tensor.shape[level.mode]) for level in tensor.levels]
            typical = [
                FIBER if n else size / (1.1 if tensor.sparse_depth > 1 else FIBER) for n, size in enumerate(sizes)
            ]
            self._fanouts[tensor] = [self._possible(tensor, n, fanout) for n, fanout in enumerate(typical)]
        return self._fanouts[tensor]

    def _possible(self, tensor: Symbol, n: int, fanout: float) -> float:
        size = self.size(tensor.shape[tensor.levels[n].mode])
        return size if tensor.levels[n].is_full else min(fanout, NEARLY_ALL * size)

    def entries(self, tensor: Symbol) -> float:
        return math.prod(self.fanouts(tensor))

    def skew(self, access: Access, index: Index) -> float:
        """The share of its entries that one value of `index` has, if that is large."""
        skews = self._skews.get(access.tensor, {})
        return max((skews.get(mode, 0) for mode, form in enumerate(access.subscripts) if form.bare == index), default=0)

    def expect(self, tensor: Symbol, entries: float) -> None:
        """Records how many entries a computed tensor will have, spreading them over its compressed levels."""
        fanouts = [self.size(tensor.shape[level.mode]) for level in tensor.levels]
        compressed = [n for n, level in enumerate(tensor.levels) if not level.is_full]
        entries /= math.prod(size for n, size in enumerate(fanouts) if n not in compressed)
        for done, n in enumerate(compressed):
            share = entries ** (1 / (len(compressed) - done)) if n and entries > 1 else entries
            fanouts[n] = self._possible(tensor, n, max(share, 1 if done else 1e-9))
            entries /= fanouts[n]
        self._fanouts[tensor] = fanouts

    def expect_like(self, tensor: Symbol, model: Symbol) -> None:
        """For a tensor with the entries of another, in whatever order."""
        self.expect(tensor, self.entries(model))
        self._skews[tensor] = self._skews.get(model, {})

    def within(self, limits: Collection[Limit], index: Index) -> float:
        """How many coordinates a loop with these limits has."""
        size = self.size(index.dimension)
        return min(width(limits, OPEN_BAND) or size, size / 2) if limits else size

    def trips(self, expr: Expr, bound: Collection[Index], index: Index) -> tuple[float, float]:
        """How many coordinates a loop over `index` visits, and at how many of them `expr` may be stored."""
        size = self.size(index.dimension)

        def leaf(node: Expr) -> _Walk | None:
            if not isinstance(node, Access):
                if isinstance(node, Call) and node.operator == "unlikely":
                    return _Walk(0)
                solution = solved(node, index, bound)
                return solution and _Walk(self.within(solution.limits, index), limits=frozenset(solution.limits))
            if (level := walked_level(node, bound, index)) is None:
                return _Walk(size)
            fanout = min(self.fanouts(node.tensor)[level] + self._heavy(expr, bound, node, level), NEARLY_ALL * size)
            return (
                _Walk(fanout, frozenset([node.path(level + 1)]), longest=fanout) if fanout < size / 2 else _Walk(fanout)
            )

        def all_of(parts: Iterable[_Walk]) -> _Walk:
            visits, needed, limits, lengths = zip(_Walk(size), *parts)
            together = frozenset().union(*limits)
            return _Walk(min(*visits, self.within(together, index)), frozenset().union(*needed), together, max(lengths))

        def any_of(parts: Iterable[_Walk]) -> _Walk:
            real = list(dict.fromkeys(part for part in parts if part.visits))
            return real[0] if len(real) == 1 else _Walk(min(size, sum(part.visits for part in real)))

        visits, needed, _, longest = fold_presence(expr, leaf, all_of, any_of)
        if len(needed) < 2:
            return visits, visits
        return max(visits, min(longest, GALLOP * visits)), visits * SURVIVAL

    def _heavy(self, expr: Expr, bound: Collection[Index], access: Access, level: int) -> float:
        """What the heaviest fiber adds to the average walk, if another tensor leads to it just as often."""
        if not (above := access.by_level[level - 1].bare if level else None):
            return 0
        heaviest = self.skew(access, above) * math.prod(self.fanouts(access.tensor)[: level + 1])
        if not expr.free.issuperset(bound):  # it is computed again and again, and any fiber may be the one
            return max(heaviest, FIBER - self.fanouts(access.tensor)[level])
        others = (self.skew(other, above) for other in expr.accesses if other.path(level) != access.path(level))
        return heaviest * max(others, default=0)

    def stored(self, expr: Expr) -> float:
        """A rough count of the entries of `expr`, without a plan for it."""
        return self.volume(index.dimension for index in expr.free) * self.density(expr)

    def density(self, expr: Expr) -> float:
        """The share of its elements that are stored, if the patterns of its operands are independent."""

        def leaf(node: Expr) -> float | None:
            if isinstance(node, Access):
                return self.entries(node.tensor) / self.volume(node.tensor.shape)
            if isinstance(node, Reduce) and not node.locates:
                return min(self.density(node.body) * self.volume(index.dimension for index in node.indices), 1)
            if is_condition(node):
                found = ((solved(node, index, node.free), index) for index in node.free)
                return min((self.within(s.limits, i) / self.size(i.dimension) for s, i in found if s), default=1)
            return 0 if isinstance(node, Call) and node.operator == "unlikely" else None

        def all_of(shares: Iterable[float]) -> float:
            return math.prod(shares)

        if expr not in self._densities:
            self._densities[expr] = fold_presence(expr, leaf, all_of, lambda parts: min(sum(parts), 1.0))
        return self._densities[expr]


def _at_hand(typed: TypedProgram) -> list[Symbol]:
    """The operands and results, a mapped one both by its axes and by its modes."""
    return [one for tensor in (*typed.program.operands, *typed.program.outputs) for one in (tensor, tensor.declared)]


def _typical_sizes(typed: TypedProgram) -> dict[Dimension, float]:
    program = typed.program
    tensors = _at_hand(typed)
    sizes = {t.shape[t.levels[0].mode]: MEDIUM for t in program.operands if len(t.shape) > 1}
    sizes |= {t.shape[level.mode]: LARGE for t in tensors for level in t.levels[: t.sparse_depth]}
    fixed = {dimension for operand in program.operands for dimension in operand.shape}
    for tensor, mode, subscript in program.bounds:  # in x(i+k) * w(k), i slides along x and k is a window
        if subscript.terms:
            sliding, *windows = sorted((index.dimension for index in subscript.indices), key=fixed.__contains__)
            pair = tensor.shape[mode], sliding
            sizes |= dict.fromkeys(windows, WINDOW)
            sizes |= dict.fromkeys(pair, max(MEDIUM if windows else 0, *(sizes.get(d, SMALL) for d in pair)))
    for target in (assignment.target for assignment in program.assignments):
        for form, mode in zip(target.subscripts, target.tensor.shape):
            if len(digits := digits_of(form)) > 1:
                sizes[mode] = math.prod(sizes.get(index.dimension, SMALL) for index in digits)
    return sizes
