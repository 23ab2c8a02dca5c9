"""The parts of a gradient that must wait until the formats and types of the operands are known."""

from collections.abc import Mapping
from dataclasses import replace

from tcgen.dtypes import BOOL
from tcgen.errors import ArgumentError
from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Call,
    Coordinate,
    Expr,
    Literal,
    Program,
    Reduce,
    Symbol,
    replaced,
    substituted,
    transformed,
)
from tcgen.notation.operators import REDUCERS
from tcgen.notation.sparsity import fill_of, has_fill
from tcgen.storage.format import Format, is_dense, symmetry_of


def check_operands(program: Program, operands: Mapping[str, Symbol]) -> None:
    for _, name in program.adjoints:
        if name in operands and operands[name].dtype.kind in "biu":
            raise ArgumentError(
                f"{name} is {operands[name].dtype}, and an integer or boolean operand has no gradient; make it a float"
            )
    for name, operand in operands.items():
        if program.adjoints and operand.dtype.kind == "c":
            raise ArgumentError(f"{name} is {operand.dtype}, but only real expressions have gradients")


def with_real_seeds(value: Expr, program: Program, operands: Mapping[str, Symbol]) -> Expr:
    """A seed such as `dr=1` must not start a chain of integer arithmetic, which could wrap."""
    whole_numbers = [name for name, _ in program.seeds if operands[name].dtype.kind != "f"]
    reads = [access for access in value.accesses if access.tensor.name in whole_numbers]
    return replaced(value, {read: Call("multiply", (read, Literal(1.0))) for read in reads}) if reads else value


def with_triangular_seeds(value: Expr, program: Program, operands: Mapping[str, Symbol]) -> Expr:
    """A gradient in a symmetric format is by the stored values, and so counts once, in the upper triangle."""
    triangles = [name for name, _ in program.seeds if symmetry_of(operands[name].format)]
    reads = [access for access in value.accesses if access.tensor.name in triangles]
    uppers: dict[Expr, Expr] = {
        read: Call("multiply", (read, Call("less_equal", tuple(map(Coordinate, read.subscripts))))) for read in reads
    }
    return replaced(value, uppers) if reads else value


def confined(value: Expr, target: Access, model: Symbol, format: Format) -> Expr:
    """The gradient for `model`, stored exactly where `model` is if that is sparse. In its gaps nothing can vary."""
    return value if is_dense(format) else build.masked(Access(model, target.subscripts), value, 0)


def simplified(value: Expr) -> Expr:
    def change(node: Expr) -> Expr:
        match node:
            case Call("masked", (pattern, inner, _)) if fill_of(pattern) is None:
                return inner  # a full mask would only hide the factors of its value from the planner
            case Call("wins", (Coordinate() as candidate, Reduce() as winner)):
                return _among_stored(candidate, winner)
        return node

    return transformed(value, change)


def _among_stored(candidate: Coordinate, winner: Reduce) -> Expr:
    """In `min(j, A(i,j) + x(j))` with the fill value inf, a gap has nothing to win, and so need not be visited."""
    worst, body = REDUCERS[winner.reducer].identity(winner.body.type), winner.body
    infinite = [term for term in _terms(body) if isinstance(term, Access) and has_fill(term, worst)]
    for term in infinite:
        body = build.masked(term, body, worst)
    present = [build.stored(substituted(term, {winner.indices[0]: candidate.form})) for term in infinite]
    is_winner = build.call("equal", candidate, replace(winner, body=body), dtype=BOOL)
    return build.chain("logical_and", [*present, is_winner])


def _terms(expr: Expr) -> list[Expr]:
    match expr:
        case Call("add" | "cast", arguments):
            return [term for argument in arguments for term in _terms(argument)]
        case Call("subtract", (first, _)):
            return _terms(first)
    return [expr]
