"""What a format that holds one triangle asks of a program: a square shape, and a value that is symmetric."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import replace
from math import inf

import numpy as np

from tcgen.dtypes import BOOL
from tcgen.notation import build
from tcgen.notation.exchanging import exchanged
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Coordinate,
    Dimension,
    Expr,
    Index,
    Literal,
    Program,
    Reduce,
    Requirement,
    Subscript,
    Symbol,
    bare_access,
    substituted,
)
from tcgen.storage.format import Format, symmetry_of, unmapped
from tcgen.storage.triangles import check_fill

ROUNDING = 256  # units in the last place of the largest value in either row, by which two places may differ

_COMMUTING = ("add", "multiply", "maximum", "minimum", "logical_and", "logical_or", "logical_xor", "equal", "not_equal")
_KEEPING_CONJUGATES = ("add", "subtract", "multiply", "divide", "negative", "square", "cast", "dense", "pruned", "sum")


def with_square(program: Program, names: Collection[str]) -> Program:
    """The program in which each of the named matrices has one dimension for both modes."""

    def oblong(program: Program) -> tuple[Dimension, ...] | None:
        tensors = (*program.operands, *(assignment.target.tensor for assignment in program.assignments))
        return next((t.shape for t in tensors if t.name in names and len(set(t.shape)) == 2), None)

    while shape := oblong(program):
        program = _renumbered(program, max(shape), min(shape))
    return program


def _renumbered(program: Program, old: Dimension, new: Dimension) -> Program:
    def renumbered(dimension: Dimension) -> Dimension:
        return new if dimension == old else dimension

    return exchanged(
        program,
        lambda tensor: replace(tensor, shape=tuple(map(renumbered, tensor.shape))),
        lambda index: index._replace(dimension=renumbered(index.dimension)),
    )


def mirrored(expr: Expr, format: Format) -> Expr:
    """What an element of a triangle is worth at its other place."""
    return build.call("conj", expr) if symmetry_of(format) == "hermitian" and expr.type.kind == "c" else expr


def in_order(operator: str, row: Subscript, column: Subscript) -> Expr:
    return build.call(operator, Coordinate(row), Coordinate(column), dtype=BOOL)


def with_both_places(target: Access, gradient: Expr) -> Expr:
    """The gradient by the stored values of a triangle, each of which stands in two places off the diagonal."""
    other = build.call(
        "where", in_order("equal", *target.subscripts), build.literal(0, gradient.type), _swapped(target, gradient)
    )
    return build.call("add", gradient, other)


def is_elementwise(target: Access) -> bool:
    """Whether each element of a target gets the value at its own indices."""
    return type(target) is Access and target.is_whole


def _shows_symmetry(target: Access, value: Expr) -> bool:
    """Whether swapping the indices gives the same value, but for the order of its terms and factors."""
    return is_elementwise(target) and _form(value) == _form(mirrored(_swapped(target, value), target.tensor.format))


def _swapped(target: Access, value: Expr) -> Expr:
    rows, columns = target.subscripts
    return substituted(value, {rows.indices[0]: columns, columns.indices[0]: rows})


def _form(expr: Expr, is_conjugate: bool = False) -> Hashable:
    """Equal for expressions that differ only by commuting, by conjugating twice, or by the symmetry of an operand."""
    is_conjugate = is_conjugate and expr.type.kind == "c"
    match expr:
        case Call("conj", (argument,)):
            return _form(argument, not is_conjugate)
        case Literal(value):
            return repr(value.conjugate() if is_conjugate and value.imag else value)
        case Access(tensor, (row, column)) if symmetry_of(tensor.format) and row > column:
            return _form(mirrored(Access(tensor, (column, row)), tensor.format), is_conjugate)
        case Call(name) | Reduce(name) if is_conjugate and name not in _KEEPING_CONJUGATES:
            return "conj", _form(expr)
        case Call(name, arguments):
            forms = [_form(argument, is_conjugate) for argument in _terms(name, arguments)]
            return name, expr.type, frozenset(Counter(forms).items()) if name in _COMMUTING else tuple(forms)
        case Reduce(name, indices, body):
            return name, indices, _form(body, is_conjugate)
    return expr, is_conjugate


def _terms(operator: str, arguments: tuple[Expr, ...]) -> list[Expr]:
    """The arguments, with those of nested sums in a sum, or of nested products in a product."""
    found: list[Expr] = []
    for argument in arguments:
        is_nested = isinstance(argument, Call) and argument.operator == operator and operator in ("add", "multiply")
        found += _terms(operator, argument.children) if is_nested else [argument]
    return found


def made_sure(assignment: Assignment) -> tuple[list[Assignment], list[Requirement]]:
    """Unless its value shows its symmetry, both triangles are computed in a temporary, and are required to agree."""
    tensor, value = assignment.target.tensor, assignment.value
    check_fill(tensor.fill, tensor.format, tensor.written_name)
    if _shows_symmetry(assignment.target, value):
        return [assignment], []
    whole = replace(tensor, name=f"{tensor.written_name} whole#{tensor.name}", format=unmapped(tensor.format))
    i, j = (Index(name, tensor.shape[0]) for name in "ij")
    upper, lower = bare_access(whole, (i, j)), mirrored(bare_access(whole, (j, i)), tensor.format)
    holds = build.call("equal", upper, lower, dtype=BOOL)
    if tensor.dtype.kind in "fc":
        are_nan = build.chain("logical_and", (build.call("isnan", side, dtype=BOOL) for side in (upper, lower)))
        holds = build.call("logical_or", holds, are_nan)
    if tensor.dtype.kind in "fc" and not _is_copy(value):
        scale = build.chain("maximum", (_largest_in_row(whole, row) for row in (i, j)))
        slack = build.call("multiply", build.literal(ROUNDING * float(np.finfo(scale.type).eps), scale.type), scale)
        gap = build.call("abs", build.call("subtract", upper, lower), dtype=scale.type)
        holds = build.call("where", holds, Literal(True, BOOL), build.call("less_equal", gap, slack, dtype=BOOL))
    message = f"{tensor.written_name} is not {symmetry_of(tensor.format)}: row {{value}} differs from column {{value}}"
    both = replace(assignment, target=replace(assignment.target, tensor=whole))
    one = Assignment(bare_access(tensor, (i, j)), upper)
    return [both, one], [Requirement(holds, Coordinate(Subscript.of(i)), message)]


def _is_copy(value: Expr) -> bool:
    """Then nothing has been rounded."""
    return not value.reductions and all(node.operator == "pruned" for node in value.nodes if isinstance(node, Call))


def _largest_in_row(matrix: Symbol, row: Index) -> Expr:
    """Of the finite magnitudes."""
    column, real = Index("k", matrix.shape[1], 1), np.finfo(matrix.dtype).dtype
    size = build.call("abs", bare_access(matrix, (row, column)), dtype=real)
    is_finite = build.call("less", size, build.literal(inf, real), dtype=BOOL)
    return Reduce("max", (column,), build.call("where", is_finite, size, build.literal(0, real)))
