"""The chain rule through a reduction, and through a scatter."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tcgen.gradients.adjoint import Adjoint, apply
from tcgen.notation.nodes import Access, Coordinate, Expr, Literal, Reduce, Scatter, Subscript
from tcgen.notation.scatters import place_among

_ZERO, _ONE, _TWO = Literal(0), Literal(1), Literal(2)


def through_reduction(reduction: Reduce, adjoint: Adjoint) -> Iterator[Adjoint]:
    """The adjoint of the body, unless the result is a truth value or a coordinate."""
    adjoint = adjoint.within(reduction.indices)
    match reduction.reducer:
        case "sum":
            yield adjoint
        case "prod":
            yield adjoint.then(
                "multiply", _product_of_others(reduction.body, lambda name, body: Reduce(name, reduction.indices, body))
            )
        case "max" | "min":
            yield adjoint.only_where(*_is_first_extreme(reduction))


def through_scatter(
    target: Scatter, value: Expr, adjoint: Adjoint, scattered: Callable[[Scatter, Expr], Access]
) -> Adjoint | None:
    """The adjoint of each value, given that of the element it lands on. `scattered` gives what lands beside it."""
    match target.reducer:
        case "sum":
            return adjoint
        case "prod":
            others = _product_of_others(value, lambda name, body: scattered(replace(target, reducer=name), body))
            return adjoint.then("multiply", others)
        case "max" | "min":
            meeting = tuple(index for index in adjoint.scope if Subscript.of(index) not in target.subscripts)
            if not meeting:
                return adjoint
            winner = scattered(replace(target, reducer=f"arg{target.reducer}", located=meeting), value)
            return adjoint.only_where(apply("equal", place_among(meeting), winner))
    return None


def _is_first_extreme(reduction: Reduce) -> Iterator[Expr]:
    """Compares coordinates. A value that is computed twice may be rounded in two ways, and then equal nothing."""
    for n, index in enumerate(reduction.indices):
        later = reduction.indices[n + 1 :]
        candidates = Reduce(reduction.reducer, later, reduction.body) if later else reduction.body
        yield apply("wins", Coordinate(Subscript.of(index)), Reduce(f"arg{reduction.reducer}", (index,), candidates))


def _product_of_others(factor: Expr, reduced: Callable[[str, Expr], Expr]) -> Expr:
    """The product over the factor, where that is not zero. Where it is, it matters how many others are."""
    product = reduced("prod", factor)
    is_zero = apply("equal", factor, _ZERO)
    zeros = reduced("sum", is_zero)
    of_nonzeros = reduced("prod", apply("where", is_zero, _ONE, factor))
    # The second of two zeros is spelled out, because the next derivative depends on it.
    other_zero = apply("subtract", reduced("sum", apply("gated", factor, is_zero)), factor)
    of_zeros = apply(
        "where", apply("equal", zeros, _ONE), _ONE, apply("gated", other_zero, apply("equal", zeros, _TWO))
    )
    return apply("where", is_zero, apply("multiply", of_nonzeros, of_zeros), apply("divide", product, factor))
