"""Seeded sparse data with the structure of real problems."""

from itertools import product
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from numpy.typing import NDArray

Sparse: TypeAlias = Any  # a SciPy sparse array
Array: TypeAlias = NDArray[Any]


def assembled(rng: Generator, rows: Array, columns: Array, shape: tuple[int, int]) -> Sparse:
    matrix = sp.csr_array((np.ones(len(rows)), (rows.astype(np.int32), columns.astype(np.int32))), shape)
    matrix.data = rng.uniform(0.5, 1.5, matrix.nnz)
    return matrix


def grid(rng: Generator, points: float) -> Sparse:
    """Each point of a cubic grid is coupled to itself and its 26 neighbours, as in a finite-element problem."""
    side = round(points ** (1 / 3))
    numbers = np.pad(np.arange(side**3).reshape(side, side, side), 1, constant_values=-1)
    shifts = product(range(3), repeat=3)
    columns = np.stack([numbers[a : a + side, b : b + side, c : c + side].ravel() for a, b, c in shifts], axis=1)
    return assembled(rng, np.nonzero(columns >= 0)[0], columns[columns >= 0], (side**3, side**3))


def chain(rng: Generator, points: float) -> Sparse:
    """Each point of a line is coupled to itself and its two neighbours."""
    n = int(points)
    rows = np.arange(n).repeat(3)
    return assembled(rng, rows, (rows + np.tile([-1, 0, 1], n)).clip(0, n - 1), (n, n))


def heavy_tailed(rng: Generator, size: int, count: int) -> Array:
    """Numbers below `size`, of which the small ones come far more often."""
    drawn: Array = (size * rng.power(0.4, count)).astype(np.int64).clip(max=size - 1)
    return drawn


def network(rng: Generator, n: int, degree: float) -> Sparse:
    """Power-law degrees in and out. The popular columns are not the heavy rows."""
    rows, columns = (heavy_tailed(rng, n, int(n * degree)) for _ in range(2))
    return assembled(rng, rows, rng.permutation(n)[columns], (n, n))


def ratings(rng: Generator, rows: float, columns: int, each: int) -> Sparse:
    return assembled(
        rng, np.arange(int(rows)).repeat(each), rng.integers(columns, size=int(rows) * each), (int(rows), columns)
    )


def lower_edges(rng: Generator, vertices: float, degree: int) -> Sparse:
    """Each edge of an undirected power-law graph once, from its higher end."""
    n = int(vertices)
    low, high = np.sort([heavy_tailed(rng, n, n * degree) for _ in range(2)], axis=0)
    return assembled(rng, high[low < high], low[low < high], (n, n))


def events(rng: Generator, entries: float) -> Sparse:
    """A tensor of order 3, such as who did what when, with about ten entries in each fiber."""
    count, shape = int(entries), (int(entries) // 300, 8000, 30_000)
    fibers = [heavy_tailed(rng, size, count // 10).repeat(10) for size in shape[:2]]
    tensor = sp.coo_array(
        (rng.uniform(0.5, 1.5, len(fibers[0])), (*fibers, heavy_tailed(rng, shape[2], len(fibers[0])))), shape
    )
    tensor.sum_duplicates()
    return tensor
