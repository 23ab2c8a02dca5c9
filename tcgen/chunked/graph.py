"""The tasks of one call, and tensors whose blocks are tasks."""

from __future__ import annotations

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any, TypeAlias

import dask.array as da
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef

from tcgen.chunked import blocks
from tcgen.chunked.blocks import Box
from tcgen.notation.nodes import Symbol

Edges: TypeAlias = tuple[int, ...]  # where each chunk along one mode starts, and where the last one ends
Position: TypeAlias = tuple[int, ...]  # of a block in its grid
Node: TypeAlias = Any  # a task's argument: a reference to another task, a task within it, or a plain value


class Graph:
    def __init__(self, inputs: Sequence[Any] = (), token: str | None = None) -> None:
        """`inputs` are the Dask arrays whose chunks the tasks read. Dask merges graphs that have the same `token`."""
        self._inputs, self._token = inputs, token or uuid.uuid4().hex
        self._tasks: dict[Any, Any] = {}

    def task(self, label: str, function: Callable[..., Any], *arguments: Node) -> Node:
        key = self._key(label)
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def data(self, value: Any) -> Node:
        """A value that travels to the workers once, however many tasks read it."""
        key = self._key("operand")
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def _key(self, label: str) -> tuple[str, int]:
        return f"tcgen-{label}-{self._token}", len(self._tasks)

    def array(self, grid: Grid) -> da.Array:
        """A finished tensor, for users."""
        tensor, lengths = grid.tensor, tuple(tuple(map(len, spans(edges))) for edges in grid.edges)
        meta = blocks.exported(blocks.blank((0,) * len(grid.edges), tensor.format, tensor.dtype, tensor.fill))
        # Dask has two classes of arrays, with and without query planning. Both can be given other tasks in this way.
        label = f"tcgen-{tokenize(self._token, tensor.name)}"
        model = da.empty(tuple(map(sum, lengths)), chunks=lengths, dtype=tensor.dtype, meta=meta, name=label)
        rebuild, arguments = model.__dask_postpersist__()
        name, work = name_of_chunks(model), f"tcgen-{self._token}"
        keys = {(name, *position): position for position in positions(grid.edges)}
        chunks = {key: Task(key, blocks.exported, grid.block(position)) for key, position in keys.items()}
        below = HighLevelGraph.from_collections(work, self._tasks, self._inputs)
        whole = HighLevelGraph({**below.layers, name: MaterializedLayer(chunks)}, {**below.dependencies, name: {work}})
        array: da.Array = rebuild(whole, *arguments)
        return array


@dataclass
class Grid:
    """A tensor in blocks. One way of reading it, `window`, serves unlike chunkings and every kind of subscript."""

    graph: Graph
    tensor: Symbol  # with the format, type and fill value of the blocks
    edges: tuple[Edges, ...]
    block: Callable[[Position], Node]
    _windows: dict[Box, Node] = field(default_factory=dict, init=False)

    def window(self, box: Box) -> Node:
        """The part in `box` as one block, padded where the box reaches past the tensor."""
        if box not in self._windows:
            self._windows[box] = self._new_window(box)
        return self._windows[box]

    def _new_window(self, box: Box) -> Node:
        shape, found = tuple(map(len, box)), list(overlapping(self.edges, box))
        if not found:
            return Task(None, blocks.blank, shape, self.tensor.format, self.tensor.dtype, self.tensor.fill)
        parts = [_common(box, box_at(self.edges, position)) for position in found]
        if parts == [box]:
            return self._piece(found[0], box)
        corners = [tuple(span.start for span in _within(part, box)) for part in parts]
        return self.graph.task("join", blocks.joined, shape, corners, *map(self._piece, found, parts))

    def _piece(self, position: Position, part: Box) -> Node:
        whole = box_at(self.edges, position)
        if part == whole:
            return self.block(position)
        return self.graph.task("cut", blocks.cut, self.block(position), _within(part, whole))


class HeldGrid(Grid):
    """A tensor in this process's memory. It is cut here, so that no worker needs room for all of it."""

    def __init__(self, graph: Graph, tensor: Symbol, value: blocks.Block) -> None:
        super().__init__(graph, tensor, tuple((0, size) for size in value.shape), lambda _: value)
        self._slabs: dict[Box, blocks.Block] = {(): value}

    def _piece(self, position: Position, part: Box) -> Node:
        return self.graph.data(self._slab(part) if part else blocks.cut(self._slabs[()], ()))

    def _slab(self, leading: Box) -> blocks.Block:
        """Cutting a mode at a time spares each piece a pass over the whole tensor."""
        if leading not in self._slabs:
            wider, mode = self._slab(leading[:-1]), len(leading) - 1
            box = tuple(leading[-1] if n == mode else range(size) for n, size in enumerate(wider.shape))
            is_same = mode > 0 and len(leading[-1]) == wider.shape[mode]  # the first cut is also the graph's own copy
            self._slabs[leading] = wider if is_same else blocks.cut(wider, box)
        return self._slabs[leading]


def name_of_chunks(array: da.Array) -> str:
    """With query planning, this need not be the array's own name."""
    name: str = next(flatten(array.__dask_keys__()))[0]  # type: ignore[no-untyped-call]
    return name


def spans(edges: Edges) -> list[range]:
    return [range(*pair) for pair in pairwise(edges)]


def positions(edges: Sequence[Edges]) -> Iterator[Position]:
    return product(*(range(len(along) - 1) for along in edges))


def box_at(edges: Sequence[Edges], position: Position) -> Box:
    return tuple(range(along[n], along[n + 1]) for along, n in zip(edges, position))


def overlapping(edges: Sequence[Edges], box: Box) -> Iterator[Position]:
    """The blocks that share an element with `box`."""

    def along(starts: Edges, span: range) -> list[int]:
        near = range(max(bisect_right(starts, span.start) - 1, 0), min(bisect_left(starts, span.stop), len(starts) - 1))
        return [n for n in near if span and starts[n] < starts[n + 1]]

    return product(*map(along, edges, box))


def _common(one: Box, other: Box) -> Box:
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other))


def _within(part: Box, whole: Box) -> Box:
    """`part` in the coordinates of `whole`."""
    return tuple(range(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole))
