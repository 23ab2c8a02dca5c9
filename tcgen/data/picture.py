"""A matrix's pattern as a small grid, in text or in SVG."""

import numpy as np

from tcgen.dtypes import Array
from tcgen.storage.blocks import blocks
from tcgen.storage.expand import to_entries
from tcgen.storage.stored import Stored

_MARKS = " .:*#"
_SHADES = len(_MARKS) - 1
_SVG_SIDE = 256


def pattern_grid(stored: Stored, cells: int) -> Array:
    """At most `cells` by `cells` shades, from 0 where nothing is stored to 4 in the fullest cells of the matrix."""
    step = max(1, -(-max(stored.shape) // cells))  # one step for both modes keeps the proportions
    height, width = (-(-size // step) for size in stored.shape)
    (rows, columns), _ = to_entries(stored)
    counts = np.zeros(height * width, np.int64)
    for block in blocks(len(rows)):
        cell = rows[block].astype(np.int64) // step * width + columns[block].astype(np.int64) // step
        counts += np.bincount(cell, minlength=len(counts))
    # The root keeps thin regions visible beside a heavy diagonal.
    shades: Array = np.ceil(_SHADES * np.sqrt(counts / counts.max(initial=1))).astype(np.int64)
    return shades.reshape(height, width)


def pattern_text(stored: Stored, cells: int = 24) -> str:
    """The grid in an ASCII frame. A cell is two characters wide, which is about square."""
    grid = pattern_grid(stored, cells)
    edge = "+" + "--" * grid.shape[1] + "+"
    return "\n".join([edge, *("|" + "".join(2 * _MARKS[shade] for shade in row) + "|" for row in grid), edge])


def pattern_svg(stored: Stored, cells: int = 64) -> str:
    grid = pattern_grid(stored, cells)
    height, width = (max(size, 1) for size in grid.shape)
    scale = min(_SVG_SIDE // max(height, width), 16)
    paths = (
        f'<path fill="#1f4e79" fill-opacity="{shade / _SHADES}" d="'
        + "".join(f"M{column} {row}h1v1h-1z" for row, column in np.argwhere(grid == shade))
        + '"/>'
        for shade in np.unique(grid[grid > 0])
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width * scale}" height="{height * scale}" '
        f'viewBox="0 0 {width} {height}" shape-rendering="crispEdges" style="outline:1px solid #999">'
        f'<rect width="{width}" height="{height}" fill="white"/>{"".join(paths)}</svg>'
    )
