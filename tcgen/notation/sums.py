"""Makes implicit sums explicit."""

from collections.abc import Iterator

from tcgen.notation.nodes import Call, Expr, Index, Reduce
from tcgen.notation.printer import show


def with_sums(expr: Expr, summed: frozenset[Index]) -> Expr:
    """A sum sinks through signs, into the terms with its index, and into a factor or numerator that alone has it."""
    summed &= expr.free
    match expr:
        case Call("add" | "subtract" | "negative"):
            here: frozenset[Index] = frozenset()
        case Call("multiply", (left, right)):
            here = summed & left.free & right.free
        case Call("divide", (_, right)):
            here = summed & right.free
        case _:
            here = summed
    inner = expr.rebuilt(lambda child: with_sums(child, summed - here)) if summed - here else expr
    return Reduce("sum", tuple(sorted(here)), inner) if here else inner


def doubtful_sums(placed: Expr, summed: frozenset[Index]) -> Iterator[str]:
    """A warning for each implicit sum that stands outside a function whose argument contracts over its index."""
    for reduction in placed.reductions:
        function = reduction.body
        if isinstance(function, Call) and function.operator not in ("multiply", "divide"):
            for index in sorted(summed.intersection(reduction.indices)):
                products = (node for node in function.nodes if isinstance(node, Call) and node.operator == "multiply")
                if any(all(index in side.free for side in product.arguments) for product in products):
                    yield (
                        f"{index.name} is summed outside {show(function)[:200]}. "
                        f"To sum inside, write sum({index.name}, ...) there; to keep this meaning, write it outside"
                    )
