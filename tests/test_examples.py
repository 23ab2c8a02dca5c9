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
APPLICATIONS = sorted(path.stem for path in EXAMPLES.glob("*.py") if path.stem not in ("common", "demo"))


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


@pytest.mark.parametrize("name", APPLICATIONS)
def test_an_application_agrees_with_the_usual_program_on_a_file(example, name, tmp_path):
    rng, shape = np.random.default_rng(0), (40, 30, 50) if name == "cp_als" else (80, 80)
    path = tmp_path / ("data.tns" if name == "cp_als" else "data.mtx")
    tcgen.write(path, tcgen.asarray(rng.integers(1, 5, shape) * (rng.random(shape) < 0.1) * 1.0, "csf"))
    ours, usual = example(name).contenders(str(path))
    assert_allclose(ours(), usual(), rtol=1e-4, atol=1e-7)


def test_pagerank_is_that_of_networkx(example, network):
    expected = nx.pagerank(network, weight=None, tol=1e-13, max_iter=1000)
    assert_allclose(example("pagerank").pagerank(matrix_of(network)), [expected[v] for v in network], atol=1e-9)


def test_searches_give_the_distances_of_networkx(example, network):
    ends = np.array([0, 7, 31])
    hops = example("breadth_first_search").hops_from(matrix_of(network), ends)
    assert_allclose(hops, nx.floyd_warshall_numpy(network, weight=None)[ends])
    distances = example("shortest_paths").distances_to(matrix_of(network, "weight"), ends)
    assert_allclose(distances, nx.floyd_warshall_numpy(network)[:, ends])
    assert np.isinf(hops).any()


def test_triangles_are_those_of_networkx(example):
    graph = nx.powerlaw_cluster_graph(200, 4, 0.5, seed=0)
    count = example("triangles").triangles(sp.tril(matrix_of(graph), -1, format="csr"))
    assert count == sum(nx.triangles(graph).values()) // 3 > 0


def test_conjugate_gradients_solve_the_system(example, network):
    matrix = sp.csr_array(nx.laplacian_matrix(network.to_undirected()) + sp.eye_array(60))
    b = np.arange(60.0)
    assert_allclose(example("conjugate_gradients").solve(matrix, b), np.linalg.solve(matrix.toarray(), b))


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


def test_an_application_runs_as_a_script_on_its_own_data():
    done = run("triangles.py")
    assert done.returncode == 0 and "with tcgen" in done.stdout, done.stderr


def test_the_demo_checks_its_kernels_on_a_file(tmp_path):
    tcgen.write(tmp_path / "a b.mtx", sp.random_array((30, 50), density=0.2, rng=np.random.default_rng(0)))
    done = run("demo.py", tmp_path / "a b.mtx")
    assert done.returncode == 0 and done.stdout.count(" ms") == 12, done.stderr


def test_the_demo_names_a_missing_file():
    done = run("demo.py", "missing.mtx")
    assert done.returncode == 1 and "missing.mtx" in done.stderr and "Traceback" not in done.stderr
