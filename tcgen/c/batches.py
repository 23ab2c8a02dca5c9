"""The steps of an unrolled loop compute each fitted function together, in one vector."""

from collections.abc import Iterator

from tcgen.c import build
from tcgen.c.nodes import (
    Accumulate,
    Assign,
    Block,
    Call,
    Declare,
    Evaluate,
    Expr,
    Helper,
    Load,
    Logical,
    Node,
    Operation,
    Select,
    Statement,
    Var,
)
from tcgen.c.types import kind_of, suffix_of
from tcgen.c.vectors import Vector


def with_calls_named(block: Block) -> Block:
    """Each call gets a statement of its own, whose copies will then be neighbours."""
    result: list[Statement] = []

    def named(node: Node) -> Node:
        if isinstance(node, Select | Logical):  # whose parts may not be evaluated
            return node
        node = node.rebuilt(named)
        if not (isinstance(node, Call) and (operation := _batched_operation(node))):
            return node
        value = Var(f"{operation.name}_value", operation.result)
        result.append(Declare(value, node))
        return value

    for statement in block:
        changed = statement.rebuilt(named) if isinstance(statement, Declare | Assign | Accumulate) else statement
        result.append(changed)
    return tuple(result)


def in_batches(block: Block) -> Block:
    """Neighbouring declarations by one function, none of which needs another, become one call."""
    result: list[Statement] = []
    batch: dict[Var, Call] = {}
    for statement in block:
        call = statement.value if isinstance(statement, Declare) else None
        operation = _batched_operation(call)
        if batch and (operation != next(iter(batch.values())).operation or statement.variables & batch.keys()):
            result += _together(batch)
            batch = {}
        if operation and isinstance(statement, Declare) and isinstance(call, Call):
            batch[statement.variable] = call
        else:
            result.append(statement)
    return (*result, *_together(batch))


def _batched_operation(expr: Expr | None) -> Operation | None:
    operation = expr.operation if isinstance(expr, Call) else None
    return operation if operation and operation.is_fitted and kind_of(operation.argument) == "f" else None


def _together(batch: dict[Var, Call]) -> Iterator[Statement]:
    calls = list(batch.values())
    if len(calls) < 2 or not (operation := calls[0].operation):
        yield from map(Declare, batch, calls)
        return
    vector, arity = Vector(operation.argument, "half"), len(calls[0].arguments)
    arrays = [Var(f"{operation.name}_{role}", f"{operation.argument} *") for role in ("batch", "seconds")[:arity]]
    for at, array in enumerate(arrays):
        yield Declare(array, length=build.integer(len(calls)))
        yield from (Assign(Load(array, build.integer(n)), call.arguments[at]) for n, call in enumerate(calls))
    name, routine = (
        f"tcgen_{suffix_of(operation.argument)}_{operation.name}_of_{len(calls)}",
        vector.function(operation.name),
    )
    settings = {"name": name, "type": operation.argument, "arity": arity, "count": len(calls)}
    settings |= {"vector": vector.type, "function": routine.function}
    needs = tuple(call.helper for call in (routine, vector.function("each")) if call.helper)
    yield Evaluate(Call(name, tuple(arrays), Helper("batch", tuple(settings.items()), needs)))
    yield from (Declare(variable, Load(arrays[0], build.integer(n))) for n, variable in enumerate(batch))
