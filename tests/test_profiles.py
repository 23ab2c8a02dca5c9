"""Plans follow the operands' sizes, entries and skew. Work is counted here, never timed."""

import functools
import itertools
import math

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, note, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.calls.recipe import make_recipe
from tcgen.notation.nodes import Reduce
from tcgen.notation.profile import Profile
from tcgen.notation.specialize import specialize
from tcgen.plan.planner import make_plan
from tcgen.storage.figures import rounded

rng = np.random.default_rng(0)


def scattered(rows, columns, entries):
    places = rng.integers(rows, size=entries), rng.integers(columns, size=entries)
    return sp.csr_array((rng.random(entries), places), (rows, columns))


def stages(kernel):
    return [line for line in kernel.explain().splitlines() if line.startswith("Stage")]


@st.composite
def networks(draw):
    """Dense factors that share indices, the indices of the result, and sizes from 2 to some thousands."""
    names = "abcdefg"[: draw(st.integers(4, 7))]
    sizes = {name: int(2 ** draw(st.floats(1, 12))) for name in names}
    factors = [names[n : n + 2] for n in range(len(names) - 1)]
    for n in draw(st.lists(st.integers(0, len(factors) - 1), max_size=2)):
        factors[n] = "".join(dict.fromkeys(factors[n] + draw(st.sampled_from(names))))
    return draw(st.permutations(factors)), draw(st.lists(st.sampled_from(names), max_size=2, unique=True)), sizes


def least_work(factors, kept, sizes):
    """Of multiplying two at a time, in every order."""

    @functools.cache
    def best(group):
        outside = set(kept).union(*(factor for n, factor in enumerate(factors) if n not in group))
        own = set().union(*(factors[n] for n in group))
        if len(group) == 1:
            return math.prod(sizes[i] for i in own), own & outside
        halves = (frozenset(half) for n in range(1, len(group)) for half in itertools.combinations(group, n))
        pairs = ((best(half), best(group - half)) for half in halves)
        return min(a[0] + b[0] + math.prod(sizes[i] for i in a[1] | b[1]) for a, b in pairs), own & outside

    return best(frozenset(range(len(factors))))[0]


def counted_work(stage, sizes):
    """The steps of every innermost loop. A reduction runs inside only the loops that it needs."""

    def within(node, loops):
        if not isinstance(node, Reduce):
            return sum(within(child, loops) for child in node.children)
        around = loops[: max((n + 1 for n, index in enumerate(loops) if index in node.free), default=0)]
        inside = (*around, *node.indices)
        return math.prod(sizes[index.name] for index in inside) + within(node.body, inside)

    return math.prod(sizes[index.name] for index in stage.loops) + within(stage.value, stage.loops)


@settings(max_examples=25)
@given(networks())
def test_the_work_of_a_plan_is_near_that_of_the_best_order(network):
    factors, kept, sizes = network
    text = f"R({','.join(kept)}) = " + " * ".join(f"T{n}({','.join(factor)})" for n, factor in enumerate(factors))
    program = make_recipe(text).program
    profile = Profile({index.dimension: rounded(sizes[index.name]) for index in program.indices})
    plan = make_plan(specialize(program, {}, profile=profile))
    note(f"{text} {sizes}")
    assert sum(counted_work(stage, sizes) for stage in plan.stages) <= 8 * least_work(factors, kept, sizes) + 2000


@pytest.mark.parametrize("thin, first", [(0, "A"), (3, "C")])
def test_a_chain_starts_at_its_thin_end(thin, first):
    sizes = [2 if n == thin else 200 for n in range(4)]
    A, B, C = (rng.random(sizes[n : n + 2]) for n in range(3))
    kernel = tcgen.compile("D(i,l) = A(i,j) * B(j,k) * C(k,l)")
    assert_allclose(kernel(A=A, B=B, C=C), A @ B @ C)
    assert f"{first}(" in next(stage for stage in stages(kernel) if "sum(" in stage)
    assert "size(j) = 256" in kernel.explain() and "Estimated work" in kernel.explain()


def test_a_heavy_column_is_seen_before_a_product_is_formed():
    n = 40_000
    K, M = sp.csr_array((rng.random(n), (np.arange(n), np.zeros(n, int))), (n, n)), scattered(n, n, 8 * n)
    kernel, u = tcgen.compile("C(i,j) = M(i,j) * K(i,k) * R(k,j)"), K.sum(1)
    assert abs(kernel(M=M, K=K, R=K.T.tocsr()).to_scipy() - M * u[:, None] * u).max() < 1e-12
    assert "has most of them" in kernel.explain() and "temporary" not in kernel.explain()


