"""The chain rule through a reduction."""

from collections.abc import Iterator

from tcgen.gradients.adjoint import Adjoint, apply
from tcgen.notation.nodes import Affine, Coordinate, Expr, Literal, Reduce

_ZERO, _ONE, _TWO = Literal(0), Literal(1), Literal(2)


def through_reduction(reduction: Reduce, adjoint: Adjoint) -> Iterator[Adjoint]:
    """The adjoint of the body, unless the result is a truth value or a coordinate."""
    adjoint = adjoint.within(reduction.indices)
    match reduction.reducer:
        case "sum":
            yield adjoint
        case "prod":
            yield adjoint.then("multiply", _product_of_others(reduction))
        case "max" | "min":
            yield adjoint.only_where(*_is_first_extreme(reduction))


def _is_first_extreme(reduction: Reduce) -> Iterator[Expr]:
    """Compares coordinates. A value that is computed twice may be rounded in two ways, and then equal nothing."""
    for n, index in enumerate(reduction.indices):
        later = reduction.indices[n + 1 :]
        candidates = Reduce(reduction.reducer, later, reduction.body) if later else reduction.body
        yield apply("wins", Coordinate(Affine.of(index)), Reduce(f"arg{reduction.reducer}", (index,), candidates))


def _product_of_others(product: Reduce) -> Expr:
    """The product over the factor, where that is not zero. Where it is, it matters how many others are."""
    factor, indices = product.body, product.indices
    is_zero = apply("equal", factor, _ZERO)
    zeros = Reduce("sum", indices, is_zero)
    of_nonzeros = Reduce("prod", indices, apply("where", is_zero, _ONE, factor))
    # The second of two zeros is spelled out, because the next derivative depends on it.
    other_zero = apply("subtract", Reduce("sum", indices, apply("gated", factor, is_zero)), factor)
    of_zeros = apply(
        "where", apply("equal", zeros, _ONE), _ONE, apply("gated", other_zero, apply("equal", zeros, _TWO))
    )
    return apply("where", is_zero, apply("multiply", of_nonzeros, of_zeros), apply("divide", product, factor))
