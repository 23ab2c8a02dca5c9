"""`for i:` beside the definition: at each step NumPy computes the whole right side, and that step's part is kept."""

import itertools
import pickle
import re

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import spsolve_triangular

import tcgen
from tcgen.calls.recipe import make_recipe
from tcgen.compiler import compile_program
from tcgen.nest.nodes import Count, Sharing
from tcgen.nest.scans import LONG
from tcgen.plan.recurrences import WINDOW

N = 7
FORWARD = "for i: x(i) = (b(i) - (j < i) * A(i,j) * x(j)) / A(i,i)"
BACKWARD = "for i descending: x(i) = (b(i) - (j > i) * A(i,j) * x(j)) / A(i,i)"
SWEEP = "for i: x(i) = (b(i) - (j != i) * A(i,j) * x(j)) / A(i,i)"
SCAN = "for t: h(t,d) = a(t,d) * padded(h(t-1,d)) + u(t,d)"
ILU = "for i, j: F(i,j) = (F(i,j) - (k < minimum(i,j)) * F(i,k) * F(k,j)) / where(j < i, F(j,j), 1)"


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape)


def matrix(n=N, density=0.4, seed=0):
    """With a full diagonal, which outweighs the rest."""
    return random(n, n, seed=seed) * (random(n, n, seed=seed + 1) < 0.5 + density) / n + np.diag(random(n, seed=seed))


def stepped(start, loops, right_side, updated=True):
    """`loops` has each step's mode, complemented if it descends. Only the elements that are `updated` change."""
    state = np.array(start, float)
    modes = [max(mode, ~mode) for mode in loops]
    ranges = [range(state.shape[mode])[:: 1 if mode in loops else -1] for mode in modes]
    for step in itertools.product(*ranges):
        place = tuple(dict(zip(modes, step)).get(mode, slice(None)) for mode in range(state.ndim))
        with np.errstate(all="ignore"):
            state[place] = np.where(updated, right_side(state), state)[place]
    return state


def shifted(x, by, axis=0):
    """`padded(x(i - by))`"""
    widths = [(max(by, 0), max(-by, 0)) if mode == axis else (0, 0) for mode in range(x.ndim)]
    return np.pad(x, widths).take(np.arange(x.shape[axis]) + max(-by, 0), axis)


def as_array(result):
    return result.to_numpy() if isinstance(result, tcgen.Tensor) else result


def nests(text, formats, **options):
    recipe = make_recipe(text, formats, **options)
    return compile_program(recipe.program, recipe.traits, recipe.options).nests


def gauss_seidel(A, b, x, loops=(0,)):
    return stepped(x, loops, lambda x: (b - (A - np.diag(A.diagonal())) @ x) / A.diagonal())


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dcsr", "dense", "bsr2x2"])
def test_substitution_in_both_directions(format):
    A, b = matrix(), random(N)
    text = f"{FORWARD.replace('x(', 'y(')}\n{BACKWARD.replace('b(', 'y(')}"
    expected = np.linalg.solve(np.triu(A), np.linalg.solve(np.tril(A), b))
    assert_allclose(tcgen.evaluate(text, A=tcgen.asarray(A, format), b=b), expected)


@pytest.mark.parametrize("portable", [False, True])
def test_a_symmetric_sweep_over_short_and_long_rows(portable):
    n = 2 * LONG
    A, b, x = matrix(n, 0.9), random(n), random(n, seed=1)
    A[::2] *= np.eye(n)[::2] + (matrix(n, 0.05, seed=2)[::2] != 0)
    kernel = tcgen.compile(f"{SWEEP}\n{SWEEP.replace('i:', 'i descending:')}", portable=portable)
    assert_allclose(kernel(A=tcgen.asarray(A, "csr"), b=b, x=x), gauss_seidel(A, b, gauss_seidel(A, b, x), [~0]))


