"""Integer expressions as subscripts, and the ways in which a program uses tensors through them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Coordinate,
    Dimension,
    Expr,
    Literal,
    Program,
    Reduce,
    Subscript,
    Symbol,
)
from tcgen.notation.operators import OPERATORS
from tcgen.storage.format import is_dense, is_mapped

_LINEAR = ("negative", "add", "subtract", "multiply")


def subscript_of(expr: Expr) -> Subscript:
    """Sums are taken apart only beside an index, where they are int64. Elsewhere they keep their types, and wrap."""
    match expr:
        case Coordinate(form):
            return form
        case Literal(int(value)):
            return Subscript((), value)
        case Call(operator, arguments) if operator in _LINEAR:
            left = Subscript() if operator == "negative" else subscript_of(arguments[0])
            right = subscript_of(arguments[-1])
            if left.terms or right.terms or not (left.computed or right.computed):
                if operator != "multiply":
                    return left.plus(right, 1 if operator == "add" else -1)
                for form, factor in (left, right), (right, left):
                    if not factor.terms and not factor.computed:
                        return Subscript().plus(form, factor.offset)
    return Subscript(computed=((expr, 1),))


def is_never_integer(expr: Expr) -> bool:
    """Whatever the types of the operands."""
    match expr:
        case Literal(value):
            return not isinstance(value, int)
        case Call(operator, arguments):
            return operator == "divide" or (operator in _LINEAR and any(map(is_never_integer, arguments)))
    return False


def is_one_step(node: Expr) -> bool:
    """Whether C has an expression for a typed node, given those for its children."""
    if isinstance(node, Access):
        return is_dense(node.tensor.format) and not is_mapped(node.tensor.format)
    if isinstance(node, Call):
        return node.operator == "cast" or bool(OPERATORS[node.operator].c)
    return not isinstance(node, Reduce)


def padded(access: Access) -> Access:
    """A bare subscript fixes its index as it does elsewhere, and so cannot leave its mode."""
    subscripts = (form if form.bare else form._replace(is_padded=True) for form in access.subscripts)
    return replace(access, subscripts=tuple(subscripts))


def index_arrays(program: Program) -> set[str]:
    """The names of the tensors that subscripts read."""
    return {inner.tensor.name for access in accesses_of(program) for inner in access.accesses[1:]}


def checked_subscripts(program: Program) -> Iterator[tuple[Subscript, Dimension]]:
    """The computed subscripts that must stay inside their modes, each with the dimension of its mode."""
    pairs = (pair for access in accesses_of(program) for pair in zip(access.subscripts, access.tensor.shape))
    return ((form, dimension) for form, dimension in pairs if form.computed and not form.is_padded)


def gathered(program: Program) -> set[str]:
    """The names of the tensors that are reached through other than affine subscripts."""
    return {access.tensor.name for access in accesses_of(program) if not access.is_affine}


def padded_tensors(program: Program) -> set[str]:
    return {access.tensor.name for access in accesses_of(program) if any(form.is_padded for form in access.subscripts)}


def needed_for(
    assignments: Sequence[Assignment], tensors: Iterable[Symbol], models: Mapping[str, str] | None = None
) -> tuple[list[Assignment], set[str]]:
    """The assignments that `tensors` depend on, and the names of all that take part. Each needs its model, if any."""
    kept, names = [], {tensor.name for tensor in tensors}
    for assignment in reversed(assignments):
        if (name := assignment.target.tensor.name) in names:
            kept.append(assignment)
            names.add((models or {}).get(name, name))
            names.update(access.tensor.name for access in (*assignment.target.accesses, *assignment.value.accesses))
    return kept[::-1], names


def accesses_of(program: Program) -> Iterator[Access]:
    return (access for step in program.assignments for side in (step.target, step.value) for access in side.accesses)
