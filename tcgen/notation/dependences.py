"""Which elements of its own result a step of a recurrence reads, as far as subscripts and conditions show."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations

from tcgen.notation.conditions import Linear, inequalities, linear
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Index, Literal, Reduce, Size, Step, Subscript
from tcgen.notation.operators import OPERATORS

Facts = tuple[Linear, ...]  # none of which is negative

_OPPOSITES = {"less": "greater_equal", "less_equal": "greater", "greater": "less_equal", "greater_equal": "less"}
_OPPOSITES |= {"equal": "not_equal", "not_equal": "equal"}
_CONJUNCTIONS = ("multiply", "logical_and", "bitwise_and", "gated")
_TRANSPARENT = ("cast", "negative", "pruned", "divide")  # unstored wherever their first argument is
_FACTS = 16  # the most that are combined in one proof


def own_reads(target: Access, body: Expr) -> list[Access]:
    return [access for access in body.accesses if access.tensor.name == target.tensor.name]


def is_lane(target: Access, body: Expr, mode: int) -> bool:
    """Whether no element depends on one with another coordinate in this mode."""
    return all(read.subscripts[mode] == target.subscripts[mode] for read in own_reads(target, body))


def reads_only_earlier_steps(target: Access, steps: Sequence[Step], body: Expr) -> bool:
    """If so, every element is written before it is read."""
    return all(_is_earlier(target, steps, *found) for found in _reads_with_facts(target, body, ()))


def reads_within_its_step(target: Access, steps: Sequence[Step], body: Expr) -> bool:
    """Whether one element may read another that the same step writes."""
    others = [mode for mode in range(len(target.subscripts)) if mode not in dict(steps)]

    def is_elsewhere(read: Access, facts: Facts) -> bool:
        both_ways = (Step(mode, is_descending) for mode, _ in steps for is_descending in (False, True))
        return any(_is_earlier(target, [step], read, facts) for step in both_ways)

    return not all(
        all(read.subscripts[mode] == target.subscripts[mode] for mode in others) or is_elsewhere(read, facts)
        for read, facts in _reads_with_facts(target, body, ())
    )


def _is_earlier(target: Access, steps: Sequence[Step], read: Access, facts: Facts) -> bool:
    for mode, is_descending in steps:
        here, there = (_of_subscript(access.subscripts[mode]) for access in (target, read))
        lead = there.plus(here, -1) if is_descending else here.plus(there, -1)
        if _follows(lead.plus(Linear((), -1)), facts):
            return True
        if not _follows(lead, facts):
            return False
    return False


def _of_subscript(subscript: Subscript) -> Linear:
    return linear(Coordinate(subscript))


def _follows(claim: Linear, facts: Facts) -> bool:
    """Whether `claim >= 0` follows from two of the facts at most. No index or size is negative."""
    for used in chain.from_iterable(combinations(facts[-_FACTS:], count) for count in range(3)):
        rest = claim
        for fact in used:
            rest = rest.plus(fact, -1)
        if rest.offset >= 0 and all(factor > 0 and isinstance(term, Coordinate | Size) for term, factor in rest.terms):
            return True
    return False


def _reads_with_facts(target: Access, expr: Expr, facts: Facts) -> Iterator[tuple[Access, Facts]]:
    """Each read of the target, with what holds wherever its value counts."""
    if isinstance(expr, Access) and expr.tensor.name == target.tensor.name:
        yield expr, facts
    for n, child in enumerate(expr.children):
        if own_reads(target, child):
            # An index that a reduction binds anew is another one than its namesake in the facts.
            kept = _without(facts, child.free - expr.free)
            yield from _reads_with_facts(target, child, (*kept, *_facts_beside(expr, n)))


def _without(facts: Iterable[Linear], indices: frozenset[Index]) -> Facts:
    return tuple(fact for fact in facts if all(term.free.isdisjoint(indices) for term, _ in fact.terms))


def _facts_beside(parent: Expr, n: int) -> list[Linear]:
    """What must hold for the nth child to have any effect."""
    match parent:
        case Call("where", (condition, *_)) if n:
            return _facts_of(condition) if n == 1 else _facts_of_comparison(condition, is_true=False)
        case Call(operator, arguments) if operator in _CONJUNCTIONS or operator == "divide":
            deciding = dict(OPERATORS[operator].annihilators)
            return [fact for side in deciding if side != n for fact in _facts_of(arguments[side])]
    return []


def _facts_of(expr: Expr) -> list[Linear]:
    """What holds wherever `expr` is anything but an unstored zero."""
    match expr:
        case Call(operator, arguments) if operator in _CONJUNCTIONS:
            return [fact for argument in arguments for fact in _facts_of(argument)]
        case Call(operator, (first, *_)) if operator in _TRANSPARENT:
            return _facts_of(first)
        case Reduce("sum", indices, body):
            return list(_without(_facts_of(body), frozenset(indices)))
        case Call("where", (condition, _, Literal(0))):
            return _facts_of_comparison(condition, is_true=True)
    return _facts_of_comparison(expr, is_true=True)


def _facts_of_comparison(expr: Expr, is_true: bool) -> list[Linear]:
    match expr:
        case Call("pruned", (comparison, _)):
            return _facts_of_comparison(comparison, is_true)
        case Call(operator, (left, right)) if operator in _OPPOSITES and not expr.accesses:
            forms = inequalities(operator if is_true else _OPPOSITES[operator], left, right)
            return [fact for form in forms for fact in _in_indices_alone(form)]
    return []


def _in_indices_alone(form: Linear) -> list[Linear]:
    """Facts that follow from `form >= 0`, and that have no minimum or maximum."""
    for term, factor in form.terms:
        if isinstance(term, Call) and term.operator == ("minimum" if factor > 0 else "maximum"):
            rest = form.plus(Linear(((term, factor),)), -1)
            return [fact for side in term.arguments for fact in _in_indices_alone(rest.plus(linear(side), factor))]
    kinds = {type(term) for term, _ in form.terms}
    return [form] if Coordinate in kinds and kinds <= {Coordinate, Size} else []