A, B = matrix(), random(N, N, seed=5)
STRICT = A - np.diag(A.diagonal())
RIGHT_SIDES = {
    # Parts without the index of the steps, which a plan would like to compute once.
    "for i: x(i) = b(i) + sum(j, x(j)) / 8": lambda x: B[0] + x.sum() / 8,
    "for i: x(i) = b(i) * exp(-x(1)) + x(i) / max(j, x(j))": lambda x: B[0] * np.exp(-x[1]) + x / x.max(),
    "for i: x(i) = A(i,j) * tanh(x(j))": lambda x: A @ np.tanh(x),
    "for i descending: x(i) = A(i,j) * A(j,k) * x(k)": lambda x: A @ A @ x,
    # Sums that a plan would like to take term by term, or to scatter.
    "for i: x(i) = (1 - A(i,j)) * x(j) / 8": lambda x: (1 - A) @ x / 8,
    "for i: x(i) = sum(j, (A(i,j) - x(j)) ** 2) / 8": lambda x: ((A - x) ** 2).sum(1) / 8,
    "for i: x(i) = A(j,i) * x(j)": lambda x: x @ A,
    # Lanes, in vectors and tiles.
    "for i descending: X(i,k) = B(i,k) - (j != i) * A(i,j) * X(j,k)": lambda X: B - STRICT @ X,
    "for k: X(i,k) = X(i,j) * A(j,k) + 1": lambda X: X @ A + 1,
    # A step that reads what it writes, and across the grain.
    "for i: X(i,j) = X(j,i) + A(i,j)": lambda X: X.T + A,
    "for i: X(i,j) = X(i,j) / sum(k, X(i,k))": lambda X: X / X.sum(1, keepdims=True),
    "for j descending: X(i,j) = X(i,k) * X(k,j) / 8": lambda X: X @ X / 8,
    "for i, j descending: X(i,j) = X(j,i) - X(i,k) * A(k,j)": lambda X: X.T - X @ A,
    # Temporaries of one step.
    "for i: X(i,j) = B(j,k) * tanh(sum(l, A(k,l) * padded(X(i-1,l)))) + X(i,j)": (
        lambda X: np.tanh(shifted(X, 1) @ A.T) @ B.T + X
    ),
    "for j, i: X(i,j) = B(i,j) + maximum(padded(X(i-1,j)), padded(X(i,j+1)))": (
        lambda X: B + np.maximum(shifted(X, 1), shifted(X, -1, 1))
    ),
}


def loops_of(text):
    header, indices = re.match(r"for (.*): \w\((.*?)\)", text).groups()
    modes = [(indices.split(",").index(loop.split()[0]), "descending" in loop) for loop in header.split(",")]
    return [~mode if is_descending else mode for mode, is_descending in modes]


def operands_of(text, **named):
    named |= {"A": tcgen.asarray(A, "csr"), "B": B, "b": B[0]}
    return {name: value for name, value in named.items() if f"{name}(" in text}


@pytest.mark.parametrize("text", RIGHT_SIDES)
def test_no_read_of_the_result_leaves_its_step(text):
    x, X = random(N, seed=3), random(N, N, seed=3)
    expected = stepped(X if "X(" in text else x, loops_of(text), RIGHT_SIDES[text])
    assert_allclose(tcgen.evaluate(text, **operands_of(text, x=x, X=X)), expected)


@pytest.mark.parametrize(
    ("case", "format"), [(3, "s"), (7, "sd"), (9, "dcsr"), (10, "csc"), (12, "coo"), (13, "csr"), (14, "csr")]
)
def test_a_sparse_start_keeps_its_pattern(case, format):
    text, start = list(RIGHT_SIDES)[case], matrix(seed=8) * (np.arange(N) != 2)[:, None]
    start = tcgen.asarray(start[4] if format == "s" else start, format)
    stored = start.with_values(np.ones(start.nnz)).to_numpy() == 1
    result = tcgen.evaluate(text, **operands_of(text, x=start, X=start))
    assert_allclose(result.to_numpy(), stepped(start.to_numpy(), loops_of(text), RIGHT_SIDES[text], stored))
    assert result.format == start.format and np.array_equal(result.to_coo()[0], start.to_coo()[0])


