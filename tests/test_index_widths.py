"""Index arrays of 8 to 64 bits: what does not fit is widened if the type was open, and refused if it was declared."""

import numpy as np
import pytest

import tcgen
from tcgen import Format, Tensor
from tests.checks import Sparse, check, dense, sparse
from tests.programs import INDEX_TYPES


@pytest.mark.parametrize("narrow, wide", list(zip(INDEX_TYPES, INDEX_TYPES[::-1])))
def test_every_tensor_has_its_own_widths(narrow, wide):
    A, B = sparse((9, 9), Format("csr", narrow, wide)), sparse((9, 9), Format("uq", wide, narrow))
    C = check("C(i,j) = A(i,k) * B(k,j)", formats={"C": Format("ds", narrow, wide)}, A=A, B=B)
    assert (C.positions(1).dtype, C.coordinates(1).dtype) == (narrow, wide)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_indices_at_the_very_end_of_their_type(dtype):
    most, format = np.iinfo(dtype).max, Format("s", dtype, dtype)
    a = Sparse(np.ones(most + 1), np.arange(most + 1) > 0, format)
    assert check("c(i) = a(i) + b(i)", formats={"c": format}, a=a, b=a).nnz == most


@pytest.mark.parametrize("role", ["positions", "coordinates"])
def test_a_result_that_outgrows_a_declared_type_is_refused(role):
    kernel = tcgen.compile("c(i) = 2 * x(i)", {"c": Format("s", **{role: "uint8"})})
    with pytest.raises(tcgen.Error, match=f"{role} of c do not fit uint8"):
        kernel(x=np.ones(257))
    assert kernel(x=np.ones(255)).nnz == 255


@pytest.mark.parametrize("dtype", INDEX_TYPES)
def test_no_index_type_draws_a_warning_alone_or_beside_int32(dtype, monkeypatch):
    monkeypatch.setenv("TCGEN_CFLAGS", "-O0 -Wall -Wextra -Werror")
    A, B = sparse((9, 9), Format("ds", positions=dtype, coordinates=dtype)), sparse((9, 9), "csr", seed=1)
    text = "y(i) = A(i,j) * x(j); Y(i,k) = A(i,j) * X(j,k); S(i,j) = A(i,j) + B(i,j)"
    check(text, A=A, B=B, x=dense(9), X=dense(9, 3), options={"outputs": ["y", "Y", "S"]})


def test_a_result_is_wider_than_its_operands_where_it_must_be():
    a = Tensor.from_numpy(np.ones(100), Format("s", "int8", "int8"))
    assert tcgen.compile("C(i,j) = a(i) * a(j)", {"C": "csr"})(a=a).positions(1)[-1] == 10_000


def test_open_coordinates_are_int32_until_they_do_not_fit():
    kernel, a = tcgen.compile("C(i,j) = a(i) * b(j)", {"C": "ss"}), Tensor.from_numpy(np.ones(2), "s")
    for size, dtype in [(2**31 - 1, "int32"), (2**31 + 1, "int64"), (5, "int32")]:
        found = kernel(a=a, b=Tensor.from_coo([[size - 1]], [1.0], (size,), "s")).coordinates(1)
        assert (found.dtype, found.tolist()) == (dtype, [size - 1] * 2)


def test_offsets_into_a_dense_array_pass_32_bits():
    X = np.zeros((2**17, 2**15 + 1), np.uint8)  # only the pages that are touched take memory
    X[-1, -1] = 5
    a = Tensor.from_coo([[2**17 - 1]], np.uint8([3]), (2**17,), Format("s", "int32", "int32"))
    assert tcgen.evaluate("y(k) = a(j) * X(j,k)", a=a, X=X)[-1] == 15


def test_a_call_that_is_run_again_with_wider_indices_adds_only_once():
    total, far = np.ones(2), tcgen.Tensor.from_coo([[2**40]], [3.0], (2**41,), "s")
    kernel = tcgen.compile("total(k) += x(k); b(i) = a(i) + a(i) * c(i)", outputs=["total", "b"])
    _, b = kernel(x=np.full(2, 5.0), a=far, c=far.with_values([1.0]), out=[total, None])
    assert total.tolist() == [6, 6] and b.values.tolist() == [6] and b.coordinates(0).dtype == np.int64
