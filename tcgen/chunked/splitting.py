"""Decides how an assignment falls into stages, from its tree and the operator table.

A reduction along a chunked index has three fates. It is *split* where the whole assignment is the reduction of its
blocks. It is *lifted* into a stage of its own, so that what stands around it sees it whole. Or, where that would form
a tensor far larger than the operands, the chunks along its index are *joined*.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from dask import config
from dask.utils import format_bytes, parse_bytes

from tcgen.chunked.graph import Edges, spans
from tcgen.chunked.stages import Stage, TaskBuilder
from tcgen.compiler import Options
from tcgen.errors import ShapeError
from tcgen.notation.nodes import Access, Call, Expr, Index, Literal, Reduce, Subscript, Symbol, bare_access, substituted
from tcgen.notation.operators import REDUCERS
from tcgen.notation.printer import show
from tcgen.notation.results import natural_order, stays_sparse
from tcgen.notation.sparsity import fill_of, has_fill
from tcgen.notation.types import Typer
from tcgen.storage.format import Format, arranged


@dataclass
class _Draft:
    """What is decided of one assignment so far."""

    target: Access
    value: Expr
    splits: dict[Index, Edges] = field(default_factory=dict)
    reducer: str | None = None


class Splitter:
    def __init__(
        self, tasks: TaskBuilder, symbols: Mapping[str, Symbol], weak: frozenset[str], options: Options
    ) -> None:
        """`symbols` are those of the specialised program, and `weak` names the operands that are Python numbers."""
        self._tasks, self._options = tasks, replace(options, prune=False)
        self._symbols = dict(symbols)
        self._typer = Typer(self._symbols, weak)
        self._lifted: dict[Reduce, Access] = {}
        self._numbers = count(1)

    def assign(self, target: Access, value: Expr, prune: bool = False) -> None:
        """Adds the stages that compute `target`, whose tensor is specialised. `value` is as the user wrote it."""
        draft = _Draft(target, value, {index: self._edges(index, value) for index in target.free})
        # Values that meet in a target such as T(i+j) are added, which agrees with a split sum alone.
        rest = self._visit(value, draft, REDUCERS.keys() if target.is_whole else {"sum"}, is_outermost=True)
        edges = tuple(self._mode_edges(target, mode, draft) for mode in range(len(target.subscripts)))
        if draft.reducer is None and target.is_whole:
            self._tasks.run(Stage(target, rest, draft.splits, "sum", edges, replace(self._options, prune=prune)))
            return
        partial = self._partial(target, rest)
        is_final = partial is target.tensor and not prune
        tensor = partial if is_final else self._temporary(partial)
        stage = Stage(replace(target, tensor=tensor), rest, draft.splits, draft.reducer or "sum", edges, self._options)
        self._tasks.run(stage)
        if not is_final:
            indices = tuple(Index(f"i{mode}", dimension) for mode, dimension in enumerate(tensor.shape))
            self.assign(bare_access(target.tensor, indices), bare_access(tensor, indices), prune)

    def is_bulky(self, value: Expr, indices: Collection[Index], beside: Iterable[Access]) -> bool:
        """Whether `value`, as a tensor over `indices`, would outgrow what it reads and the dense tensors beside it."""
        is_covered = any(access.free >= set(indices) for access in value.accesses)
        if len(indices) < 2 or (is_covered and stays_sparse(self._typer.typed(value))):
            return False
        dense = (access.tensor for access in beside if not self._symbols[access.tensor.name].sparse_depth)
        largest = max((math.prod(self._tasks.sizes[n] for n in tensor.shape) for tensor in dense), default=0)
        return math.prod(map(self._size, indices)) > largest

    def _visit(self, node: Expr, draft: _Draft, passing: Collection[str], is_outermost: bool = False) -> Expr:
        """`node` as each block computes it. All that stands around it distributes over the `passing` reducers."""
        if isinstance(node, Reduce):
            return self._reduction(node, draft, passing, is_outermost)
        if not isinstance(node, Call) or not node.reductions:
            return node
        arguments = (
            self._visit(argument, draft, [reducer for reducer in passing if _distributes(node, n, reducer)])
            for n, argument in enumerate(node.arguments)
        )
        return replace(node, arguments=tuple(arguments))

    def _reduction(self, node: Reduce, draft: _Draft, passing: Collection[str], is_outermost: bool) -> Expr:
        chunked = {index: edges for index in node.indices if len(edges := self._edges(index, node.body)) > 2}
        inner = {node.reducer} if node.reducer in passing and not node.locates else set()
        if not chunked:
            return replace(node, body=self._visit(node.body, draft, inner, is_outermost))
        is_bulky = self.is_bulky(node, node.free, [draft.target, *draft.value.accesses])
        if node.reducer in passing and (is_outermost or is_bulky):
            # Another reduction may bind the same indices and stay whole, so these get a depth that no other has.
            own = {index: index._replace(depth=-next(self._numbers)) for index in node.indices}
            draft.splits |= {own[index]: edges for index, edges in chunked.items()}
            draft.reducer = node.reducer
            inside = max(index.depth for index in node.indices) + 1
            body = substituted(node.body, {old: Subscript.of(new) for old, new in own.items()}, inside)
            return Reduce(node.reducer, tuple(own.values()), self._visit(body, draft, inner, is_outermost))
        if is_bulky and not stays_sparse(self._typer.typed(node)) and self._should_join(node, chunked, draft):
            return replace(node, body=self._visit(node.body, draft, ()))
        if node not in self._lifted:
            typed = self._typer.typed(node)
            self._lifted[node] = target = self._holder(natural_order(typed), typed)
            self.assign(target, node)
        return self._lifted[node]

    def _should_join(self, node: Reduce, chunked: Collection[Index], draft: _Draft) -> bool:
        """It is cheap within Dask's size of a chunk. Past that, a dense tensor is formed only among dense ones."""
        limit = parse_bytes(config.get("array.chunk-size"))
        for access in node.accesses:
            grid = self._tasks.grids[access.tensor.name]
            cut = [
                n for n, form in enumerate(access.subscripts) if len(grid.edges[n]) > 2 and {*form.indices} & {*chunked}
            ]
            lengths = (edges[-1] if n in cut else max(map(len, spans(edges))) for n, edges in enumerate(grid.edges))
            size = math.prod(lengths) * grid.tensor.dtype.itemsize
            if cut and size > limit:
                if not any(self._symbols[other.tensor.name].sparse_depth for other in draft.value.accesses):
                    return False
                index, name = next(i.name for i in access.subscripts[cut[0]].indices if i in chunked), grid.tensor.name
                raise ShapeError(
                    f"{show(node)[:200]} cannot be split along {index}: it would be formed as a dense tensor of "
                    f"{math.prod(map(self._size, node.free)):,} elements, and joining the chunks of {name} would give "
                    f"blocks of up to {format_bytes(size)}. Rechunk {name} so that {index} is in one chunk, as in "
                    f"{name}.rechunk({{{cut[0]}: -1}}), with shorter chunks along its other modes"
                )
        return True

    def _edges(self, index: Index, expr: Expr) -> Edges:
        """Every edge of every mode that `index` runs along, so that aligning chunks only ever cuts them."""
        bare: set[int] = set()
        shifted: set[int] = set()
        for access in expr.accesses:
            for form, edges in zip(access.subscripts, self._tasks.grids[access.tensor.name].edges):
                if form.bare == index:
                    bare.update(edges[1:-1])
                elif not shifted and form.terms and max(form.indices, key=self._size) == index:
                    shifted.update((edge - form.offset) // form.coefficient(index) for edge in edges[1:-1])
        size = self._size(index)
        return 0, *sorted(edge for edge in bare or shifted if 0 < edge < size), size

    def _mode_edges(self, target: Access, mode: int, draft: _Draft) -> Edges:
        """A mode that no index runs along is chunked like another of its dimension, such as a gradient's operand."""
        dimension, grids = target.tensor.shape[mode], self._tasks.grids.values()
        if (index := target.subscripts[mode].bare) and index.dimension == dimension:
            return draft.splits[index]
        alike = (edges for grid in grids for n, edges in zip(grid.tensor.shape, grid.edges) if n == dimension)
        return max(alike, key=len, default=(0, self._tasks.sizes[dimension]))

    def _partial(self, target: Access, value: Expr) -> Symbol:
        """The tensor for partial results: the target's, but never rounded, nor with a fill that would count twice."""
        typed, tensor = self._typer.typed(value), target.tensor
        tensor = tensor if tensor.dtype == typed.type else replace(tensor, dtype=typed.type, fill=0)
        if not target.is_whole:
            return replace(tensor, fill=0) if tensor.fill else tensor
        if not tensor.sparse_depth or has_fill(typed, tensor.fill):
            return tensor
        indices = [index for form in target.subscripts for index in form.indices]
        return replace(tensor, format=_keeping_gaps(indices, typed), fill=fill_of(typed) or 0)

    def _holder(self, indices: tuple[Index, ...], typed: Expr) -> Access:
        shape = tuple(index.dimension for index in indices)
        tensor = Symbol("", shape, typed.type, _keeping_gaps(indices, typed), fill_of(typed) or 0)
        return bare_access(self._temporary(tensor), indices)

    def _temporary(self, like: Symbol) -> Symbol:
        tensor = replace(like, name=f"stage#{next(self._numbers)}")
        self._symbols[tensor.name] = tensor
        return tensor

    def _size(self, index: Index) -> int:
        return self._tasks.sizes[index.dimension]


def _distributes(call: Call, argument: int, reducer: str) -> bool:
    """Whether the call of a reduction, in that argument, is the reduction of the calls."""
    match call:
        case Call("divide" | "dense"):
            return reducer == "sum" and argument == 0
        case Call("masked", (_, _, Literal(fill))):
            return reducer == "sum" and argument == 1 and not fill
    return call.operator == REDUCERS[reducer].product


def _keeping_gaps(indices: Collection[Index], typed: Expr) -> Format:
    """A format that leaves unstored exactly what `typed` does, so that its zeros annihilate in later stages too."""
    if fill_of(typed) is None or not indices:
        return Format("d" * len(indices))
    varying = {index for access in typed.accesses if access.tensor.sparse_depth for index in access.free}
    is_dense = [index not in varying for index in indices]
    letters = "s" * max(is_dense.count(False), 1)
    return arranged(letters.ljust(len(indices), "d"), sorted(range(len(indices)), key=is_dense.__getitem__))