def test_a_scipy_matrix_that_is_edited_gets_the_plan_of_a_new_one():
    n, kernel = 20_000, tcgen.compile("y(i) = A(i,j) * x(j)")
    A, x = sp.eye_array(n, format="csr"), rng.random(n)
    for _ in range(2):
        kernel(A=A, x=x)
    assert "i is cut into parts" in kernel.explain()
    A.indptr[1:] = n  # all entries are now in the first row
    assert_allclose(kernel(A=A, x=x, threads=3)[:2], [x.sum(), 0])
    assert "j is cut into parts" in kernel.explain()


@pytest.mark.parametrize(
    "text, expected",
    [
        ("y(i) = max(j, A(i,j) * x(j))", lambda A, x: (A * x).max(1)),
        ("y(i) = 1 + A(i,j) * x(j)", lambda A, x: 1 + A @ x),
        ("C(i,j) = A(i,j) * x(j)", lambda A, x: A * x),
        ("r = A(i,j) * x(j) ** 2", lambda A, x: (A @ x**2).sum()),
    ],
)
@pytest.mark.parametrize("format", ["dense", "csr"])
def test_threads_share_an_inner_loop_where_the_outer_is_short(text, expected, format):
    A, x, kernel = rng.random((2, 40_000)) * (rng.random((2, 40_000)) < 0.5), rng.random(40_000), tcgen.compile(text)
    for threads in (1, 3):
        assert_allclose(np.asarray(kernel(A=tcgen.asarray(A, format), x=x, threads=threads)), expected(A, x))
    assert "j is cut into parts" in kernel.explain()


def test_a_centred_covariance_merges_no_columns():
    Y = scattered(20_000, 200, 100_000)
    kernel, m = tcgen.compile("C(j,k) = (Y(i,j) - m(j)) * (Y(i,k) - m(k))"), Y.mean(0)
    assert_allclose(kernel(Y=Y, m=m), (Y.toarray() - m).T @ (Y.toarray() - m), atol=1e-9)
    assert not any(word in kernel.explain() for word in ("merges", "workspace"))


def test_a_threshold_is_applied_as_the_product_is_drained():
    A = scattered(3000, 300, 20_000)
    kernel = tcgen.compile("P(i,j) = A(i,k) * A(j,k); C(i,j) = where(P(i,j) > 1, P(i,j), 0)", prune=True)
    C, P = kernel(A=A, threads=3), A @ A.T
    assert C.nnz == (P > 1).nnz > 0 and abs(C.to_scipy() - P * (P > 1)).max() < 1e-12
    assert "temporary" not in kernel.explain()


def test_no_temporary_holds_a_product_that_is_larger_than_its_operands():
    A, (U, V) = scattered(3000, 3000, 9000), rng.random((2, 3000, 4))
    kernel = tcgen.compile("r = abs(A(i,j) - sum(k, U(i,k) * V(j,k)))")
    assert_allclose(kernel(A=A, U=U, V=V), abs(A - U @ V.T).sum())
    assert "temporary" not in kernel.explain()


@pytest.mark.parametrize(
    "text, fill, expected",
    [
        ("q(j) = min(i, f(i) + A(i,j))", np.inf, lambda row, seen: row + 2),
        ("q(j) = where(seen(j), 0, sum(i, f(i) * A(i,j)))", 0, lambda row, seen: np.where(seen, 0, 2 * row)),
        (
            "q(j) = where(seen(j), inf, min(i, f(i) + A(i,j)))",
            np.inf,
            lambda row, seen: np.where(seen, np.inf, row + 2),
        ),
    ],
)
def test_a_step_from_a_frontier_visits_only_its_edges(text, fill, expected):
    n = 50_000
    A, seen = tcgen.asarray(scattered(n, n, 8 * n), fill_value=fill), rng.random(n) < 0.5
    operands = {"A": A, "f": tcgen.Tensor.from_coo([[7]], [2.0], (n,), "s", fill)} | (
        {"seen": seen} if "seen" in text else {}
    )
    kernel, row, edges = tcgen.compile(text, {"q": "s"}), np.full(n, fill, float), slice(*A.positions(1)[7:9])
    row[A.coordinates(1)[edges]] = A.values[edges]
    q = kernel(operands)
    assert_array_equal(q.to_numpy(), expected(row, seen))
    assert q.nnz == edges.stop - edges.start and "for j: counts through every coordinate\n" not in kernel.explain()


