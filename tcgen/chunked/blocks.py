"""What tasks do to the blocks of a tensor, apart from computing: take them in, cut them, join them, hand them out."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from dask.sizeof import sizeof

from tcgen.calls.operands import conformed
from tcgen.data.tensor import Tensor, asarray
from tcgen.dtypes import Array, DType, Number
from tcgen.errors import ShapeError
from tcgen.notation.nodes import Symbol
from tcgen.notation.specialize import Traits
from tcgen.storage.assemble import from_coordinates, without_map
from tcgen.storage.expand import to_entries
from tcgen.storage.format import Format, is_dense, modes_of, unmapped
from tcgen.storage.layout import filled

Block: TypeAlias = Tensor | Array
Box: TypeAlias = tuple[range, ...]  # some coordinates of each mode
Shape: TypeAlias = tuple[int, ...]


@sizeof.register(Tensor)  # type: ignore[no-untyped-call, untyped-decorator]
def _bytes_of(tensor: Tensor) -> int:
    """Dask places tasks and spills blocks by this."""
    return sum(array.nbytes for array in tensor._stored.arrays)


def loaded(chunk: Any, name: str, shape: Shape, declared: Traits) -> Tensor:
    """A user's chunk as it was declared. Nothing is remembered of it, since a persisted chunk may be edited."""
    if np.shape(chunk) != shape:
        raise ShapeError(f"a chunk of {name} has the shape {np.shape(chunk)}, where its Dask array promises {shape}")
    tensor = Tensor._of(conformed(chunk, Symbol(name, (0,) * np.ndim(chunk)), declared._replace(format=None)))
    return tensor if declared.format is None else asarray(tensor, declared.format, declared.fill)


def cut(block: Block, box: Box) -> Block:
    """A copy of the part of `block` in `box`."""
    if not _is_sparse(block):
        part: Array = np.array(np.asarray(block)[tuple(slice(span.start, span.stop) for span in box)], order="C")
        return part
    stored = asarray(block)._stored
    coords, values = to_entries(stored)
    inside = np.ones(len(values), bool)
    for key, span, size in zip(coords, box, stored.shape):
        if len(span) < size:
            inside &= (key >= span.start) & (key < span.stop)
    coords = [key[inside].astype(np.int64) - span.start for key, span in zip(coords, box)]
    return _assembled(coords, values[inside], tuple(map(len, box)), stored.format, stored.fill_value)


def joined(shape: Shape, corners: Sequence[Shape], *pieces: Block) -> Block:
    """The pieces side by side, each with its first element at its corner. The rest holds the fill value."""
    tensors = [asarray(piece) for piece in pieces]
    first = tensors[0]
    if not all(map(_is_sparse, pieces)):
        whole = np.zeros(shape, first.dtype)
        for corner, tensor in zip(corners, tensors):
            whole[tuple(slice(at, at + size) for at, size in zip(corner, tensor.shape))] = tensor.to_numpy()
        return whole
    coords = np.hstack([tensor.to_coo()[0] + np.array(corner)[:, None] for corner, tensor in zip(corners, tensors)])
    values = np.concatenate([to_entries(tensor._stored)[1] for tensor in tensors])
    return _assembled(list(coords), values, shape, first.format, first.fill_value)


def blank(shape: Shape, format: Format, dtype: DType, fill: Number) -> Block:
    """A block in which nothing is stored."""
    if is_dense(format):
        return filled(math.prod(shape), fill, dtype).reshape(shape)
    return _assembled([np.empty(0, np.int64) for _ in shape], np.empty(0, dtype), shape, format, fill)


def exported(block: Block) -> Any:
    """A chunk for users: a NumPy array or a pydata/sparse COO, which Dask can slice and concatenate."""
    if not _is_sparse(block):
        return block.to_numpy() if isinstance(block, Tensor) else block
    import sparse  # slow to import, and dense work has no need of it

    tensor = Tensor._of(without_map(asarray(block)._stored))
    fill, is_sorted = tensor.dtype.type(tensor.fill_value), modes_of(tensor.format) == tuple(range(tensor.ndim))
    return sparse.COO(*tensor.to_coo(), tensor.shape, has_duplicates=False, sorted=is_sorted, fill_value=fill)


def _is_sparse(block: Block) -> bool:
    return isinstance(block, Tensor) and block._stored.is_sparse


def _assembled(coords: Sequence[Array], values: Array, shape: Shape, format: Format, fill: Number) -> Tensor:
    any_widths = Format(str(unmapped(format)))  # a piece need not start on a block or on the diagonal
    return Tensor._of(from_coordinates(coords, values, shape, any_widths, fill, "a block", borrow=True))
