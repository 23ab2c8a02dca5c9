"""Makes implicit sums explicit, and finds those that a reader would as soon place elsewhere."""

from collections.abc import Iterator

from tcgen.notation.nodes import Access, Call, Expr, Index, Literal, Reduce, replaced

_SIGNS = ("add", "subtract", "negative")
_QUOTIENTS = ("divide", "floor_divide")
_LOGARITHMS = ("log", "log2", "log10")
_MAGNITUDES = ("power", "exp", "exp2", "abs")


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


def other_reading(expr: Expr, summed: frozenset[Index]) -> tuple[Index, Expr] | None:
    """An index whose sum `with_sums` would leave outside against a reader's sense, and `expr` with that sum inside."""
    first, inside = None, expr
    for index in sorted(summed):
        while sites := list(_around_products(inside, index)) or list(_lone_arguments(inside, index)):
            first = first or index
            inside = replaced(inside, dict(_summed_inside(call, n, index) for call, n in sites))
    return first and (first, with_sums(inside, summed))


Site = tuple[Call, int]  # a call that no sum enters, and the argument that a reader would sum


def _summed_inside(call: Call, n: int, index: Index) -> tuple[Expr, Expr]:
    arguments = (*call.arguments[:n], with_sums(call.arguments[n], frozenset([index])), *call.arguments[n + 1 :])
    return call, Call(call.operator, arguments, call.dtype)


def _uses(expr: Expr, index: Index) -> list[tuple[int, Expr]]:
    """The children in which `index` is the implicit one."""
    is_along = isinstance(expr, Call) and expr.operator == "topk" and index in expr.arguments[0].free
    children = () if isinstance(expr, Access) or is_along else expr.children
    return [(n, child) for n, child in enumerate(children) if index in child.free and index in expr.free]


def _around_products(expr: Expr, index: Index, barrier: Site | None = None) -> Iterator[Site]:
    """The innermost function, power, comparison or denominator around each product with `index` on both sides."""
    uses = _uses(expr, index)
    if barrier and isinstance(expr, Call) and expr.operator == "multiply" and len(uses) == 2:
        yield barrier
        return
    for n, child in uses:
        if (
            isinstance(expr, Call)
            and expr.operator not in (*_SIGNS, "multiply")
            and (expr.operator, n) != ("divide", 0)
        ):
            yield from _around_products(child, index, (expr, n))
        else:
            yield from _around_products(child, index, barrier)


def _lone_arguments(expr: Expr, index: Index, is_term: bool = True) -> Iterator[Site]:
    """Denominators and norms, in terms that have `index` nowhere else. Each term of the whole has a sum of its own."""
    uses = _uses(expr, index)
    operator = expr.operator if isinstance(expr, Call) else None
    if len(uses) > 1 and operator in ("multiply", *_QUOTIENTS):
        return
    if isinstance(expr, Call) and len(uses) == 1 and _invites_a_sum(expr, uses[0][0], index):
        yield from list(_lone_arguments(uses[0][1], index, False)) or [(expr, uses[0][0])]
        return
    is_term = is_term and (isinstance(expr, Reduce) or operator in (*_SIGNS, "multiply", "divide"))
    found = [list(_lone_arguments(child, index, is_term)) for _, child in uses]
    if is_term or all(found):
        yield from (site for sites in found for site in sites)


def _invites_a_sum(call: Call, n: int, index: Index) -> bool:
    match call:
        case Call("power", (base, exponent)) if n == 0:
            return _is_negative(exponent) or (_is_fraction(exponent) and _is_magnitude(base, index))
        case Call(operator, (argument,)) if operator in ("sqrt", *_LOGARITHMS):
            return _is_magnitude(argument, index)
    return call.operator in _QUOTIENTS and n == 1


def _is_negative(exponent: Expr) -> bool:
    match exponent:
        case Call("divide" | "multiply", (left, right)):
            return _is_negative(left) != _is_negative(right)
    return isinstance(exponent, Call) and exponent.operator == "negative"


def _is_fraction(exponent: Expr) -> bool:
    match exponent:
        case Literal(float(value)):
            return 0 < value < 1
        case Call("divide", (Literal(1), _)):
            return True
    return False


def _is_magnitude(expr: Expr, index: Index) -> bool:
    """A power, `exp` or `abs`, perhaps scaled or shifted. `1 + ...` is the common way to say that no sum is meant."""
    uses = [child for _, child in _uses(expr, index)]
    match expr:
        case Call("add", (Literal(1), _) | (_, Literal(1))):
            return False
        case Call("add" | "multiply" | "divide" | "cast") if len(uses) == 1:
            return _is_magnitude(uses[0], index)
    return isinstance(expr, Call) and expr.operator in _MAGNITUDES
