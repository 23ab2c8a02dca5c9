"""Fibers that fill vectors: merged a stretch at a time, sifted before a look-up, and sorted by a network."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen
from tests.checks import Sparse, check, dense, sparse

ROWS, COLUMNS = 48, 90


def ragged(format="csr", dtype="float64", *, fill=0, seed=0, shape=(ROWS, COLUMNS)):
    """Its rows have from no entries to all, in an order of their own."""
    matrix, rng = sparse(shape, format, dtype, fill=fill, seed=seed), np.random.default_rng(seed)
    matrix.stored = rng.random(shape) < rng.permutation(np.linspace(0, 1, shape[0]) ** 2)[:, None]
    return matrix


def several(names, *arguments, **options):
    return {name: ragged(*arguments, seed=seed, **options) for seed, name in enumerate(names)}


@pytest.mark.usefixtures("real_flags")
@pytest.mark.parametrize("dtype", ["float64", "float32", "int16", "complex128"])
def test_a_sum_of_ragged_rows(dtype):
    text = "C(i,j) = A(i,j) - B(i,j)"
    assert "a stretch at a time" in tcgen.compile(text, dict.fromkeys("ABC", "csr")).explain()
    check(text, formats={"C": "csr"}, threads=(1, 3), **several("AB", "csr", dtype))


@pytest.mark.parametrize(
    "text, names",
    [
        ("C(i,j) = A(i,j) + B(i,j) + D(i,j) + E(i,j) - F(i,j)", "ABDEF"),
        ("C(i,j) = A(i,j) * B(i,j)", "AB"),
        ("C(i,j) = (A(i,j) + B(i,j)) * D(i,j)", "ABD"),
        ("C(i,j) = A(i,j) * B(i,j) + D(i,j)", "ABD"),
        ("C(i,j) = tanh(A(i,j) + j * B(i,j))", "AB"),
        ("C(i,j) = (j >= i) * (A(i,j) + B(i,j))", "AB"),
        ("C(i) = sum(j, abs(A(i,j) - B(i,j)))", "AB"),
        ("C(i) = argmax(j, A(i,j) + B(i,j))", "AB"),
        ("C(i) = any(j, A(i,j) + B(i,j) > 3)", "AB"),
        ("C(i) = all(j, A(i,j) * B(i,j) < 4)", "AB"),
    ],
)
def test_any_lattice_of_ragged_rows(text, names):
    check(text, formats={"C": "csr"} if text.startswith("C(i,j)") else {}, **several(names))


@pytest.mark.parametrize("format", ["coo", "dcsr", "csc"])
def test_a_merge_into_and_from_other_formats(format):
    text = "C(i,j) = A(i,j) * x(j) + B(i,j)"
    check(text, formats={"C": format}, x=dense(COLUMNS), **several("AB", format))


def test_a_merge_of_mixed_types_index_widths_and_fill_values():
    A, B = ragged(dtype="float32", fill=2), ragged(seed=1, fill=-np.inf)
    B.format = tcgen.Format("ds", "int64", "int64")
    check("C(i,j) = maximum(A(i,j), B(i,j))", formats={"C": "csr"}, A=A, B=B)
    check("C(i,j) = A(i,j) + B(i,j)", options={"prune": True}, formats={"C": "csr"}, **several("AB"))


def test_the_last_coordinates_of_any_dimension_are_merged():
    kernel = tcgen.compile("c(i) = a(i) + b(i)", {"c": "s"})
    for size in 2**29 - 1, 2**29, 2**31 - 1:
        a, b = (
            tcgen.Tensor.from_coo([np.arange(size - 60, size)[n::step]], np.ones(60 // step), (size,), "s")
            for n, step in ((1, 2), (2, 3))
        )
        wanted = (np.arange(60) % 2 == 1) * 1.0 + (np.arange(60) % 3 == 2)
        (coordinates,), values = kernel(a=a, b=b).to_coo()
        assert_array_equal(coordinates, size - 60 + np.flatnonzero(wanted))
        assert_array_equal(values, wanted[wanted > 0])


@pytest.mark.usefixtures("real_flags")
@pytest.mark.parametrize("width", ["int32", "int64"])
def test_a_sieve_stops_no_coordinate_that_both_fibers_have(width):
    """Coordinates 1024 apart share a bit of it, and the longest rows are too long for one."""
    operands = several("AB", shape=(12, 2500))
    for operand in operands.values():
        operand.format = tcgen.Format("ds", width, width)
    text = "C(i,j) = M(i,j) * sum(k, A(i,k) * B(j,k))"
    kernel = tcgen.compile(
        text, dict.fromkeys("CM", "csr") | {n: x.format for n, x in operands.items()}, order=["i", "j", "k"]
    )
    assert "behind a sieve" in kernel.explain()
    check(
        text,
        options={"order": ["i", "j", "k"]},
        formats={"C": "csr"},
        M=sparse((12, 12), "csr", density=0.9),
        **operands,
    )


@pytest.mark.parametrize("text", ["y(i) = any(j, A(i,j) * x(j) > 2)", "y(i) = argmin(j, A(i,j) * x(j))"])
def test_a_sifted_search_keeps_its_order_and_its_early_end(text):
    assert "behind a sieve" in tcgen.compile(text, {"A": "csr", "x": "s"}, order=["i", "j"]).explain()
    check(text, options={"order": ["i", "j"]}, A=ragged(), x=sparse((COLUMNS,), "s"))


@pytest.mark.usefixtures("real_flags")
@pytest.mark.parametrize("stride", [1, 100_000], ids=["dense workspace", "hashed workspace"])
def test_a_product_sorts_rows_of_any_length(stride):
    """Row n of the result has `lengths[n]` entries, which arrive shuffled."""
    lengths, rng = np.array([*range(70), 127, 129, 511, 513, 1000, 4095, 4096, 4097]), np.random.default_rng(0)
    count, columns = lengths.max(), rng.permutation(lengths.max()) * stride
    A = tcgen.asarray((np.arange(count) < lengths[:, None]) * 2.0, "csr")
    B = tcgen.Tensor.from_coo([np.arange(count), columns], columns + 1.0, (count, count * stride), "csr")
    C = tcgen.evaluate("C(i,j) = A(i,k) * B(k,j)", A=A, B=B)
    assert_array_equal(C.coordinates(1), np.concatenate([np.sort(columns[:n]) for n in lengths]))
    assert_array_equal(C.values, 2.0 * (C.coordinates(1) + 1))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_no_value_passes_for_a_free_slot_of_a_workspace(dtype):
    signalling = np.array([0x7FF0000000000001]).view(np.float64)[0]
    numbers = np.zeros((3, 4), dtype)
    numbers.real = [0.0, -0.0, np.nan, signalling]
    A = Sparse(np.ones((2, 3), dtype), np.ones((2, 3), bool), tcgen.Format("ds"))
    B = Sparse(numbers, np.ones((3, 4), bool), tcgen.Format("ds"))
    C = tcgen.evaluate("C(i,j) = A(i,k) * B(k,j)", A=A.tensor(), B=B.tensor())
    assert_array_equal(C.coordinates(1), [0, 1, 2, 3] * 2)
    assert_array_equal(np.isnan(C.values), [False, False, True, True] * 2)
