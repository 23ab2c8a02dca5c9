"""Any straight body runs in vectors, and gives at every width what NumPy does."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tests.test_functions import edges, machine

pytestmark = pytest.mark.usefixtures("real_flags")
WIDTHS = [*range(1, 36), 63, 64, 65, 97]
MIXED = {
    "where(x(i) > f(i), x(i), 2 * f(i))": lambda x, f, **_: np.where(x > f, x, 2 * f),
    "where(logical_or(f(i) < 0, b(i)), f(i), -f(i)) * k(i)": lambda f, b, k, **_: np.where((f < 0) | b, f, -f) * k,
    "logical_and(isfinite(1 / f(i)), x(i) != k(i)) * f(i)": lambda x, f, k, **_: ((f != 0) & (x != k)) * f,
    "where(i < 5, f(i), f(0)) + float32(i * n(i) - 1)": lambda f, n, i, **_: (
        np.where(i < 5, f, f[0]) + np.float32(i * n - 1)
    ),
    "x(i) * i + x(i) // 2 + (n(i) & 6) + int32(f(i))": lambda x, f, n, i, **_: x * i + x // 2 + (n & 6) + np.int32(f),
    "where(b(i), exp2(f(i)), 0) * k(i)": lambda f, b, k, **_: np.where(b, np.exp2(f), 0) * k,
    "exp2(x(i)) > exp2(f(i)) + n(i)": lambda x, f, n, **_: np.exp2(x) > np.exp2(f) + n,
    "sum(j, f(j) * f(j)) + max(j, exp2(f(j))) + sum(j, exp2(f(j))) + sum(j, x(j) > 0) + x(i)": lambda x, f, **_: (
        f @ f + np.exp2(f).max() + np.exp2(f).sum() + (x > 0).sum() + x
    ),
    "sum(j, (j != i) * exp2(f(j))) + sum(j, ((i + j) % 3 == 0) * x(j)) + x(i)": lambda x, f, i, **_: (
        (i != i[:, None]) @ np.exp2(f) + ((i + i[:, None]) % 3 == 0) @ x + x
    ),
    "any(j, exp2(x(j)) > 8) * x(i) + all(j, exp2(f(j)) > 0.1)": lambda x, f, **_: (x > 3).any() * x + (f > -4).all(),
}
COMPLEX = {
    "z(i) * conj(w(i)) - f(i) * z(i) ** 2": lambda z, w, f, **_: z * w.conj() - f * z**2,
    "where(real(z(i)) > imag(w(i)), z(i) / 4, -w(i))": lambda z, w, **_: np.where(z.real > w.imag, z / 4, -w),
    "z(i) * exp2(f(i)) + abs(real(w(i)) * t)": lambda z, w, f, t, **_: z * np.exp2(f) + abs(w.real) * 5,
    "sum(j, z(j) * w(j)) + sum(j, abs(z(j)) ** 2) * z(i)": lambda z, w, **_: z @ w + (z @ z.conj()).real * z,
}


def operands(width, complex_type="complex128"):
    whole = np.random.default_rng(width).integers(-4, 5, (9, width))
    types = {"x": "float64", "f": "float32", "k": "int8", "n": "int64", "b": "bool"}
    found = {name: numbers.astype(dtype) for (name, dtype), numbers in zip(types.items(), whole)}
    found |= {name: (whole[n] + 1j * whole[n + 1]).astype(complex_type) for name, n in {"z": 5, "w": 7}.items()}
    return found | {"t": np.dtype(complex_type).type(3 + 4j)}


def check(bodies, names, complex_type="complex128"):
    text, dtypes = "\n".join(f"r{n}(i) = {body}" for n, body in enumerate(bodies)), operands(1, complex_type)
    outputs = [f"r{n}" for n in range(len(bodies))]
    kernel = tcgen.compile(text, dtypes={name: dtypes[name].dtype for name in names}, outputs=outputs)
    for width in WIDTHS:
        given = operands(width, complex_type)
        for (body, wanted), result in zip(bodies.items(), kernel({name: given[name] for name in names})):
            assert_array_equal(result, wanted(**given, i=np.arange(width)), strict=True, err_msg=f"{body}, {width}")
    functions = re.findall(r"^static void \w*compute.*?^}", kernel.source, re.DOTALL | re.MULTILINE)
    assert len(functions) >= len(bodies)
    assert [function for function in functions if "for (" in function and "_LANES" not in function] == []


@pytest.mark.parametrize("where", ["native", "clang"])
def test_conditions_casts_and_mixed_types(where, monkeypatch):
    machine(monkeypatch, where)
    check(MIXED, "xfknb")


@pytest.mark.parametrize("dtype, where", [("complex64", "without fma"), ("complex128", "native")])
def test_complex_arithmetic(dtype, where, monkeypatch):
    machine(monkeypatch, where)
    check(COMPLEX, "zwft", dtype)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_quotients_and_moduli_at_the_ends_of_the_range(dtype):
    parts = edges(np.finfo(dtype).dtype)
    z, w = np.empty((2, 4000), dtype)
    z.real, z.imag, w.real, w.imag = np.random.default_rng(0).choice(parts, (4, 4000))
    kernel = tcgen.compile("q(i) = z(i) / w(i); m(i) = abs(z(i))", outputs=["q", "m"])
    (quotient, modulus), eps = kernel(z=z, w=w), np.finfo(dtype).eps
    with np.errstate(all="ignore"):
        assert_array_equal(quotient.view(parts.dtype), (z / w).view(parts.dtype))
        assert_allclose(modulus, np.hypot(z.real, z.imag), 2 * eps)
    for n in range(100):  # in a tail
        assert_array_equal(
            kernel(z=z[n : n + 1], w=w[n : n + 1])[0].view(parts.dtype), quotient[n : n + 1].view(parts.dtype)
        )


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_products_with_a_sparse_matrix(dtype):
    kernel, rng = (
        tcgen.compile("Y(i,k) = A(i,j) * X(j,k); y(i) = A(i,j) * X(j,0)", outputs=["Y", "y"]),
        np.random.default_rng(0),
    )
    A = (rng.integers(-3, 4, (40, 40, 2)) @ [1, 1j] * np.tri(40)).astype(dtype)
    for width in range(1, 70, 3):
        X = (rng.integers(-3, 4, (40, width, 2)) @ [1, 1j]).astype(dtype)
        for result, wanted in zip(kernel(A=tcgen.asarray(A, "csr"), X=X), (A @ X, A @ X[:, 0])):
            assert_array_equal(result, wanted, strict=True)


def test_functions_of_elements_that_are_not_neighbours():
    """Along fibers of every length: gathered, scattered onto repeated places, and with strides."""
    f = "(stored(A(i,j)) * exp2(A(i,j) + x(j)))"
    text = f"rows(i) = sum(j, {f}); columns(j) = sum(i, {f}); B(i,j) = {f} / x(i); T(i,j) = exp2(D(j,i)) + D(i,j)"
    rng = np.random.default_rng(0)
    D, x, is_stored = (
        rng.integers(1, 4, (40, 40)).astype("f4"),
        rng.choice([-2, 1, 2], 40).astype("f4"),
        np.tri(40, k=-1, dtype=bool),
    )
    results = tcgen.compile(text, outputs=["rows", "columns", "B", "T"])(
        A=tcgen.asarray(D * is_stored, "csr"), x=x, D=D
    )
    terms = np.exp2(D + x) * is_stored
    for result, wanted in zip(results, (terms.sum(1), terms.sum(0), terms / x[:, None], np.exp2(D.T) + D)):
        assert_array_equal(np.asarray(result), wanted, strict=True)


def test_what_a_condition_on_indices_leaves_out_is_not_written():
    kernel = tcgen.compile(
        "Y(j) = (j != i) * exp2(X(i,j)); Z(j) = sum(i, stored(A(i,j)) * (j != i) * exp2(A(i,j)))", outputs=["Z", "Y"]
    )
    for size in (1, 7, 21):
        X = np.where(np.eye(size), np.nan, np.arange(size) % 3 + 1.0)
        for result in kernel(X=X, A=tcgen.asarray(X, "csr")):
            assert_array_equal(result, np.nansum(np.exp2(X), 0))
