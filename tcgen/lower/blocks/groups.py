"""Groups of indices that count as one long index, of which the last moves fastest."""

from collections.abc import Callable, Sequence

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.frame import Frame
from tcgen.lower.scope import Scope, Span
from tcgen.lower.values import run_nest
from tcgen.nest.nodes import Loop
from tcgen.notation.nodes import Access, Index


def size_of(frame: Frame, indices: Sequence[Index]) -> cn.Expr:
    return c.product(frame.size(index.dimension) for index in indices)


def count_of(size: cn.Expr, piece: cn.Expr) -> cn.Expr:
    """The pieces that cover `size`; at least one."""
    return c.support("count_of", size, piece)


def bind(scope: Scope, indices: Sequence[Index], number: cn.Expr) -> None:
    """Gives each index its coordinate at the place `number` of the group."""
    for n, index in enumerate(indices):
        above = cn.Binary("/", number, size_of(scope.frame, indices[n + 1 :])) if indices[n + 1 :] else number
        scope.bound[index] = scope.named(
            index.name, cn.Binary("%", above, scope.frame.size(index.dimension)) if n else above
        )


def run_group(scope: Scope, loops: Sequence[Loop], span: Span, body: Callable[[Scope, cn.Expr], None]) -> None:
    """Runs the loops of a group through the places in `span`. The body gets each place."""
    *outer, last = loops
    if not outer:
        return run_nest(scope, loops, lambda inner: body(inner, inner.bound[last.index]), span)

    def run(inner: Scope, above: cn.Expr) -> None:
        base, coordinates = _run(inner, last.index, span, above)
        run_nest(inner, [last], lambda at: body(at, c.add(base, at.bound[last.index])), coordinates)

    return run_group(scope, outer, _runs(scope, last.index, span), run)


def in_runs(scope: Scope, indices: Sequence[Index], span: Span, body: Callable[[Scope, cn.Expr, Span], None]) -> None:
    """The body gets each run of the last index within `span`: how far into the span it starts, and its coordinates."""
    *outer, last = indices
    if not outer:
        return body(scope, c.ZERO, span)
    above, runs, inner = cn.Var("run"), _runs(scope, last, span), scope.nested()
    bind(inner, outer, above)
    base, coordinates = _run(inner, last, span, above)
    body(inner, c.subtract(c.add(base, coordinates[0]), span[0]), coordinates)
    return scope.emit(cn.For(above, *runs, tuple(inner.block)))


def _runs(scope: Scope, last: Index, span: Span) -> Span:
    """The places of the rest of a group that `span` reaches."""
    size = scope.frame.size(last.dimension)
    first, end = (cn.Binary("/", at, c.highest([size, c.ONE])) for at in (span[0], c.subtract(c.add(span[1], size), 1)))
    return scope.declare("first_run", first), scope.declare("runs_end", end)


def _run(scope: Scope, last: Index, span: Span, above: cn.Expr) -> tuple[cn.Expr, Span]:
    """The place of coordinate zero in one run, and the coordinates that are within `span`."""
    size = scope.frame.size(last.dimension)
    base = scope.declare(f"{last.name}_base", c.multiply(above, size))
    low = scope.declare(f"{last.name}_begin", c.highest([c.subtract(span[0], base), c.ZERO]))
    return base, (low, scope.declare(f"{last.name}_end", c.lowest([c.subtract(span[1], base), size])))


def in_pieces(scope: Scope, name: str, span: Span, length: cn.Expr, body: Callable[[Scope, Span], None]) -> None:
    """Cuts `span` into pieces of `length`, and a shorter last one."""
    inner, first = scope.nested(), cn.Var(f"{name}_begin")
    end = inner.declare(f"{name}_end", c.lowest([c.add(first, length), span[1]]))
    body(inner, (first, end))
    scope.emit(cn.Declare(first, span[0]), cn.While(c.less(first, span[1]), (*inner.block, cn.Assign(first, end))))


def piece(scope: Scope, name: str, span: Span, number: cn.Expr, length: cn.Expr) -> Span:
    """One of those pieces."""
    first = scope.declare(f"{name}_begin", c.add(span[0], c.multiply(number, length)))
    return first, scope.declare(f"{name}_end", c.lowest([c.add(first, length), span[1]]))


def length_of(span: Span) -> cn.Expr:
    return c.subtract(span[1], span[0])


def stride_of(frame: Frame, access: Access, index: Index) -> cn.Expr:
    """How far apart a dense tensor holds the elements of neighbouring coordinates."""
    stride: cn.Expr = c.ZERO
    for level, form in enumerate(access.by_level):
        stride = c.add(c.multiply(stride, frame.level_size(access.tensor, level)), form.coefficient(index))
    return stride


def position_of(scope: Scope, access: Access) -> cn.Expr:
    """In a dense tensor."""
    return scope.position(access, range(len(access.subscripts)))
