"""The format of a result that was not declared: sparse where a SciPy user expects it, and dense otherwise."""

from collections.abc import Callable

from tcgen.notation.nodes import Access, Call, Expr, Index, Literal, Reduce, Scatter, Selection
from tcgen.notation.sparsity import is_sparse, sparsity
from tcgen.storage.format import Format, arranged, block_of, is_mapped, leading_letters, unmapped, without_symmetry


def result_format(target: Access, value: Expr) -> Format:
    order = len(target.subscripts)
    if isinstance(target, Scatter):
        is_plain = any(form.bare for form in target.subscripts) and not _sparse_accesses(value)
        return Format("d" * order if order == 1 or is_plain else "ds" if order == 2 else "s" * order)
    if isinstance(target, Selection):
        return _compressed(target, value, list(range(order)))
    if not order or not stays_sparse(value):
        return Format("d" * order)
    if kept := _kept_map(target, value):
        return kept
    modes = {subscript: mode for mode, subscript in enumerate(target.subscripts)}
    for access in _sparse_accesses(value):
        leading, is_full = access.by_level[:order], all(level.is_full for level in access.tensor.levels[:order])
        if len(leading) == order and set(leading) == set(modes) and len(modes) == order and not is_full:
            return arranged(
                leading_letters(unmapped(access.tensor.format), order), (modes[subscript] for subscript in leading)
            )
    indices = [subscript.indices[0] if subscript.terms else None for subscript in target.subscripts]
    ranks = [_rank(index, value) if index else 0.0 for index in indices]
    levels = sorted(range(order), key=ranks.__getitem__) if order == 2 else list(range(order))
    return _compressed(target, value, levels)


def _compressed(target: Access, value: Expr, modes: list[int]) -> Format:
    """The first of several levels is dense if an operand has a dense level of its size, which so fits in memory."""
    fitting = {a.tensor.shape[level.mode] for a in value.accesses for level in a.tensor.levels if level.is_full}
    first = "d" if len(modes) > 1 and target.tensor.shape[modes[0]] in fitting else "s"
    return arranged(first.ljust(len(modes), "s"), modes)


def _kept_map(target: Access, value: Expr) -> Format | None:
    """As in SciPy: blocks that line up give blocks, and any map stays through what is done element by element."""
    accesses = _sparse_accesses(value)
    formats = [without_symmetry(Format(str(access.tensor.format))) for access in accesses]
    if not formats or not all(map(is_mapped, formats)):
        return None
    if len(set(formats)) == 1 and all(access.subscripts == target.subscripts for access in accesses):
        return formats[0]
    pairs = {pair for a, format in zip(accesses, formats) for pair in zip(a.subscripts, block_of(format) or (0, 0))}
    blocks = dict(pairs)
    sides = [blocks.get(subscript) for subscript in target.subscripts]
    lines_up = len(blocks) == len(pairs) and all(form.bare and size for form, size in pairs)
    return Format(f"bsr{sides[0]}x{sides[1]}") if lines_up and len(sides) == 2 and all(sides) else None


def natural_order(value: Expr) -> tuple[Index, ...]:
    """The free indices, in the order that the sparse operands store them."""
    return tuple(sorted(value.free, key=lambda index: (_rank(index, value), index)))


def _sparse_accesses(value: Expr) -> list[Access]:
    return [access for access in value.accesses if access.tensor.sparse_depth]


def _rank(index: Index, value: Expr) -> float:
    levels = (n for a in _sparse_accesses(value) for n, form in enumerate(a.by_level) if index in form.indices)
    return min(levels, default=float("inf"))


def stays_sparse(expr: Expr, reduced: frozenset[Index] = frozenset()) -> bool:
    """`reduced` has the indices that reductions around `expr` bind. No result has them, so they may be dense."""
    if not is_sparse(expr):
        return False
    match expr:
        case Reduce(_, indices, body):
            operands = _sparse_accesses(body)
            covered = {index for index in expr.free if any(index in access.free for access in operands)}
            # A matrix reduced to a vector is dense, unless a sparse vector takes part.
            several = len(covered) > 1 or (bool(covered) and any(len(access.subscripts) == 1 for access in operands))
            is_contraction = several and expr.free <= covered | reduced and stays_sparse(body, reduced.union(indices))
            return is_contraction or _is_masked(body, frozenset(indices), reduced)
        case Call("where", (condition, _, _)) if not is_sparse(condition):
            return False
        case Call():
            return _in_some_clause(expr, lambda child: stays_sparse(child, reduced))
        case Access(_, subscripts) if expr.children and len(expr.free) < min(len(subscripts), 2):
            return False  # elements picked from a matrix, as by `A[rows, columns]`
    return bool(expr.free)


def _is_masked(expr: Expr, indices: frozenset[Index], reduced: frozenset[Index]) -> bool:
    """Whether a sparse factor of `expr` has none of `indices`, and so might as well stand before their reduction."""
    if expr.free.isdisjoint(indices):
        return stays_sparse(expr, reduced)
    inner = indices.union(expr.indices) if isinstance(expr, Reduce) else indices
    return is_sparse(expr) and _in_some_clause(expr, lambda child: _is_masked(child, inner, reduced))


def _in_some_clause(expr: Expr, holds: Callable[[Expr], bool]) -> bool:
    return any(all(isinstance(c, Literal) or holds(c) for c in clause) for clause in sparsity(expr).clauses)
