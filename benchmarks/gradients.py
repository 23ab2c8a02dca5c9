"""Times forward plus backward under PyTorch's autograd, beside plain PyTorch formulations, and takes peak memory."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import embedding_bag, leaky_relu

import tcgen
from benchmarks.matrices import Sparse, network
from benchmarks.timing import isolated, median_seconds, peak_bytes, print_table

FEATURES, EDGE_FEATURES, DEGREE, SLOPE = 64, 16, 20, 0.2
Formulation = Callable[..., torch.Tensor]


class Task(NamedTuple):
    shapes: list[tuple[int, ...]]  # of the trained operands
    ours: Formulation
    peers: dict[str, Formulation]


class Graph:
    """One matrix, in the form that each formulation likes best."""

    def __init__(self, matrix: Sparse) -> None:
        self.size = matrix.shape[0]
        self.tensor = tcgen.asarray(matrix.astype(np.float32))
        self.csr: torch.Tensor = self.tensor.to_torch()
        self.coo = self.csr.to_sparse_coo()
        self.rows: torch.Tensor = self.coo.indices()[0]
        self.columns: torch.Tensor = self.coo.indices()[1]
        self.starts = self.csr.crow_indices()[:-1].long()
        self.values: torch.Tensor = self.csr.values()

    def scattered(self, weights: torch.Tensor, X: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(X).index_add(0, self.rows, weights[:, None] * X.index_select(0, self.columns))

    def bagged(self, weights: torch.Tensor, X: torch.Tensor) -> torch.Tensor:
        return embedding_bag(self.columns, X, self.starts, mode="sum", per_sample_weights=weights)


def spmm(graph: Graph) -> Task:
    kernel = tcgen.compile("Y(i,l) = A(i,j) * X(j,l)")
    peers: dict[str, Formulation] = {
        "CSR @": lambda X: graph.csr @ X,
        "COO sparse.mm": lambda X: torch.sparse.mm(graph.coo, X),
        "index_add": partial(graph.scattered, graph.values),
        "embedding_bag": partial(graph.bagged, graph.values),
    }
    return Task([(graph.size, FEATURES)], lambda X: kernel(A=graph.tensor, X=X), peers)


def cross_entropy(graph: Graph) -> Task:
    kernel = tcgen.compile("r = X(i,j) * log(sum(k, U(i,k) * V(j,k)))")

    def gathered(U: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        rates: torch.Tensor = (U.index_select(0, graph.rows) * V.index_select(0, graph.columns)).sum(dim=1)
        return graph.values.dot(rates.log())

    def sampled(U: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        rates: torch.Tensor = torch.sparse.sampled_addmm(graph.csr, U, V.T, beta=0)
        return graph.values.dot(rates.values().log())

    peers: dict[str, Formulation] = {"index_select": gathered, "sampled_addmm": sampled}
    return Task([(graph.size, FEATURES)] * 2, lambda U, V: kernel(X=graph.tensor, U=U, V=V), peers)


def attention(graph: Graph) -> Task:
    kernel = tcgen.compile(
        """
        score(i,j) = s(i) + t(j)
        E(i,j) = stored(A(i,j)) * exp(maximum(score(i,j), slope * score(i,j)))
        Y(i,l) = E(i,j) / sum(m, E(i,m)) * H(j,l)
        """
    )

    def layer(mix: Formulation, H: torch.Tensor, s: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        E = leaky_relu(s.index_select(0, graph.rows) + t.index_select(0, graph.columns), SLOPE).exp()
        return mix(E / torch.zeros_like(s).index_add(0, graph.rows, E).index_select(0, graph.rows), H)

    return Task(
        [(graph.size, FEATURES), (graph.size,), (graph.size,)],
        lambda H, s, t: kernel(A=graph.tensor, H=H, s=s, t=t, slope=SLOPE),
        {"index_add": partial(layer, graph.scattered), "embedding_bag": partial(layer, graph.bagged)},
    )


def edge_weights(graph: Graph) -> Task:
    kernel = tcgen.compile("Y(i,l) = A(i,j) * X(j,l)")
    return Task(
        [(graph.tensor.nnz,), (graph.size, FEATURES)],
        lambda w, X: kernel(A=graph.tensor.with_values(w), X=X),
        {"index_add": graph.scattered, "embedding_bag": graph.bagged},
    )


def edge_features(graph: Graph) -> Task:
    kernel = tcgen.compile("Y(i,l) = E(i,j,l) * X(j,l)")

    def scattered(E: torch.Tensor, X: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(X).index_add(0, graph.rows, E * X.index_select(0, graph.columns))

    return Task(
        [(graph.tensor.nnz, EDGE_FEATURES), (graph.size, EDGE_FEATURES)],
        lambda E, X: kernel(E=graph.tensor.with_values(E), X=X),
        {"index_add": scattered},
    )


TASKS = {
    "SpMM": spmm,
    "sparse cross-entropy": cross_entropy,
    "graph attention": attention,
    "edge weights": edge_weights,
    "edge features": edge_features,
}


def measured(name: str, peer: str | None, matrix: Sparse) -> tuple[float, int, list[Any]]:
    """Seconds, bytes, and the gradients."""
    task = TASKS[name](Graph(matrix))
    formulation, random = task.peers[peer] if peer else task.ours, torch.Generator().manual_seed(0)
    # Factors must be positive, and scores of both signs.
    draws = [(torch.rand if len(shape) > 1 else torch.randn)(shape, generator=random) for shape in task.shapes]
    operands = [draw.requires_grad_() for draw in draws]
    seed = torch.rand(formulation(*operands).shape, generator=random)

    def step() -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(formulation(*operands), operands, seed)

    return median_seconds(step), peak_bytes(step), [gradient.numpy() for gradient in step()]


def peers_of(name: str, matrix: Sparse) -> list[str]:
    return list(TASKS[name](Graph(matrix)).peers)


def rows(matrix: Sparse) -> Iterator[list[str]]:
    for name in TASKS:
        seconds, peak, gradients = isolated(partial(measured, name, None, matrix))
        yield [name, "tcgen", f"{1000 * seconds:.1f}", f"{peak / 1e6:.0f}", ""]
        for peer in isolated(partial(peers_of, name, matrix)):
            theirs, their_peak, expected = isolated(partial(measured, name, peer, matrix))
            for ours, wanted in zip(gradients, expected):
                np.testing.assert_allclose(ours, wanted, rtol=1e-3, atol=1e-3 * abs(wanted).max())
            yield ["", peer, f"{1000 * theirs:.1f}", f"{their_peak / 1e6:.0f}", f"{theirs / seconds:.1f}x"]


def main(vertices: int = 100_000) -> None:
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    matrix = network(np.random.default_rng(0), vertices, DEGREE)
    print(f"{matrix.nnz} entries, {vertices} rows, {FEATURES} float32 features, or {EDGE_FEATURES} on edges")
    print_table(["forward and backward", "formulation", "ms", "peak MB", "tcgen's lead"], rows(matrix))
