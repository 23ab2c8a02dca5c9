"""How a product is cut into tasks. The C works that out from the sizes, the threads and the caches."""

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.registers import lanes_of, vectors_of
from tcgen.c.target import L1_BYTES, TARGET
from tcgen.lower.blocks.groups import count_of, size_of
from tcgen.lower.passes import Passes
from tcgen.lower.scope import Scope, Span
from tcgen.nest.nodes import Packed
from tcgen.plan.blocks import FEW_ROWS, TILE_ROWS, Product

_HELPER = cn.Helper("cuts", needs=(TARGET, *map(cn.Helper, ("min", "max", "count_of"))))


class Cuts:
    """The members of `tcgen_cuts`, and of the `tcgen_task` at hand."""

    def __init__(self, passes: Passes, blocks: Product, packed: Packed) -> None:
        self._cuts, self._task = cn.Var("cuts", "tcgen_cuts", _HELPER), cn.Var("task", "tcgen_task", _HELPER)
        self.chunk, self.layer, self.tasks, self.splits, self.has_totals, self.is_thin = map(
            self._member, ("chunk", "layer", "tasks", "splits", "has_totals", "is_thin")
        )
        self.depth: Span = c.ZERO, self._member("depth")
        self.stride = self._member("block_columns")  # between the rows of a strip, and of totals
        self.block_length = c.multiply(self._member("block_rows"), self.stride)
        self.is_split = c.less(c.ONE, self.splits)
        self.batch = cn.Member(self._task, "batch")
        self.rows, self.columns, self.layers = map(self._span, ("row", "column", "layer"))
        self.lanes = lanes_of(packed.tile)
        self.tile_width = c.multiply(vectors_of(packed.tile), self.lanes)
        right_bytes = sum(panel.value.type.itemsize for panel in packed.right)
        arguments = (
            passes.team.size,
            *(size_of(passes.frame, group) for group in (blocks.batch, blocks.rows, blocks.columns, blocks.depth)),
            c.integer(TILE_ROWS),
            self.tile_width,
            count_of(L1_BYTES, c.integer(packed.bytes_in_step)),
            c.integer(max(right_bytes, blocks.reduction.type.itemsize)),
            c.TRUE if packed.keeps_rows_whole else c.FALSE,
            c.integer(FEW_ROWS if any(panel.early for panel in packed.right) else 0),
        )
        passes.emit(cn.Declare(self._cuts, cn.Call("tcgen_cut", arguments, _HELPER)))

    def in_task(self, scope: Scope, number: cn.Expr) -> Scope:
        inner = scope.nested()
        inner.emit(cn.Declare(self._task, cn.Call("tcgen_task_of", (self._cuts, number), _HELPER)))
        return inner

    def _member(self, name: str) -> cn.Expr:
        return cn.Member(self._cuts, name)

    def _span(self, name: str) -> Span:
        return cn.Member(self._task, f"{name}_begin"), cn.Member(self._task, f"{name}_end")
