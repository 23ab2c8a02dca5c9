"""The expression tree. Nodes are immutable and interned, so equal trees are one object and compare in constant time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from tcgen.levels.axes import Axis
from tcgen.levels.level import Level
from tcgen.notation.operators import REDUCERS
from tcgen.storage.dtypes import FLOAT64, INT64, DType, Number
from tcgen.storage.format import Format, levels_of, sparse_depth, unmapped

Dimension: TypeAlias = int  # indices and tensor modes that must be of one size have the same number


class Index(NamedTuple):
    name: str
    dimension: Dimension
    depth: int = 0  # tells an index that a reduction binds from its namesakes further out


class Affine(NamedTuple):
    """A subscript: a sum of integer multiples of indices, plus an offset."""

    terms: tuple[tuple[Index, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(index: Index) -> Affine:
        return Affine(((index, 1),))

    @property
    def indices(self) -> tuple[Index, ...]:
        return tuple(index for index, _ in self.terms)

    @property
    def bare(self) -> Index | None:
        """The index, if the subscript is nothing else."""
        return self.terms[0][0] if len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset else None

    def coefficient(self, index: Index) -> int:
        return dict(self.terms).get(index, 0)

    def plus(self, other: Affine, times: int = 1) -> Affine:
        terms = dict(self.terms)
        for index, coefficient in other.terms:
            terms[index] = terms.get(index, 0) + times * coefficient
        return Affine(tuple(term for term in terms.items() if term[1]), self.offset + times * other.offset)

    def substituted(self, mapping: Mapping[Index, Affine]) -> Affine:
        total = Affine((), self.offset)
        for index, coefficient in self.terms:
            total = total.plus(mapping.get(index, Affine.of(index)), coefficient)
        return total


_NUMBERS = (int, float, complex)


class _Interning(type):
    _nodes: ClassVar[WeakValueDictionary[tuple[Any, ...], Any]] = WeakValueDictionary()
    _lock = threading.Lock()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        fields: Any = vars(cls)["__match_args__"]
        if kwargs or len(args) < len(fields):
            node = super().__call__(*args, **kwargs)
            args = tuple([getattr(node, name) for name in fields])
        # Numbers go by their spelling, which tells 0.0 from -0.0 and makes NaN equal to itself.
        key = (cls, *[repr(value) if isinstance(value, _NUMBERS) else value for value in args])
        if (node := cls._nodes.get(key)) is None:
            with cls._lock:
                node = cls._nodes.setdefault(key, super().__call__(*args))
        return node


class _Interned(metaclass=_Interning):
    __match_args__: ClassVar[Any] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple([getattr(self, name) for name in self.__match_args__])


@dataclass(frozen=True, eq=False)
class Symbol(_Interned):
    """A tensor, as the compiler knows it. A name that is assigned again gets a prime for each new version."""

    name: str
    shape: tuple[Dimension, ...]
    dtype: DType = FLOAT64
    format: Format = Format("dense")  # noqa: RUF009 (a Format is immutable)
    fill: Number = 0
    lender: Symbol | None = None  # whose index arrays it shares
    mapped: Symbol | None = None  # in a plan: the tensor that has these arrays, if the modes here are its axes

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        """Until a plan takes a mapped tensor apart, it stands as one that has the same entries."""
        return levels_of(unmapped(self.format))

    @property
    def declared(self) -> Symbol:
        """As callers know it."""
        if not self.mapped:
            return self
        format = Format(str(self.mapped.format), self.format.positions, self.format.coordinates)
        return replace(self.mapped, format=format)

    @cached_property
    def sparse_depth(self) -> int:
        return sparse_depth(self.levels)

    @property
    def written_name(self) -> str:
        return self.name.partition("#")[0].rstrip("'")


class Expr(_Interned):
    """Until `types.typed` has run, every dtype is a placeholder."""

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    @property
    def type(self) -> DType:
        return INT64

    @cached_property
    def free(self) -> frozenset[Index]:
        return frozenset().union(*(child.free for child in self.children))

    @cached_property
    def nodes(self) -> tuple[Expr, ...]:
        """Every distinct node of the tree, parents first."""
        return tuple(dict.fromkeys((self, *(node for child in self.children for node in child.nodes))))

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Access))

    @cached_property
    def reductions(self) -> tuple[Reduce, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Reduce))

    def rebuilt(self, change: Callable[[Expr], Expr]) -> Expr:
        """This node, with `change` applied to each child."""
        return self


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Number
    dtype: DType = FLOAT64

    @property
    def type(self) -> DType:
        return self.dtype


@dataclass(frozen=True, eq=False)
class Coordinate(Expr):
    """An index, or an affine form of indices, used as a value."""

    form: Affine

    @cached_property
    def free(self) -> frozenset[Index]:
        return frozenset(self.form.indices)


@dataclass(frozen=True, eq=False)
class Size(Expr):
    """The number of values that an index takes."""

    index: Index


@dataclass(frozen=True, eq=False)
class Access(Expr):
    tensor: Symbol
    subscripts: tuple[Affine, ...]

    @property
    def type(self) -> DType:
        return self.tensor.dtype

    @cached_property
    def free(self) -> frozenset[Index]:
        return frozenset(index for subscript in self.subscripts for index in subscript.indices)

    @cached_property
    def by_level(self) -> tuple[Affine, ...]:
        """The subscripts in storage order."""
        return tuple(self.subscripts[level.mode] for level in self.tensor.levels)

    def path(self, levels: int) -> tuple[Symbol, tuple[Affine, ...]]:
        """The way through its leading levels. Accesses with equal paths are stored in the same places so far."""
        lender = self.tensor.lender if levels <= self.tensor.sparse_depth else None
        return lender or self.tensor, self.by_level[:levels]

    def spans(self, level: int, index: Index) -> bool:
        """Whether a loop over `index` runs through exactly the coordinates of a level."""
        size = self.tensor.shape[self.tensor.levels[level].mode]
        return self.by_level[level].bare == index and index.dimension == size

    @property
    def is_whole(self) -> bool:
        """Whether it reaches every element of the tensor, each once."""
        spanned = tuple(subscript.bare.dimension for subscript in self.subscripts if subscript.bare)
        return spanned == self.tensor.shape and len(self.free) == len(self.subscripts)


@dataclass(frozen=True, eq=False)
class Call(Expr):
    operator: str  # a key of operators.OPERATORS
    arguments: tuple[Expr, ...]
    dtype: DType = FLOAT64

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.arguments

    @property
    def type(self) -> DType:
        return self.dtype

    def rebuilt(self, change: Callable[[Expr], Expr]) -> Expr:
        return Call(self.operator, tuple([change(argument) for argument in self.arguments]), self.dtype)


@dataclass(frozen=True, eq=False)
class Reduce(Expr):
    reducer: str  # a key of operators.REDUCERS
    indices: tuple[Index, ...]  # in a plan, the order of the loops
    body: Expr

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.body,)

    @property
    def type(self) -> DType:
        return INT64 if self.locates else self.body.type

    @property
    def locates(self) -> bool:
        return REDUCERS[self.reducer].locates

    @cached_property
    def free(self) -> frozenset[Index]:
        return self.body.free - set(self.indices)

    def rebuilt(self, change: Callable[[Expr], Expr]) -> Expr:
        return Reduce(self.reducer, self.indices, change(self.body))


class Step(NamedTuple):
    """One loop of a recurrence, which runs in order through a mode of its target."""

    mode: int
    is_descending: bool


@dataclass(frozen=True, eq=False)
class Recurrence(Expr):
    """Always the whole value of an assignment. `body` reads that assignment's target, as the earlier steps left it."""

    steps: tuple[Step, ...]
    body: Expr
    start: Expr | None  # with the target's subscripts; None only if every element is written before it is read

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.body, self.start) if self.start else (self.body,)

    @property
    def type(self) -> DType:
        return self.body.type

    def rebuilt(self, change: Callable[[Expr], Expr]) -> Expr:
        return Recurrence(self.steps, change(self.body), self.start and change(self.start))


