"""Which loops look for Ctrl-C at each step: the outer ones of work that can far outgrow its operands."""

from collections.abc import Iterator
from dataclasses import replace

from tcgen.c.forms import Collapse
from tcgen.nest.nodes import Count, Loop, Nest, Reduction
from tcgen.nest.place import is_new_in
from tcgen.notation.nodes import Index


def with_polls(nest: Nest) -> Nest:
    """A pass that counted its entries must not find others for having stopped, so it stops only between fibers."""
    if (blocks := nest.blocks) and blocks.packed:
        return replace(nest, blocks=replace(blocks, packed=replace(blocks.packed, polls=True)))
    if nest.stage.writer.counts_first:
        return replace(nest, loops=(*_polled(nest.loops, ())[:1], *nest.loops[1:]))
    return replace(nest, reductions=_in_reductions(nest.reductions, ()), loops=_polled(nest.loops, (), goes_in=True))


def _in_reductions(reductions: tuple[Reduction, ...], bound: tuple[Index, ...]) -> tuple[Reduction, ...]:
    return tuple(replace(reduction, loops=_polled(reduction.loops, bound, goes_in=True)) for reduction in reductions)


def _polled(chain: tuple[Loop, ...], bound: tuple[Index, ...], goes_in: bool = False) -> tuple[Loop, ...]:
    if not chain:
        return ()
    loop, inside = chain[0], (*bound, chain[0].index)
    inner = list(_inner(chain, bound))
    is_deep = not bound or any(len(around) > len(inside) for _, around in inner)
    if loop.form == Collapse() or not is_deep or all(_is_linear(*pair) for pair in inner):
        return chain
    if loop.form or not goes_in:
        return replace(loop, polls=True), *chain[1:]
    first = replace(loop, polls=True, reductions=_in_reductions(loop.reductions, inside))
    return first, *_polled(chain[1:], inside, goes_in)


def _inner(chain: tuple[Loop, ...], bound: tuple[Index, ...]) -> Iterator[tuple[Loop, tuple[Index, ...]]]:
    """The loops inside the first, each with the indices of those around it."""
    inside = (*bound, chain[0].index)
    for loops in filter(None, (*(reduction.loops for reduction in chain[0].reductions), chain[1:])):
        yield loops[0], inside
        yield from _inner(loops, inside)


def _is_linear(loop: Loop, around: tuple[Index, ...]) -> bool:
    return loop.walk != Count() and bool(loop.fibers) and all(is_new_in(fiber, around) for fiber in loop.fibers)
