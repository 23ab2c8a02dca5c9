"""Iteration graphs, apart from the planner that consults them."""

import pytest

from tcgen.notation.nodes import Access, Index, Subscript, Symbol, bare_access
from tcgen.plan.graph import IterationGraph, walked_level
from tcgen.storage.format import Format

i, j, k = (Index(name, 0) for name in "ijk")


def access(format, *indices):
    return bare_access(Symbol("A", (0,) * len(indices), format=Format(format)), indices)


def test_a_path_follows_the_levels_down_to_the_last_sparse_one():
    accesses = access("ds:1,0", i, j), access("dsd", i, j, k), access("dd", j, k), access("ss", k, k)
    assert list(IterationGraph(accesses).paths.values()) == [(j, i), (i, j), (k,)]


@pytest.mark.parametrize(
    "accesses, is_cyclic",
    [
        ([access("ds", i, j), access("ds", j, i)], True),
        ([access("ds", i, j), access("ds:1,0", j, i)], False),
        ([access("ds", i, j), access("dd", j, i)], False),
        ([access("ds", i, j), access("ds", j, k), access("ds", i, k)], False),
        ([access("ds", i, j), access("ds", j, k), access("uq", k, i)], True),
    ],
)
def test_a_cycle_means_that_no_loop_order_suits_every_access(accesses, is_cyclic):
    assert IterationGraph(tuple(accesses)).is_cyclic == is_cyclic


def test_a_level_is_walked_only_once_those_above_it_are_bound():
    A = access("dss", i, j, k)
    walks = [walked_level(A, bound, index) for bound, index in [((), i), ((i,), j), ((i,), k), ((i, j), k)]]
    assert walks == [None, 1, None, 2]


def test_an_affine_subscript_is_walked_only_if_it_rises():
    vector = Symbol("x", (0,), format=Format("s"))
    window = Access(vector, (Subscript(((i, 2), (j, -1)), 5),))
    assert [walked_level(window, [j], i), walked_level(window, [i], j), walked_level(window, [], i)] == [0, None, None]


def test_the_best_next_loop_crosses_no_access():
    A, B = access("ds", i, k), access("ds", k, j)
    graph = IterationGraph((A, B))
    assert [graph.crossed_by((), index) for index in (i, k, j)] == [[], [A], [B]]
    assert graph.ranked([j, k, i], ())[0] == i
    assert graph.ranked([j, k], [i]) == [k, j]
