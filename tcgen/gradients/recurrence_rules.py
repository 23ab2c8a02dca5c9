"""The chain rule through a recurrence. The adjoint of its result is a recurrence too, in the other direction."""

from collections.abc import Iterable
from functools import partial, reduce

from tcgen.errors import ArgumentError
from tcgen.gradients.adjoint import apply
from tcgen.notation.dependences import reads_only_earlier_steps
from tcgen.notation.nodes import Access, Coordinate, Expr, Index, Recurrence, Reduce, Step, Subscript, substituted


def check_differentiable(target: Access, recurrence: Recurrence) -> None:
    """The values that each step read must still be there at the end."""
    if recurrence.start and not reads_only_earlier_steps(target, recurrence.steps, recurrence.body):
        name = target.tensor.written_name
        raise ArgumentError(
            f"the recurrence for {name} has no gradient, since it may read an element of {name} before it has "
            "written it; only one that reads nothing but earlier steps has one, such as a solve or a scan"
        )


def adjoint_recurrence(
    seed: Access, steps: tuple[Step, ...], reads: Iterable[tuple[Access, Expr]], start: Access | None
) -> Recurrence:
    """An element's adjoint is its `seed`, plus the adjoints of the `reads` of it, which all come in later steps."""
    terms: list[Expr] = [seed]
    terms += [_arriving(seed, read, value) for read, value in reads]
    backwards = tuple(Step(mode, not is_descending) for mode, is_descending in steps)
    return Recurrence(backwards, reduce(partial(apply, "add"), terms), start)


def _arriving(element: Access, read: Access, value: Expr) -> Expr:
    """The sum of `value` over all the places where `read` reaches `element`."""
    renaming: dict[Index, Subscript] = {}
    for mode, (subscript, own) in enumerate(zip(read.subscripts, element.subscripts)):
        index = subscript.bare
        if not index or index in renaming or index.dimension != element.tensor.shape[mode]:
            index = own.indices[0]._replace(depth=-1)  # which `value` does not have
            value = apply("multiply", apply("equal", Coordinate(subscript), Coordinate(Subscript.of(index))), value)
        renaming[index] = own
    summed = tuple(sorted(read.free.difference(renaming)))
    return substituted(Reduce("sum", summed, value) if summed else value, renaming)