@dataclass(frozen=True)
class Assignment:
    """Users subscript a target with bare indices. A gradient may use affine forms; values that then meet are added."""

    target: Access
    value: Expr


class Bound(NamedTuple):
    """A subscript that does not fix its index, and so must be shown to stay inside its mode."""

    tensor: Symbol
    mode: int
    subscript: Affine


class Derived(NamedTuple):
    """The dimension of an axis of a tensor that has some shape."""

    dimension: Dimension
    axis: Axis
    shape: tuple[Dimension, ...]


class Requirement(NamedTuple):
    """What must be true of the operands' values, at every point of its free indices, or else nothing is written."""

    holds: Expr
    value: Expr  # an integer, which the error names
    message: str  # for `str.format`, with `value`, and the `sizes` by dimension


@dataclass(frozen=True)
class Program:
    text: str
    operands: tuple[Symbol, ...]
    assignments: tuple[Assignment, ...]
    outputs: tuple[Symbol, ...]
    indices: tuple[Index, ...]  # as the user wrote them
    bounds: tuple[Bound, ...] = ()
    nonempty: tuple[Index, ...] = ()  # a max or a min runs over each
    updated: tuple[str, ...] = ()  # operands that `+=` adds to
    seeds: tuple[tuple[str, str], ...] = ()  # in a gradient: an operand such as dy, and the result that it is for
    adjoints: tuple[tuple[str, str], ...] = ()  # a tensor that holds a gradient, and the tensor that it is for
    requirements: tuple[Requirement, ...] = ()  # typing adds those that depend on types
    derived: tuple[Derived, ...] = ()  # a plan adds these


def bare_access(tensor: Symbol, indices: tuple[Index, ...]) -> Access:
    return Access(tensor, tuple(map(Affine.of, indices)))


def transformed(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """`expr` with `change` applied to every node, children first."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            done[node] = change(node.rebuilt(visit))
        return done[node]

    return visit(expr)


def replaced(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """`expr` with whole subtrees exchanged."""
    if expr in replacements:
        return replacements[expr]
    return expr.rebuilt(lambda child: replaced(child, replacements))


def substituted(expr: Expr, mapping: Mapping[Index, Affine], depth: int = 1) -> Expr:
    """`expr` with other forms for its free indices. Its reductions bind new indices, numbered from `depth` inward."""
    match expr:
        case Access(tensor, subscripts):
            return Access(tensor, tuple(subscript.substituted(mapping) for subscript in subscripts))
        case Coordinate(form):
            return Coordinate(form.substituted(mapping))
        case Reduce(reducer, indices, body):
            bound = {index: index._replace(depth=depth + n) for n, index in enumerate(indices)}
            inner = {**mapping, **{old: Affine.of(new) for old, new in bound.items()}}
            return Reduce(reducer, tuple(bound.values()), substituted(body, inner, depth + len(indices)))
    return expr.rebuilt(lambda child: substituted(child, mapping, depth))


def with_symbols(expr: Expr, symbols: Mapping[str, Symbol]) -> Expr:
    """`expr` reading the tensors of the same names in `symbols`."""

    def change(node: Expr) -> Expr:
        return replace(node, tensor=symbols.get(node.tensor.name, node.tensor)) if isinstance(node, Access) else node

    return transformed(expr, change)


def occurrences(expr: Expr) -> Iterator[Expr]:
    """Every node of the tree, parents first, once for each place where it stands."""
    pending = [expr]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)
