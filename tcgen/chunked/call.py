"""From a call with Dask arrays among its operands to lazy results. What can be checked is checked now."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

import dask.array as da
from dask import config
from dask.base import tokenize
from dask.task_spec import Task, TaskRef

from tcgen.calls.caller import bound
from tcgen.calls.operands import conformed, is_line, number_array
from tcgen.calls.recipe import Recipe, make_recipe
from tcgen.chunked import blocks
from tcgen.chunked.assignments import add_stages
from tcgen.chunked.graph import Graph, Grid, HeldGrid, Node, Position, box_at, name_of_chunks
from tcgen.chunked.stages import TaskBuilder
from tcgen.compiler import exclusively
from tcgen.data.tensor import Tensor
from tcgen.errors import ArgumentError, ShapeError
from tcgen.notation.nodes import Program, Scatter, Selection, Symbol
from tcgen.notation.printer import show
from tcgen.notation.recurrences import recurrences_of
from tcgen.notation.sizes import infer_sizes
from tcgen.notation.specialize import Traits, specialize
from tcgen.notation.subscripts import accesses_of
from tcgen.notation.types import WEAK_TYPES
from tcgen.runtime.traits import traits_of
from tcgen.storage.assemble import without_map
from tcgen.storage.format import for_order, unmapped, without_symmetry
from tcgen.threads import checked_threads


def lazy_call(recipe: Recipe, given: Mapping[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
    # Only a chunk on the diagonal could hold one triangle, and a result is given whole.
    recipe = replace(recipe, formats={name: without_symmetry(format) for name, format in recipe.formats.items()})
    program = recipe.program
    _require_chunkable(program, out)
    given = bound(recipe, given, out)
    threads = 1 if threads is None else checked_threads(threads)  # Dask already runs a task on each core
    operands, traits = {}, recipe.traits
    for symbol in program.operands:
        operands[symbol.name], traits[symbol.name] = _examined(given[symbol.name], symbol, traits[symbol.name])
    found = infer_sizes(program, {name: getattr(value, "shape", ()) for name, value in operands.items()}, sizes)
    settings = recipe.state, sorted(found.items()), threads, config.get("array.chunk-size")
    token = tokenize(settings, [_contents(value) for value in operands.values()])
    graph = Graph([value for value in operands.values() if isinstance(value, da.Array)], token)
    with exclusively():
        typed = specialize(program, traits)
        for name, dtype in typed.narrowed:
            number_array(given[name], dtype, name)
        grids = {s.name: _grid(graph, s, operands[s.name], recipe.declared(s.name)) for s in typed.program.operands}
        weak = frozenset(name for name, known in traits.items() if known.weak)
        add_stages(TaskBuilder(graph, grids, found, threads), recipe, typed, weak)
    results = tuple(graph.array(grids[output.name]) for output in program.outputs)
    return results[0] if recipe.outputs is None else results


def _require_chunkable(program: Program, out: Any) -> None:
    if recurrences := recurrences_of(program):
        name = recurrences[0][0].tensor.written_name
        raise ArgumentError(
            f"the recurrence for {name} runs step after step, and so takes no Dask operand; compute that first"
        )
    for access in accesses_of(program):
        if isinstance(access, Selection | Scatter) or not access.is_affine:
            what = "topk" if isinstance(access, Selection) else show(access)[:200]
            raise ArgumentError(
                f"{what} may reach across chunks, and so takes no Dask operand; compute that first, "
                "or call the kernel on each chunk with dask.array.map_blocks"
            )
    if out is not None or any(output.written_name in program.updated for output in program.outputs):
        raise ArgumentError(
            "with a Dask operand the result is a new, lazy array, so there is no out= and no += to a result; "
            "write y(i) = z(i) + ... instead"
        )


def _examined(value: Any, symbol: Symbol, declared: Traits) -> tuple[Any, Traits]:
    """An operand as a Dask array, a Python number or a Tensor, and its traits. A Dask array's are those of its meta."""
    if getattr(value, "requires_grad", False):
        raise ArgumentError(f"autograd cannot follow {symbol.name} into a Dask array; detach it, and use kernel.vjp")
    if not isinstance(value, da.Array):
        is_mapped = isinstance(value, Tensor) and value.format != unmapped(value.format)
        stored = without_map(conformed(value, symbol, declared._replace(format=None) if is_mapped else declared))
        is_weak = type(value) in WEAK_TYPES and declared.dtype is None
        return value if is_weak else Tensor._of(stored), traits_of(stored)._replace(weak=is_weak)
    if any(map(math.isnan, value.shape)):
        raise ShapeError(f"the chunks of {symbol.name} have unknown sizes; call its compute_chunk_sizes() first")
    if is_line(value.shape, len(symbol.shape)):
        text = "vector(i) = line(0,i)" if value.shape[0] == 1 else "vector(i) = line(i,0)"
        value = lazy_call(make_recipe(text), {"line": value}, None, None, None)
    if value.ndim != len(symbol.shape):
        raise ShapeError(f"{symbol.name} has {len(symbol.shape)} subscripts, but its shape is {value.shape}")
    meta = conformed(value._meta, symbol, declared._replace(format=None))
    fill = meta.fill_value if meta.is_sparse else declared.fill
    format = for_order(declared.format or meta.format, value.ndim, symbol.name, [meta.format])
    return value, Traits(unmapped(format), meta.values.dtype, fill)


def _contents(operand: Any) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    return operand.shape, str(operand.format), operand.fill_value, operand._stored.arrays


def _grid(graph: Graph, tensor: Symbol, value: Any, declared: Traits) -> Grid:
    if isinstance(value, Tensor):
        return HeldGrid(graph, tensor, value)
    if not isinstance(value, da.Array):
        return Grid(graph, tensor, (), lambda _: value)
    edges = tuple(tuple(accumulate(map(int, lengths), initial=0)) for lengths in value.chunks)
    declared, name = declared._replace(dtype=tensor.dtype), name_of_chunks(value)

    def block(position: Position) -> Node:
        """A task within its reader's, so that the checked chunk is never sent anywhere."""
        shape = tuple(map(len, box_at(edges, position)))
        return Task(None, blocks.loaded, TaskRef((name, *position)), tensor.name, shape, declared)

    return Grid(graph, tensor, edges, block)
