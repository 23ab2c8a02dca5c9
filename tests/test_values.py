"""Unstored zeros, fill values and gaps: what the entries that are not there do to a result."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import tcgen
from tcgen import Tensor, evaluate
from tests.checks import check, dense, sparse


def vector(entries, size, fill=0):
    return Tensor.from_coo([list(entries)], np.array(list(entries.values()), float), (size,), "s", fill)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sign_is_exact_and_keeps_the_pattern(dtype, real_flags):
    values = np.tile(np.array([0.0, -0.0, nan, -nan, inf, -inf, 1e-40, -7], dtype), 9)
    wanted = np.tile(np.array([0.0, -0.0, nan, -nan, 1, -1, 1, -1], dtype), 9)
    a = Tensor.from_coo([np.arange(72) << 30], values, (2**40,), "s")
    result = evaluate("b(i) = sign(a(i))", a=a)
    assert result.values.tobytes() == evaluate("b(i) = sign(a(i))", a=values).tobytes() == wanted.tobytes()
    assert np.shares_memory(result.coordinates(0), a.coordinates(0))


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_an_unstored_zero_annihilates_and_a_stored_one_does_not(format):
    A = Tensor.from_coo([[0, 1], [0, 1]], [3.0, 0.0], (3, 3), format)
    kernel = tcgen.compile("y(i) = A(i,j) * x(j); z(i) = A(i,j) / d(j)", outputs=["y", "z"])
    y, z = kernel(A=A, x=np.array([2, inf, nan]), d=np.array([1.0, 0, 0]))
    assert_array_equal(y, [6, nan, 0])
    assert_array_equal(z, [3, nan, 0])


@pytest.mark.parametrize(
    "text",
    [
        "y(i) = (a(i) + b(i)) * x(i)",
        "y(i) = sin(a(i) * b(i) - b(i)) * x(i)",
        "t(i) = 2 * a(i) + b(i); y(i) = t(i) * x(i) + t(i) * t(i)",
    ],
)
def test_a_term_of_unstored_zeros_is_an_unstored_zero(text):
    y = evaluate(text, a=vector({0: 1}, 4), b=vector({1: 1}, 4), x=np.array([1, 1, inf, nan]))
    assert_array_equal(np.asarray(y)[2:], [0, 0])


def test_a_row_without_entries_sums_to_an_unstored_zero():
    A = Tensor.from_coo([[0, 2], [1, 1]], [2.0, 0.0], (3, 2), "csr")
    assert_array_equal(evaluate("y(i) = sum(j, A(i,j)) * x(i)", A=A, x=np.full(3, inf)), [inf, 0, nan])


def test_a_literal_zero_and_an_unstored_denominator_follow_ieee():
    y, z = tcgen.compile("y(i) = 0 * x(i); z(i) = x(i) / a(i)", outputs=["y", "z"])(
        x=np.array([inf, 0, -1]), a=vector({0: 2}, 3)
    )
    assert_array_equal(y, [nan, 0, 0])
    assert_array_equal(z, [inf, nan, -inf])


def test_stored_sees_explicit_zeros_and_masks_what_is_not_there():
    y = evaluate("y(i) = stored(a(i)) * x(i)", a=vector({0: 0, 2: 5}, 3, fill=inf), x=np.array([4, nan, 6]))
    assert (y.nnz, y.to_numpy().tolist()) == (2, [4, 0, 6])


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_shortest_paths_meet_nan_and_minus_infinity_across_gaps(format):
    A = sparse((7, 5), format, fill=inf)
    edges, relax = A.value().numbers, tcgen.compile("y(i) = min(j, A(i,j) + x(j))")
    for odd in (1, inf, nan, -inf):
        x = np.array([0, 3, odd, 1, 2])
        with np.errstate(invalid="ignore"):
            assert_array_equal(relax(A=A.tensor(), x=x), (edges + x).min(1))


@pytest.mark.parametrize("fill", [0, -1, nan])
@pytest.mark.parametrize("subscripts", ["i,j", "j,i"])
def test_gaps_count_as_the_fill_value_in_every_reduction(subscripts, fill):
    A = sparse((12, 12), "csr", fill=fill, density=0.7)
    A.stored[0], A.stored[:, 1], A.stored[2], A.stored[:, 3] = False, False, True, True
    names = ["sum", "prod", "max", "min", "any", "all", "argmin", "argmax"]
    text = "\n".join(f"{name}_(i) = {name}(j, A({subscripts}))" for name in names)
    check(text, options={"outputs": [f"{name}_" for name in names]}, A=A)


def test_a_gap_of_any_length_takes_no_time():
    text = "s = sum(i, a(i) + 1); p = prod(i, a(i) - 1); m = min(i, a(i)); at = argmin(i, a(i)); b = all(i, a(i))"
    results = tcgen.compile(text, outputs="s p m at b")(a=vector({0: 3, 1: 4, 2**45: 5}, 2**50))
    assert results == (2**50 + 12, -24, 0, 2, False)


def test_the_lowest_index_wins_a_tie_and_nothing_has_index_minus_one():
    locate = tcgen.compile("r = argmax(i, x(i))")
    assert [locate(x=np.array(x, float)) for x in ([1, 5, 5], [-inf, -inf], [9, nan, nan], [])] == [1, 0, 1, -1]


def test_there_is_no_max_of_no_elements():
    with pytest.raises(tcgen.Error, match="i has size 0"):
        evaluate("r = max(i, x(i))", x=np.zeros(0))


def test_values_are_not_simplified_as_symbols():
    check("y(i) = (x(i) - x(i)) + x(i) / x(i) + (x(i) == x(i))", x=np.array([0, 1, inf, nan]))


def test_a_product_is_rounded_before_it_is_subtracted(real_flags):
    x = np.random.default_rng(0).random(40)
    assert not evaluate("y(i) = a(i) * b(i) - c(i)", a=x, b=x, c=x * x).any()


def test_softmax_over_the_stored_entries():
    text = "P(i,j) = stored(E(i,j)) * exp(E(i,j)) / sum(k, stored(E(i,k)) * exp(E(i,k)))"
    E = sparse((9, 6), "csr", density=0.25)
    assert check(text, E=E).nnz == E.stored.sum()


@pytest.mark.parametrize(
    "text, format",
    [
        ("C(i,j) = A(i,j) + B(i,j)", "ds"),
        ("C(i,j) = A(i,j) * D(i,j)", "ds"),
        ("C(i,j) = A(i,j) / x(j)", "ds"),
        ("C(i,j) = cos(A(i,j))", "ds"),
        ("C(i,j) = A(j,i)", "ds:1,0"),
        ("C(i,j) = A(i,k) * B(k,j) + A(i,j)", "ds"),
        ("C(i,j) = T(i,j,k) * x(k)", "ss"),
        ("C(i,j) = A(i,j) + D(i,j)", "dd"),
        ("C(i,j) = A(i,k) * D(k,j)", "dd"),
        ("C(i,j) = T(i,k,l) * D(k,j) * D(l,j)", "dd"),
        ("C(i) = A(i,j) * x(j)", "d"),
        ("C(i) = max(j, A(i,j))", "d"),
    ],
)
def test_an_undeclared_result_is_sparse_where_scipy_users_expect_it(text, format):
    operands = {"A": sparse((5, 5), "csr"), "B": sparse((5, 5), "csr", seed=1), "T": sparse((5, 5, 5), "sss")}
    operands |= {"D": dense(5, 5), "x": dense(5)}
    result = check(text, **{name: x for name, x in operands.items() if f"{name}(" in text.replace("max", "")})
    assert (str(result.format) if isinstance(result, Tensor) else "d" * result.ndim) == format


def test_the_fill_value_of_a_result_is_the_expression_of_the_fill_values():
    y = evaluate("y(i) = 2 ** a(i) - b(i)", a=vector({5: 1}, 2**40, fill=3), b=vector({6: 4}, 2**40, fill=1))
    assert (y.fill_value, y.values.tolist()) == (7, [1, 4])


def test_gaps_that_differ_from_a_declared_fill_value_are_stored():
    y = tcgen.compile("y(i) = a(i) + 1", formats={"y": "s"}, fills={"y": 0})(a=vector({1: 4}, 3))
    assert (y.fill_value, y.values.tolist()) == (0, [1, 5, 1])


@pytest.mark.parametrize("prune, kept", [(False, [0, 1, 2]), (True, [1, 2])])
def test_computed_zeros_stay_unless_they_are_pruned(prune, kept):
    y = tcgen.compile("y(i) = a(i) - b(i)", prune=prune)(a=vector({0: 2, 1: nan}, 4), b=vector({0: 2, 2: 1}, 4))
    assert y.coordinates(0).tolist() == kept


def test_off_a_diagonal_there_are_zeros_whatever_the_fill_value():
    R = tcgen.compile("R(i,i) = x(i)", formats={"R": "ss"}, fills={"R": inf})(x=np.ones(2))
    assert_array_equal(R.to_numpy(), np.eye(2))


def test_a_scalar_temporary_can_be_an_unstored_zero():
    nothing, y = tcgen.Tensor.from_coo([[]], np.zeros(0), (3,), "s"), np.full(2, np.inf)
    result = tcgen.compile("t = b(j); r(i) = t * y(i) + 1", {"r": "s"})(b=nothing, y=y)
    assert (result.nnz, result.fill_value) == (0, 1)
