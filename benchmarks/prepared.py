"""What `Kernel.prepare` gains and costs, beside the plain kernel, and beside the libraries that have the product."""

import gc
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

import tcgen
from benchmarks.kernels import contest
from benchmarks.matrices import Sparse, assembled, grid, network
from benchmarks.timing import Call, isolated, median_ratio, median_seconds, print_table, resident_bytes
from benchmarks.workloads import Operands, Workload, beside

SPMV, SPMM = "y(i) = A(i,j) * x(j)", "Y(i,k) = A(i,j) * X(j,k)"
OPERATIONS = {SPMV: "spmv", SPMM: "spmm"}  # as the peers know them


class Case(NamedTuple):
    text: str
    operands: Callable[[Generator, float], dict[str, Any]]  # for about so many entries
    kept: str
    renewed: str = ""


def poisson(rng: Generator, entries: float) -> Sparse:
    side = round((entries / 7) ** (1 / 3))
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(sp.kronsum(line, line), line))


def mesh(rng: Generator, entries: float) -> Sparse:
    """Each point has 8 to 22 neighbours, whose numbers are near its own."""
    n = int(entries / 15)
    rows = np.arange(n).repeat(rng.integers(8, 23, n))
    return assembled(rng, rows, (rows + rng.normal(0, 500, len(rows)).astype(int)).clip(0, n - 1), (n, n))


def blocks(rng: Generator, entries: float) -> Sparse:
    whole = sp.coo_array(sp.kron(mesh(rng, entries / 9), np.ones((3, 3))))
    return assembled(rng, whole.row, whole.col, whole.shape)


def stencil(rng: Generator, entries: float) -> Sparse:
    return grid(rng, entries / 27)


def graph(rng: Generator, entries: float) -> Sparse:
    return network(rng, int(entries / 12), 12).sign()


def with_vectors(matrix: Callable[[Generator, float], Sparse], names: str = "x") -> Callable[..., dict[str, Any]]:
    def operands(rng: Generator, entries: float) -> dict[str, Any]:
        A = matrix(rng, entries)
        return {"A": A} | {name: rng.random(A.shape[0]) for name in names}

    return operands


def coarsening(rng: Generator, entries: float) -> dict[str, Any]:
    A = stencil(rng, entries / 4)
    rows = np.arange(A.shape[0])
    return {"A": A, "P": (A @ assembled(rng, rows, rows // 16, (len(rows), len(rows) // 16 + 1))).sorted_indices()}


CASES = {
    "stencil": Case(SPMV, with_vectors(stencil), "A"),
    "Poisson": Case(SPMV, with_vectors(poisson), "A"),
    "3x3 blocks": Case(SPMV, with_vectors(blocks), "A"),
    "3x3 blocks, 8 columns": Case(SPMM, lambda r, n: beside(r, blocks(r, n / 2), 8, X=1), "A"),
    "mesh": Case(SPMV, with_vectors(mesh), "A"),
    "unweighted network": Case(SPMV, with_vectors(graph), "A"),
    "mesh, transposed": Case("y(j) = A(i,j) * x(i)", with_vectors(mesh), "A"),
    "stencil, scaled": Case("y(i) = d(i) * A(i,j) * d(j) * x(j)", with_vectors(stencil, "dx"), "Ad"),
    "product, new values": Case(
        "C(i,j) = A(i,k) * B(k,j)", lambda r, n: {x: stencil(r, n / 8) for x in "AB"}, "", "AB"
    ),
    "Galerkin, new values": Case("C(i,j) = P(k,i) * A(k,l) * P(l,j)", coarsening, "P", "A"),
    "sum, new values": Case("C(i,j) = A(i,j) + B(i,j)", lambda r, n: {x: graph(r, n / 2) for x in "AB"}, "", "AB"),
}


def measured(case: Case, entries: float, budget: float) -> list[str]:
    made = case.operands(np.random.default_rng(0), entries)
    operands = {name: tcgen.asarray(x) if sp.issparse(x) else x for name, x in made.items()}
    kernel, kept = tcgen.compile(case.text), {name: operands[name] for name in case.kept + case.renewed}
    given = {name: x for name, x in operands.items() if name not in case.kept}
    plain = partial(kernel, operands)

    def prepared() -> Callable[[], Any]:
        call = partial(kernel.prepare(kept), given)
        call()
        return call

    np.testing.assert_allclose(tcgen.asarray(prepared()()).values, tcgen.asarray(plain()).values, atol=1e-9)
    gc.collect()
    before, fast = resident_bytes(), prepared()
    held = resident_bytes() - before
    seconds, gain = median_seconds(plain, budget / 4), median_ratio(plain, fast, budget)
    cost = median_seconds(prepared, budget / 4) / seconds
    own = sum(x.data.nbytes + (x.indices.nbytes if sp.issparse(x) else 0) for name, x in made.items() if name in kept)
    pays = f"{cost / (1 - 1 / gain):.0f}" if gain > 1 else "never"
    return [f"{1000 * seconds:.2f}", f"{gain:.2f}x", f"{cost:.0f}", pays, f"{held / own:.2f}x"]


class WithMatrixKept(Workload):
    def call(self, operands: Operands, threads: int | None = None) -> Call:
        given = {name: x for name, x in operands.items() if name != "A"}
        return partial(tcgen.compile(self.text).prepare(A=operands["A"]), given, threads=threads)


def lead(name: str, case: Case, entries: float) -> float:
    seconds = contest(WithMatrixKept(name, OPERATIONS[case.text], case.text, lambda r, _: case.operands(r, entries)))
    ours = seconds.pop("tcgen")
    return min(seconds.values()) / ours


def main(entries: float = 6e6, budget: float = 1) -> None:
    leads: dict[str, float] = {}

    def rows() -> Iterator[list[str]]:
        for name, case in CASES.items():
            if case.text in OPERATIONS:
                leads[name] = lead(name, case, entries)
            shown = f"{leads[name]:.2f}x" if name in leads else ""
            yield [name, *isolated(partial(measured, case, entries, budget)), shown]

    print("Preparing includes the first call, with the kernels in the cache. Memory is over that of the kept operands.")
    header = ["", "plain call, ms", "gain", "preparing, in plain calls", "calls until it pays", "memory", "lead"]
    print_table(header, rows())
    print(f"\nLead over the fastest peer: geometric mean {statistics.geometric_mean(leads.values()):.2f}x.")
