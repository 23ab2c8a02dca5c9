"""The expressions that are timed, with their operands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

import tcgen
from benchmarks.matrices import Sparse, chain, events, grid, lower_edges, network, ratings
from benchmarks.timing import Call

Operands = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    name: str
    operation: str  # what the peers know it as
    text: str
    make: Callable[[Generator, float], Operands]  # from a generator and a scale
    fill: float = 0  # of the sparse operands
    formats: dict[str, str] | None = None
    is_linear: bool = True  # whether its work follows its entries

    def operands(self, scale: float = 1) -> Operands:
        return self.make(np.random.default_rng(1), scale)

    def call(self, operands: Operands, threads: int | None = None) -> Call:
        def stored(x: Any) -> Any:
            return tcgen.asarray(x, "ds" + "s" * (x.ndim - 2), self.fill) if sp.issparse(x) else x

        kernel = tcgen.compile(self.text, self.formats)
        return partial(kernel, **{name: stored(x) for name, x in operands.items()}, threads=threads)


def beside(rng: Generator, A: Sparse, width: int = 0, dtype: str = "float64", **modes: int) -> Operands:
    """A, and for each name a dense operand as long as that mode of A, with `width` columns if any."""
    dense = {
        name: rng.uniform(0.1, 1, (A.shape[mode], width) if width else A.shape[mode]) for name, mode in modes.items()
    }
    return {name: x.astype(dtype) for name, x in {"A": A, **dense}.items()}


def _spmv(name: str, matrix: Callable[[Generator, float], Sparse], is_linear: bool = True) -> Workload:
    return Workload(
        f"SpMV, {name}", "spmv", "y(i) = A(i,j) * x(j)", lambda r, s: beside(r, matrix(r, s), x=1), is_linear=is_linear
    )


def _spmm(name: str, matrix: Callable[[Generator, float], Sparse], width: int, dtype: str) -> Workload:
    text = "Y(i,k) = A(i,j) * X(j,k)"
    return Workload(
        f"SpMM, {name}, {width} {dtype}", "spmm", text, lambda r, s: beside(r, matrix(r, s), width, dtype, X=1)
    )


def _spgemm(name: str, matrix: Callable[[Generator, float], Sparse]) -> Workload:
    text = "C(i,j) = A(i,k) * B(k,j)"
    return Workload(f"SpGEMM, {name}", "spgemm", text, lambda r, s: {n: matrix(r, s) for n in "AB"}, is_linear=False)


def _networks(names: str, degree: int) -> Callable[[Generator, float], Operands]:
    return lambda r, s: {name: network(r, 200_000, degree * s) for name in names}


WORKLOADS = [
    _spmv("grid", lambda r, s: grid(r, 250_000 * s)),
    _spmv("network", lambda r, s: network(r, 400_000, 12 * s)),
    _spmv("chain", lambda r, s: chain(r, 1_000_000 * s)),
    _spmv("64 by 64", lambda r, s: grid(r, 64), is_linear=False),
    Workload(
        "SpMV, transposed", "spmv_transposed", "y(j) = A(i,j) * x(i)", lambda r, s: beside(r, grid(r, 250_000 * s), x=0)
    ),
    _spmm("grid", lambda r, s: grid(r, 100_000 * s), 16, "float64"),
    _spmm("grid", lambda r, s: grid(r, 100_000 * s), 7, "float32"),
    _spmm("network", lambda r, s: network(r, 100_000, 16 * s), 64, "float32"),
    _spmm("network", lambda r, s: network(r, 50_000, 16 * s), 100, "float64"),
    _spmm("network", lambda r, s: network(r, 30_000, 16 * s), 300, "float32"),
    Workload(
        "SDDMM",
        "sddmm",
        "C(i,j) = A(i,j) * U(i,k) * V(j,k)",
        lambda r, s: beside(r, network(r, 50_000, 20 * s), 64, U=0, V=1),
    ),
    _spgemm("grid", lambda r, s: grid(r, 30_000 * s)),
    _spgemm("network", lambda r, s: network(r, 100_000, 8 * s)),
    Workload("sum of two", "add", "C(i,j) = A(i,j) + B(i,j)", _networks("AB", 12)),
    Workload("sum of three", "add_three", "C(i,j) = A(i,j) + B(i,j) + D(i,j)", _networks("ABD", 8)),
    Workload("transpose", "transpose", "C(i,j) = A(j,i)", _networks("A", 16), formats={"C": "csr"}),
    Workload("tensor times vector", "ttv", "Y(i,j) = A(i,j,k) * x(k)", lambda r, s: beside(r, events(r, 4e6 * s), x=2)),
    Workload(
        "MTTKRP",
        "mttkrp",
        "Y(i,r) = A(i,j,k) * U(j,r) * V(k,r)",
        lambda r, s: beside(r, events(r, 4e6 * s), 32, U=1, V=2),
    ),
    Workload(
        "triangles",
        "triangles",
        "t = A(i,j) * A(i,k) * A(j,k)",
        lambda r, s: {"A": lower_edges(r, 100_000 * s, 16)},
        is_linear=False,
    ),
    Workload(
        "cross-entropy",
        "cross_entropy",
        "t = A(i,j) * log(sum(k, U(i,k) * V(j,k)))",
        lambda r, s: beside(r, ratings(r, 10_000 * s, 1000, 50), 200, U=0, V=1),
    ),
    Workload(
        "attention",
        "attention",
        "Y(i,l) = A(i,j) * U(i,k) * V(j,k) * W(j,l)",
        lambda r, s: beside(r, network(r, 50_000, 20 * s), 32, U=0, V=1, W=1),
    ),
    Workload(
        "min-plus",
        "min_plus",
        "y(i) = min(j, A(i,j) + x(j))",
        lambda r, s: beside(r, network(r, 400_000, 12 * s), x=1),
        np.inf,
    ),
]
