"""Lines from around the classic kernels, each beside what a careful user of NumPy, SciPy or PyTorch would write."""

import importlib.util
import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

import tcgen
from benchmarks.kernels import fingerprint
from benchmarks.matrices import grid, network, ratings
from benchmarks.timing import best_seconds, median_seconds, print_table


class Line(NamedTuple):
    name: str
    text: str
    operands: Callable[[Generator], dict[str, Any]]
    with_scipy: Callable[[Any], Any]  # or with NumPy alone
    with_torch: Callable[[Any], Any] | None = None
    options: dict[str, Any] | None = None


def singles(rng: Generator, **shapes: tuple[int, ...]) -> dict[str, Any]:
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def graph(rng: Generator, n: int = 200_000, **widths: tuple[int, ...]) -> dict[str, Any]:
    return {"A": network(rng, n, 10), **{name: rng.random((n, *width)) for name, width in widths.items()}}


def counts(rng: Generator) -> dict[str, Any]:
    table = ratings(rng, 150_000, 400, 12)
    return {"Y": table, "m": table.mean(0)}


def squared_error(o: Any) -> Any:
    return o.A.data @ o.A.data - 2 * (o.U * (o.A @ o.V)).sum() + ((o.U.T @ o.U) * (o.V.T @ o.V)).sum()


def squared_distances(o: Any) -> Any:
    products = (o.T @ o.T.T).toarray()
    return products.diagonal()[:, None] + products.diagonal() - 2 * products


def large_products(o: Any) -> Any:
    product = o.T @ o.T.T
    product.data[product.data <= 3] = 0
    product.eliminate_zeros()
    return product


def softmax(o: Any) -> Any:
    weights = np.exp(o.X - o.X.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


LINES = (
    Line(
        "a thin chain", "D(i,l) = A(i,j) * B(j,k) * C(k,l)",
        lambda rng: singles(rng, A=(6, 1500), B=(1500, 1500), C=(1500, 1500)),
        lambda o: o.A @ o.B @ o.C, lambda o: o.A @ o.B @ o.C,
    ),
    Line(
        "a graph layer that widens", "Y(i,l) = A(i,j) * X(j,k) * W(k,l)",
        lambda rng: graph(rng, 100_000, X=(12,)) | {"W": rng.random((12, 96))},
        lambda o: o.A @ o.X @ o.W, lambda o: o.A @ o.X @ o.W,
    ),
    Line(
        "a shifted matrix", "C(i,j) = A(i,j) + s * (i == j)", lambda rng: {"A": grid(rng, 1e5), "s": 0.5},
        lambda o: o.A + o.s * sp.eye_array(o.A.shape[0], format="csr"), options={"formats": {"C": "csr"}},
    ),
    Line(
        "the complement of a graph", "y(i) = (1 - A(i,j)) * x(j)", partial(graph, x=()),
        lambda o: o.x.sum() - o.A @ o.x,
    ),
    Line(
        "a squared error", "r = (A(i,j) - sum(k, U(i,k) * V(j,k))) ** 2", partial(graph, U=(16,), V=(16,)),
        squared_error,
    ),
    Line(
        "a centred covariance", "C(j,k) = (Y(i,j) - m(j)) * (Y(i,k) - m(k))", counts,
        lambda o: (o.Y.T @ o.Y).toarray() - o.Y.shape[0] * np.outer(o.m, o.m),
    ),
    Line(
        "distances between sparse rows", "C(a,b) = (T(a,k) - T(b,k)) ** 2",
        lambda rng: {"T": ratings(rng, 1500, 50_000, 200)}, squared_distances, options={"formats": {"C": "dense"}},
    ),
    Line(
        "a product and a threshold", "P(i,j) = T(i,k) * T(j,k); C(i,j) = where(P(i,j) > 3, P(i,j), 0)",
        lambda rng: {"T": ratings(rng, 20_000, 5000, 10)}, large_products, options={"prune": True},
    ),
    Line(
        "log1p of a sparse matrix", "C(i,j) = log1p(A(i,j))", graph, lambda o: o.A.log1p(),
    ),
    Line(
        "tanh", "Y(i,j) = tanh(X(i,j))", partial(singles, X=(3000, 1000)),
        lambda o: np.tanh(o.X), lambda o: o.X.tanh(),
    ),
    Line(
        "softmax", "E(i,j) = exp(X(i,j) - max(k, X(i,k))); Y(i,j) = E(i,j) / sum(k, E(i,k))",
        partial(singles, X=(3000, 1000)), softmax, lambda o: o.X.softmax(1),
    ),
    Line(
        "a matrix product", "C(i,j) = A(i,k) * B(k,j)", partial(singles, A=(1100, 900), B=(900, 1300)),
        lambda o: o.A @ o.B, lambda o: o.A @ o.B,
    ),
    Line(
        "a linear layer", "Y(i,j) = maximum(sum(k, X(i,k) * W(j,k)) + b(j), 0)",
        partial(singles, X=(6000, 200), W=(300, 200), b=(300,)),
        lambda o: np.maximum(o.X @ o.W.T + o.b, 0), lambda o: o.b.addmm(o.X, o.W.T).relu_(),
    ),
)  # fmt: skip


def with_tcgen(line: Line, operands: dict[str, Any]) -> tuple[float, float]:
    tensors = {name: tcgen.asarray(x) if sp.issparse(x) else x for name, x in operands.items()}
    return timed(partial(tcgen.compile(line.text, **line.options or {}), tensors))


def with_scipy(line: Line, operands: dict[str, Any]) -> tuple[float, float]:
    return timed(partial(line.with_scipy, SimpleNamespace(**operands)))


def with_torch(line: Line, operands: dict[str, Any]) -> tuple[float, float] | None:
    if not line.with_torch or not importlib.util.find_spec("torch"):
        return None
    tensors = {name: tcgen.asarray(x).to_torch() for name, x in operands.items()}
    return timed(partial(line.with_torch, SimpleNamespace(**tensors)))


def timed(call: Callable[[], Any]) -> tuple[float, float]:
    return median_seconds(call), fingerprint(call())


CONTENDERS = {"NumPy and SciPy": with_scipy, "PyTorch": with_torch, "tcgen": with_tcgen}


def contest(line: Line) -> dict[str, float]:
    def check(fingerprints: dict[str, float]) -> None:
        if not all(math.isclose(value, fingerprints["tcgen"], rel_tol=1e-3) for value in fingerprints.values()):
            raise SystemExit(f"the results of {line.name} differ: {fingerprints}")

    operands = line.operands(np.random.default_rng(0))
    return best_seconds({name: partial(job, line, operands) for name, job in CONTENDERS.items()}, check)


def report(lines: Iterable[Line]) -> None:
    leads = []

    def rows() -> Iterator[list[str]]:
        for line in lines:
            seconds = contest(line)
            leads.append(min(time for name, time in seconds.items() if name != "tcgen") / seconds["tcgen"])
            times = [f"{1000 * seconds[name]:.3g}" if name in seconds else "" for name in CONTENDERS]
            yield [line.name, *times, f"{leads[-1]:.2f}x"]

    print_table(["milliseconds", *CONTENDERS, "lead"], rows())
    print(f"\nLead over the faster peer: geometric mean {statistics.geometric_mean(leads):.2f}x.")


def main() -> None:
    report(LINES)
