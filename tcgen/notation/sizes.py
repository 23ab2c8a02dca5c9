"""Finds the size of every dimension for one call, and shows that no subscript can leave its tensor."""

import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tcgen.errors import ShapeError, quoted
from tcgen.notation.nodes import Bound, Dimension, Index, Program, Subscript
from tcgen.notation.printer import show_subscript
from tcgen.storage.format import MAX_ORDER
from tcgen.storage.layout import MAX_SIZE

_OF_MODE = " mode "


def infer_sizes(
    program: Program, shapes: Mapping[str, tuple[int, ...]], given: Mapping[str, Any] | None = None
) -> dict[Dimension, int]:
    """`shapes` has those of the operands, and perhaps of results, by the names of their symbols."""
    named = checked_sizes(program, given)
    sizes, sources = known_sizes(program, shapes, named)
    for index in program.indices:
        if index.dimension not in sizes:
            tensor, is_mode, _ = index.name.partition(_OF_MODE)
            if is_mode:
                raise ShapeError(f"nothing fixes the shape of {tensor}; give it, as in sizes={{{tensor!r}: (10,)}}")
            raise ShapeError(f"no operand fixes the size of {index.name}; give it, as in sizes={{{index.name!r}: 10}}")
    for bound in program.bounds:
        _check(bound, sizes)
    for index in program.indices:
        if not any(other.name in named and other.dimension == index.dimension for other in program.indices):
            _check_nothing_is_left_over(program, index, sizes, sources.get(index.dimension))
    for index in program.nonempty:
        if not sizes[index.dimension]:
            raise ShapeError(f"{index.name} has size 0, and there is no max or min of no elements")
    return sizes


def mode_name(tensor: str, mode: int) -> str:
    """A program lists the modes of a scatter's target among its indices, since no index may have their sizes."""
    return f"{tensor}{_OF_MODE}{mode}"


def known_sizes(
    program: Program, shapes: Mapping[str, tuple[int, ...]], named: Mapping[str, int]
) -> tuple[dict[Dimension, int], dict[Dimension, str]]:
    """Those that follow from shapes, from `named` sizes and from affine subscripts; and what fixed the first two."""
    sizes: dict[Dimension, int] = {}
    sources: dict[Dimension, str] = {}

    def fix(dimension: Dimension, size: int, source: str) -> None:
        if sizes.setdefault(dimension, size) != size:
            names = " and ".join(dict.fromkeys(i.name for i in program.indices if i.dimension == dimension))
            raise ShapeError(f"{names} has size {sizes[dimension]} in {sources[dimension]}, but {size} in {source}")
        sources.setdefault(dimension, source)

    for tensor in (*program.operands, *program.outputs):
        if tensor.name in shapes:
            shape, name = shapes[tensor.name], tensor.written_name if tensor in program.operands else "out"
            if len(shape) != len(tensor.shape):
                raise ShapeError(f"{name} has {len(tensor.shape)} subscripts, but its shape is {shape}")
            for mode, (dimension, size) in enumerate(zip(tensor.shape, shape)):
                fix(dimension, size, f"mode {mode} of {name}")
    for name, size in named.items():
        for index in program.indices:
            if index.name == name:
                fix(index.dimension, size, "sizes")

    while found := _largest_open_sizes(program.bounds, sizes) or _just_enough(program, sizes):
        sizes |= found
    return sizes, sources


def checked_sizes(program: Program, given: Mapping[str, Any] | None) -> dict[str, int]:
    if given is not None and not isinstance(given, Mapping):
        raise ShapeError(f"sizes must map indices to integers, as in {{'j': 5}}, not {quoted(given)}")
    names = list(dict.fromkeys(index.name for index in program.indices))
    given = dict(pair for name, size in (given or {}).items() for pair in _by_modes(name, size, names))
    for name, size in given.items():
        if name not in names:
            indices = [index for index in names if _OF_MODE not in index]
            raise ShapeError(
                f"sizes names {quoted(name)}, which is no index, and no result with computed subscripts; "
                f"the indices are {indices}"
            )
        if not _is_size(size):
            raise ShapeError(f"the size of {name} must be an integer from 0 to 2**62, not {quoted(size)}")
    return {name: operator.index(size) for name, size in given.items()}


def _is_size(size: Any) -> bool:
    try:
        return 0 <= operator.index(size) <= MAX_SIZE
    except TypeError:
        return False


