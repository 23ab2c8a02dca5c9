"""PyTorch, on CSR tensors."""

import warnings
from collections.abc import Callable
from typing import Any

import scipy.sparse as sp
import torch

from benchmarks.timing import Call

warnings.filterwarnings("ignore", "Sparse")


def plain(result: torch.Tensor) -> Any:
    if result.layout == torch.strided:
        return result.numpy()
    return sp.csr_array((result.values(), result.col_indices(), result.crow_indices()), tuple(result.shape))


def _operation(formula: Callable[..., torch.Tensor]) -> Callable[..., Call]:
    def converted(x: Any) -> torch.Tensor:
        return torch.sparse_csr_tensor(x.indptr, x.indices, x.data, x.shape) if sp.issparse(x) else torch.as_tensor(x)

    def prepare(**operands: Any) -> Call:
        own = {name: converted(x) for name, x in operands.items()}
        return lambda: formula(**own)

    return prepare


def _inner_products(A: torch.Tensor, U: torch.Tensor, V: torch.Tensor) -> Any:
    return torch.sparse.sampled_addmm(A, U, V.t(), beta=0)


def _weighted(A: torch.Tensor, U: torch.Tensor, V: torch.Tensor) -> Any:
    products = _inner_products(A, U, V)
    products.values().mul_(A.values())
    return products


spmv = _operation(lambda A, x: torch.mv(A, x))
spmm = _operation(lambda A, X: torch.mm(A, X))
sddmm = _operation(_weighted)
spmv_transposed = _operation(lambda A, x: torch.mv(A.t(), x))
spgemm = _operation(lambda A, B: torch.mm(A, B))  # unsorted, since PyTorch has no call that would sort it
add = _operation(lambda A, B: A + B)
add_three = _operation(lambda A, B, D: A + B + D)
transpose = _operation(lambda A: A.t().to_sparse_csr())
cross_entropy = _operation(lambda A, U, V: torch.dot(_inner_products(A, U, V).values().log_(), A.values()))
attention = _operation(lambda A, U, V, W: torch.mm(_weighted(A, U, V), W))
