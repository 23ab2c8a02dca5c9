"""Each example gives what the usual program gives, and what NetworkX or a dense computation does."""

import importlib
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose

import tcgen

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL_SIZES = {
    "finite_elements": 400,
    "multigrid": 400,
    "nearest_neighbours": 300,
    "graph_attention": 100,
    "road_network": 900,
}
ON_FILES = sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"common", "inputs", "demo", *SMALL_SIZES})


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def network():
    """Directed, with weights, sinks and vertices that cannot be reached."""
    graph = nx.gnp_random_graph(60, 0.04, seed=1, directed=True)
    for n, edge in enumerate(graph.edges):
        graph.edges[edge]["weight"] = 1 + n % 7 / 4
    return graph


def matrix_of(graph, weight=None):
    matrix = nx.to_scipy_sparse_array(graph, weight=weight, dtype=float)
    return sp.csr_array((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape)


def run(script, *arguments):
    return subprocess.run([sys.executable, EXAMPLES / script, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("name", ON_FILES)
def test_an_application_agrees_with_the_usual_program_on_a_file(example, name, tmp_path):
    rng, shape = np.random.default_rng(0), (40, 30, 50) if name == "cp_als" else (80, 80)
    path = tmp_path / ("data.tns" if name == "cp_als" else "data.mtx")
    tcgen.write(path, tcgen.asarray(rng.integers(1, 5, shape) * (rng.random(shape) < 0.1) * 1.0, "csf"))
    ours, usual = example(name).contenders(str(path))
    assert_allclose(ours(), usual(), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("name", SMALL_SIZES)
def test_an_application_agrees_with_the_usual_tool(example, name):
    ours, usual = example(name).contenders(SMALL_SIZES[name])
    assert_allclose(ours(), usual(), rtol=1e-5)


def test_finite_elements_reach_the_known_height_of_a_membrane(example):
    """Under a unit load, the middle of the unit square rises by 0.07367."""
    heights = example("finite_elements").solve(*example("inputs").mesh(400))
    assert heights.max() == pytest.approx(0.07367, rel=0.01)


def test_a_cycle_of_multigrid_is_that_of_pyamg(example):
    """Conjugate gradients would reach the solution with a wrong cycle too."""
    multigrid = example("multigrid")
    matrix, b, aggregates = multigrid.problem(400)
    cycle = multigrid.v_cycle(tcgen.asarray(matrix), np.ones_like(b), aggregates)
    assert len(aggregates) == 2
    assert_allclose(cycle(b), multigrid.hierarchy_usual(matrix, aggregates).aspreconditioner() @ b)


def test_the_attention_network_learns(example):
    losses = example("graph_attention").contenders(100)[0]()
    assert losses[-1] < 0.95 * losses[0]


def test_each_neighbour_has_its_own_cosine(example):
    counts = example("inputs").word_counts(300)
    vectors = counts.toarray()
    vectors *= 1 + np.log(301 / (1 + (vectors > 0).sum(axis=0)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = example("nearest_neighbours").neighbours(counts).tocoo()
    assert_allclose(nearest.data, (vectors @ vectors.T)[nearest.coords])


def test_pagerank_is_that_of_networkx(example, network):
    expected = nx.pagerank(network, weight=None, tol=1e-13, max_iter=1000)
    assert_allclose(example("pagerank").pagerank(matrix_of(network)), [expected[v] for v in network], atol=1e-9)


def test_searches_give_the_distances_of_networkx(example, network):
    searches, lengths = example("road_network"), matrix_of(network, "weight")
    hops = searches.hops_from(lengths, 7)
    assert_allclose(hops, nx.floyd_warshall_numpy(network, weight=None)[7])
    assert_allclose(searches.distances_from(lengths, 7), nx.floyd_warshall_numpy(network)[7])
    assert np.isinf(hops).any() and (hops == 3).any()


def test_triangles_are_those_of_networkx(example):
    graph = nx.powerlaw_cluster_graph(200, 4, 0.5, seed=0)
    count = example("triangles").triangles(sp.tril(matrix_of(graph), -1, format="csr"))
    assert count == sum(nx.triangles(graph).values()) // 3 > 0


def test_the_solver_in_c_builds_and_solves_a_matrix_market_file(network, tmp_path):
    for name in ("Makefile", "solve.c"):
        shutil.copy(EXAMPLES / "standalone" / name, tmp_path)
    flags = [
        f"TCGEN={shlex.quote(sys.executable)} -m tcgen",
        "CFLAGS=-std=c11 -Wall -Wextra -Wpedantic -Wshadow -Werror",
    ]
    subprocess.run(["make", *flags], cwd=tmp_path, check=True)

    def solved(matrix, **options):
        scipy.io.mmwrite(tmp_path / "a.mtx", matrix, **options)
        return subprocess.run(["./solve", "a.mtx"], cwd=tmp_path, capture_output=True, text=True)

    matrix = nx.laplacian_matrix(network.to_undirected()) + sp.diags_array(np.arange(1.0, 61))
    for symmetry in ("general", "symmetric"):
        solution = np.array(solved(matrix.tocsc(), symmetry=symmetry, comment="two\nlines").stdout.split(), float)
        assert_allclose(solution, np.linalg.solve(matrix.toarray(), np.ones(60)), rtol=1e-8)
    assert "not positive definite" in solved(-matrix).stderr


@pytest.mark.parametrize("command", [["triangles.py"], ["nearest_neighbours.py", "300"]], ids=" ".join)
def test_an_application_runs_as_a_script_on_its_own_data(command):
    done = run(*command)
    assert done.returncode == 0 and "with tcgen" in done.stdout, done.stderr


def test_the_demo_checks_its_kernels_on_a_file(tmp_path):
    tcgen.write(tmp_path / "a b.mtx", sp.random_array((30, 50), density=0.2, rng=np.random.default_rng(0)))
    done = run("demo.py", tmp_path / "a b.mtx")
    assert done.returncode == 0 and done.stdout.count(" ms") == 12, done.stderr


def test_the_demo_names_a_missing_file():
    done = run("demo.py", "missing.mtx")
    assert done.returncode == 1 and "missing.mtx" in done.stderr and "Traceback" not in done.stderr
