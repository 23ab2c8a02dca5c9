"""`einsum` promotes, casts and writes as NumPy's does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen

SMALL = np.uint8([200, 100])


@pytest.mark.parametrize(
    "subscripts, operands, options",
    [
        ("i,i,i", [SMALL, SMALL, np.ones(2)], {}),
        (",i", [100, np.int8([2, 3])], {}),
        (",i", [0.1, np.float32([2, 3])], {"optimize": True}),
        ("i,j", [[True, False], np.float32([2, 3])], {"optimize": "greedy"}),
        ("i,i", [SMALL, SMALL], {"dtype": "int64"}),
        ("i,i", [SMALL, SMALL], {"dtype": "uint8"}),
        ("ij,j", [np.eye(2, dtype=bool), [True, False]], {"dtype": bool}),
        ("ii,i->i", [np.ones((1, 1)), np.arange(3)], {}),
    ],
)
def test_operands_are_promoted_together(subscripts, operands, options):
    wanted = np.einsum(subscripts, *operands, **options)
    assert_array_equal(tcgen.einsum(subscripts, *operands, **options), wanted, strict=True)


def test_out_takes_part_in_the_promotion():
    A, out = tcgen.asarray(np.diag(SMALL), "csr"), np.zeros(2, np.int32)
    assert tcgen.einsum("ij,j", A, SMALL, out=out) is out
    assert out.tolist() == [40_000, 10_000]


def test_a_sparse_product_of_a_given_type_stays_sparse():
    A = tcgen.asarray(np.diag(SMALL), "csr")
    product = tcgen.einsum("ik,kj", A, A, dtype="int32")
    assert (product.dtype, product.values.tolist()) == (np.int32, [40_000, 10_000])


@pytest.mark.parametrize(
    "subscripts, options, cause",
    [
        ("ii", {}, "diagonal"),
        ("ij->i", {"dtype": "float32"}, "cannot hold every float64"),
        ("ij", {"out": np.zeros((1, 3), np.float32), "dtype": "float64"}, "out, of type float32"),
        ("ij", {"out": np.zeros((1, 3), np.float32)}, "out, of type float32"),
        ("ij", {"dtype": "text"}, "dtype"),
    ],
)
def test_what_numpy_refuses_is_refused(subscripts, options, cause):
    with pytest.raises((TypeError, ValueError)):
        np.einsum(subscripts, np.ones((1, 3)), **options)
    with pytest.raises(tcgen.Error, match=cause):
        tcgen.einsum(subscripts, np.ones((1, 3)), **options)
