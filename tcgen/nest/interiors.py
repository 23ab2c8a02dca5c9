"""The interior of a loop: the range in which no subscript meets a boundary, and so each is plainly affine.

A boundary is that of `padded`, of a remainder, or of a `minimum` or a `maximum`. Only the ends of the loop test for it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from tcgen.nest.nodes import Interior
from tcgen.notation.conditions import Limit, Linear
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Index, Size, Subscript, transformed
from tcgen.notation.subscripts import subscript_of

_LARGEST = 1 << 20  # with larger numbers in a subscript, a limit might overflow


def interior_of(accesses: Iterable[Access], bound: Collection[Index], index: Index) -> Interior | None:
    """For a loop over `index`, inside loops over `bound`. It holds whatever the loops inside it do."""
    margins: dict[Subscript, list[Subscript]] = {}
    plain: dict[Subscript, Subscript] = {}
    for access in accesses:
        for form, dimension in zip(access.subscripts, access.tensor.shape):
            if not form.is_affine and index in form.indices:
                plain[form], needed = _unwrapped(form._replace(is_padded=False), index)
                last = Subscript(offset=-1, computed=((Size(Index("mode", dimension)), 1),))
                ends = [plain[form], last.plus(plain[form], -1)] if form.is_padded else []
                margins.setdefault(form, []).extend([*needed, *ends])
    settled = [
        form
        for form, found in margins.items()
        if found and plain[form].coefficient(index) and all(_is_tame(margin, bound, index) for margin in found)
    ]
    limits = (_limit(margin, bound, index) for form in settled for margin in margins[form])
    return Interior(tuple((form, plain[form]) for form in settled), _tightest(limits)) if settled else None


def as_inside(expr: Expr, plain: Mapping[Subscript, Subscript]) -> Expr:
    def change(node: Expr) -> Expr:
        return plainly(node, plain) if isinstance(node, Access) else node

    return transformed(expr, change) if plain else expr


def plainly(access: Access, plain: Mapping[Subscript, Subscript]) -> Access:
    return replace(access, subscripts=tuple(plain.get(form, form) for form in access.subscripts))


def _unwrapped(form: Subscript, index: Index) -> tuple[Subscript, list[Subscript]]:
    """What a subscript comes to where none of some margins is negative, and those margins."""
    margins: list[Subscript] = []
    for part, times in form.computed:
        if index in part.free and (found := next(_ways_through(part, index), None)):
            inner, needed = found
            form = form.plus(Subscript(computed=((part, times),)), -1).plus(inner, times)
            margins += needed
    return form, margins


def _ways_through(part: Expr, index: Index) -> Iterator[tuple[Subscript, list[Subscript]]]:
    match part:
        case Call("remainder", (dividend, divisor)) if index not in divisor.free:
            inner, margins = _unwrapped(subscript_of(dividend), index)
            inner = inner._replace(computed=tuple(term for term in inner.computed if term[0] is not divisor))
            yield inner, [*margins, inner, subscript_of(divisor).plus(inner, -1).plus(Subscript(offset=-1))]
        case Call("minimum" | "maximum" as operator, sides):
            for moving, fixed in sides, sides[::-1]:
                if index not in fixed.free:
                    inner, margins = _unwrapped(subscript_of(moving), index)
                    slack = subscript_of(fixed).plus(inner, -1)
                    yield inner, [*margins, slack if operator == "minimum" else Subscript().plus(slack, -1)]


def _is_tame(margin: Subscript, bound: Collection[Index], index: Index) -> bool:
    numbers = (margin.offset, *(times for _, times in (*margin.terms, *margin.computed)))
    is_known = all(part.free <= set(bound) for part in margin.parts)
    return is_known and bool(margin.coefficient(index)) and all(abs(number) <= _LARGEST for number in numbers)


def _limit(margin: Subscript, bound: Collection[Index], index: Index) -> Limit:
    """An index of an inner loop counts at its worst."""
    rest = Linear(margin.computed, margin.offset)
    for other, times in margin.terms:
        if other in bound:
            rest = rest.plus(Linear(((Coordinate(Subscript.of(other)), times),)))
        elif other != index and times < 0:
            rest = rest.plus(Linear(((Size(other), 1),), -1), times)
    return Limit(margin.coefficient(index), rest)


def _tightest(limits: Iterable[Limit]) -> tuple[Limit, ...]:
    """Of those that differ only in their offsets, one is enough."""
    by_offset = sorted(limits, key=lambda limit: -limit.rest.offset)
    return tuple({(limit.stride, limit.rest.terms): limit for limit in by_offset}.values())
