"""`+=` of something sparse into a dense array, which can leave the rest of the array alone."""

from tcgen.notation import build
from tcgen.notation.nodes import Access, Call, Expr, Program
from tcgen.notation.sparsity import has_fill
from tcgen.plan.statistics import Statistics

THIN = 0.25  # of the elements, at most, are added to


def at_entries_only(program: Program, statistics: Statistics, target: Access, value: Expr) -> Expr | None:
    """`value`, stored only where it differs from what it replaces in place; or None if it is not such an update."""
    match value:
        case Call("add" | "subtract", (Access(tensor, target.subscripts), change)) if tensor.name in program.updated:
            readers = [one for one in program.assignments if any(a.tensor is tensor for a in one.value.accesses)]
            is_only_read = len(readers) == 1 and all(access.tensor is not tensor for access in change.accesses)
            is_alike = tensor.format == target.tensor.format and tensor.name == target.tensor.written_name
            is_thin = has_fill(change, 0) and change.free == target.free and statistics.density(change) <= THIN
            if is_only_read and is_alike and is_thin and target.is_whole and not tensor.sparse_depth:
                return build.masked(change, value, 0)
    return None
