"""A reduction over a symmetric matrix, as one over its triangle and one over that triangle's mirror image."""

from dataclasses import dataclass, replace

from tcgen.dtypes import BOOL, INT64
from tcgen.notation import build
from tcgen.notation.conditions import with_conditions
from tcgen.notation.nodes import Access, Assignment, Call, Coordinate, Expr, Symbol, replaced
from tcgen.notation.operators import REDUCERS
from tcgen.notation.sparsity import fill_of, fold_presence
from tcgen.notation.symmetry import mirrored
from tcgen.plan.nodes import Writer
from tcgen.plan.orders import OrderSearch, Schedule
from tcgen.plan.products import Contraction
from tcgen.storage.format import symmetry_of, without_symmetry


@dataclass(frozen=True)
class Halves(Assignment):
    """Its value is the sum of the two reductions, which one stage may compute as it reads each row."""


def triangle_of(tensor: Symbol) -> Symbol:
    return replace(tensor, format=without_symmetry(tensor.format))


def halved(expr: Expr) -> Expr:
    """Reductions skip their gaps already. A symmetric access that is left must be read from a copy of the whole."""
    if not any(symmetry_of(access.tensor.format) for access in expr.accesses):
        return expr
    if matrix := only_triangle(expr):
        halves = (replaced(expr, {matrix: _half(matrix, is_upper)}) for is_upper in (True, False))
        return build.call(REDUCERS[Contraction.of(expr).reducer].operator, *halves)
    return expr.rebuilt(halved)


def only_triangle(expr: Expr) -> Access | None:
    """The one sparse operand of a contraction, if it is symmetric, and no term is stored unless it is."""
    whole, sparse = Contraction.of(expr), [access for access in expr.accesses if access.tensor.sparse_depth]
    if len(sparse) != 1 or not symmetry_of(sparse[0].tensor.format) or sparse[0].free.isdisjoint(whole.indices):
        return None
    matrix, reducer = sparse[0], REDUCERS[whole.reducer]
    if reducer.locates or not reducer.regroups(expr.type) or not matrix.is_whole:
        return None
    factors = [factor for factor in whole.factors if matrix in factor.accesses]
    is_needed = not fold_presence(whole.body, lambda node: False if node is matrix else _is_leaf(node), all, any)
    is_flat = not any(factor.reductions for factor in factors)
    return matrix if is_needed and is_flat and fill_of(whole.body) == reducer.identity(expr.type) else None


def _is_leaf(node: Expr) -> bool | None:
    return True if isinstance(node, Access) else None


def _half(matrix: Access, is_upper: bool) -> Expr:
    row, column = matrix.subscripts if is_upper else matrix.subscripts[::-1]
    held = Access(triangle_of(matrix.tensor), (row, column))
    # As one form, the difference stays simple when a diagonal takes the place of an index.
    offset = Coordinate(column.plus(row, -1))
    is_inside = build.call("greater_equal", offset, build.literal(int(not is_upper), INT64), dtype=BOOL)
    pattern = build.call("logical_and", build.stored(held), with_conditions(is_inside))
    return build.masked(pattern, held if is_upper else mirrored(held, matrix.tensor.format), matrix.tensor.fill)


def in_one_stage(orders: OrderSearch, target: Access, value: Expr) -> Schedule | None:
    """The stage of one half with the other as its twin, if both run through the rows of the same tensors."""
    assert isinstance(value, Call)
    schedules = [orders.schedule(target, half, lambda pattern: False) for half in value.arguments]
    main, twin = sorted((schedule.stage for schedule in schedules), key=lambda stage: stage.owns_its_slice)
    if not main.loops or main.writer is not Writer.DENSE or set(main.reads) != set(twin.reads):
        return None
    rows = main.loops[0]
    sparse = (access for access in main.value.accesses if access.tensor.sparse_depth)
    is_walked = any(access.by_level[0].bare == rows and not access.tensor.levels[0].is_full for access in sparse)
    if is_walked or rows.dimension != twin.loops[0].dimension or not twin.follows_level(0):
        return None
    if main.owns_its_slice and not main.follows_level(0):
        return None
    stage = replace(main, reducer="sum", cut=None, twin=replace(twin, reducer="sum", cut=None))
    return Schedule(sum(schedule.cost for schedule in schedules), stage, schedules[0].entries)
