"""Types follow NumPy 2, node by node, and every operator has NumPy's values in every kind of type."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.notation.program import read_program
from tcgen.notation.specialize import Traits, specialize
from tests import reference
from tests.checks import check, sparse
from tests.programs import DTYPES

OF_ONE = [f"{name}(a(i))" for name in [*reference.UNARY, "-"]]
OF_ONE += [f"a(i) {rest}" for rest in ("+ 1", "* 0.5", "* 2j", "/ 2", "** 3", "** 0.5", "< 300", "* i", "* i.size")]
OF_ONE += [f"{name}(a(i))" for name in DTYPES]
REDUCED = [f"{name}(i, a(i))" for name in reference.REDUCTIONS]
OF_TWO = [f"a(i) {symbol} b(i)" for symbol in ("+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=", "//", *"%&|^")]
OF_TWO += [f"{name}(a(i), b(i))" for name in reference.BINARY] + ["where(a(i), a(i), b(i))"]


def numpy_type(value, **dtypes):
    """None where NumPy does not define the operation."""
    try:
        found = reference.expected(f"y(i) = {value}", {name: np.ones(1, dtype) for name, dtype in dtypes.items()})
    except TypeError:
        return None
    return found["y"].value.numbers.dtype.name


def tcgen_type(program, **dtypes):
    try:
        typed = specialize(program, {name: Traits(dtype=np.dtype(dtype)) for name, dtype in dtypes.items()}, False)
    except tcgen.Error:
        return None
    return typed.program.outputs[0].dtype.name


@pytest.mark.parametrize("value", OF_ONE + REDUCED)
def test_the_type_of_an_operation_on_one_tensor(value):
    program = read_program(f"y(i) = {value}")
    assert [tcgen_type(program, a=a) for a in DTYPES] == [numpy_type(value, a=a) for a in DTYPES]


@pytest.mark.parametrize(
    "value",
    ["a(i) - b(i)", "a(i) / b(i)", "a(i) ** b(i)", "a(i) % b(i)", "a(i) ^ b(i)", "copysign(a(i), b(i))", OF_TWO[-1]],
)
def test_the_type_of_an_operation_on_two_tensors(value):
    program = read_program(f"y(i) = {value}")
    for a, b in itertools.product(DTYPES, repeat=2):
        assert tcgen_type(program, a=a, b=b) == numpy_type(value, a=a, b=b), (a, b)


def awkward(dtype):
    if np.dtype(dtype).kind in "iu":
        info = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, info.min, info.min + 1, info.max, -1 if info.min else 3], dtype)
    by_kind = {"b": [False, True], "c": [0, 1, 1j, 1 - 2j, -0.5 + 0.25j, 1 + 1j]}
    return np.array(by_kind.get(np.dtype(dtype).kind, [0, -0.0, 1, -1, 0.3, -2.5, 30, np.inf, -np.inf, np.nan]), dtype)


@pytest.mark.parametrize(
    "a, b",
    [(dtype, dtype) for dtype in ("bool", "int8", "uint16", "int32", "int64", "float32", "float64", "complex128")]
    + [("int64", "uint64"), ("complex64", "float32")],
)
def test_every_operator_on_awkward_values(a, b):
    values = [value for value in OF_ONE + OF_TWO + REDUCED if numpy_type(value, a=a, b=b)]
    outputs = [f"y{n}" for n in range(len(values))]
    text = "\n".join(f"{name}(i) = {value}" for name, value in zip(outputs, values))
    left, right = (side.ravel() for side in np.meshgrid(awkward(a), awkward(b)))
    check(text, options={"outputs": outputs, "portable": True}, a=left, b=right)


def test_counts_do_not_overflow_but_products_wrap_first():
    a = np.full(300, 100, np.int8)
    total, squares = tcgen.compile("t = a(i); s = a(i) * a(i)", outputs=["t", "s"])(a=a)
    assert (total.dtype, total, squares) == (np.int64, 30_000, (a * a).sum())


def test_regrouping_does_not_change_where_integers_wrap():
    A, B = sparse((6, 6), "csr", "int8"), sparse((6, 6), "csr", "int8", seed=1)
    A.numbers *= 30
    check("y(i) = A(i,j) * B(j,k) * x(k) * x(j)", A=A, B=B, x=np.full(6, 7, np.int8))


def test_python_numbers_are_weak_and_numpy_scalars_are_not():
    scale, x = tcgen.compile("y(i) = a * x(i)"), np.ones(2, np.float32)
    for _ in range(2):  # a repeated call takes a shorter way
        assert scale(a=0.1, x=x).dtype == np.float32
        assert scale(a=np.float64(0.1), x=x).dtype == np.float64


def test_an_integer_must_fit_the_type_that_it_meets():
    shift, x = tcgen.compile("y(i) = x(i) + a"), np.ones(2, np.uint8)
    assert_array_equal(shift(x=x, a=255), [0, 0])
    with pytest.raises(tcgen.Error, match=r"256.*uint8"):
        shift(x=x, a=256)
    with pytest.raises(tcgen.Error, match=r"256.*uint8"):
        tcgen.evaluate("y(i) = x(i) + 256", x=x)


@pytest.mark.parametrize("power", ["9 ** 400", "9 ** 9 ** 9 ** 9", "(10 ** 64) ** 64"])
def test_a_constant_too_large_for_any_type_is_refused(power):
    with pytest.raises(tcgen.Error, match="too large"):
        tcgen.evaluate(f"r = {power}")


@pytest.mark.parametrize("p", [3, -3, 0, 2.5, 70])
def test_python_numbers_keep_pythons_arithmetic(p):
    x, n = np.float32([1, 3]), 3_000_000
    for value in [
        "x(i) * 0.5 ** p * 10 ** -p",
        "x(i) / (n * (n ** 2 - 1)) + p // 2 - (-n) ** 3 % 7",
        "n ** 3 / x(i) + p",
    ]:
        operands = {name: given for name, given in {"p": p, "n": n}.items() if name in value}
        for _ in range(2):
            found = tcgen.evaluate(f"y(i) = {value}", x=x, **operands)
            assert_array_equal(found, eval(value.replace("(i)", ""), {"x": x, **operands}), strict=True)


def test_other_values_of_python_numbers_need_no_other_kernel(monkeypatch):
    kernel, x = tcgen.compile("y(i) = x(i) * 10 ** -p / (n * (n ** 2 - 1))"), np.ones(1)
    kernel(x=x, p=1, n=3_000_000)
    monkeypatch.setenv("CC", "false")
    for p, n in [(2, 3_000_001), (9, 10**9)]:
        assert kernel(x=x, p=p, n=n) == 10**-p / float(n * (n**2 - 1))
    assert "(10**(-p))" in kernel.explain()


def test_what_python_computes_must_fit_the_type_that_it_meets():
    kernel = tcgen.compile("y(i) = x(i) + n ** 3")
    assert kernel(x=np.uint64([1]), n=2**21 + 1).tolist() == [1 + (2**21 + 1) ** 3]
    assert kernel(x=np.int8([1]), n=5).tolist() == [126]
    assert kernel(x=np.int8([1]), n=np.int64(2**22)).tolist() == [1]  # NumPy's integers wrap
    for dtype, n, cause in [("int8", 6, "216.*int8"), ("int64", 2**21, "int64"), ("float64", 10**200, "too large")]:
        with pytest.raises(tcgen.Error, match=rf"{cause}"):
            kernel(x=np.ones(1, dtype), n=n)
    with pytest.raises(tcgen.Error, match=r"operand x is missing.*\['x', 'n'\]"):
        kernel(n=1)


def test_pythons_arithmetic_reaches_through_temporaries_which_stay_strong():
    kernel = tcgen.compile("m = n * n; c = m * n; q = -p; y(i) = x(i) * 10 ** q / (m * n) + 1 / c")
    for n in (3, 3_000_000):
        assert_allclose(kernel(x=np.float32([1]), n=n, p=1), np.float64([1.1 / n**3]), strict=True)
        assert tcgen.evaluate("m = n * n; y(i) = x(i) / (m * n)", x=np.float32([1]), n=n).dtype == np.float64


def test_a_python_integer_of_any_size_compares_exactly():
    kernel = tcgen.compile("y(i) = x(i) < n + 1")
    for n in (2**64 - 1, 2**64 - 2, -(2**70)):
        assert kernel(x=np.uint64([0, 2**64 - 1]), n=n).tolist() == [n + 1 > 0, n + 1 > 2**64 - 1]


def test_where_python_would_raise_the_value_is_numpys():
    kernel = tcgen.compile("q = a / b; f = a // b; p = a ** 400.0", outputs=["q", "f", "p"])
    assert kernel(a=-10, b=0) == (-np.inf, 0, np.inf)
    with pytest.raises(tcgen.Error, match=r"not defined for float64 and int64.*written \*\*"):
        tcgen.evaluate("r = a ^ 2", a=1.5)


def test_python_numbers_in_gradients_and_over_dask():
    kernel, x = tcgen.compile("r = x(i) ** 2 * 10 ** -p / n ** 3"), np.array([1.0, 2])
    scale = 10**-2 / 3_000_000**3
    assert_allclose(kernel.vjp("x")(x=x, p=2, n=3_000_000, dr=1), 2 * x * scale)
    assert_allclose(kernel.vjp("p")(x=x, p=2.0, n=3_000_000, dr=1), -5 * np.log(10) * scale)
    chunks = pytest.importorskip("dask.array").from_array(x, 1)
    assert_allclose(kernel(x=chunks, p=2, n=3_000_000).compute(), 5 * scale)
    mean = tcgen.evaluate("r = x(i) / i.size", x=chunks.astype("float32")).compute()
    assert (mean, mean.dtype) == (1.5, np.float32)


def test_arithmetic_on_sizes_does_not_wrap():
    n = 3_000_000
    x = tcgen.Tensor.from_coo([[5]], [1], (n,), "s")
    kernel = tcgen.compile("a = x(i) / (i.size * (i.size ** 2 - 1)); b = x(i) * i.size ** -1", outputs=["a", "b"])
    assert_allclose(kernel(x=x), [1 / (n * (n**2 - 1)), 1 / n], rtol=1e-15)
    assert tcgen.evaluate("r = x(i) * (i.size ** 2 - 1)", x=x) == n**2 - 1
    with pytest.raises(tcgen.Error, match=r"i\.size \*\* 3 does not fit int64"):
        tcgen.evaluate("r = x(i) * i.size ** 3", x=x)
    with pytest.raises(tcgen.Error, match=rf"i\.size is {n}, which does not fit int16"):
        tcgen.evaluate("y(i) = x(i) % i.size", x=x.astype("int16"))


def test_a_declared_type_takes_safe_casts_only():
    kernel = tcgen.compile("y(i) = x(i) / 4", dtypes={"x": "float32"})
    assert_array_equal(kernel(x=np.int8([1, 2])), np.float32([0.25, 0.5]), strict=True)
    with pytest.raises(tcgen.Error, match="x was declared float32"):
        kernel(x=np.ones(2))


def test_a_declared_result_is_cast_within_its_kind():
    assert tcgen.compile("r = x(i)", dtypes={"r": "float32"})(x=np.ones(3)).dtype == np.float32
    with pytest.raises(tcgen.Error, match="int32, cannot hold"):
        tcgen.compile("r = x(i)", dtypes={"r": "int32"})(x=np.ones(3))


@pytest.mark.parametrize("dtype", ["longdouble", "object", "U3", "datetime64[s]"])
def test_other_types_are_refused(dtype):
    with pytest.raises(tcgen.Error, match="x"):
        tcgen.evaluate("r = x(i)", x=np.zeros(2, dtype))
