"""Seeded data with the structure of real problems."""

import numpy as np
import scipy.sparse as sp
from common import Array, Matrix
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.spatial import Delaunay


def mesh(size: int) -> tuple[Array, Array, Array]:
    """The points, the corners of each triangle, and the inner points of an unstructured mesh of the unit square."""
    side = round(size**0.5)
    points = np.indices((side, side), float).reshape(2, -1).T
    inside = ((points > 0) & (points < side - 1)).all(axis=1)
    points[inside] += np.random.default_rng(0).uniform(-0.45, 0.45, (inside.sum(), 2))
    corners = Delaunay(points).simplices
    order = reverse_cuthill_mckee(sides_of(corners))  # as a mesher would number them
    corners = np.argsort(order).astype(np.int32)[corners]
    return points[order] / (side - 1), corners[np.argsort(corners.min(axis=1))], np.flatnonzero(inside[order])


def sides_of(corners: Array) -> Matrix:
    """The graph of the triangles' sides, in both directions."""
    sides = sp.csr_array((np.ones(corners.size), (corners.ravel(), np.roll(corners, 1, axis=1).ravel())))
    return sides + sides.T


def roads(size: int) -> Matrix:
    """The lengths of two-way roads. The network is planar and connected, with 2.6 roads at a junction."""
    points, corners, _ = mesh(size)
    links = sp.triu(sides_of(corners), format="coo")
    links.data = np.linalg.norm(points[links.row] - points[links.col], axis=1)
    kept = minimum_spanning_tree(links).maximum(links.multiply(_at_random(links, 0.15)))
    return sp.csr_array(kept + kept.T)


def _at_random(links: Matrix, share: float) -> Matrix:
    return sp.coo_array((np.random.default_rng(0).random(links.nnz) < share, links.coords), links.shape)


def word_counts(documents: int, words_each: int = 60, stop_words: int = 100) -> Matrix:
    """How often each document has each word. The words follow Zipf's law, without the commonest."""
    rng, vocabulary = np.random.default_rng(0), 2 * documents
    rows = np.arange(documents, dtype=np.int32).repeat(rng.geometric(1 / words_each, documents))
    shares = 1 / (stop_words + np.arange(vocabulary))
    words = rng.choice(rng.permutation(vocabulary).astype(np.int32), len(rows), p=shares / shares.sum())
    return sp.csr_array((np.ones(len(rows)), (rows, words)), (documents, vocabulary))


def communities(vertices: int, count: int, degree: int = 12) -> tuple[Matrix, Array]:
    """A graph with hubs and with a loop at each vertex, and each vertex's community. Most edges stay within one."""
    rng, labels = np.random.default_rng(vertices), np.arange(vertices) % count
    first, second = ((vertices - count) * rng.random((2, vertices * degree // 2)) ** 2).astype(np.int32)
    second += (labels[first] - labels[second]) * (rng.random(len(first)) < 0.8)
    links = sp.csr_array((np.ones(len(first)), (first, second)), (vertices, vertices))
    return links + links.T + sp.eye_array(vertices, format="csr"), labels
