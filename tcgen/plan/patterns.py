"""Patterns: where an expression is stored, as an expression, and whether anything depends on that."""

from collections.abc import Collection, Iterable, Mapping

from tcgen.dtypes import BOOL
from tcgen.levels.axes import Difference
from tcgen.notation import build
from tcgen.notation.conditions import is_condition
from tcgen.notation.nodes import Access, Call, Expr, Index, Literal, Reduce, Subscript, Symbol, replaced, transformed
from tcgen.notation.operators import OPERATORS
from tcgen.notation.sparsity import fill_of, fold_presence, has_fill, sparsity
from tcgen.storage.format import axes_of

_TRUE, _FALSE = Literal(True, BOOL), Literal(False, BOOL)


def pattern_of(expr: Expr) -> Expr:
    """True where `expr` is stored and an unstored false elsewhere. It has only the indices that this depends on."""

    def leaf(node: Expr) -> Expr | None:
        if fill_of(node) is None:
            return _TRUE
        match node:
            case Access(tensor) if has_diagonals(tensor):  # whether a diagonal has a place depends on all its indices
                return build.stored(node)
            case Access(tensor):
                owner, deciding = node.path(tensor.sparse_depth)
                owner = owner if owner.sparse_depth == tensor.sparse_depth else tensor
                by_mode = {level.mode: form for level, form in zip(owner.levels, deciding)}
                return build.stored(
                    Access(owner, tuple(by_mode.get(mode, Subscript()) for mode in range(len(owner.shape))))
                )
            case Reduce(_, indices, body):
                return _anywhere(indices, pattern_of(body))
            case Call("pruned" | "unlikely"):
                return build.stored(node)
        return None

    def joined(operator: str, parts: Iterable[Expr], neutral: Literal) -> Expr:
        kept = [part for part in dict.fromkeys(parts) if part is not neutral]
        decided = [part for part in kept if isinstance(part, Literal)]
        return build.chain(operator, decided[:1] or kept or [neutral])

    return fold_presence(
        expr, leaf, lambda parts: joined("logical_and", parts, _TRUE), lambda parts: joined("logical_or", parts, _FALSE)
    )


def _anywhere(indices: tuple[Index, ...], pattern: Expr) -> Expr:
    """The sides of a union that have different indices are searched apart, each once for its own."""
    match pattern:
        case Call("logical_or", sides) if all(side.free < pattern.free for side in sides):
            return pattern.rebuilt(lambda side: _anywhere(indices, side))
    used = tuple(index for index in indices if index in pattern.free)
    return Reduce("any", used, pattern) if used else pattern


def has_diagonals(tensor: Symbol) -> bool:
    return tensor.mapped is not None and any(isinstance(axis, Difference) for axis in axes_of(tensor.mapped.format))


def sole_pattern(expr: Expr) -> Access | None:
    """The one access that is stored exactly where `expr` is, apart from the reductions over its lower levels."""
    accesses = [node for node in pattern_of(expr).nodes if isinstance(node, Access)]
    return accesses[0] if len(accesses) == 1 and not is_stored_by_value(expr) else None


def is_stored_by_value(expr: Expr) -> bool:
    """Whether it takes more than the operands' patterns to tell where `expr` is stored."""
    return any(isinstance(node, Call) and node.operator == "pruned" for node in pattern_of(expr).nodes)


def with_patterns_kept(expr: Expr) -> Expr:
    """For a sparse result. A sparse factor that has all the indices of a condition beside it keeps its pattern."""
    if not any(map(is_condition, expr.nodes)) or (isinstance(expr, Call) and expr.operator == "pruned"):
        return expr
    factors = _factors(expr)
    sparse = [
        factor for factor in factors if has_fill(factor, 0) and any(a.tensor.sparse_depth for a in factor.accesses)
    ]
    conditions = (node for factor in factors if factor not in sparse for node in factor.nodes if is_condition(node))
    covered = [node for node in conditions if any(node.free <= factor.free & expr.free for factor in sparse)]
    if covered:
        return build.masked(pattern_of(replaced(expr, {node: build.dense(node) for node in covered})), expr, 0)
    return expr.rebuilt(with_patterns_kept) if isinstance(expr, Call) else expr


def _factors(expr: Expr) -> list[Expr]:
    match expr:
        case Call("multiply" | "logical_and" | "bitwise_and" | "cast" | "negative", arguments):
            return [factor for argument in arguments for factor in _factors(argument)]
        case Call("divide", (inner, _)) | Reduce("sum", _, inner):
            return _factors(inner)
    return [expr]


def without_idle_masks(expr: Expr, masks: Mapping[Symbol, Collection[Symbol]], observed: bool) -> Expr:
    """Drops the mask of a dense temporary wherever a stored fill value would do as well as a gap.

    `observed` says whether it matters where `expr` itself is stored.
    """
    if not any(access.tensor in masks for access in expr.accesses):
        return expr
    match expr:
        case Call("masked", (Call("pruned", (Access(mask), _)), Access() as value, _)) if (
            value.tensor in masks.get(mask, ()) and not observed
        ):
            return value
        case Call(name, arguments):
            variable = [argument for argument in arguments if not _is_finite_literal(argument)]
            multiplies = bool(OPERATORS[name].annihilators) and expr.type.kind in "fc" and len(variable) > 1
            deciding = {child for clause in sparsity(expr).clauses for child in clause}
            observed = (observed and name != "pruned") or multiplies or name in ("stored", "masked")
            return expr.rebuilt(lambda child: without_idle_masks(child, masks, observed and child in deciding))
    return expr.rebuilt(lambda child: without_idle_masks(child, masks, observed))


def with_masks_outside(expr: Expr, masks: Collection[Symbol]) -> Expr:
    """Moves the mask of a dense temporary out of a sum that it does not vary in, which is then a dense contraction."""

    def moved(node: Expr) -> Expr:
        if not isinstance(node, Reduce) or node.reducer != "sum":
            return node
        for factor in _factors(node.body):
            match factor:
                case Call("masked", (Call("pruned", (Access(mask), _)) as pattern, value, Literal(0))) if mask in masks:
                    if pattern.free <= node.free and fill_of(inner := replaced(node, {factor: value})) is None:
                        return build.masked(pattern, inner, 0)
        return node

    return transformed(expr, moved) if any(access.tensor in masks for access in expr.accesses) else expr


def _is_finite_literal(expr: Expr) -> bool:
    return isinstance(expr, Literal) and 0 < abs(expr.value) < float("inf")
