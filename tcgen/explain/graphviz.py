"""The iteration graph and the merge lattices of each stage, in Graphviz's DOT language."""

import json
from collections.abc import Iterator

from tcgen.compiler import Compiled, exclusively
from tcgen.nest.lattice import Lattice
from tcgen.nest.nodes import Nest
from tcgen.nest.printer import LISTED_ATOMS, named
from tcgen.plan.graph import IterationGraph
from tcgen.plan.nodes import Plan
from tcgen.plan.printer import show_planned, show_stage


def as_graphviz(compiled: Compiled) -> str:
    with exclusively():
        lines = [line for n, nest in enumerate(compiled.nests) for line in _stage(f"s{n}", nest, compiled.plan)]
    return "\n".join(["digraph kernel {", *(f"  {line}" for line in lines), "}"])


def _label(text: str) -> str:
    return f"label={json.dumps(text, ensure_ascii=False)}"


def _stage(name: str, nest: Nest, plan: Plan) -> Iterator[str]:
    stage, loops = nest.stage, {loop.index: loop for loop in nest.all_loops}
    graph = IterationGraph((*stage.value.accesses, stage.target))
    indices = dict.fromkeys([*loops, *(index for path in graph.paths.values() for index in path)])
    nodes = {index: f"{name}_i{n}" for n, index in enumerate(indices)}
    yield f"subgraph cluster_{name} {{"
    yield f"  {_label(show_stage(stage, plan))};"
    yield from (f"  {node} [shape=circle, {_label(index.name)}];" for index, node in nodes.items())
    yield from (f"  {nodes[a]} -> {nodes[b]} [{_label(show_planned(access, plan))}];" for a, b, access in graph.edges)
    for index, loop in loops.items():
        if loop.lattice.atoms:
            yield from (f"  {line}" for line in _lattice(nodes[index], index.name, named(loop.lattice, plan)))
    yield "}"


def _lattice(name: str, index: str, lattice: Lattice) -> Iterator[str]:
    """Each point leads to those that are left when one of its fibers runs out. A large lattice is its formula."""
    points = list(lattice.points()) if len(lattice.atoms) <= LISTED_ATOMS else [(lattice.show(),)]
    yield f"subgraph cluster_{name} {{"
    yield f"  {_label(f'merge lattice of {index}')};"
    for n, point in enumerate(points):
        yield f"  {name}_p{n} [shape=box, {_label(', '.join(point))}];"
        smaller = (m for m, other in enumerate(points) if set(other) < set(point) and len(other) + 1 == len(point))
        yield from (f"  {name}_p{n} -> {name}_p{m};" for m in smaller)
    yield "}"
