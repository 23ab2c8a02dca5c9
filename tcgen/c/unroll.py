"""Unroll and jam for loops over the positions of a fiber."""

from dataclasses import replace

from tcgen.c import build
from tcgen.c.batches import in_batches, with_calls_named
from tcgen.c.nodes import Comment, Declare, For, Prefetch, Shape, Statement, loops_in
from tcgen.c.replicate import Body


def unrolled(loop: For, times: int) -> list[Statement] | None:
    """`times` entries at once, each with accumulators of its own, sharing inner loops; None if that is not possible."""
    body, position = Body.of(replace(loop, body=with_calls_named(loop.body))), loop.variable
    if not body.can_be_replicated:
        return None
    partial = [
        {total: replace(total, name=f"{total.name}_{n}") for total in body.accumulators} for n in range(1, times)
    ]
    statements = body.replicated(
        [{position: build.add(position, n), **parts} for n, parts in enumerate([{}, *partial])],
        # One request covers a cache line of a stream; a row is asked for by each entry.
        lambda statement, n: [] if n and isinstance(statement, Prefetch) and not statement.count else [statement],
    )
    steps = [(step, parts[total]) for total, step in body.accumulators.items() for parts in partial]
    rest = tuple(s for s in loop.body if not isinstance(s, Prefetch) or s.count)
    how = "Unrolled and jammed" if loops_in(loop.body) else "Unrolled"
    return [
        Comment(f"{how}: {times} steps of {position.name} at once."),
        Declare(position, loop.start),
        *(Declare(part, step.identity) for step, part in steps),
        For(position, None, loop.stop, in_batches(statements), build.integer(times)),
        Comment(f"The remaining steps of {position.name}, one by one."),
        replace(loop, start=None, body=rest, shape=Shape.ORDERED),
        *(replace(step, value=part) for step, part in steps),
    ]
