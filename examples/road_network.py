"""Breadth-first search and shortest paths from one junction. A step costs only the roads that leave the frontier."""

import graphblas as gb
import numpy as np
from common import Array, Contenders, Matrix, compare_at_size
from inputs import roads

import tcgen

advance = tcgen.compile(
    "new(j) = any(i, frontier(i) & stored(A(i,j))) & (hops(j) == inf)", formats={"new": "s"}, prune=True
)
relax = tcgen.compile(
    """
    offer(j) = min(i, frontier(i) + A(i,j))
    new(j) = where(offer(j) < distance(j), offer(j), inf)
    """,
    formats={"new": "s"},
    fills={"new": np.inf},
    prune=True,
)


def hops_from(lengths: Matrix, source: int) -> Array:
    A, hops, level = tcgen.asarray(lengths), np.full(lengths.shape[0], np.inf), 0
    frontier = tcgen.Tensor.from_coo([[source]], [True], hops.shape, "s")
    while frontier.nnz:
        hops[frontier.coordinates(0)] = level
        frontier, level = advance(A=A, frontier=frontier, hops=hops), level + 1
    return hops


def distances_from(lengths: Matrix, source: int) -> Array:
    A, distance = tcgen.asarray(lengths, fill_value=np.inf), np.full(lengths.shape[0], np.inf)
    frontier = tcgen.Tensor.from_coo([[source]], [0.0], distance.shape, "s", fill_value=np.inf)
    while frontier.nnz:
        distance[frontier.coordinates(0)] = frontier.values
        frontier = relax(A=A, frontier=frontier, distance=distance)
    return distance


def hops_from_usual(lengths: Matrix, source: int) -> Array:
    A, hops, level = gb.io.from_scipy_sparse(lengths), gb.Vector(int, lengths.shape[0]), 0
    frontier, reaches = gb.Vector.from_coo([source], True, size=hops.size), gb.semiring.any_pair[bool]
    while frontier.nvals:
        hops(frontier.S) << level
        frontier(~hops.S, replace=True) << frontier.vxm(A, reaches)
        level += 1
    dense: Array = hops.to_dense(np.inf)
    return dense


def distances_from_usual(lengths: Matrix, source: int) -> Array:
    A, distance = gb.io.from_scipy_sparse(lengths), gb.Vector.from_scalar(np.inf, lengths.shape[0])
    frontier, shorter = gb.Vector.from_coo([source], 0.0, size=distance.size), gb.Vector(bool, distance.size)
    while frontier.nvals:
        distance(gb.binary.min) << frontier
        frontier << frontier.vxm(A, gb.semiring.min_plus)
        shorter << frontier.ewise_mult(distance, gb.binary.lt)
        frontier(shorter.V, replace=True) << frontier
    dense: Array = distance.to_dense()
    return dense


def contenders(junctions: int = 250_000) -> Contenders:
    lengths, source = roads(junctions), junctions // 2
    return (
        lambda: (hops_from(lengths, source), distances_from(lengths, source)),
        lambda: (hops_from_usual(lengths, source), distances_from_usual(lengths, source)),
    )


if __name__ == "__main__":
    compare_at_size(contenders, __doc__)
