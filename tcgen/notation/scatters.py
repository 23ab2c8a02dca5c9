"""Assignments whose targets have other subscripts than plain indices."""

from collections.abc import Sequence
from dataclasses import replace

from tcgen.dtypes import BOOL, INT64, DType, Number
from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Coordinate,
    Expr,
    Index,
    Literal,
    Scatter,
    Size,
    Subscript,
    Symbol,
    bare_access,
    reducer_of,
)
from tcgen.notation.operators import REDUCERS
from tcgen.storage.format import Format, unmapped, without_symmetry

PART = "#part"
_NONE = Literal(2**63 - 1, INT64)  # the least index of those that won, if none did


def untouched(target: Access, dtype: DType) -> Number:
    """The value of an element that nothing lands on."""
    return REDUCERS[reducer_of(target)].identity(dtype)


def is_part(tensor: Symbol) -> bool:
    """Whether it holds what a scatter adds to a tensor. It has that tensor's declarations, but for the fill value."""
    return PART in tensor.name


def joined_first(target: Scatter, symbol: Symbol, value: Expr) -> tuple[Assignment, Access, Expr]:
    """A typed scatter into a temporary like `symbol`, and then a plain copy, which sees each element's whole value."""
    joined = replace(symbol, name=f"joined#{symbol.name}", format=_plain(symbol.format))
    own = _own_indices(symbol)
    return Assignment(replace(target, tensor=joined), value), bare_access(target.tensor, own), bare_access(joined, own)


def _plain(format: Format) -> Format:
    return Format(str(unmapped(without_symmetry(format))))


def _own_indices(tensor: Symbol) -> tuple[Index, ...]:
    return tuple(Index(f"at{mode}", dimension) for mode, dimension in enumerate(tensor.shape))


def place_among(indices: Sequence[Index]) -> Expr:
    """The number of a point, as `np.ravel_multi_index` gives it."""
    place: Expr = Coordinate(Subscript.of(indices[0]))
    for index in indices[1:]:
        place = build.call("add", build.call("multiply", place, Size(index)), Coordinate(Subscript.of(index)))
    return place


def located(target: Scatter, value: Expr, format: Format) -> tuple[list[Assignment], Access, Expr]:
    """A typed scatter by argmin or argmax: the best values, the least indices that have them, and then a plain copy."""
    tensor, indices = target.tensor, tuple(dict.fromkeys(i for form in target.subscripts for i in form.indices))

    def temporary(role: str, reducer: str, dtype: DType) -> Scatter:
        fill = REDUCERS[reducer].identity(dtype)
        symbol = Symbol(f"{role}#{tensor.name}", tensor.shape, dtype, _plain(format), fill)
        return Scatter(symbol, target.subscripts, reducer)

    # Computed twice, a value might be rounded in two ways, and then equal nothing.
    shape = tuple(index.dimension for index in indices)
    values = bare_access(Symbol(f"values#{tensor.name}", shape, value.type, Format("d" * len(shape))), indices)
    best, first = temporary("best", target.reducer.removeprefix("arg"), value.type), temporary("first", "min", INT64)
    is_best = build.call("equal", values, Access(best.tensor, best.subscripts), dtype=BOOL)
    wins = build.call("logical_or", is_best, build.call("isnan", values, dtype=BOOL))
    candidates = build.call("where", wins, place_among(target.located), _NONE)
    own = _own_indices(tensor)
    least = bare_access(first.tensor, own)
    found = build.call("where", build.call("equal", least, _NONE, dtype=BOOL), Literal(-1, INT64), least)
    steps = [Assignment(values, value), Assignment(best, values), Assignment(first, candidates)]
    return steps, bare_access(tensor, own), found
