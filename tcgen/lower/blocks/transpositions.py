"""Operands that lie across the target are transposed into buffers, a block at a time."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import LINE_BYTES
from tcgen.c.vectors import Vector
from tcgen.lower.blocks.buffers import finish, private
from tcgen.lower.blocks.groups import bind, count_of, length_of, piece, position_of, size_of, stride_of
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span
from tcgen.notation.nodes import Access, Index
from tcgen.plan.blocks import Transposition

ROW_BYTES, COLUMN_BYTES = 1024, 1024  # that a block takes of each row of its operands, and of the target


def write_transposed(passes: Passes, blocks: Transposition) -> None:
    frame, scope, (row,), (column,) = passes.frame, Scope(passes.team), blocks.rows, blocks.columns
    passes.start_threads()
    sizes = [access.type.itemsize for access in blocks.accesses]
    height, width = (c.integer(length // max(*sizes, 4)) for length in (ROW_BYTES, COLUMN_BYTES))
    # A stride of a power of two would send all the rows of a buffer to the same few sets of the cache.
    stride = c.add(width, LINE_BYTES // min(sizes))
    batches, rows, columns = (size_of(frame, group) for group in (blocks.batch, blocks.rows, blocks.columns))
    length = c.multiply(c.lowest([height, rows]), stride)
    buffers = {a: private(passes, scope, f"{frame.name_of(a.tensor)}_block", a.type, length) for a in blocks.accesses}
    down = passes.declare("row_blocks", count_of(rows, height))
    along = passes.declare("column_blocks", count_of(columns, width))
    tasks, task, inner = passes.even_span(scope, c.product([batches, down, along])), cn.Var("task"), scope.nested()
    line = cn.Binary("/", task, along)
    bind(inner, blocks.batch, cn.Binary("/", line, down))
    spans = {
        column: piece(inner, column.name, (c.ZERO, columns), cn.Binary("%", task, along), width),
        row: piece(inner, row.name, (c.ZERO, rows), cn.Binary("%", line, down), height),
    }
    for access, buffer in buffers.items():
        transpose(inner, access, spans, buffer, stride)
    filled = {blocks.buffers[access]: buffer for access, buffer in buffers.items()}
    finish(passes, inner, filled, stride, spans[row], spans[column])
    scope.emit(cn.For(task, *tasks, tuple(inner.block)))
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
