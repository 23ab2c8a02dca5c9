"""The parts of a gradient that must wait until the formats and types of the operands are known."""

from collections.abc import Mapping

from tcgen.errors import ArgumentError
from tcgen.notation import build
from tcgen.notation.nodes import Access, Call, Expr, Literal, Program, Symbol, replaced, transformed
from tcgen.notation.sparsity import fill_of
from tcgen.storage.format import Format, is_dense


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


def confined(value: Expr, target: Access, model: Symbol, format: Format) -> Expr:
    """The gradient for `model`, stored exactly where `model` is if that is sparse. In its gaps nothing can vary."""
    value = transformed(value, _without_full_mask)
    return value if is_dense(format) else build.masked(Access(model, target.subscripts), value, 0)


def _without_full_mask(node: Expr) -> Expr:
    """A mask that is stored everywhere would only hide the factors of its value from the planner."""
    match node:
        case Call("masked", (pattern, value, _)) if fill_of(pattern) is None:
            return value
    return node
