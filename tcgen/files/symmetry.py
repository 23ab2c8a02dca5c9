"""Matrices of which a file lists one triangle."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tcgen.dtypes import Array
from tcgen.files.paths import File
from tcgen.files.places import Places

Symmetry = Literal["general", "symmetric", "skew-symmetric", "hermitian"]


def with_mirror_image(
    places: Places, coords: list[Array], values: Array, symmetry: Symmetry
) -> tuple[list[Array], Array]:
    """The entries, and after them the images of those off the diagonal."""
    if symmetry == "general":
        return coords, values
    rows, columns = coords
    off_diagonal, images = rows != columns, values
    if symmetry == "hermitian" and values.dtype.kind == "c":
        places.refuse(~off_diagonal & (values.imag != 0), lambda _: "the diagonal of a Hermitian matrix must be real")
        images = values.conj()
    if symmetry == "skew-symmetric":
        places.refuse(~off_diagonal & (values != 0), lambda _: "the diagonal of a skew-symmetric matrix must be zero")
        images = values if values.dtype.kind == "b" else -values
        if values.dtype.kind in "iu":
            wrapped = (values != 0) & ((images < 0) == (values < 0))
            places.refuse(wrapped, lambda row: f"the negative of {values[row]} does not fit {values.dtype}")
    coords = [np.concatenate([rows, columns[off_diagonal]]), np.concatenate([columns, rows[off_diagonal]])]
    return coords, np.concatenate([values, images[off_diagonal]])


def require_no_pair_twice(file: File, coords: Sequence[Array], mirrored: Array, symmetry: Symmetry, base: int) -> None:
    """A file may use both triangles, but an entry that met the image of another would be doubled."""
    lower = coords[0] > coords[1]
    mirrored = mirrored[lower]
    if mirrored.all() or not mirrored.any():
        return
    rows, columns = coords[0][lower], coords[1][lower]
    order = np.lexsort((columns, rows))
    rows, columns, mirrored = rows[order], columns[order], mirrored[order]
    met = (rows[:-1] == rows[1:]) & (columns[:-1] == columns[1:]) & (mirrored[:-1] != mirrored[1:])
    if met.any():
        row, column = (int(key[met.argmax()]) + base for key in (rows, columns))
        raise file.error(
            None,
            f"a {symmetry} file lists one of each pair of entries, but this has both ({row}, {column}) and "
            f"({column}, {row}); if it lists the whole matrix, its header should not say {symmetry}",
        )
