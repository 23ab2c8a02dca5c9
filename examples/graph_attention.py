"""A graph-attention layer, trained in PyTorch. One kernel scores the edges, takes their softmax and mixes the features.

Autograd differentiates through it, and no tensor of edges by features is ever made.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from common import Contenders, Matrix, compare, graph
from torch.nn.functional import cross_entropy, leaky_relu

import tcgen

FEATURES, CLASSES, STEPS, SLOPE = 32, 16, 5, 0.2
Attention = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]

# `top` is at least every score of its row, so exp cannot overflow. The softmax does not depend on it.
attend = tcgen.compile(
    """
    score(i,j) = s(i) + t(j)
    E(i,j) = stored(A(i,j)) * exp(maximum(score(i,j), slope * score(i,j)) - top(i))
    Y(i,l) = sum(j, E(i,j) * H(j,l)) / sum(j, E(i,j))
    """
)


def attention(edges: Matrix) -> Attention:
    A = tcgen.asarray(edges)

    def layer(H: torch.Tensor, s: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        mixed: torch.Tensor = attend(A=A, H=H, s=s, t=t, slope=SLOPE, top=highest_score(s, t))
        return mixed

    return layer


def attention_usual(edges: Matrix) -> Attention:
    rows, columns = (torch.from_numpy(ends).long() for ends in edges.tocoo().coords)

    def layer(H: torch.Tensor, s: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        scores = leaky_relu(s.index_select(0, rows) + t.index_select(0, columns), SLOPE)
        E = torch.exp(scores - highest_score(s, t).index_select(0, rows))
        mixed = torch.zeros_like(H).index_add(0, rows, E[:, None] * H.index_select(0, columns))
        return mixed / torch.zeros_like(s).index_add(0, rows, E)[:, None]

    return layer


def highest_score(s: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
    return leaky_relu(s + t.max(), SLOPE).detach()


def train(layer: Attention, features: torch.Tensor, labels: torch.Tensor) -> list[float]:
    """The loss at each step of gradient descent."""
    random = torch.Generator().manual_seed(0)
    shapes = [(FEATURES, CLASSES), (CLASSES,), (CLASSES,)]
    W, own, neighbours = weights = [(0.2 * torch.randn(shape, generator=random)).requires_grad_() for shape in shapes]
    optimiser, losses = torch.optim.SGD(weights, lr=2.0), []
    for _ in range(STEPS):
        H = features @ W
        loss = cross_entropy(layer(H, H @ own, H @ neighbours), labels)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
    return losses


def contenders(path: str | None) -> Contenders:
    links = abs(graph(path))
    edges = links + sp.eye_array(links.shape[0], format="csr")  # every vertex attends to itself too
    features = torch.from_numpy(np.random.default_rng(0).standard_normal((edges.shape[0], FEATURES), np.float32))
    labels = features[:, :CLASSES].argmax(dim=1)
    return lambda: train(attention(edges), features, labels), lambda: train(attention_usual(edges), features, labels)


if __name__ == "__main__":
    compare(contenders, __doc__)
