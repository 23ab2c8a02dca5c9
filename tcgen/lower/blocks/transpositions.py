"""Operands that lie across the target are transposed into buffers, a block at a time."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import LINE_BYTES
from tcgen.c.vectors import Vector
from tcgen.lower.blocks.buffers import finish, private, volume_of
from tcgen.lower.blocks.groups import bind, count_of, length_of, position_of, stride_of
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span
from tcgen.notation.nodes import Access, Index
from tcgen.plan.blocks import Transposition

ROW_BYTES, COLUMN_BYTES = 1024, 1024  # that a block takes of each row of its operands, and of the target


def write_transposed(passes: Passes) -> None:
    blocks, scope = passes.stage.blocks, Scope(passes.team)
    assert isinstance(blocks, Transposition)
    passes.start_threads()
    sizes = [access.type.itemsize for access in blocks.accesses]
    height, width = c.integer(ROW_BYTES // max(*sizes, 4)), c.integer(COLUMN_BYTES // max(*sizes, 4))
    # A stride of a power of two would send all the rows of a buffer to the same few sets of the cache.
    stride = c.add(width, LINE_BYTES // min(sizes))
    batches, rows, columns = volume_of(passes)
    buffers = {
        access: private(
            passes,
            scope,
            f"{passes.frame.name_of(access.tensor)}_block",
            access.type,
            c.multiply(c.lowest([height, rows]), stride),
        )
        for access in blocks.accesses
    }
    down, along = (
        passes.declare("row_blocks", count_of(rows, height)),
        passes.declare("column_blocks", count_of(columns, width)),
    )
    first, end = passes.even_span(scope, c.product([batches, down, along]))

    task, inner = cn.Var("task"), scope.nested()

    def span(index: Index, block: cn.Expr, length: cn.Expr, size: cn.Expr) -> Span:
        begin = inner.declare(f"{index.name}_begin", c.multiply(block, length))
        return begin, inner.declare(f"{index.name}_end", c.lowest([c.add(begin, length), size]))

    (row,), (column,), line = blocks.rows, blocks.columns, cn.Binary("/", task, along)
    bind(inner, blocks.batch, cn.Binary("/", line, down))
    spans = {
        column: span(column, cn.Binary("%", task, along), width, columns),
        row: span(row, cn.Binary("%", line, down), height, rows),
    }
    for access, buffer in buffers.items():
        transpose(inner, access, spans, buffer, stride)
    finish(
        passes, inner, {blocks.buffers[a]: buffer for a, buffer in buffers.items()}, stride, spans[row], spans[column]
    )
    scope.emit(cn.For(task, first, end, tuple(inner.block)))
    passes.launch(passes.functions.outlined(f"transpose_{passes.name}", scope.block))


def transpose(scope: Scope, access: Access, spans: dict[Index, Span], buffer: cn.Expr, stride: cn.Expr) -> None:
    """`access` lies along the second index of `spans`. In `buffer` it is to lie along the first."""
    frame, (across, _), corner = scope.frame, spans, scope.nested()
    corner.bound |= {index: span[0] for index, span in spans.items()}
    source = frame.arrays(access.tensor).values, position_of(corner, access), stride_of(frame, access, across)
    element, name = c.type_name(access.type), f"tcgen_transpose_{c.type_suffix(access.type)}"
    has_vectors = access.type.kind in "iuf" and access.type.itemsize >= 4
    squares = [Vector(element, width) for width in ("vector", "half")] if has_vectors else []
    calls = [square.function("transpose") for square in squares]
    settings = {"name": name, "type": element, "squares": tuple(square.type for square in squares)}
    helper = cn.Helper("transpose", tuple(settings.items()), tuple(call.helper for call in calls if call.helper))
    scope.emit(cn.Evaluate(cn.Call(name, (buffer, stride, *source, *map(length_of, spans.values())), helper)))
