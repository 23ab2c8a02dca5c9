"""How text is read, and how mistakes in it are reported."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.notation.printer import show
from tcgen.notation.program import read_program
from tests.checks import check, dense, sparse


def meaning(text):
    return show(read_program(text).assignments[-1].value)


@pytest.mark.parametrize(
    "text",
    [
        "y[i] = A[i,j] * x[j]",
        "\ufeffy(i)=A(i,j)*x(j);",
        "# a product\n\n y(i) = A(i,\n j) *  # goes on\n x(j)\r\n",
        "y(i) = +(A(i,j)) * (x(1*j + 0))",
    ],
)
def test_spellings_of_one_expression(text):
    assert meaning(text) == "sum(j, A(i,j) * x(j))"


def test_operators_bind_as_in_python():
    a, b, c = 2.0, 3.0, 0.5
    text = "-a ** b ** c + a / b / c - a - b * -c + a ** -c + (a - b < c) + 1e-1 + .5 + 2."
    assert tcgen.evaluate(f"r() = {text}", a=a, b=b, c=c) == pytest.approx(eval(text))
    a, b, c = np.int64(45), np.int64(-7), np.int64(3)
    text = "(a | b ^ c & a + b) * 1000 + a // b * c % 8 - -a // c + (a & 7 == 5) + (a ^ b | c) * 100"
    assert tcgen.evaluate(f"r = {text}", a=a, b=b, c=c) == eval(text)
    assert eval(meaning(f"r = {text}")) == eval(text)


@pytest.mark.parametrize(
    "implicit, explicit",
    [
        ("y(i) = A(i,j) * x(j) + z(i)", "sum(j, A(i,j) * x(j)) + z(i)"),
        ("y(i) = A(i,j) - x(j)", "sum(j, A(i,j)) - sum(j, x(j))"),
        ("y(i) = z(i) * -A(i,j)", "z(i) * -sum(j, A(i,j))"),
        ("y(i) = A(i,j) / z(i)", "sum(j, A(i,j)) / z(i)"),
        ("y(i) = x(j) / A(i,j)", "sum(j, x(j) / A(i,j))"),
        ("y(i) = A(i,j) / j.size", "sum(j, A(i,j)) / j.size"),
        ("r = b(i) % 2", "sum(i, b(i) % 2)"),
        ("r = float32(b(i))", "sum(i, float32(b(i)))"),
        ("y(i) = (A(i,j) + z(i)) * x(j)", "sum(j, (A(i,j) + z(i)) * x(j))"),
        ("r = exp(b(i))", "sum(i, exp(b(i)))"),
        ("r = b(i) ** 2", "sum(i, b(i) ** 2)"),
        ("r = b(i) > 0", "sum(i, b(i) > 0)"),
        ("r = max(j, A(i,j))", "sum(i, max(j, A(i,j)))"),
    ],
)
def test_where_an_implicit_sum_stands(implicit, explicit):
    assert meaning(implicit) == explicit


@pytest.mark.parametrize(
    "text, inside",
    [
        ("Y(i,j) = tanh(U(i,k) * V(j,k))", "tanh(sum(k, U(i,k) * V(j,k)))"),
        ("r = sum(i, (b(i) - A(i,j) * x(j)) ** 2)", "sum(i, (b(i) - sum(j, A(i,j) * x(j))) ** 2)"),
        ("a = r(i) * r(i) / (p(i) * q(i))", "sum(i, r(i) * r(i)) / sum(i, p(i) * q(i))"),
        ("y(i) = A(i,j) * x(j) > 0", "sum(j, A(i,j) * x(j)) > 0"),
        ("y(i) = A(i,j) * x(j) % 7", "sum(j, A(i,j) * x(j)) % 7"),
        ("P(i,j) = exp(S(i,j)) / exp(S(i,k))", "exp(S(i,j)) / sum(k, exp(S(i,k)))"),
        ("y(i) = A(i,j) + z(i) / A(i,j)", "sum(j, A(i,j)) + z(i) / sum(j, A(i,j))"),
        ("y(i) = log(x(i) / x(j))", "log(x(i) / sum(j, x(j)))"),
        ("d(i) = A(i,j) ** -0.5", "sum(j, A(i,j)) ** (-0.5)"),
        ("d(i) = A(i,j) ** (-1 / 2)", "sum(j, A(i,j)) ** (-1 / 2)"),
        ("r = sqrt(x(i) ** 2)", "sqrt(sum(i, x(i) ** 2))"),
        ("y(i) = x(i) / sqrt(x(j) ** 2 / n + e)", "x(i) / sqrt(sum(j, x(j) ** 2) / n + e)"),
        ("r = (abs(x(i)) ** p) ** (1 / p)", "sum(i, abs(x(i)) ** p) ** (1 / p)"),
        ("r = m + log(exp(x(i) - m))", "m + log(sum(i, exp(x(i) - m)))"),
    ],
)
def test_a_sum_with_two_readings_is_refused_with_both(text, inside):
    with pytest.raises(tcgen.Error, match="two places") as caught:
        tcgen.compile(text)
    _, first, _, second, *_ = (line.strip() for line in str(caught.value).splitlines())
    assert first == inside != second
    for spelling in (first, second):
        assert meaning(f"{text.partition('=')[0]} = {spelling}") == spelling


@pytest.mark.parametrize(
    "value",
    [
        "(x(i) - m) ** 2",
        "p(i) * log(p(i) / q(i))",
        "w(i) * sqrt(x(i) ** 2)",
        "log(1 + exp(x(i)))",
        "sqrt(x(i) ** 2 + y(i) ** 2)",
        "where(x(i) > 0, 1 / x(i), 0)",
        "sqrt(x(i))",
        "2 ** -x(i)",
    ],
)
def test_a_sum_with_one_reading_stands_outside(value):
    assert meaning(f"r = {value}") == meaning(f"r = sum(i, {value})")


@pytest.mark.parametrize(
    "text, place, cause",
    [
        ("y(i) = A(i,j) x(j)", "x(j)", "expected an operator"),
        ("y(i) = x(i) / x.size", "x.size", "x is no index"),
        ("y(i) = x(i) / i.len", "len", "'size'"),
        ("y(i) = x(i) / A(i,k)", "k", "two places"),
        ("y(i) = exp[x(i) / 2]", "x(i)", "round brackets"),
        ("y(i) = x(i) @ z(i)", "@", "no meaning"),
        ("y(i) = x(i]", "]", r"',' or '\)'"),
        ("y(i) = * x(i)", "*", "a tensor, a number"),
        ("y(i) = padded(2 * x(i))", "padded", "takes one tensor"),
        ("y(i) = topk(i, x(i))", "topk", "an index, a count and a value"),
        ("y(i) = topk(i, n(i), x(i))", "topk", "has no index"),
        ("y(i) = topk(i, i, x(i)) + topk(i, 1, x(i))", "topk", "has no index"),
        ("y(i) = stored(2 * x(i)) + x(i)", "stored", "takes one tensor"),
        ("y(i) = stored(i) + x(i)", "stored", "takes one tensor"),
        ("y(i) = x(0.5)", "0.5", "must be an integer"),
        ("y(i) = relu(x(i) - 0.5)", "x(i)", "none named relu"),
        ("y(i) = x(i) + x(i,i)", "x(i,i)", "2 subscripts here, but 1"),
        ("y(p(i)) = 2 * max(i, x(i))", "y", "max runs over i.* whole right side"),
        ("y(i) = exp(x(i), 2)", "exp", "1 argument, not 2"),
        ("y(i) = max(x(i), 0)", "max", "use maximum"),
        ("r = argmin(i, j, A(i,j))", "argmin", "one index"),
        ("r = sum(i, i, x(i))", "sum", "distinct"),
        ("log(i) = x(i)", "log", r"built-in.*log\[i\]"),
        ("y(i) = 0 < x(i) <= 1", "<=", "do not chain"),
        ("y(i) == x(i)", "==", "'=', '\\+=' or"),
    ],
)
def test_a_mistake_is_named_and_pointed_at(text, place, cause):
    with pytest.raises(tcgen.Error, match=cause) as caught:
        tcgen.compile(text)
    *_, shown, caret = str(caught.value).splitlines()
    assert shown.strip() == text
    assert caret.index("^") == shown.index(place)


@pytest.mark.parametrize("text", ["", " ;\n", "y(i) =", "y(i) = (x(i)", "r = stored(a + b)", None, b"r = a"])
def test_what_is_no_assignment_is_refused(text):
    with pytest.raises(tcgen.Error):
        tcgen.compile(text)


TOKENS = [
    "A",
    "x",
    "i",
    "j",
    "A(i,j)",
    "x(i)",
    "sum(",
    "max(",
    "stored(",
    "exp(",
    "1",
    "0.5",
    "inf",
    "size",
    "int8(",
    "é",
    "\0",
    "\n",
]


@settings(max_examples=300)
@given(st.sampled_from(["", "r = ", "y(i) += "]), st.lists(st.sampled_from([*TOKENS, *"()[],;=+-*/<#%&."]), max_size=9))
def test_any_text_gives_a_kernel_or_an_error(start, tokens):
    with contextlib.suppress(tcgen.Error):
        assert "kernel(" in tcgen.compile(start + " ".join(tokens)).source


@pytest.mark.parametrize(
    "text, limit",
    [
        pytest.param("r = a" + " " * 100_000, "limit is 100000", id="length"),
        pytest.param("r = " + "(" * 5000 + "a" + ")" * 5000, "nested more than 64", id="brackets"),
        pytest.param("r = " + "-" * 5000 + "a", "nested more than 64", id="signs"),
        pytest.param("r = a" + "**2" * 5000, "nested more than 64", id="powers"),
        pytest.param("r = a" + "+1" * 1001, "more than 1000 operations", id="operations"),
        pytest.param("r = a()" + "+a()" * 256, "more than 256 times", id="accesses"),
        pytest.param(f"r = A({','.join('i' * 33)})", "limit is 32", id="order"),
        pytest.param("r = " + "*".join(f"a(i{n})" for n in range(49)), "limit is 48", id="indices"),
        pytest.param(f"r = a({2**62 + 1})", r"2\*\*62", id="subscript"),
        pytest.param("r = " + "9" * 5000, "digits", id="digits"),
    ],
)
def test_past_a_limit_the_message_states_it_briefly(text, limit):
    with pytest.raises(tcgen.Error, match=limit) as caught:
        tcgen.compile(text)
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize("symbol, density", [("+", 0.05), ("*", 0.99)])
def test_sixty_four_sparse_operands(symbol, density):
    operands = {f"a{n}": sparse((30,), "s", density=density, seed=n) for n in range(64)}
    for operand in operands.values():
        operand.numbers[operand.numbers == 0] = 1
    check("y(i) = " + symbol.join(f"{name}(i)" for name in operands), **operands)


def test_order_sixteen():
    indices, shape = ",".join(f"i{n}" for n in range(16)), (2, 1) * 8
    check(f"C({indices}) = A({indices}) + B({indices})", A=sparse(shape, "s" * 16), B=sparse(shape, "ds" * 8, seed=1))


def test_the_deepest_nesting_and_the_longest_chain():
    x = dense(5)
    check("y(i) = " + "sin(1 + 2 * " * 3 + "abs(1 - " * 61 + "x(i)" + ")" * 64, x=x)
    assert_array_equal(tcgen.evaluate("y(i) = x(i)" + " + 1" * 1000, x=x), x + 1000)


@pytest.mark.parametrize(
    "names",
    [
        "int main lambda for double while",
        "I NAN errno complex NULL INT64_MAX",
        "linux unix EOF bool HUGE_VAL size_t",
        "α β Σ 行 列 é",
        "A A_vals A_pos1 i i_size A_p1",
        "kernel status threads part parts work",
        "done team totals free malloc tcgen_team",
        "_ __ _A __LINE__ a__b a_b",
        "alpha α y0 j1 y1 gamma",
        "vals shape pos1 crd1 out sizes",
        "kernel_y y compute_kernel_y split_i i i_end",
        "i j k i j k",
        f"{'x' * 200}1 {'x' * 200}2 {'x' * 200}3 {'x' * 200}4 {'x' * 200}5 {'x' * 200}6",
    ],
    ids=lambda names: names[:20],
)
def test_any_identifier_names_a_tensor_or_an_index(names, monkeypatch):
    monkeypatch.setenv("TCGEN_CFLAGS", "-O0 -std=gnu11 -Wshadow -Werror")
    C, A, B, i, j, k = names.split()
    a, b = sparse((4, 5), "csr", "complex128").tensor(), sparse((5, 6), "csr").tensor()
    result = tcgen.compile(f"{C}({i},{j}) = {A}({i},{k}) * {B}({k},{j})")({A: a, B: b})
    assert_allclose(result.to_numpy(), a.to_numpy() @ b.to_numpy())


def test_a_built_in_name_is_taken_only_before_a_round_bracket():
    x = np.array([1.0, 2])
    found = tcgen.evaluate("exp[max] = log[max] * sum + inf[max] + exp(int8[]) + max", log=x, sum=3, inf=x, int8=0.0)
    assert_array_equal(found, 4 * x + 1 + [0, 1])
    assert meaning("y(i) = log(log[i] + sum)") == "log(log[i] + sum[])"


def test_a_tensor_that_is_read_as_a_function_is_shown_its_brackets():
    with pytest.raises(tcgen.Error, match=r"float32\[i\]"):
        tcgen.evaluate("y(i) = v(i) * float32(j)", v=np.ones(2), float32=np.ones(2))
    with pytest.raises(tcgen.Error, match=r"sin\[i\]"):
        tcgen.compile("y(i) = v(i) * sin(i)", formats={"sin": "s"})


def test_a_name_that_python_normalises_can_be_passed_as_a_keyword():
    assert eval("tcgen.evaluate('r = 2 * \u00b5', \u00b5=3)") == 6  # the micro sign arrives as a Greek mu


@pytest.mark.parametrize("size", [2.0, np.array(2.0), np.array([1, 2]), -1])
@pytest.mark.parametrize(("text", "name"), [("y(i) = i * p(e)", "i"), ("y(p(e)) = e", "y")])
def test_a_size_that_is_no_whole_number_is_refused(text, name, size):
    with pytest.raises(tcgen.Error, match=f"the size of {name}.* must be an integer"):
        tcgen.evaluate(text, p=np.arange(2), sizes={name: size})


def test_a_comment_in_the_text_never_becomes_c():
    text = "r = 2 * a  # */ #error injected ??/\n# \\\n"
    assert tcgen.evaluate(text, a=np.float64(4)) == 8