def _by_modes(name: str, size: Any, names: Collection[str]) -> list[tuple[str, Any]]:
    """The shape of a scatter's target as a size for each mode. Any other item stays as it is."""
    modes = [mode for n in range(MAX_ORDER) if (mode := mode_name(name, n)) in names]
    if not modes or (name in names and not isinstance(size, tuple | list)):
        return [(name, size)]
    shape = size if isinstance(size, tuple | list) else [size]
    if len(shape) != len(modes):
        raise ShapeError(f"{name} has {len(modes)} subscripts, but sizes gives it the shape {quoted(size)}")
    return list(zip(modes, shape))


def _just_enough(program: Program, sizes: Mapping[Dimension, int]) -> dict[Dimension, int]:
    """For the open modes that only affine subscripts of a target reach."""
    found: dict[Dimension, int] = {}
    for tensor, mode, subscript in program.bounds:
        dimension, lengths = tensor.shape[mode], [sizes.get(index.dimension) for index in subscript.indices]
        if Index(mode_name(tensor.written_name, mode), dimension) in program.indices and None not in lengths:
            size = max(_extremes(subscript, sizes)[1] + 1, 0) if all(lengths) else 0
            found[dimension] = max(found.get(dimension, 0), min(size, MAX_SIZE))
    return {dimension: size for dimension, size in found.items() if dimension not in sizes}


def _extremes(form: Subscript, sizes: Mapping[Dimension, int]) -> tuple[int, int]:
    """The least and greatest value of a subscript. An index of unknown size counts as 0."""
    reaches = [times * max(sizes.get(index.dimension, 1) - 1, 0) for index, times in form.terms]
    return form.offset + sum(r for r in reaches if r < 0), form.offset + sum(r for r in reaches if r > 0)


def _largest_open_sizes(bounds: Iterable[Bound], sizes: Mapping[Dimension, int]) -> dict[Dimension, int]:
    """For each dimension that is the only unknown of some subscripts, the largest size that keeps them in bounds."""
    found: dict[Dimension, int] = {}
    for tensor, mode, subscript in bounds:
        unknown = [term for term in subscript.terms if term[0].dimension not in sizes]
        if len(unknown) == 1 and tensor.shape[mode] in sizes:
            (index, times), (least, greatest) = unknown[0], _extremes(subscript, sizes)
            reach = sizes[tensor.shape[mode]] - 1 - greatest if times > 0 else least
            size = max(reach // abs(times) + 1, 0)
            found[index.dimension] = min(found.get(index.dimension, size), size)
    return found


def _check_nothing_is_left_over(
    program: Program, index: Index, sizes: Mapping[Dimension, int], source: str | None
) -> None:
    """`x(i+1) - x(i)` is about all of x, as `np.diff` is. Only other subscripts may cut it short, not other lengths."""
    size, others = sizes[index.dimension], {d: n for d, n in sizes.items() if d != index.dimension}
    bounds = [b for b in program.bounds if any(i.dimension == index.dimension for i in b.subscript.indices)]
    allowed = {bound: _largest_open_sizes([bound], others).get(index.dimension, size) for bound in bounds}

    def length(bound: Bound) -> int:
        return sizes[bound.tensor.shape[bound.mode]]

    for whole in (bound for bound in bounds if bound.subscript.bare == index):
        wanted = min(largest for bound, largest in allowed.items() if bound.tensor is whole.tensor)
        tightest = max((bound for bound in bounds if allowed[bound] == size), key=length, default=None)
        if size < wanted and (source or not tightest or length(tightest) < length(whole)):
            cause = source or (f"mode {tightest.mode} of {tightest.tensor.written_name}" if tightest else "the program")
            raise ShapeError(
                f"{index.name} needs the size {wanted} to run through {whole.tensor.written_name}, but {cause} allows "
                f"only {size}; to use only that part, give sizes={{{index.name!r}: {size}}}"
            )


def _check(bound: Bound, sizes: Mapping[Dimension, int]) -> None:
    tensor, mode, subscript = bound
    size, (least, greatest) = sizes[tensor.shape[mode]], _extremes(subscript, sizes)
    if all(sizes[index.dimension] for index in subscript.indices) and (least < 0 or greatest >= size):
        where = "".join(f", with {index.name} of size {sizes[index.dimension]}" for index in subscript.indices)
        raise ShapeError(
            f"the subscript {show_subscript(subscript)} of {tensor.written_name} reaches "
            f"{least if least < 0 else greatest}{where}, but mode {mode} of {tensor.written_name} has size {size}"
        )
