"""A band of stages as one pass, in which each stage is a function of a few rows."""

from collections.abc import Sequence
from functools import reduce

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import L1_BYTES
from tcgen.lower.blocks.buffers import private
from tcgen.lower.fibers import advance
from tcgen.lower.frame import Frame
from tcgen.lower.passes import PADDING, Passes
from tcgen.lower.scope import Scope, Span
from tcgen.lower.windows import shifted
from tcgen.lower.writers.dense import allocate_values, compute_in_place
from tcgen.nest.bands import is_in_row
from tcgen.nest.nodes import Nest
from tcgen.notation.nodes import Symbol


def write_band(passes: Passes, band: Sequence[Nest]) -> None:
    """`passes` is for the nest that stands for the whole band."""
    passes.start_threads()
    passes.run("compute", _Band(passes, band).loop)


class _Band:
    def __init__(self, passes: Passes, nests: Sequence[Nest]) -> None:
        self.passes, self.frame, name = passes, passes.frame, nests[0].stage.loops[0].name
        self.rows = cn.Var(f"{name}_first"), cn.Var(f"{name}_stop")  # at hand
        self.height = passes.declare("rows_at_once", _rows_that_fit(self.frame, nests))
        self.start, self.step = Scope(passes.team), Scope(passes.team)
        self.windows: dict[cn.Var, cn.Expr] = {}  # in place of the values of a temporary
        self.origins: dict[cn.Var, cn.Expr] = {}  # the position with which each starts
        self.overflows: list[cn.Expr] = []
        for nest in nests:
            if not nest.is_window or nest.stage.target.tensor.sparse_depth:
                allocate_values(passes, nest.stage)
            if nest.is_window:
                self._open_window(nest.stage.target.tensor)
        for call in map(self._call, nests):
            self.step.emit(call)
            if self.frame.stop in call.variables:  # the next stage must not meet rows that were left unwritten
                self.step.emit(cn.If(cn.Load(self.frame.stop, c.ZERO), (cn.Break(),)))

    def loop(self, scope: Scope, span: Span | None) -> None:
        assert span
        first, stop = self.rows
        body: list[cn.Statement] = [cn.Declare(stop, c.lowest([c.add(first, self.height), span[1]]))]
        if self.overflows:
            halving = cn.Assign(stop, c.add(first, cn.Binary("/", c.subtract(stop, first), c.integer(2))))
            body.append(cn.While(c.all_of([c.less(c.add(first, 1), stop), c.any_of(self.overflows)]), (halving,)))
        steps = cn.While(c.less(first, span[1]), (*body, *self.step.block, cn.Assign(first, stop)))
        scope.emit(*self.start.block, cn.Declare(first, span[0]), steps)

    def _open_window(self, tensor: Symbol) -> None:
        """One row of a sparse tensor may be too long for its window. It then goes where it would have gone without."""
        frame, passes = self.frame, self.passes
        values, name = frame.arrays(tensor).values, frame.name_of(tensor)
        if tensor.sparse_depth:
            capacity: cn.Expr = cn.Binary("/", L1_BYTES, c.integer(tensor.dtype.itemsize))
        else:
            capacity = passes.declare(f"{name}_capacity", _row_start(frame, tensor, self.height, is_checked=True))
        # A loop along a fiber may read a few elements past its end.
        window: cn.Expr = private(passes, self.start, f"{name}_rows", tensor.dtype, c.add(capacity, PADDING))
        first, end = (_row_start(frame, tensor, row) for row in self.rows)
        if tensor.sparse_depth:
            self.overflows.append(c.less(capacity, c.subtract(end, first)))
            is_whole = self.step.declare(f"{name}_is_whole", self.overflows[-1], "bool")
            window, first = c.select(is_whole, values, window), c.select(is_whole, c.ZERO, first)
        self.windows[values], self.origins[values] = window, self.step.named(f"{name}_origin", first)

    def _call(self, nest: Nest) -> cn.Statement:
        scope = Scope(self.passes.team)
        scope.schedule(nest.reductions)
        advance(scope, nest.stage.value)
        compute_in_place(scope, nest, self.rows)
        name = f"rows_of_{self.frame.name_of(nest.stage.target.tensor)}"
        call = self.passes.functions.outlined(name, shifted(scope.block, self.origins), stays_apart=True)
        return cn.Evaluate(c.substituted(call, self.windows))


def _rows_that_fit(frame: Frame, nests: Sequence[Nest]) -> cn.Expr:
    """In the L1 cache, if they are of the mean length."""
    accesses = ((access, nest.stage) for nest in nests for access in (*nest.stage.accesses, nest.stage.target))
    tensors = dict.fromkeys(access.tensor for access, stage in accesses if is_in_row(access, stage))
    sizes = (c.multiply(cn.Cast("double", frame.count(t, len(t.levels) - 1, True)), t.dtype.itemsize) for t in tensors)
    return c.support("band", frame.size(nests[0].stage.loops[0].dimension), reduce(c.add, sizes), L1_BYTES)


def _row_start(frame: Frame, tensor: Symbol, row: cn.Expr, is_checked: bool = False) -> cn.Expr:
    for n, level in list(enumerate(tensor.levels))[1:]:
        row = level.kind.first_child(frame.view(tensor, n, is_checked), row)
    return cn.Cast("int64_t", row) if tensor.sparse_depth else row
