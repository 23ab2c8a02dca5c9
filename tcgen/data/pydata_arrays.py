"""The arrays of pydata/sparse, in and out."""

import math
from typing import Any

import numpy as np

from tcgen.data.layouts import from_compressed, from_listed, is_compressed, to_compressed
from tcgen.dtypes import DType, fill_value_of, value_type
from tcgen.storage.assemble import without_map
from tcgen.storage.expand import to_coordinate_matrix, to_coordinates
from tcgen.storage.format import modes_of
from tcgen.storage.stored import Stored


def from_pydata(x: Any, owner: str, widened: DType | None) -> Stored:
    fill_value = fill_value_of(x.fill_value, value_type(x.dtype, owner), owner)
    if hasattr(x, "coords"):
        return from_listed(x.shape, x.coords, x.data, owner, widened, fill_value)
    if isinstance(x.data, dict):
        coords = [[key[mode] for key in x.data] for mode in range(x.ndim)]
        return from_listed(x.shape, coords, np.array(list(x.data.values()), x.dtype), owner, widened, fill_value)
    if x.ndim < 2:
        return from_listed(x.shape, [x.indices] * x.ndim, x.data, owner, widened, fill_value)
    if x.ndim == 2:
        return from_compressed(x.shape, x.compressed_axes[0], (x.indptr, x.indices, x.data), owner, widened, fill_value)

    # GCXS of a higher order is a CSR matrix whose rows and columns each stand for several modes.
    groups = [list(x.compressed_axes), [mode for mode in range(x.ndim) if mode not in x.compressed_axes]]
    sizes = [[x.shape[mode] for mode in group] for group in groups]
    matrix = from_compressed(map(math.prod, sizes), 0, (x.indptr, x.indices, x.data), owner, widened)
    keys: dict[int, Any] = {}
    for group, group_sizes, flat in zip(groups, sizes, to_coordinates(matrix)):
        keys.update(zip(group, np.unravel_index(flat.astype(np.intp), group_sizes)))
    fill_value = fill_value_of(fill_value, matrix.values.dtype, owner)
    return from_listed(x.shape, [keys[mode] for mode in range(x.ndim)], matrix.values, owner, widened, fill_value)


def to_pydata(stored: Stored) -> Any:
    import sparse

    stored = without_map(stored)
    modes, fill_value = modes_of(stored.format), stored.values.dtype.type(stored.fill_value)
    if is_compressed(stored):
        return sparse.GCXS(to_compressed(stored), stored.shape, compressed_axes=modes[:1], fill_value=fill_value)
    return sparse.COO(
        to_coordinate_matrix(stored),
        stored.values.copy(),
        stored.shape,
        has_duplicates=False,
        sorted=list(modes) == sorted(modes),
        fill_value=fill_value,
    )