@pytest.mark.parametrize("n", [10, 50_000])
def test_a_nan_in_a_row_outside_the_frontier_shows_as_in_numpy(n):
    A, kernel = tcgen.asarray(scattered(n, n, 8 * n), fill_value=np.inf), tcgen.compile("q(j) = min(i, f(i) + A(i,j))")
    f = tcgen.Tensor.from_coo([[7]], [2.0], (n,), "s", np.inf)
    assert not np.isnan(np.asarray(kernel(A=A, f=f).to_numpy())).any()
    A.values[-1] = np.nan
    assert np.flatnonzero(np.isnan(kernel(A=A, f=f).to_numpy())).tolist() == [A.coordinates(1)[-1]]


@pytest.mark.parametrize("share", [1, 0.05])
def test_a_heavy_row_is_summed_once_however_often_it_is_needed(share):
    n = 50_000
    columns = np.where(rng.random(n) < share, 0, np.arange(n))
    K = tcgen.Tensor.from_coo([np.arange(n), columns], np.ones(n), (n, n), "csr")
    kernel = tcgen.compile("y(i) = K(i,j) * R(j,k) * x(k)")
    y = kernel(K=K, R=K.T.asformat("csr"), x=np.ones(n))
    assert_array_equal(y, np.bincount(columns)[columns])
    assert "Stage 2" in kernel.explain()


def test_adding_a_sparse_vector_in_place_visits_only_its_entries():
    level, kernel = np.ones(50_000), tcgen.compile("level(j) -= 2 * f(j)")
    kernel(f=tcgen.Tensor.from_coo([[3, 9]], [1.0, 2.0], level.shape, "s"), out=level)
    assert level[[3, 9]].tolist() == [-1, -3] and level.sum() == 50_000 - 6
    assert "counts through" not in kernel.explain()


def test_a_wide_sum_is_merged_a_few_operands_at_a_time():
    operands = {f"A{n}": scattered(20, 20, 30) for n in range(30)}
    kernel = tcgen.compile("C(i,j) = " + " - ".join(f"{name}(i,j)" for name in operands))
    assert_array_equal(
        kernel(operands).to_numpy(), functools.reduce(np.subtract, (A.toarray() for A in operands.values()))
    )
    assert len(stages(kernel)) == 5


def test_a_warm_cache_plans_nothing(python):
    script = "print(tcgen.evaluate('r = x(i) * sqrt(x(i)) * 3', x=np.full(5, 4.0)))"
    assert python(script) == python(f"import tcgen.compiler; tcgen.compiler.make_plan = None\n{script}") == "120.0"


def test_a_warm_cache_derives_no_gradient(python):
    kernel = "tcgen.compile('t(i) = a(i) * b(i); y(i) += t(i) * t(i) * c(i)').vjp('a')"
    script = f"print({kernel}(a=[1.0], b=[2.0], c=[3.0], dy=[1.0]))"
    forbidden = "import sys, tcgen.compiler; sys.modules['sympy'] = tcgen.compiler.make_plan = None"
    assert python(script, PYTHONHASHSEED=1) == python(f"{forbidden}\n{script}", PYTHONHASHSEED=2) == "[24.]"


def test_ctrl_c_stops_a_long_call_and_a_handler_that_returns_lets_it_finish(python):
    script = """
import os, signal, sys, threading, time
kernel, x = tcgen.compile("y(i) = sum(j, sin(x(i) * x(j)))"), np.ones(3_000_000)
signal.signal(signal.SIGINT, signal.default_int_handler)
kernel(x=x[:20_000])
def interrupt_once_running():
    while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "run":
        time.sleep(0.01)
    time.sleep(0.3)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt_once_running).start()
try:
    kernel(x=x)
except KeyboardInterrupt:
    print("stopped")
signal.signal(signal.SIGINT, lambda *_: None)
threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
print(np.allclose(kernel(x=x[:20_000]), 20_000 * np.sin(1)))
"""
    assert python(script, TCGEN_CFLAGS="").split() == ["stopped", "True"]
