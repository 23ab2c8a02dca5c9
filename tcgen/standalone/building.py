"""The conversion that builds a sparse operand in C: from a sorted list of entries with repeats, to its format."""

import numpy as np

from tcgen.calls.recipe import make_recipe
from tcgen.compiler import Compiled, Options, compile_program
from tcgen.dtypes import INT64, Number
from tcgen.notation.nodes import Symbol
from tcgen.storage.format import arranged, levels_of, symmetry_of


def building_text(tensor: Symbol) -> str:
    """`list` has one more mode, in which the repeats of an entry lie side by side."""
    indices, kind = ",".join(f"i{mode}" for mode in range(len(tensor.shape))), tensor.dtype.kind
    entry = f"list({indices},repeat)"
    total = value = f"{'any' if kind == 'b' else 'sum'}(repeat, {entry})"
    if _needs_fill(tensor):
        value = f"where(any(repeat, stored({entry})), {total}, {_spelled(tensor.fill)})"
    if kind not in "iu":
        return f"tensor({indices}) = {value}"
    if tensor.dtype.itemsize < 8:
        limits = np.iinfo(tensor.dtype)
        is_wrapped = f"logical_or({total} < {limits.min}, {total} > {limits.max})"
    else:  # a sum that wraps is off by a multiple of 2 ** 64, and one in floating point by far less
        is_wrapped = f"abs(sum(repeat, 1.0 * {entry}) - {total}) > 2.0 ** 63"
    return f"tensor({indices}) = {value}\nis_wrapped = any({indices}, {is_wrapped})"


def compile_building(tensor: Symbol, name: str) -> Compiled:
    order = len(tensor.shape)
    listed = arranged("u" + "c" * order, [*(level.mode for level in tensor.levels), order], INT64, INT64)
    recipe = make_recipe(
        building_text(tensor),
        formats={"tensor": tensor.format, "list": listed},
        dtypes=dict.fromkeys(["tensor", "list"], tensor.dtype),
        fills={"tensor": tensor.fill if _needs_fill(tensor) else 0},
        outputs=["tensor", "is_wrapped"] if tensor.dtype.kind in "iu" else None,
    )
    return compile_program(recipe.program, recipe.traits, Options(name, portable=True))


def _needs_fill(tensor: Symbol) -> bool:
    """Dense levels under the sparse ones have places that no entry fills, and a symmetry compares entries with gaps."""
    return tensor.fill != 0 and (levels_of(tensor.format)[-1].is_full or bool(symmetry_of(tensor.format)))


def _spelled(fill: Number) -> str:
    if isinstance(fill, bool):
        return "1 > 0"
    return f"{fill.real} + {fill.imag} * 1j" if isinstance(fill, complex) else str(fill)
