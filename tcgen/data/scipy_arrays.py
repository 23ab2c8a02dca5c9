"""SciPy's sparse arrays and matrices, in and out."""

from dataclasses import replace
from typing import Any

from tcgen.data.layouts import from_compressed, from_listed, is_compressed, require_zero_fill, to_compressed
from tcgen.data.structured import from_blocks, from_diagonals, has_diagonals, has_whole_blocks, to_blocks, to_diagonals
from tcgen.dtypes import DType, value_type
from tcgen.errors import ShapeError
from tcgen.storage.assemble import without_map
from tcgen.storage.expand import to_coordinates
from tcgen.storage.format import block_of, modes_of
from tcgen.storage.layout import index_type
from tcgen.storage.stored import Stored
from tcgen.storage.validate import positions_of


def from_scipy(x: Any, owner: str, widened: DType | None) -> Stored:
    if x.format == "bsr":
        return from_blocks(x.shape, (x.indptr, x.indices, x.data), owner, widened)
    if x.format == "dia":
        return from_diagonals(x.shape, x.offsets, x.data, owner, widened)
    if x.format not in ("csr", "csc", "coo"):
        value_type(x.dtype, owner)
        stored = from_scipy(x.tocoo() if x.format == "dok" else x.tocsr(), owner, widened)
        return replace(stored, pattern=replace(stored.pattern, is_borrowed=False))  # nobody else has that matrix
    if x.format == "coo":
        return from_listed(x.shape, x.coords, x.data, owner, widened)
    if len(x.shape) == 1:
        count = positions_of(x.indptr, 1, owner)[-1]
        return from_listed(x.shape, [x.indices[:count]], x.data[:count], owner, widened)
    return from_compressed(x.shape, int(x.format == "csc"), (x.indptr, x.indices, x.data), owner, widened)


def to_scipy(stored: Stored) -> Any:
    import scipy.sparse

    require_zero_fill(stored, "SciPy")
    if not stored.shape:
        raise ShapeError("SciPy has no sparse scalars; use to_numpy()")
    if has_whole_blocks(stored):
        return scipy.sparse.bsr_array(to_blocks(stored), shape=stored.shape, blocksize=block_of(stored.format))
    if has_diagonals(stored):
        return scipy.sparse.dia_array(to_diagonals(stored), shape=stored.shape)
    stored = without_map(stored)
    if is_compressed(stored):
        kind = scipy.sparse.csc_array if modes_of(stored.format)[0] else scipy.sparse.csr_array
        return kind(to_compressed(stored), shape=stored.shape)
    coords = tuple(key.astype(index_type(max(stored.shape))) for key in to_coordinates(stored))
    return scipy.sparse.coo_array((stored.values.copy(), coords), shape=stored.shape)
