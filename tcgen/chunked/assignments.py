"""The assignments of a program, one after another."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from tcgen.calls.recipe import Recipe
from tcgen.chunked.splitting import Splitter
from tcgen.chunked.stages import TaskBuilder
from tcgen.notation import adjoints
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Expr,
    Program,
    Symbol,
    occurrences,
    substituted,
    transformed,
    with_symbols,
)
from tcgen.notation.parser import MAX_OPERATIONS
from tcgen.notation.specialize import Traits, TypedProgram
from tcgen.storage.format import Format


def add_stages(tasks: TaskBuilder, recipe: Recipe, typed: TypedProgram, weak: frozenset[str]) -> None:
    """A bulky temporary is not formed: its readers take its expression, as they do in memory."""
    program = typed.program
    symbols = {tensor.name: tensor for tensor in [*program.operands, *(a.target.tensor for a in program.assignments)]}
    splitter = Splitter(tasks, symbols, weak, recipe.options)
    fused: dict[str, Assignment] = {}
    for written, specialised in zip(recipe.program.assignments, program.assignments):
        value = _with_fused(_completed(written.value, specialised, program, symbols), fused)
        target, tensor = specialised.target, specialised.target.tensor
        is_free = tensor.name in typed.fusible and recipe.declared(tensor.written_name) == Traits() and target.is_whole
        if is_free and _can_fuse(value) and splitter.is_bulky(value, target.free, value.accesses):
            fused[tensor.name] = replace(written, value=value)
        else:
            splitter.assign(target, value, recipe.options.prune and tensor in program.outputs)


def _completed(value: Expr, specialised: Assignment, program: Program, symbols: Mapping[str, Symbol]) -> Expr:
    """A written value, with what `specialize` adds to it in a gradient: real seeds, and its variable's pattern."""
    value = adjoints.with_real_seeds(with_symbols(value, symbols), program, symbols)
    target, root = specialised.target, specialised.value
    if not (model := symbols.get(dict(program.adjoints).get(target.tensor.name, ""))):
        return value
    root = root.children[0] if isinstance(root, Call) and root.operator == "cast" else root
    is_masked = (
        isinstance(root, Call) and root.operator == "masked" and root.arguments[0] is Access(model, target.subscripts)
    )
    return adjoints.confined(value, target, model, model.format if is_masked else Format("dense"))


def _can_fuse(value: Expr) -> bool:
    """Not a constant, which would lose its type; nor so long that repeated fusing could explode."""
    return bool(value.free) and not list(islice(occurrences(value), MAX_OPERATIONS, MAX_OPERATIONS + 1))


def _with_fused(value: Expr, fused: Mapping[str, Assignment]) -> Expr:
    def change(node: Expr) -> Expr:
        if not isinstance(node, Access) or node.tensor.name not in fused:
            return node
        source = fused[node.tensor.name]
        indices = [index for form in source.target.subscripts for index in form.indices]
        deepest = max((index.depth for index in node.free), default=0)
        return substituted(source.value, dict(zip(indices, node.subscripts)), deepest + 1)

    return substituted(transformed(value, change), {}) if fused else value