@pytest.mark.parametrize(("format", "result"), [("csr", None), ("csc", None), ("coo", "dense")])
def test_incomplete_lu_matches_the_matrix_on_its_pattern(format, result):
    M = matrix(20, 0.3)
    out = np.empty_like(M) if result else None
    F = as_array(tcgen.compile(ILU)(F=tcgen.asarray(M, format), out=out))
    assert_array_equal(F != 0, M != 0)
    assert_allclose(((np.tril(F, -1) + np.eye(20)) @ np.triu(F))[M != 0], M[M != 0])


def test_temporaries_read_the_version_that_they_were_written_for():
    text = f"r(i) = b(i) - A(i,j) * x(j)\n{SWEEP}\ns(i) = 2 * x(i)\nfor i: x(i) = r(i) + s(i) + A(i,j) * x(j)"
    b, x = B[0], B[1].copy()
    first = gauss_seidel(A, b, x)
    expected = stepped(first, [0], lambda now: b - A @ x + 2 * first + A @ now)
    assert_allclose(tcgen.evaluate(text, A=tcgen.asarray(A, "csr"), b=b, x=x, out=x), expected)


def test_an_earlier_result_is_a_start_and_can_be_an_output():
    kernel = tcgen.compile(f"x(i) = 0\n{SWEEP}\ny(i) = x(i)\n{SWEEP}", outputs=["y", "x"])
    once, twice = kernel(A=tcgen.asarray(A, "csr"), b=B[0])
    assert_allclose(once, gauss_seidel(A, B[0], np.zeros(N)))
    assert_allclose(twice, gauss_seidel(A, B[0], once))


def test_a_sweep_starts_from_the_operand_or_else_from_out():
    kernel, operands, x = tcgen.compile(SWEEP), {"A": scipy.sparse.csr_array(A), "b": B[0]}, B[1].copy()
    expected = gauss_seidel(A, B[0], x)
    for _ in range(2):  # the second call of each kind takes a shortcut
        assert_allclose(kernel(**operands, x=x), expected)
        assert_allclose(kernel(**operands, x=x, out=np.zeros(N)), expected)
        assert_array_equal(x, B[1])
        assert_allclose(kernel(**operands, out=x.copy()), expected)
        with pytest.raises(tcgen.Error, match=r"recurrence for x .* starting value"):
            kernel(**operands)
    both = B[0].copy()
    assert_allclose(kernel(A=operands["A"], b=both, x=both, out=both), gauss_seidel(A, B[0], B[0]))
    assert kernel(**operands, x=x, out=x) is x
    assert_allclose(x, expected)
    assert "allocate" not in tcgen.compile(f"{SWEEP}\n{SWEEP}", {"A": "csr"}).source


def test_a_solve_may_be_given_a_start_of_which_only_the_pattern_counts():
    kernel, operands = pickle.loads(pickle.dumps(tcgen.compile(FORWARD))), {"A": A, "b": B[0]}
    assert_allclose(kernel(**operands, x=np.full(N, np.nan)), np.linalg.solve(np.tril(A), B[0]))
    some, expected = np.arange(N) % 2 == 0, np.zeros(N)
    expected[some] = np.linalg.solve(np.tril(A)[some][:, some], B[0, some])
    assert_allclose(kernel(**operands, x=tcgen.asarray(some * 1.0, "s")).to_numpy(), expected)
    assert_allclose(kernel(**operands, out=tcgen.asarray(some * 1.0, "s")).to_numpy(), expected)


