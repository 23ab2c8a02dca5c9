"""Subscripts such as `i*k.size + k`, which rise with their indices as a number does with its digits.

Loops that take the digits in turn reach a level's coordinates in order, and each only once.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from tcgen.notation.nodes import Access, Call, Coordinate, Dimension, Expr, Index, Literal, Size, Subscript


class _Weight(NamedTuple):
    """A number times some sizes."""

    number: int
    sizes: Counter[Dimension]

    def times(self, other: "_Weight") -> "_Weight":
        return _Weight(self.number * other.number, self.sizes + other.sizes)


@lru_cache(maxsize=1024)  # the search for loop orders asks at every step
def digits_of(form: Subscript) -> tuple[Index, ...]:
    """Its indices, the most significant first. There are none unless it surely rises with them in that order."""
    terms = None if form.is_padded else _terms(form.value)
    if not terms or len(dict(terms)) < len(terms):
        return ()
    terms.sort(key=lambda term: -term[1].sizes.total())
    for (_, upper), (index, lower) in pairwise(terms):
        if upper.number < lower.number or upper.sizes != lower.sizes + Counter([index.dimension]):
            return ()
    least = terms[-1][1]  # a size in it could be zero
    return tuple(index for index, _ in terms) if least.number > 0 and not least.sizes else ()


def falling_digits(target: Access, level: int) -> tuple[Index, ...]:
    """For a last level that is reached in the reverse order. Each fiber is appended, and then turned round."""
    one, is_last = target.tensor.levels[level], 0 < level == len(target.subscripts) - 1
    is_list = is_last and one.is_counted and one.kind.can_walk
    return digits_of(Subscript().plus(target.by_level[level], -1)) if is_list else ()


def told_by(form: Subscript) -> tuple[Index, ...]:
    """The indices that follow from its value."""
    is_alone = len(form.indices) == 1 and form.coefficient(form.indices[0])
    return form.indices if is_alone else digits_of(form) or digits_of(Subscript().plus(form, -1))


def is_one_to_one(access: Access) -> bool:
    """Whether it is sure to reach no element twice."""
    return access.free == {index for form in access.subscripts for index in told_by(form)}


def level_depths(target: Access, loops: Sequence[Index]) -> list[int]:
    """How many loops are around each leading sparse level that they follow in order, and around the next level."""
    depths, has_blocks = [0], target.tensor.sparse_depth < len(target.subscripts)
    for level, form in enumerate(target.by_level[: target.tensor.sparse_depth]):
        digits = digits_of(form) or falling_digits(target, level)
        if not digits or tuple(loops[depths[-1] :][: len(digits)]) != digits:
            break
        if has_blocks and not target.spans(level, digits[0]):
            break
        depths.append(depths[-1] + len(digits))
    return depths


def _terms(expr: Expr) -> list[tuple[Index, _Weight]] | None:
    """Multiples of indices that add up to it, but for what has no index."""
    match expr:
        case _ if not expr.free:
            return []
        case Coordinate(form):
            return [(index, _Weight(times, Counter())) for index, times in form.terms]
        case Call("add", (left, right)):
            first, second = _terms(left), _terms(right)
            return None if first is None or second is None else first + second
        case Call("subtract", (left, right)) if not right.free:
            return _terms(left)
        case Call("multiply", (left, right)):
            moving, fixed = (left, right) if left.free else (right, left)
            if (terms := _terms(moving)) and (factor := _weight(fixed)):
                return [(index, weight.times(factor)) for index, weight in terms]
    return None


def _weight(expr: Expr) -> _Weight | None:
    match expr:
        case Literal(int(number)):
            return _Weight(number, Counter())
        case Size(index):
            return _Weight(1, Counter([index.dimension]))
        case Call("multiply", (left, right)) if (first := _weight(left)) and (second := _weight(right)):
            return first.times(second)
    return None
