"""The expression tree. Nodes are immutable and interned, so equal trees are one object and compare in constant time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from tcgen.dtypes import FLOAT64, INT64, DType, Number
from tcgen.levels.axes import Axis
from tcgen.levels.level import Level
from tcgen.notation.operators import REDUCERS
from tcgen.storage.format import Format, levels_of, sparse_depth, unmapped

Dimension: TypeAlias = int  # indices and tensor modes that must be of one size have the same number
T = TypeVar("T")
FAR_INSIDE = 10_000  # a depth for new reductions that no index around them has


class Index(NamedTuple):
    name: str
    dimension: Dimension
    depth: int = 0  # tells an index that a reduction binds from its namesakes further out


class Subscript(NamedTuple):
    """A sum of integer multiples of indices, plus an offset, plus multiples of parts that are not affine."""

    terms: tuple[tuple[Index, int], ...] = ()
    offset: int = 0
    computed: tuple[tuple[Expr, int], ...] = ()  # once typed, they are int64
    is_padded: bool = False  # it may leave its mode: a read then gives the fill value, and a write is dropped

    @staticmethod
    def of(index: Index) -> Subscript:
        return Subscript(((index, 1),))

    @property
    def parts(self) -> tuple[Expr, ...]:
        return tuple(part for part, _ in self.computed)

    @property
    def indices(self) -> tuple[Index, ...]:
        own = tuple([index for index, _ in self.terms])
        if not self.computed:
            return own
        return tuple(dict.fromkeys([*own, *(index for part in self.parts for index in sorted(part.free))]))

    @property
    def is_affine(self) -> bool:
        """If so, the sizes alone show whether it stays inside its mode."""
        return not self.computed and not self.is_padded

    @property
    def bare(self) -> Index | None:
        """The index, if the subscript is nothing else."""
        is_bare = len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset and self.is_affine
        return self.terms[0][0] if is_bare else None

    @property
    def value(self) -> Expr:
        """As an expression."""
        terms = [*self.computed, *((Coordinate(Subscript.of(index)), times) for index, times in self.terms)]
        scaled = [
            term if times == 1 else Call("multiply", (Literal(times, INT64), term), INT64) for term, times in terms
        ]
        offset = [Literal(self.offset, INT64)] if self.offset or not scaled else []
        return reduce(lambda left, right: Call("add", (left, right), INT64), [*scaled, *offset])

    def coefficient(self, index: Index) -> int:
        """By how much it rises with the index; 0 unless that is a constant."""
        return 0 if any(index in part.free for part, _ in self.computed) else dict(self.terms).get(index, 0)

    def plus(self, other: Subscript, times: int = 1) -> Subscript:
        terms, computed = _added(self.terms, other.terms, times), _added(self.computed, other.computed, times)
        return Subscript(terms, self.offset + times * other.offset, computed, self.is_padded or other.is_padded)

    def rebuilt(self, change: Callable[[Expr], Expr]) -> Subscript:
        """With `change` applied to each computed part."""
        return self._replace(computed=tuple((change(part), times) for part, times in self.computed))

    def substituted(self, mapping: Mapping[Index, Subscript], depth: int = 1) -> Subscript:
        if index := self.bare:
            return mapping.get(index, self)
        total = self.rebuilt(lambda part: substituted(part, mapping, depth))._replace(terms=())
        for index, coefficient in self.terms:
            total = total.plus(mapping.get(index, Subscript.of(index)), coefficient)
        return total


_NUMBERS = (int, float, complex)


def _added(terms: Iterable[tuple[T, int]], others: Iterable[tuple[T, int]], times: int) -> tuple[tuple[T, int], ...]:
    total: dict[T, int] = {}
    for term, coefficient in (*terms, *((term, times * coefficient) for term, coefficient in others)):
        total[term] = total.get(term, 0) + coefficient
    return tuple(item for item in total.items() if item[1])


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
    pattern_owner: Symbol | None = None  # whose index arrays it shares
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

    form: Subscript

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
    subscripts: tuple[Subscript, ...]

    @cached_property
    def children(self) -> tuple[Expr, ...]:
        return tuple(part for subscript in self.subscripts for part in subscript.parts)

    def rebuilt(self, change: Callable[[Expr], Expr]) -> Access:
        if not self.children:
            return self
        return replace(self, subscripts=tuple(subscript.rebuilt(change) for subscript in self.subscripts))

    @property
    def type(self) -> DType:
        return self.tensor.dtype

    @cached_property
    def free(self) -> frozenset[Index]:
        return frozenset(index for subscript in self.subscripts for index in subscript.indices)

    @cached_property
    def by_level(self) -> tuple[Subscript, ...]:
        """The subscripts in storage order."""
        return tuple(self.subscripts[level.mode] for level in self.tensor.levels)

    def path(self, levels: int) -> tuple[Symbol, tuple[Subscript, ...]]:
        """The way through its leading levels. Accesses with equal paths are stored in the same places so far."""
        pattern_owner = self.tensor.pattern_owner if levels <= self.tensor.sparse_depth else None
        return pattern_owner or self.tensor, self.by_level[:levels]

    def spans(self, level: int, index: Index) -> bool:
        """Whether a loop over `index` runs through exactly the coordinates of a level."""
        size = self.tensor.shape[self.tensor.levels[level].mode]
        return self.by_level[level].bare == index and index.dimension == size

    @property
    def is_whole(self) -> bool:
        """Whether it reaches every element of the tensor, each once."""
        spanned = tuple(subscript.bare.dimension for subscript in self.subscripts if subscript.bare)
        return spanned == self.tensor.shape and len(self.free) == len(self.subscripts)

    @property
    def is_affine(self) -> bool:
        return all(subscript.is_affine for subscript in self.subscripts)


@dataclass(frozen=True, eq=False)
class Scatter(Access):
    """A target that is reached through other than plain indices."""

    reducer: str = "sum"  # joins the values that land on one element
    located: tuple[Index, ...] = ()  # an argmin or an argmax gives the winner's place among their points


@dataclass(frozen=True, eq=False)
class Selection(Access):
    """A target that keeps only the `count` largest values along its last mode."""

    count: Expr
    gaps_compete: bool = True  # as zeros, which stay unstored if they win

    @cached_property
    def children(self) -> tuple[Expr, ...]:
        return (self.count,)

    def rebuilt(self, change: Callable[[Expr], Expr]) -> Access:
        return replace(self, count=change(self.count))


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
        arguments = tuple([change(argument) for argument in self.arguments])
        return self if arguments == self.arguments else Call(self.operator, arguments, self.dtype)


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
        body = change(self.body)
        return self if body is self.body else Reduce(self.reducer, self.indices, body)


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
    """The value is computed at each point of the target's indices. Values that meet are joined by `reducer_of`."""

    target: Access
    value: Expr

    def at(self, subscripts: Iterable[Subscript]) -> Expr:
        """What a read of its target stands for, if that is whole. Its reductions lie far inside."""
        formal = (form.indices[0] for form in self.target.subscripts)
        return substituted(self.value, dict(zip(formal, subscripts)), FAR_INSIDE)