@pytest.mark.parametrize(
    ("text", "needs_start"),
    [
        ("for i: x(i) = sum(j, where(j >= i, 0, A(i,j) * x(j)))", False),
        ("for i: x(i) = b(i) - sum(j, k, (k < j) * (j <= i) * A(i,j) * A(j,k) * x(k))", False),
        ("for i: x(i) = b(i) - (j < i) * U(i,k) * V(j,k) * x(j)", False),
        ("for i: x(i) = b(i) + w(k) * padded(x(i-k-1))", False),
        ("for i, j: L(i,j) = (A(i,j) - (k < minimum(i,j)) * L(i,k) * L(k,j)) / where(j < i, L(j,j), 1)", False),
        ("for i: x(i) = (j <= i) * A(i,j) * x(j)", True),
        ("for i descending: x(i) = (j < i) * A(i,j) * x(j)", True),
        ("for i: x(i) = ((j < i) + A(i,j)) * x(j)", True),
        ("for i: x(i) = (j < i) * A(i,j) * sum(j, x(j))", True),
        ("for i: x(i) = (j < i * 0.5 + 3) * x(j)", True),
        ("for i: X(i,j) = padded(X(i,j-1))", True),
        ("for j, i: X(i,j) = padded(X(i-1,j+1))", True),
    ],
)
def test_a_start_is_needed_unless_every_read_is_of_an_earlier_step(text, needs_start):
    assert bool(make_recipe(text).starts) == needs_start


@pytest.mark.parametrize(
    ("text", "operands", "dtype", "last"),
    [
        ("0.5 * padded(x(i-1)) + b(i)", {"b": np.ones(3, np.float32)}, np.float32, 1.75),
        ("padded(x(i-1)) / 2 + b(i)", {"b": np.ones(3, np.int32)}, np.float64, 1.75),
        ("padded(x(i-1)) | b(i)", {"b": np.array([0, 1, 0], bool)}, bool, True),
        ("where(b(i) > 0, 100 + padded(x(i-1)), 0)", {"b": np.ones(3, np.float32)}, np.int64, 300),
        ("x(i) + padded(x(i-1)) / 2", {"x": np.ones(3, np.int8)}, np.float64, 1.75),
    ],
)
def test_the_type_holds_every_step(text, operands, dtype, last):
    x = tcgen.evaluate(f"for i: x(i) = {text}", **operands)
    assert (x.dtype, x[-1]) == (dtype, last)


def test_a_zero_or_missing_diagonal_divides_by_zero():
    L = tcgen.Tensor.from_coo([[0, 1, 2, 3, 3], [0, 1, 0, 2, 3]], [2.0, 0.0, 4.0, 1.0, 1.0], (5, 5), "csr")
    assert_array_equal(tcgen.evaluate(FORWARD, A=L, b=[2.0, 1, 1, 1, 0]), [1, np.inf, -np.inf, np.inf, np.nan])
    assert tcgen.evaluate(FORWARD, A=scipy.sparse.csr_array((0, 0)), b=np.ones(0)).shape == (0,)


@pytest.mark.parametrize("bad", [None, "start", "edge"])
def test_infinite_gaps_are_skipped_until_a_value_is_one_that_they_do_not_swallow(bad):
    text, W, d = "for i: d(i) = min(j, W(i,j) + d(j))", np.where(A != 0, A, np.inf), 9 * B[0]
    d[-1], W[3, 3] = np.nan if bad == "start" else 1, -np.inf if bad == "edge" else 0
    result = tcgen.evaluate(text, W=tcgen.Tensor.from_numpy(W, "csr", np.inf), d=d)
    assert_allclose(result, stepped(d, [0], lambda d: (W + d).min(1)))
    assert not nests(text, {"W": "csr"}, fills={"W": np.inf})[-1].loops[0].reductions[1:]


