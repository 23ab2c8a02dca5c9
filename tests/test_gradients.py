"""Gradients agree with finite differences, keep sparsity, and carry PyTorch's autograd."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.notation.operators import OPERATORS
from tests.programs import has_one_reading

N = 4
ORDERS = {"A": 2, "S": 2, "B": 3, "U": 2, "V": 2, "x": 1, "z": 1}
CROSS_ENTROPY = "y = A(i,j) * log(sum(k, U(i,k) * V(j,k)))"
ATTENTION = "E(i,j) = stored(A(i,j)) * exp(x(i) * z(j)); y(i,l) = E(i,j) / sum(m, E(i,m)) * V(j,l)"

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CS. tensor support")


def operands_of(text, format="csf", seed=0):
    """Values from 0.5 to 1.5. A, S and B are sparse, and have an empty slice."""
    rng, operands = np.random.default_rng(seed), {}
    for name in sorted(set(re.findall(r"\b(\w)\(", text)) & set(ORDERS)):
        operands[name] = values = rng.random((N,) * ORDERS[name]) + 0.5
        if name in "ASB":
            values *= rng.random(values.shape) < 0.7
            values[1] = 0
            operands[name] = tcgen.Tensor.from_numpy(values, format)
    return operands


def values_of(operand):
    return operand.values if isinstance(operand, tcgen.Tensor) else np.asarray(operand)


def moved(operand, step):
    return operand.with_values(operand.values + step) if isinstance(operand, tcgen.Tensor) else operand + step


def check(kernel, operands, names=None, seed="dy"):
    """Compares with central differences along a random direction. Gives the operands of the gradient."""
    rng, names = np.random.default_rng(1), names or list(operands)
    weights = rng.random(np.shape(np.asarray(kernel(operands))))
    gradients = kernel.vjp(*names)(operands | {seed: weights})
    for name, gradient in zip(names, gradients if len(names) > 1 else [gradients]):
        operand = operands[name]
        if isinstance(operand, tcgen.Tensor):
            assert str(gradient.format) == str(operand.format)
            assert_array_equal(gradient.to_coo()[0], operand.to_coo()[0])
        step = 1e-6 * rng.standard_normal(values_of(operand).shape)
        above, below = (np.asarray(kernel(operands | {name: moved(operand, s)})) for s in (step, -step))
        rounding = 1e-14 * (1 + np.abs(above).sum())
        expected = ((above - below) * weights).sum() / 2
        assert_allclose((values_of(gradient) * step).sum(), expected, 1e-5, rounding, equal_nan=False, err_msg=name)
    return operands | {seed: weights}


@pytest.mark.parametrize(
    "text",
    [
        "y = x(i) * A(i,j) * x(j)",
        "y(i,j) = A(i,k) * S(k,j)",
        "y(i,r) = B(i,j,k) * U(j,r) * V(k,r)",
        "y(i,j) = x(i) + sum(k, z(j) + 0 * U(k,k))",
        "y(i,i) = U(i,i) / (A(0,1) + A(2,2) + 1) + A(i,i) * x(i)",
        "y(i) = (x(i+1) - x(i)) ** 2",
        "y(i,j) = A(i+1,j) * A(i,j) - U(i+1,j) * U(i,j)",
        "y(i) = x(2*i+p) * z(p+2) + A(i+2,2-i)",
        "y(i) = max(j, A(i,j) * x(j)) + min(j, k, U(i,j) - B(i,j,k))",
        "y(i) = prod(j, x(j) + A(i,j))",
        "t(i) = x(i) * z(i); t(i) = t(i) * sin(t(i)); y(i) = t(i) / sum(j, t(j) * (j <= i))",
        "D(i,i) = x(i); y(i,j) = D(i,k) * A(k,j) * D(j,j)",
        ATTENTION,
    ],
)
def test_gradients_agree_with_finite_differences(text):
    check(tcgen.compile(text), operands_of(text))


def test_every_function_has_its_derivative():
    functions = {name: operator for name, operator in OPERATORS.items() if operator.public and not operator.symbol}
    arguments = {1: "x(i) * z(i)", 2: "x(i), 2 - z(i)", 3: "x(i) > 1, z(i), x(i)"}
    special = {"stored": "x(i)", "arcsin": "x(i) / (1 + x(i))", "arccos": "z(i) / (1 + z(i))", "tan": "x(i) / 2"}
    terms = [f"{name}({special.get(name, arguments[f.arity])})" for name, f in functions.items()]
    terms += ["abs(1 - x(i))", "copysign(1 - x(i), 1 - z(i))", "x(i) ** z(i)", "x(i) ** -1.5", "x(i) ** 3", "-z(i)"]
    terms += ["(5 * x(i)) % z(i)", "(5 * x(i)) // z(i) * x(i)", "float64(x(i)) * int8(3 * z(i)) / i.size"]
    text = "y(i) = " + " + ".join(f"{n + 1.0} * {term}" for n, term in enumerate(terms))
    check(tcgen.compile(text), operands_of(text))


def _combined(parts):
    unary = ["tanh({})", "sin({})", "-{}", "({}) ** 2", "sqrt(1 + ({}) ** 2)", "sum(k, {})", "max(k, {})"]
    binary = ["({} + {})", "({} - {})", "{} * {}", "{} / (2 + cos({}))", "maximum({}, {} + 0.1)"]
    binary += ["where(U(i,j) > 1, {}, {})", "sum(j, {} * {})", "prod(k, cos({}) + {})", "min(j, k, {} - {})"]
    return st.builds(str.format, st.sampled_from(binary + unary), parts, parts)


LEAVES = ["A(i,j)", "x(j)", "U(i,k)", "A(k,i)", "S(j,k)", "B(i,j,k)", "x(i)", "U(j,j)", "z(3-k)", "S(2,j)", "0.5"]
EXPRESSIONS = _combined(st.recursive(st.sampled_from(LEAVES), _combined, max_leaves=3))


@settings(max_examples=6, phases=[Phase.generate])
@given(EXPRESSIONS, st.sampled_from(["", "i", "j,i"]), st.sampled_from(["csf", "coo"]), st.integers(0, 99))
def test_random_expressions_agree_with_finite_differences(expression, subscripts, format, seed):
    text = f"y({subscripts}) = z(0) * {expression}"
    assume(has_one_reading(text))
    kernel = tcgen.compile(text)
    sizes = dict.fromkeys(re.findall(r"\b[ijk]\b", text), N)
    operands = operands_of(text, format, seed)

    def sized(function):
        return lambda operands: function(operands, sizes=sizes)

    forward = sized(kernel)
    forward.vjp = lambda *names: sized(kernel.vjp(*names))
    check(forward, operands)


@pytest.mark.parametrize("format", ["csr", "csc", "dcsc", "coo", "sd"])
def test_a_sparse_operands_gradient_has_its_format_and_pattern(format):
    text = "y(j) = exp(A(i,j)) * x(i)"
    check(tcgen.compile(text), operands_of(text, format), ["A"])


@pytest.mark.parametrize(("text", "first"), [(CROSS_ENTROPY, "U"), ("y(i) = tanh(sum(j, A(i,j) * x(j)))", "A")])
def test_a_gradient_has_gradients(text, first):
    kernel = tcgen.compile(text)
    check(kernel.vjp(first), check(kernel, operands_of(text), [first]), seed=f"dd{first}")


@pytest.mark.parametrize("x", [[2.0, 0, 3], [2.0, 0, 0], [0.0, 0, 0]])
def test_a_product_with_zeros_has_two_derivatives(x):
    kernel = tcgen.compile("y = prod(i, x(i))")
    check(kernel.vjp("x"), check(kernel, {"x": np.array(x)}), ["x"], seed="ddx")


def test_the_first_of_equals_takes_the_gradient():
    gradient = tcgen.compile("y = max(i, j, U(i,j)) + maximum(a, b)").vjp("U", "a", "b")
    dU, da, db = gradient(U=np.array([[0.0, 7], [7, 7]]), a=1.0, b=1.0, dy=1.0)
    assert (dU.tolist(), da, db) == ([[0, 1], [0, 0]], 1, 0)


@pytest.mark.parametrize(
    "text",
    [
        "y = A(i,j) * log(x(j))",
        "y = A(i,j) / x(j)",
        "y = sum(i, j, sqrt(A(i,j) * (x(j) + 1)))",
        "y = A(i,j) ** (x(j) + 1)",
        "y = sum(i, j, where(stored(A(i,j)), log(A(i,j)) * sqrt(x(j)), 0))",
        "T(i,j) = A(i,j) * (x(j) + 1); y = sqrt(T(i,j)) + T(i,j) ** 1.5",
    ],
)
def test_unstored_entries_bring_no_nan(text):
    A, x = sp.csr_array([[2.0, 0, 0], [3, 0, 4]]), np.array([1.0, 0, 2])
    dA, dx = tcgen.compile(text).vjp("A", "x")(A=A, x=x, dy=1.0)
    assert np.isfinite(dA.values).all() and np.isfinite(dx).all() and dx[1] == 0 and dx[0] != 0


def test_a_branch_that_is_not_taken_brings_no_nan():
    gradient = tcgen.compile("y = where(x(i) > 0, log(x(i)), 0) + sqrt(maximum(0, x(i)))").vjp("x")
    assert_array_equal(gradient(x=np.array([-1.0, 0, 4]), dy=1.0), [0, 0, 0.5])


@pytest.mark.parametrize(
    "text", [CROSS_ENTROPY, ATTENTION, "y(i) = max(j, A(i,j) * x(j))", "y(i) = prod(j, 1 + A(i,j) * x(j))"]
)
def test_gradients_of_a_huge_sparse_matrix_are_not_dense(text):
    n = 500_000  # a dense matrix, or a loop over one, would never finish
    operands = {name: np.ones((n, 2)[: ORDERS[name]]) for name in operands_of(text)} | {"A": sp.eye_array(n).tocsr()}
    kernel = tcgen.compile(text)
    gradients = kernel.vjp(*operands)(operands, dy=np.ones_like(kernel(operands)))
    assert all(np.isfinite(values_of(gradient)).all() for gradient in gradients)
    assert gradients[0].nnz == n


def test_a_gradient_has_the_type_of_its_operand_and_shares_its_pattern():
    A = tcgen.asarray(np.float32([[1, 0], [2, 3]]), "csr")
    gradient = tcgen.compile("y(i) = a * A(i,j) * x(j)").vjp("A", "a")
    dA, da = gradient(A=A, x=np.array([5, 7]), a=2.0, dy=np.ones(2))
    assert (dA.dtype, dA.values.tolist(), da) == (np.float32, [10, 10, 14], 36)
    assert np.shares_memory(dA.coordinates(1), A.coordinates(1))


def test_an_integer_seed_does_not_wrap():
    assert tcgen.compile("y = -(a * n)").vjp("a")(a=1.0, n=np.uint8(200), dy=2) == -400


def test_fill_values_take_part_but_have_no_gradient():
    A = tcgen.Tensor.from_numpy([[1.0, np.inf], [5, 1]], "csr", fill_value=np.inf)
    gradient = tcgen.compile("y(i) = min(j, A(i,j) + x(j))").vjp("A", "x")
    dA, dx = gradient(A=A, x=np.array([1.0, 2]), dy=np.array([10.0, 20]))
    assert (dA.fill_value, dA.values.tolist(), dx.tolist()) == (0, [10, 0, 20], [10, 20])


def test_an_infinite_fill_value_keeps_a_gradient_sparse():
    n = 500_000
    A = tcgen.asarray(sp.eye_array(n).tocsr(), fill_value=np.inf)
    dA, dx = tcgen.compile("y(i) = min(j, A(i,j) + x(j))").vjp("A", "x")(A=A, x=np.ones(n), dy=np.arange(n) / 2)
    assert_array_equal([dA.values, dx], [np.arange(n) / 2] * 2)


def test_each_real_result_takes_a_seed():
    kernel = tcgen.compile("t(i) = 3 * x(i); at = argmax(i, t(i)); r = t(i) * t(i)", outputs=["t", "at", "r"])
    x, dt = np.array([1.0, 2]), np.array([5.0, 7])
    assert_allclose(kernel.vjp("x")(x=x, dt=dt, dr=0.5), 3 * dt + 9 * x)


def test_what_is_added_to_is_not_needed():
    assert_array_equal(tcgen.compile("y(i) += 2 * x(i)").vjp("x")(x=np.ones(2), dy=np.array([1.0, 3])), [2, 6])


def test_a_seed_whose_name_is_taken_gets_an_underscore():
    assert tcgen.compile("y = dy * x").vjp("x")(x=1.0, dy=3.0, dy_=5.0) == 15


def test_a_gradient_is_a_kernel_like_any_other():
    kernel = tcgen.compile("y(i,j) = A(i,j) * x(j) ** 3", formats={"A": "csr"})
    assert "gradient with respect to x" in kernel.vjp("x").source
    assert "dy: float64, format ds" in kernel.vjp("x").explain()
    second = pickle.loads(pickle.dumps(kernel.vjp("x").vjp("x")))
    A, x = sp.csr_array([[1.0, 0], [2, 3]]), np.array([2.0, 5])
    assert_allclose(second(A=A, x=x, dy=np.ones((2, 2)), ddx=np.ones(2)), 6 * x * A.sum(axis=0))


@pytest.mark.parametrize(
    ("text", "dtypes", "names", "message"),
    [
        ("y = x(i)", {}, ["w"], "'w' is not an operand"),
        ("y = x(i)", {}, ["y"], "'y' is not an operand"),
        ("y = x(i)", {}, [["x"]], "takes the names"),
        ("y = x(i)", {}, ["x", "x"], "twice"),
        ("y = 0.5 * x(i)", {"x": "int32"}, ["x"], "x is int32.*no gradient"),
        ("y = argmax(i, x(i))", {}, ["x"], "argmax.*no gradient"),
        ("y = imag(2j * x(i))", {}, ["x"], "complex"),
    ],
)
def test_what_has_no_gradient_is_refused(text, dtypes, names, message):
    with pytest.raises(tcgen.Error, match=message):
        tcgen.compile(text, dtypes=dtypes).vjp(*names)


@pytest.mark.parametrize(("x", "z", "message"), [(np.arange(2), np.ones(2), "x is int"), ([1.0], [1j], "z is complex")])
def test_arguments_without_a_gradient_are_refused(x, z, message):
    with pytest.raises(tcgen.Error, match=message):
        tcgen.compile("y = sum(i, abs(x(i) * z(i) * 0.5 + 1) * x(i))").vjp("x")(x=x, z=z, dy=1.0)


def trained(*shape):
    values = torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))
    return (values + 0.5).requires_grad_()


def test_autograd_differentiates_twice():
    loss, A = tcgen.compile(CROSS_ENTROPY), sp.csr_array([[1.0, 0], [2, 3], [0, 0]])
    assert torch.autograd.gradcheck(lambda U, V: loss(A=A, U=U, V=V), (trained(3, 2), trained(2, 2)))
    assert torch.autograd.gradgradcheck(lambda U, V: loss(A=A, U=U, V=V), (trained(3, 2), trained(2, 2)))


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_autograd_follows_sparse_operands_and_results(layout):
    dense, x = torch.tensor([[1.0, 0, 2], [0, 3, 4]], dtype=torch.float64).requires_grad_(), trained(3)
    A = dense.detach().to_sparse(layout=layout).requires_grad_()
    scaled = tcgen.evaluate("S(i,j) = A(i,j) * x(j)", A=A, x=x)
    dA, dx = torch.autograd.grad(tcgen.evaluate("y = S(i,j) ** 2", S=scaled), (A, x))
    expected = torch.autograd.grad(((dense * x) ** 2).sum(), (dense, x))
    assert scaled.layout == dA.layout == layout and len(dA.values()) == 4
    torch.testing.assert_close((dA.to_dense(), dx), expected)


def test_autograd_reaches_the_values_of_a_coordinate_list_with_repeats():
    values, x = trained(3), np.array([2.0, 5])
    A = torch.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], values, (2, 2), check_invariants=True)
    tcgen.evaluate("y = A(i,j) * x(j)", A=A, x=x).backward()
    assert values.grad.tolist() == [2, 5, 2]


@pytest.mark.filterwarnings("ignore::tcgen.PerformanceWarning")
@pytest.mark.parametrize(
    ("format", "layout"), [("csr", torch.strided), ("dense", torch.sparse_csr), ("csc", torch.sparse_coo)]
)
def test_a_converted_operands_gradient_has_its_own_layout(format, layout):
    dense = torch.tensor([[1.0, 2], [0, 3]])
    A = (dense.clone() if layout == torch.strided else dense.to_sparse(layout=layout)).requires_grad_()
    (dA,) = torch.autograd.grad(tcgen.compile("y = A(i,j) ** 2", {"A": format})(A=A), A)
    assert dA.layout == layout
    torch.testing.assert_close(dA.to_dense(), 2 * dense)


def test_autograd_takes_some_of_several_results():
    kernel = tcgen.compile("t(i) = a * x(i); at = argmax(i, t(i)); r = t(i) * t(i)", outputs=["t", "at", "r"])
    x = torch.tensor([1.0, 2]).requires_grad_()
    t, at, r = kernel(x=x, a=3)
    r.backward()
    assert (t.dtype, at.item(), at.requires_grad, x.grad.tolist()) == (torch.float32, 1, False, [18, 36])


def test_the_result_is_pytorchs_if_it_trains_or_evaluates():
    kernel, x = tcgen.compile("y(i) = 2 * x(i)"), trained(3)
    assert kernel(x=x).requires_grad and isinstance(kernel(x=x.detach()), np.ndarray)
    with torch.no_grad():
        assert not kernel(x=x).requires_grad and isinstance(kernel(x=x + 1), torch.Tensor)
    with pytest.raises(tcgen.Error, match="x requires a gradient"):
        kernel(x=x, out=np.empty(3))


def test_autograd_notices_an_operand_that_changed_since_the_call():
    x = trained(3) + 1
    y = tcgen.evaluate("y = x(i) * x(i)", x=x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize("kind", [np.array, sp.csr_array, sp.coo_array, lambda x: tcgen.asarray(x, "csr")])
def test_a_gradient_is_that_of_the_call_though_another_librarys_operand_is_edited(kind):
    A, x = kind(np.array([[1.0, 0], [2, 3]])), trained(2)
    y = tcgen.evaluate("y = A(i,j) * x(j)", A=A, x=x)
    (A if isinstance(A, np.ndarray) else A.values if isinstance(A, tcgen.Tensor) else A.data)[...] = 100
    y.backward()
    assert x.grad.tolist() == [3, 3]


def test_sympy_and_pytorch_are_imported_only_when_needed(python):
    script = "import sys; k = tcgen.compile('y = x * x'); k(x=2.0); print('sympy' in sys.modules)\n"
    script += "print(k.vjp('x')(x=2.0, dy=1.0), 'torch' in sys.modules)"
    assert python(script).split() == ["False", "4.0", "False"]