class Bound(NamedTuple):
    """A subscript that does not fix its index, and so must be shown to stay inside its mode."""

    tensor: Symbol
    mode: int
    subscript: Subscript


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
    guards: tuple[Expr, ...] = ()  # and these: conditions that every loop over the parts of a split index keeps


def reducer_of(target: Access) -> str:
    return target.reducer if isinstance(target, Scatter) else "sum"


def bare_access(tensor: Symbol, indices: tuple[Index, ...]) -> Access:
    return Access(tensor, tuple(map(Subscript.of, indices)))


def outermost(indices: Iterable[Index]) -> tuple[Index, ...]:
    """Namesakes that no reduction binds, and that differ from one another."""
    found: dict[str, Index] = {}
    for name, dimension, _ in indices:
        while name in found:
            name += "_"
        found[name] = Index(name, dimension)
    return tuple(found.values())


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
    done = dict(replacements)

    def visit(node: Expr) -> Expr:
        if node not in done:
            done[node] = node.rebuilt(visit)
        return done[node]

    return visit(expr)


def substituted(expr: Expr, mapping: Mapping[Index, Subscript], depth: int = 1) -> Expr:
    """`expr` with other forms for its free indices. Its reductions bind new indices, numbered from `depth` inward."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            done[node] = changed(node)
        return done[node]

    def changed(node: Expr) -> Expr:
        match node:
            case Access(_, subscripts):
                forms = tuple([subscript.substituted(mapping, depth) for subscript in subscripts])
                return node if forms == subscripts else replace(node, subscripts=forms)
            case Coordinate(form):
                form = form.substituted(mapping)
                return form.value if form.computed else Coordinate(form._replace(is_padded=False))
            case Reduce(reducer, indices, body):
                bound = {index: index._replace(depth=depth + n) for n, index in enumerate(indices)}
                inner = {**mapping, **{old: Subscript.of(new) for old, new in bound.items()}}
                return Reduce(reducer, tuple(bound.values()), substituted(body, inner, depth + len(indices)))
        return node.rebuilt(visit)

    return visit(expr)


def nameless(expr: Expr) -> Expr:
    """For comparing expressions whose indices all differ in depth from those around them."""

    def renamed(node: Expr) -> Expr:
        match node:
            case Access(_, subscripts):
                return replace(node, subscripts=tuple(map(plain, subscripts)))
            case Coordinate(form):
                return Coordinate(plain(form))
            case Size(index):
                return Size(Index("", index.dimension))
            case Reduce(reducer, indices, body):
                return Reduce(reducer, tuple(index._replace(name="") for index in indices), body)
        return node

    def plain(form: Subscript) -> Subscript:
        return form._replace(terms=tuple((index._replace(name=""), times) for index, times in form.terms))

    return transformed(expr, renamed)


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