def test_threads_share_lanes_or_the_inside_of_a_step(real_flags):
    a, u, W = random(40, 1100) - 0.5, random(40, 1100, seed=1), matrix(300) / 2
    network = "for t: h(t,d) = tanh(sum(e, W(d,e) * padded(h(t-1,e))) + u(t,d))"
    for threads in (1, 3):
        expected = stepped(0 * u, [0], lambda h: a * shifted(h, 1) + u)
        assert_allclose(tcgen.evaluate(SCAN, a=a, u=u, threads=threads), expected)
        expected = stepped(0 * u[:, :300], [0], lambda h: np.tanh(shifted(h, 1) @ W.T + u[:, :300]))
        assert_allclose(tcgen.evaluate(network, W=W, u=u[:, :300], threads=threads), expected)
    scan, layer = nests(SCAN, {})[-1], nests(network, {})[-1]
    assert (scan.threads.index.name, scan.threads.sharing) == ("d", Sharing.LANES) and scan.loops[-1].form
    assert layer.threads.index.name == "d" and [loop.index.name for loop in layer.steps] == ["t"]


def test_subscripts_may_come_from_index_arrays_or_from_the_result():
    parent = np.array([0, 0, 1, 1, 3])
    assert tcgen.evaluate("for i: d(i) = d(p(i)) + 1", d=np.zeros(5, int), p=parent).tolist() == [1, 2, 3, 3, 4]
    x = tcgen.evaluate("for i: x(i) = padded(x(x(0) + 1)) + padded(w(x(0)))", x=[0, 1, 2, 3], w=[1, 5, 7, 9])
    assert x.tolist() == [2, 10, 10, 10]


@pytest.mark.parametrize("is_ragged", [False, True])
def test_large_sweeps_take_even_rows_in_halves_and_ragged_ones_whole(is_ragged):
    n = 4000
    rng, offsets = np.random.default_rng(0), [-40, -1, 0, 1, 40]
    M = scipy.sparse.diags_array([1.0, 2, 9, 2, 1], offsets=offsets, shape=(n, n), format="csr")
    M += scipy.sparse.random_array((n, n), density=2 / n if is_ragged else 0, rng=rng)
    b, x = random(n), random(n, seed=1)
    expected = spsolve_triangular(scipy.sparse.tril(M, format="csr"), b - scipy.sparse.triu(M, 1) @ x)
    for text in (SWEEP, "for i: x(i) = x(i) + (b(i) - A(i,j) * x(j)) / A(i,i)"):
        kernel = tcgen.compile(text)
        assert_allclose(kernel(A=M, b=b, x=x), expected)
        assert ("to the limit" not in kernel.explain()) == is_ragged


