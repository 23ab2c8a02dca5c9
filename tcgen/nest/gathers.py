"""The rows that a loop reaches through an index array, and so asks for early."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from tcgen.notation.nodes import Access, Call, Index, Subscript
from tcgen.plan.graph import reached


class Gathered(NamedTuple):
    row: Access
    subscript: Subscript
    array: Access  # the loop runs along it, and all of its elements have been checked


def gathered_rows(accesses: Iterable[Access], bound: tuple[Index, ...], index: Index) -> Iterator[Gathered]:
    """For a loop over `index`, inside loops over `bound`."""
    for access in accesses:
        levels, known = access.tensor.levels, reached(access, (*bound, index))
        is_last_fiber = known + 1 == len(levels) and levels[known].kind.can_walk
        forms = [form for form in access.subscripts if index in form.indices]
        is_plain = all(level.is_full for level in levels[:known]) and not any(f.is_padded for f in access.subscripts)
        if len(forms) != 1 or forms[0] not in access.by_level[: min(known, len(levels) - 1)] or not is_plain:
            continue
        value = forms[0].value
        array = value.arguments[0] if isinstance(value, Call) and value.operator == "cast" else value
        is_along = isinstance(array, Access) and array.is_whole and array.by_level[-1].bare == index
        if isinstance(array, Access) and is_along and (is_last_fiber or not access.tensor.sparse_depth):
            yield Gathered(access, forms[0], array)


def streams_beside(accesses: Collection[Access], index: Index) -> tuple[Access, ...]:
    """What a loop runs along, if it goes through an index array. Its misses leave the hardware no room to foresee."""
    dense = (a for a in accesses if not a.tensor.sparse_depth and not a.tensor.mapped and a.is_whole and a.subscripts)
    streams = tuple(dict.fromkeys(access for access in dense if access.by_level[-1].bare == index))
    return streams if any(array in streams for access in accesses for array in access.accesses[1:]) else ()
