"""A graph attention network of two layers and several heads, trained in PyTorch on batches of changing size.

One kernel scores the edges, takes their softmax and mixes the features. Autograd differentiates through it, and no
tensor of edges by features is ever made.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from common import Contenders, Matrix, compare_at_size
from inputs import communities
from torch.nn.functional import cross_entropy, elu, leaky_relu

import tcgen

FEATURES, HEADS, HIDDEN, CLASSES, BATCHES, SLOPE = 32, 4, 16, 8, 8, 0.2
Attention = Callable[..., torch.Tensor]
Batch = tuple[Matrix, torch.Tensor, torch.Tensor]  # edges, features and labels

# `top` keeps exp from overflowing. The softmax does not depend on it, and rounded it costs no gradient.
attend = tcgen.compile(
    """
    S(i,j,h) = s(i,h) + t(j,h)
    score(i,j,h) = maximum(S(i,j,h), slope * S(i,j,h))
    top(i,h) = ceil(max(j, where(stored(A(i,j)), score(i,j,h), -inf)))
    E(i,j,h) = stored(A(i,j)) * exp(score(i,j,h) - top(i,h))
    Y(i,h,f) = sum(j, E(i,j,h) * H(j,h,f)) / sum(j, E(i,j,h))
    """
)


def attention(edges: Matrix) -> Attention:
    return partial(attend, A=tcgen.asarray(edges), slope=SLOPE)


def attention_usual(edges: Matrix) -> Attention:
    rows, columns = (torch.from_numpy(ends).long() for ends in edges.tocoo().coords)

    def mix(H: torch.Tensor, s: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        score = leaky_relu(s.index_select(0, rows) + t.index_select(0, columns), SLOPE)
        top = torch.full_like(s, -torch.inf).scatter_reduce(0, rows[:, None].expand_as(score), score.detach(), "amax")
        E = torch.exp(score - top.index_select(0, rows))
        mixed = torch.zeros_like(H).index_add(0, rows, E[:, :, None] * H.index_select(0, columns))
        return mixed / torch.zeros_like(s).index_add(0, rows, E)[:, :, None]

    return mix


class Layer(torch.nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weights = torch.nn.Parameter(torch.randn(inputs, HEADS, outputs) / inputs**0.5)
        self.scoring = torch.nn.Parameter(torch.randn(2, HEADS, outputs) / outputs**0.5)

    def forward(self, mix: Attention, X: torch.Tensor) -> torch.Tensor:
        s, t = X @ torch.einsum("dhf,ehf->edh", self.weights, self.scoring)
        return mix(H=torch.tensordot(X, self.weights, 1), s=s, t=t)


def train(attention: Callable[[Matrix], Attention], batches: list[Batch]) -> list[float]:
    """The loss on each batch."""
    torch.manual_seed(0)
    first, second = Layer(FEATURES, HIDDEN), Layer(HEADS * HIDDEN, CLASSES)
    optimiser, losses = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=1.0), []
    for edges, features, labels in batches:
        mix = attention(edges)
        hidden = elu(first(mix, features)).flatten(1)
        loss = cross_entropy(second(mix, hidden).mean(dim=1), labels)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
    return losses


def batch(vertices: int) -> Batch:
    """A vertex's features are mostly noise. Its neighbours' together give its label away."""
    edges, labels = communities(vertices, CLASSES)
    features = np.random.default_rng(vertices).standard_normal((vertices, FEATURES), np.float32)
    features[np.arange(vertices), labels] += 1
    return edges, torch.from_numpy(features), torch.from_numpy(labels)


def contenders(vertices: int = 10_000) -> Contenders:
    batches = [batch(size) for size in np.random.default_rng(0).integers(vertices // 2, 3 * vertices // 2, BATCHES)]
    return lambda: train(attention, batches), lambda: train(attention_usual, batches)


if __name__ == "__main__":
    compare_at_size(contenders, __doc__)