@pytest.mark.parametrize(
    "text",
    [
        f"{FORWARD.replace('x(', 'y(')}\n{BACKWARD.replace('b(', 'y(').replace('A(i,j)', 'A(j,i)')}",
        f"{SWEEP}\n{SWEEP.replace('i:', 'i descending:')}",
        "for i: x(i) = x(i) / (i + 2) + (b(i) - A(i,j) * x(j)) / (9 + B(i,i))",
    ],
)
def test_a_prepared_kernel_takes_the_rows_in_another_order_to_the_same_values(text):
    n, rng = WINDOW + 500, np.random.default_rng(0)
    near = scipy.sparse.diags_array([1.0, 1, 1, 1], offsets=[-70, -1, 2, 9], shape=(n, n), format="csr")
    M = near.multiply(rng.random(n) < 0.7) + scipy.sparse.random_array((n, n), density=2 / n, rng=rng)
    kept = {"A": tcgen.asarray(M + 9 * scipy.sparse.eye_array(n), "csr"), "B": tcgen.asarray(M, "csr")}
    kept, given = {name: matrix for name, matrix in kept.items() if name in text}, {"b": random(n), "x": random(n)}
    kept["A"].values[kept["A"].positions(1)[n // 2]] = 0  # a stored zero, which must meet the infinity
    given["b"][kept["A"].coordinates(1)[kept["A"].positions(1)[n // 2]]] = np.inf
    kernel = tcgen.compile(text)
    fast, expected = kernel.prepare(kept), kernel(kept | given)
    assert np.isnan(expected[n // 2]) and np.isfinite(expected).sum() > 50
    assert_allclose(fast(given), expected)
    assert fast.explain().count("dependence: carried by turn") == text.count("for")


def test_order_cannot_move_the_loop_that_carries_the_dependence():
    text = "for i, j: X(i,j) = X(j,i) - X(i,k) * A(k,j)"
    result = tcgen.compile(text, order="k,j,i")(A=A, X=B)
    assert_allclose(result, stepped(B, [0, 1], lambda X: X.T - X @ A))


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dcsr"])
@pytest.mark.parametrize("text", [FORWARD, SWEEP, ILU, ILU.replace("F(i,k)", "F(k,i)")])
def test_the_work_follows_the_entries(text, format):
    for nest in nests(text, {"F" if "F" in text else "A": format}):
        assert sum(loop.walk == Count() for loop in nest.all_loops) <= 1


def test_a_solve_finds_the_diagonal_where_its_walk_ends():
    for text in (FORWARD, BACKWARD, SWEEP):
        kernel = tcgen.compile(text, {"A": "csr"}, portable=True)
        assert "tcgen_find" not in kernel.source and "tcgen_seek" not in kernel.source
        assert "dependence: carried by i" in kernel.explain()


@pytest.mark.parametrize(
    "text",
    [
        FORWARD,
        "for t descending: x(t,d) = tanh(sum(e, A(d,e) * padded(x(t+1,e))) + B(t,d))",
        "for i, j: x(i,j) = B(i,j) + maximum(padded(x(i-1,j)), padded(x(i,j-1))) * b(j)\nr = x(i,j) * x(j,i)",
    ],
)
def test_gradients_agree_with_differences(text):
    kernel, operands = tcgen.compile(text), operands_of(text)
    weights, seed = random(*np.shape(kernel(**operands))), "dr" if "r =" in text else "dx"
    gradients = kernel.vjp(*operands)(**operands, **{seed: weights})
    for (name, operand), gradient in zip(operands.items(), gradients, strict=True):
        is_sparse = isinstance(operand, tcgen.Tensor)
        values = operand.values if is_sparse else operand
        step = (random(*values.shape, seed=9) - 1) * 1e-6
        moved = [operand.with_values(v) if is_sparse else v for v in (values + step, values - step)]
        change = np.subtract(*(kernel(**operands | {name: one}) for one in moved)) / 2
        assert_allclose(((gradient.values if is_sparse else gradient) * step).sum(), (change * weights).sum(), 1e-5)


def test_a_sweep_has_no_gradient_but_what_follows_it_has():
    kernel = tcgen.compile(f"{SWEEP}\nr = w(i) * x(i)")
    with pytest.raises(tcgen.Error, match="recurrence for x has no gradient"):
        kernel.vjp("b")
    assert_allclose(kernel.vjp("w")(A=A, b=B[0], x=B[1], w=B[2], dr=1.0), gauss_seidel(A, B[0], B[1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("for j: y(i) = A(i,j) * y(j)", "j is not one"),
        ("for i, i: X(i,j) = 1", "already runs through i"),
        ("for i: X(i,i) = 1", "distinct indices"),
        ("for i x(i) = 1", "expected 'descending', ',' or ':'"),
        ("for i: x(i) = b(i) + x(i-1)", "reaches -1"),
        ("for i: x(i) = b(i) + b(int64(padded(x(i-1))))", "cannot depend on x"),
        ("for i: x(i) = 2 ** padded(x(i-1)) + int64(b(i))", "cannot depend on x"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(tcgen.Error, match=message):
        tcgen.evaluate(text, b=np.ones(3))


def test_for_and_descending_are_still_names():
    assert tcgen.evaluate("for(i) = 2 * x(i); for descending:\n y(descending) = for(descending)", x=[1]) == [2]


def test_dask_operands_are_refused():
    array = pytest.importorskip("dask.array")
    with pytest.raises(tcgen.Error, match=r"recurrence for x .* Dask"):
        tcgen.evaluate(FORWARD, A=A, b=array.ones(N, chunks=4))
