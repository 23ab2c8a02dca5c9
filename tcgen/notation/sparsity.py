"""Where an expression is stored, and what it is worth elsewhere. It all follows from fill values and annihilators."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from tcgen.dtypes import Number, same_number
from tcgen.notation.conditions import is_condition
from tcgen.notation.nodes import Access, Call, Expr, Literal, Reduce
from tcgen.notation.operators import OPERATORS, REDUCERS, folded

T = TypeVar("T")


class Sparsity(NamedTuple):
    """A node is stored only where, in each of its clauses, some child is.

    node                   clauses         fill
    a + b                  ((a, b),)       the sum of their fills
    a * b, with zero fills ((a,), (b,))    0
    a literal              ((),)           itself: it is stored nowhere
    a dense operand        ()              None: it is stored everywhere
    """

    clauses: tuple[tuple[Expr, ...], ...]
    fill: Number | None


_EVERYWHERE = Sparsity((), None)
_known: WeakKeyDictionary[Expr, Sparsity] = WeakKeyDictionary()


def sparsity(expr: Expr) -> Sparsity:
    if expr not in _known:
        _known[expr] = _derive(expr)
    return _known[expr]


def fill_of(expr: Expr) -> Number | None:
    return sparsity(expr).fill


def is_sparse(expr: Expr) -> bool:
    """Whether it is stored in some places and not in others."""
    return fill_of(expr) is not None and not isinstance(expr, Literal)


def _derive(expr: Expr) -> Sparsity:
    match expr:
        case Literal(value):
            return Sparsity(((),), value)
        case Access(tensor) if tensor.sparse_depth:
            return Sparsity((), tensor.fill)
        case Reduce(name, _, body) if not expr.locates:
            reducer, fill = REDUCERS[name], fill_of(body)
            if fill is not None and (fill == reducer.identity(body.type) or reducer.needs_elements):
                return Sparsity(((body,),), fill)
        case Call("pruned", (value, Literal(fill))):
            return Sparsity(((value,),) if has_fill(value, fill) else (), fill)
        case Call("masked", (pattern, _, Literal(fill))):
            return _EVERYWHERE if fill_of(pattern) is None else Sparsity(((pattern,),), fill)
        case Call("where", (condition, chosen, other)):
            return _of_choice(condition, chosen, other)
        case Call(operator) if operator not in ("dense", "fallback"):
            return _of_operator(expr)
    return _EVERYWHERE


def _of_choice(condition: Expr, chosen: Expr, other: Expr) -> Sparsity:
    """Where both branches have one fill value, the choice only selects among their entries."""
    fill = fill_of(chosen)
    selection = ((chosen, other),) if fill is not None and has_fill(other, fill) else ()
    if fill_of(condition) is None:
        is_of_literals = isinstance(chosen, Literal) and isinstance(other, Literal)
        return Sparsity(selection, fill) if selection and not is_of_literals else _EVERYWHERE
    in_gaps, at_entries = (chosen, other) if fill_of(condition) else (other, chosen)
    if (fill := fill_of(in_gaps)) is None:
        return _EVERYWHERE
    # A condition that is an operand lends its pattern, unless it only masks entries out.
    if selection and isinstance(at_entries, Literal) and not isinstance(in_gaps, Literal):
        return Sparsity(selection, fill)
    return Sparsity(((condition, in_gaps), *(selection if any(map(is_condition, condition.nodes)) else ())), fill)


def _of_operator(call: Call) -> Sparsity:
    arguments = call.arguments
    deciding = [(arguments[n], value) for n, value in OPERATORS[call.operator].annihilators]
    deciding = [(side, value) for side, value in deciding if is_sparse(side) and fill_of(side) == value]
    if deciding:
        return Sparsity(tuple((side,) for side, _ in deciding), call.type.type(deciding[0][1]).item())
    fills = [fill for fill in map(fill_of, arguments) if fill is not None]
    if len(fills) < len(arguments):
        return _EVERYWHERE
    fill = folded(call.operator, fills, [argument.type for argument in arguments], call.type)
    return _EVERYWHERE if fill is None else Sparsity((arguments,), fill)


def annihilates(call: Call) -> bool:
    """Whether the call can be unstored while an argument is stored, so that its value does not follow from theirs."""
    clauses = sparsity(call).clauses
    return bool(clauses) and clauses != (call.arguments,)


def fold_presence(
    expr: Expr,
    leaf: Callable[[Expr], T | None],
    all_of: Callable[[Iterable[T]], T],
    any_of: Callable[[Iterable[T]], T],
) -> T:
    """Evaluates the and/or formula for where `expr` may be stored. `leaf` must at least answer for accesses."""
    answer = leaf(expr)
    if answer is not None:
        return answer
    clauses = sparsity(expr).clauses
    return all_of([any_of([fold_presence(child, leaf, all_of, any_of) for child in clause]) for clause in clauses])


def has_fill(expr: Expr, fill: Number) -> bool:
    return same_number(fill_of(expr), fill)
