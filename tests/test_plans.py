"""What the planner chooses, and the loops that come of it. Small inputs would hide a quadratic plan."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.c import nodes as cn
from tcgen.calls.recipe import make_recipe
from tcgen.compiler import compile_program
from tcgen.nest.nodes import Count, When
from tcgen.plan.nodes import Writer
from tests.checks import check, dense, sparse

TRANSPOSES = list(itertools.product(["i,k", "k,i"], ["j,k", "k,j"]))


def compiled(text, formats, **options):
    recipe = make_recipe(text, formats, **options)
    return compile_program(recipe.program, recipe.traits, recipe.options)


def loop_nests(text, formats):
    """For each stage, its loops by the names of their indices, in the order in which they start."""
    return [{loop.index.name: loop for loop in nest.all_loops} for nest in compiled(text, formats).nests]


def counts(walk):
    return counts(walk.otherwise or walk.stored) if isinstance(walk, When) else walk == Count()


def assert_follows_the_entries(text, formats, long="ijkl"):
    """No stage counts through more than one of the `long` indices."""
    nests = loop_nests(text, formats)
    assert all(nests)
    for nest in nests:
        assert sum(index in long and counts(loop.walk) for index, loop in nest.items()) <= 1, nest


def has_inner_products(text, formats, **options):
    """Whether some loop over k runs for each i and j, however those are found."""
    nests = compiled(text, formats, **options).nests
    return any([loop.index.name for loop in nest.all_loops] in (list("ijk"), list("jik")) for nest in nests)


@pytest.mark.parametrize("formats", [*itertools.product(["csr", "csc"], repeat=3), ["dcsr"] * 3, ["coo"] * 3], ids=str)
def test_a_sparse_product_is_never_made_of_inner_products(formats):
    text, formats = "C(i,j) = A(i,k) * B(k,j)", dict(zip("ABC", formats))
    assert_follows_the_entries(text, formats)
    assert not has_inner_products(text, formats)
    assert has_inner_products(text, formats, order="i,j,k")


@pytest.mark.parametrize(
    "text",
    [
        "C(i,j) = A(i,j) + A(j,i)",
        "C(i,j) = A(k,i) * A(k,l) * A(l,j)",
        "C(i,j) = U(i,r) * V(j,r) * A(i,j)",
        "C(i,j) = A(j,i) / sum(k, A(k,i))",
        "y(i) = U(i,r) * V(j,r) * x(j) + A(j,i) * x(j)",
        "y(i) = sum(j, exp(A(i,j)))",
        "y(j) = max(i, A(i,j))",
        "t = A(i,j) * A(j,k) * A(i,k)",
        "P(i,j) = U(i,r) * V(j,r); t = A(i,j) * log(P(i,j))",
    ],
)
def test_the_work_follows_the_stored_entries(text):
    assert_follows_the_entries(text, {"A": "csr"})


def test_a_chain_of_matrices_is_applied_to_the_vector_one_by_one():
    names = "ABCDEFGHK"
    text = "y(i0) = " + " * ".join(f"{name}(i{n},i{n + 1})" for n, name in enumerate(names)) + " * x(i9)"
    assert {len(nest) for nest in loop_nests(text, dict.fromkeys(names, "csr"))} == {2}


def test_factors_move_out_of_sums_that_they_do_not_depend_on():
    cost = tcgen.compile("r = sum(i, j, a(i) * b(j))").explain().rpartition("Cost: ")[2]
    assert cost == "size(i) + size(j)"


@pytest.mark.parametrize(
    "text, formats, writer",
    [
        ("y(j) = A(i,j) * x(i)", {"A": "csr"}, Writer.DENSE),
        ("C(i,j) = A(i,j) * U(i,k) * V(j,k)", {"A": "csr"}, Writer.SHARED),
        ("C(i,j) = A(i,j) + B(i,j)", {"A": "csr", "B": "csr"}, Writer.APPEND),
        ("C(i,j) = A(i,k) * B(k,j)", {"A": "csr", "B": "csr"}, Writer.WORKSPACE),
        ("C(i,j) = A(i,j)", {"A": "csr", "C": "csc"}, Writer.BUCKETS),
        ("t(i) = 2 * a(i); u(i) = exp(a(i)); y(i) = t(i) * b(i)", {}, Writer.DENSE),
    ],
)
def test_one_stage_is_enough(text, formats, writer):
    assert [stage.writer for stage in compiled(text, formats).plan.stages] == [writer]


def test_an_operand_is_copied_only_to_break_a_cycle():
    cyclic, aligned = (
        tcgen.compile("C(i,j) = A(i,j) + B(j,i)", {"A": "csr", "B": B}).explain() for B in ("csr", "csc")
    )
    assert cyclic.count("reordered copy") == 1 and "is copied at every call" in cyclic
    assert aligned.count("Stage") == 1 and "merge lattice: A[i,j] or B[i,j]" in aligned


def test_order_overrides_the_loops():
    *_, nest = compiled("C(i,j) = A(i,k) * B(k,j)", {}, order="k,j,i").plan.stages
    assert [index.name for index in nest.loops] == ["k", "j", "i"]


def test_the_code_for_a_sum_grows_with_the_operands_not_with_the_lattice():
    def lines(count):
        names = [f"a{n}" for n in range(count)]
        kernel = tcgen.compile("y(i) = " + " + ".join(f"{name}(i)" for name in names), dict.fromkeys(names, "s"))
        return kernel.source.count("\n")

    assert lines(16) < 2.5 * lines(8)


@pytest.mark.parametrize("value", ["A(i,j) - A(j,i)", "A(i,k) * A(k,j)", "A(i,j) * sum(k, A(k,j))"])
def test_nothing_is_as_long_as_a_huge_dimension(value):
    small, kernel = sparse((20, 20), "ss", density=0.1), tcgen.compile(f"C(i,j) = {value}", {"C": "ss"})
    coords, values = small.tensor().to_coo()
    found, numbers = kernel(A=tcgen.Tensor.from_coo(coords << 35, values, (2**40, 2**40), "ss")).to_coo()
    wanted = check(f"C(i,j) = {value}", formats={"C": "ss"}, A=small).to_coo()
    assert_array_equal(found, wanted[0] << 35)
    assert_allclose(numbers, wanted[1])


def loops_around(function, called):
    """For each call of a function whose name has `called` in it, the loops that enclose it."""

    def search(node, loops):
        if isinstance(node, cn.Call) and called in node.function:
            yield loops
        for child in node.children:
            yield from search(child, [*loops, node] if isinstance(node, cn.For | cn.While) else loops)

    return [loops for statement in function.body for loops in search(statement, [])]


def bounds(loop):
    return {variable.name for variable in loop.stop.variables}


@pytest.mark.parametrize("function", ["log", "tanh"])
@pytest.mark.parametrize("u, v", TRANSPOSES)
def test_a_sampled_function_of_a_product_is_computed_only_at_the_entries(u, v, function):
    text = f"r = X(i,j) * {function}(sum(k, U({u}) * V({v})))"
    for portable in (False, True):
        stages = compiled(text, {"X": "csr"}, portable=portable).plan.stages
        assert not any(stage.value.reductions for stage in stages[:-1])  # at most, an operand is transposed first
    result = compiled(text, {"X": "csr"}, portable=True)
    ((rows, entries),) = [loops for f in result.lowered.functions for loops in loops_around(f, function)]
    inner = [statement for statement in cn.statements_of(entries.body) if isinstance(statement, cn.For)]
    assert rows.variable.name == "i" and "X_pos1" in bounds(entries)
    assert [bounds(loop) for loop in inner] == [{"k_size"}]
    assert "#pragma omp parallel" in result.source


@pytest.mark.parametrize("u, v", TRANSPOSES)
def test_the_cross_entropy_never_sees_the_logarithms_that_it_skips(u, v):
    X, U, V = sparse((150, 140), "csr"), abs(dense(150, 9)) + 1, abs(dense(140, 9)) + 1
    X.stored[0], U[0] = False, 0
    U, V = (factor if subscripts.endswith("k") else factor.T.copy() for factor, subscripts in [(U, u), (V, v)])
    assert np.isfinite(check(f"r = X(i,j) * log(sum(k, U({u}) * V({v})))", threads=(1, 3), X=X, U=U, V=V))


def test_sign_visits_only_the_stored_entries():
    result = compiled("B(i,j) = sign(A(i,j))", {"A": "dcsr"}, portable=True)
    ((*_, entries),) = [loops for f in result.lowered.functions for loops in loops_around(f, "sign")]
    assert "A_pos1" in bounds(entries)
    assert [stage.writer for stage in result.plan.stages] == [Writer.SHARED]
    assert not any(counts(loop.walk) for loop in result.nests[0].all_loops)


def test_portable_code_has_no_extensions():
    tuned, plain = (compiled("Y(i,k) = A(i,j) * X(j,k)", {"A": "csr"}, portable=p).source for p in (False, True))
    assert "__attribute__" in tuned
    assert "__attribute__" not in plain and "__builtin" not in plain


def test_a_dense_tensor_is_read_in_the_order_that_it_lies():
    assert [list(nest) for nest in loop_nests("r = A(i,j,k) * A(i,j,k)", {})] == [["i", "j", "k"]]


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_a_search_skips_the_fibers_that_a_false_term_rules_out(format):
    text = "y(j) = logical_and(logical_not(seen(j)), any(i, logical_and(A(i,j), front(i))))"
    seen, front = (dense(30, dtype="bool", seed=seed) for seed in range(2))
    check(text, A=sparse((30, 30), format, "bool", density=0.1), seen=seen, front=front)
    functions = compiled(text, {"A": format}, dtypes=dict.fromkeys(["A", "seen", "front"], "bool")).lowered.functions
    branches = [s for function in functions for s in cn.statements_of(function.body) if isinstance(s, cn.If)]
    assert any("A_crd1" in {variable.name for variable in branch.variables} for branch in branches)


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_a_search_of_two_steps_follows_the_entries(format):
    text = "y(k) = any(i, j, logical_and(logical_and(front(i), A(i,j)), A(j,k)))"
    assert_follows_the_entries(text, {"A": format})
    check(text, A=sparse((30, 30), format, density=0.1), front=dense(30, dtype="bool"))


ATTENTION = """
    E(i,j,h) = stored(A(i,j)) * exp(s(i,h) + t(j,h))
    Y(i,h,f) = sum(j, E(i,j,h) * H(j,h,f)) / sum(j, E(i,j,h))
"""


@pytest.fixture(scope="module")
def attention_backward():
    """The lines that explain the gradient for 4 heads of 16 features."""
    rng, n = np.random.default_rng(0), 2000
    A = tcgen.Tensor.from_coo(rng.integers(n, size=(2, 12 * n)), np.ones(12 * n), (n, n), "csr")
    s, H = rng.random((n, 4), np.float32), rng.random((n, 4, 16), np.float32)
    gradient = tcgen.compile(ATTENTION).vjp("H", "s", "t")
    gradient(A=A, s=s, t=s, H=H, dY=H)
    return gradient.explain().splitlines()


def test_a_gradient_reads_an_exponential_that_is_kept(attention_backward):
    assert sum("exp(" in line for line in attention_backward if line.startswith("Stage")) == 1


def test_temporaries_keep_the_order_of_the_operands_dense_rows(attention_backward):
    assert not any("f,h)" in line or "reordered copy" in line for line in attention_backward)


def test_a_sum_that_nearly_every_row_has_is_kept_dense(attention_backward):
    assert not any("format sd" in line for line in attention_backward)
