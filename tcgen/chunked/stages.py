"""One stage as tasks: a kernel for each block, and a tree that combines those that meet in a chunk of the result."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from operator import itemgetter

import numpy as np

from tcgen.chunked.blocks import Box
from tcgen.chunked.graph import Edges, Graph, Grid, Node, Position, box_at, overlapping, spans
from tcgen.chunked.programs import BlockProgram, Spans, combination
from tcgen.chunked.shipping import Shipped
from tcgen.compiler import Options
from tcgen.notation.nodes import Access, Coordinate, Dimension, Expr, Index, Size, Symbol
from tcgen.notation.operators import REDUCERS


@dataclass(frozen=True)
class Stage:
    """An assignment that is the `reducer` of its blocks."""

    target: Access  # with the format, type and fill value that blocks are to have
    value: Expr
    splits: Mapping[Index, Edges]  # any other index is whole in each block
    reducer: str
    edges: tuple[Edges, ...]  # of the result
    options: Options


@dataclass
class TaskBuilder:
    """What the stages of one call share."""

    graph: Graph
    grids: dict[str, Grid]  # by the name of the tensor
    sizes: Mapping[Dimension, int]
    threads: int

    def run(self, stage: Stage) -> None:
        """Adds the tasks, and the grid of the target."""
        tensor = stage.target.tensor
        partials: dict[Position, list[Node]] = defaultdict(list)
        for box, block in self._blocks(stage):
            placed = self._placed(tensor, box, block)
            for position in overlapping(stage.edges, box):
                partials[position].append(placed.window(box_at(stage.edges, position)))
        combine = Shipped.of(combination(stage.reducer, tensor, stage.options), self.threads)
        totals = {position: self._tree(combine, nodes) for position, nodes in partials.items()}
        if REDUCERS[stage.reducer].locates:
            totals = {position: self.graph.task("place", itemgetter(1), node) for position, node in totals.items()}
        nothing = Grid(self.graph, tensor, tuple((0, 0) for _ in stage.edges), totals.__getitem__)

        def chunk(position: Position) -> Node:
            return totals[position] if position in totals else nothing.window(box_at(stage.edges, position))

        self.grids[tensor.name] = Grid(self.graph, tensor, stage.edges, chunk)

    def _blocks(self, stage: Stage) -> list[tuple[Box, Node]]:
        """Each block's task, after the part of the result that it gives."""
        bound = [index for reduction in stage.value.reductions for index in reduction.indices]
        indices = dict.fromkeys([*sorted(stage.target.free), *bound])
        choices = [spans(stage.splits.get(index, (0, self.sizes[index.dimension]))) for index in indices]
        longest = {index: max(map(len, choice)) for index, choice in zip(indices, choices)}
        program = BlockProgram(stage.target, stage.value, longest, stage.options, REDUCERS[stage.reducer].locates)
        kernel = Shipped.of(program.recipe, self.threads)

        def block(here: Spans) -> tuple[Box, Node]:
            inputs = [self._input(node, program, here) for node in program.inputs]
            return program.box(stage.target, here), self.graph.task("block", kernel, program.sizes(here), *inputs)

        return [block(dict(zip(indices, chosen))) for chosen in product(*choices)]

    def _input(self, node: Expr, program: BlockProgram, here: Spans) -> Node:
        match node:
            case Access(tensor):
                return self.grids[tensor.name].window(program.box(node, here))
            case Coordinate(form):
                return np.int64(sum(times * here[index].start for index, times in form.terms))
            case Size(index):
                return self.sizes[index.dimension]
        raise TypeError(node)

    def _placed(self, tensor: Symbol, box: Box, block: Node) -> Grid:
        return Grid(self.graph, tensor, tuple((span.start, span.stop) for span in box), lambda _: block)

    def _tree(self, combine: Shipped, nodes: list[Node]) -> Node:
        """Its shape is fixed, so the bits of the result do not depend on which task ends first."""
        if len(nodes) == 1:
            return nodes[0]
        halves = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
        return self.graph.task("combine", combine, None, *(self._tree(combine, half) for half in halves))
