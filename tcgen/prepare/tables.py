"""Gives stages the tables that they can follow: the slices of a kept matrix, or the places of a target's elements."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tcgen.compiler import exclusively
from tcgen.data.tensor import Tensor
from tcgen.dtypes import INT32, Array
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Reduce, Symbol, bare_access
from tcgen.notation.operators import REDUCERS
from tcgen.notation.sparsity import fold_presence
from tcgen.plan.layouts import Part, Places, Slices, Values, laid_out
from tcgen.plan.nodes import Plan, Stage, Writer
from tcgen.prepare.evaluating import evaluated
from tcgen.prepare.hoisting import values_read
from tcgen.prepare.preparation import Preparation, value_count
from tcgen.prepare.slicing import PartArrays, SlicedMatrix, sliced
from tcgen.prepare.staging import inputs_of
from tcgen.storage.format import Format, letters_of
from tcgen.storage.stored import Stored


def with_tables(plan: Plan, preparation: Preparation) -> Plan:
    groups = [[stage] for stage in plan.stages]  # what each has become
    for n, stage in enumerate(plan.stages):
        others = [other for group in groups for other in group if other is not stage]
        if type(stage) is Stage:  # any special kind has loops of its own
            groups[n] = _with_table(stage, others, plan, preparation)
        preparation.release(tensor for one in (*others, *groups[n]) for tensor in inputs_of(one))
    costs = tuple(0 if n else cost for group, cost in zip(groups, plan.estimates.costs) for n in range(len(group)))
    stages, estimates = tuple(stage for group in groups for stage in group), plan.estimates._replace(costs=costs)
    return replace(plan, program=preparation.with_held(plan.program), stages=stages, estimates=estimates)


def _with_table(stage: Stage, others: Sequence[Stage], plan: Plan, preparation: Preparation) -> list[Stage]:
    with exclusively():
        first, *rest = _by_rows(stage, preparation)
        matrix, is_elementwise = _sliceable(first, plan, preparation), _is_elementwise(stage, preparation)
    if matrix:
        is_last = not any(matrix.tensor in other.reads for other in others)
        return [in_slices, *rest] if (in_slices := _in_slices(first, matrix, is_last, preparation)) else [stage]
    return [_from_places(stage, plan, preparation) if is_elementwise else stage]


def _by_rows(stage: Stage, preparation: Preparation) -> list[Stage]:
    """A total over rows as two stages, of which the first writes the term of each row."""
    total = stage.value
    if not stage.is_total or stage.loops or stage.refusal or not isinstance(total, Reduce) or len(total.indices) > 1:
        return [stage]
    rows, shape = total.indices, (total.indices[0].dimension,)
    terms = bare_access(Symbol(preparation.new_name("terms"), shape, total.type, Format("d")), rows)
    joining = replace(stage, value=replace(total, body=terms), work=(((shape[0], 1),),), cut=None)
    return [Stage(terms, rows, total.body, Writer.DENSE, full=rows), joining]


def _sliceable(stage: Stage, plan: Plan, preparation: Preparation) -> Access | None:
    """The one sparse operand of a stage that writes a vector, if that is kept, and only reduced along its rows."""
    target, value = stage.target, stage.value
    is_vector = stage.writer is Writer.DENSE and len(stage.loops) == len(target.subscripts) == 1 and target.is_whole
    sparse = [access for access in value.accesses if access.tensor.sparse_depth]
    if plan.portable or not is_vector or stage.reducer or stage.keeps_rest or stage.refusal or len(sparse) != 1:
        return None
    matrix, tensor = sparse[0], sparse[0].tensor
    is_in_rows = letters_of(tensor.format) == "ds" and not tensor.mapped
    if not preparation.is_large_constant(tensor) or not is_in_rows or not matrix.is_whole:
        return None

    def is_along_rows(node: Reduce) -> bool:
        reducer, column = REDUCERS[node.reducer], matrix.by_level[1].bare
        is_needed = not fold_presence(node.body, partial(_without, matrix), all, any)
        is_free = reducer.regroups(node.type) and not node.locates and node.type.kind == "f"
        return node.indices == (column,) and is_needed and is_free and not node.body.reductions

    is_plain = not any(map(_needs_loops, value.nodes))
    fits = matrix.by_level[0].bare == stage.loops[0] and is_plain and all(map(is_along_rows, value.reductions))
    return matrix if fits else None


def _without(matrix: Access, node: Expr) -> bool | None:
    """Whether an access may be stored in a gap of the matrix."""
    return node is not matrix if isinstance(node, Access) else None


def _needs_loops(node: Expr) -> bool:
    """Whether it is not for the lanes of padding, or has no form in them."""
    is_checked = isinstance(node, Access) and not all(form.is_affine for form in node.subscripts)
    return is_checked or node.type.kind == "c" or (isinstance(node, Call) and node.operator in ("fallback", "unlikely"))


def _in_slices(stage: Stage, matrix: Access, is_last: bool, preparation: Preparation) -> Stage | None:
    """`is_last` says that no other stage reads the matrix."""
    tensor, reads_values = matrix.tensor, matrix in values_read(stage.value)
    name, stored = tensor.written_name, preparation.tensors[tensor.name]
    spare = preparation.spare_bytes(but_for=[tensor] if is_last else [])
    origin = Slices, preparation.constants[tensor.name], reads_values
    found = preparation.made(origin, partial(sliced, stored, spare, reads_values))
    if not found:
        preparation.notes.append(f"{name} stays in rows: slices of it would be no faster.")
        return None
    preparation.owners.append(found)

    def held(role: str, array: Array) -> Symbol:
        return preparation.hold_array(f"{name} {role}", array)

    def held_if_any(role: str, array: Array | None) -> Symbol | None:
        return None if array is None else held(role, array)

    def part(arrays: PartArrays) -> Part:
        kind = "rest" if arrays.bits is None else "diagonal"
        starts, columns = held(f"{kind} pos", arrays.starts), held(f"{kind} crd", arrays.columns)
        bits, bases = held_if_any("bits", arrays.bits), held_if_any("bases", arrays.bases)
        values, masks = held(kind, arrays.values), held_if_any("masks", arrays.masks)
        return Part(starts, columns, values, arrays.each, bits, bases, masks, found.interleaves(arrays))

    lane_bits = held("lanes", 1 << np.arange(found.height, dtype=np.int64))
    lengths, rows = held_if_any("lengths", found.lengths), held_if_any("rows", found.rows)
    parts, cuts = tuple(map(part, found.parts)), held("cuts", found.cuts)
    slices = Slices(matrix, found.height, found.block, parts, cuts, lane_bits, lengths, rows)
    preparation.notes += _described(name, found, stored)
    return laid_out(replace(stage, work=slices.work, cut=None), slices)


def _described(name: str, matrix: SlicedMatrix, stored: Stored) -> list[str]:
    count, order = len(stored.values), "" if matrix.rows is None else ", which are sorted by length"
    before = sum(array.nbytes for array in stored.arrays)
    lines = [
        f"{name} is stored in slices of {matrix.height * matrix.block} rows{order}. "
        f"That takes {matrix.nbytes / count:.3g} bytes for each entry, in place of {before / count:.3g}."
    ]
    slots = "slots" if matrix.block == 1 else f"slots of {matrix.block}x{matrix.block} blocks"
    for part in matrix.parts:
        kind = "diagonals" if part.bits is not None else f"{slots} with {8 * part.columns.itemsize}-bit columns"
        values = f"values in {part.values.dtype}" if part.each is Values.LANE else part.each.value
        lines.append(f"  {int(part.starts[-1]):,} {kind}, and {values}")
    return lines


def _is_elementwise(stage: Stage, preparation: Preparation) -> bool:
    """Whether it refills a large target by merging or moving entries, each of which has one term."""
    target, value = stage.target, stage.value
    if not stage.refills or stage.reducer or value.reductions or not target.is_whole:
        return False
    is_plain = all(access.is_whole and not access.tensor.mapped for access in value.accesses)
    uses_indices = any(isinstance(node, Coordinate) for node in value.nodes)
    has_block = target.tensor.sparse_depth < len(target.subscripts)
    return is_plain and not uses_indices and not has_block and not preparation.request.profile.is_small


def _from_places(stage: Stage, plan: Plan, preparation: Preparation) -> Stage:
    target = stage.target
    assert target.tensor.pattern_owner
    pattern = preparation.tensors[target.tensor.pattern_owner.name]
    count, accesses = value_count(pattern), [access for access in stage.value.accesses if access.subscripts]
    sources = [_layout_of(access.tensor, preparation) for access in accesses]
    if None in sources or preparation.spare_bytes() < count * INT32.itemsize * len(accesses):
        return stage
    model, tables = replace(pattern, values=np.empty(count, bool)), []
    for access, source in zip(accesses, sources):
        assert source
        if not 0 < value_count(source) < 1 << 31:
            return stage
        modes = tuple(target.subscripts.index(form) for form in access.subscripts)
        origin = Places, pattern, source.pattern, modes
        tables.append((access, preparation.made(origin, partial(_places, model, source, modes))))
    held = tuple((a, preparation.hold_array(f"{a.tensor.written_name} places", table)) for a, table in tables)
    preparation.notes.append(
        f"Each entry of {plan.names[target.tensor]} knows the places of the elements that it reads."
    )
    return laid_out(stage, Places(held))


def _layout_of(tensor: Symbol, preparation: Preparation) -> Stored | None:
    """Something that lies as `tensor` will in every call."""
    if tensor.name in preparation.constants or tensor.name in preparation.patterns:
        return preparation.tensors[tensor.name]
    shape = tuple(preparation.sizes[size] for size in tensor.shape if size in preparation.sizes)
    if not tensor.sparse_depth and len(shape) == len(tensor.shape):
        return Stored.dense(shape, tensor.format, np.empty(0), 0)
    is_alike = tensor.pattern_owner and str(tensor.pattern_owner.format) == str(tensor.format)
    return _layout_of(tensor.pattern_owner, preparation) if tensor.pattern_owner and is_alike else None


def _places(model: Stored, source: Stored, modes: tuple[int, ...]) -> Array:
    numbered = replace(source, values=np.arange(1, value_count(source) + 1, dtype=INT32), fill_value=0)
    own, theirs = (",".join(f"i{mode}" for mode in some) for some in (range(len(model.shape)), modes))
    text = f"result({own}) = stored(model({own})) * (source({theirs}) - one)"
    places: Tensor = evaluated(
        text, model.layout, model=Tensor._of(model), source=Tensor._of(numbered), one=np.int32(1)
    )
    return places.values
