"""Lowers one loop of a nest, by the walk that was chosen for it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Reader
from tcgen.lower.merges import merge
from tcgen.lower.scans import scan
from tcgen.lower.scope import Scope, Span, Value
from tcgen.lower.traversal import Body, Traversal
from tcgen.lower.walks import count, follow, leap
from tcgen.nest.nodes import Around, Count, Fiber, Follow, Leap, Loop, Merge, Range, UnlessSkewed, Walk, When
from tcgen.nest.scans import Scan


def lower_loop(scope: Scope, loop: Loop, body: Body, span: Span | None, ranges: Mapping[Range, Span]) -> None:
    readers = {fiber: Reader.of(scope, fiber) for fiber in loop.fibers}
    _lower(Traversal(loop, body, span, readers, ranges), loop.walk, scope)


def _lower(traversal: Traversal, walk: Walk, scope: Scope) -> None:
    if scope.may_be_stored(traversal.loop.domain) == c.FALSE:
        return

    def length(fiber: Fiber) -> cn.Expr:
        first, end = traversal.readers[fiber].span(scope)
        return cn.Cast("int64_t", c.subtract(end, first))

    match walk:
        case Count():
            count(traversal, scope)
        case Scan():
            scan(traversal, walk, scope)
        case Follow():
            follow(traversal, walk, scope)
        case Merge():
            merge(traversal, walk, scope)
        case Leap():
            leap(traversal, walk, scope)
        case Around():
            _around(traversal, walk, scope)
        case When(parts, stored, otherwise):
            condition = c.any_of(map(scope.may_be_stored, parts))
            scope.either(condition, partial(_lower, traversal, stored), partial(_lower, traversal, otherwise))
        case UnlessSkewed(steady, walked, limiting, ratio, skewed):
            limit = c.multiply(c.integer(ratio), c.add(c.lowest(map(length, limiting)), 2))
            is_even = c.less(c.highest(map(length, walked)), limit)
            comments = "Fibers of like lengths are walked in full.", "One fiber is far longer, so gallop through it."
            scope.either(is_even, partial(_lower, traversal, steady), partial(_lower, traversal, skewed), comments)


def _around(traversal: Traversal, walk: Around, scope: Scope) -> None:
    (first, end), (low, high) = traversal.range(scope), traversal.ranges[walk.range]
    if traversal.span:
        name = traversal.loop.index.name
        low, high = (scope.named(f"{name}_edge", c.lowest([c.highest([at, first]), end])) for at in (low, high))
    for span, holds in ((first, low), False), ((low, high), True), ((high, end), False):
        inner, truth = scope.nested(), c.TRUE if holds else c.FALSE
        if walk.range.is_exact or not holds:
            inner.values[walk.range.condition] = Value(truth, truth, truth)
        if span[0] != span[1]:
            _lower(replace(traversal, span=span), walk.inside if holds else walk.outside, inner)
            scope.emit(cn.Scope(tuple(inner.block)))
