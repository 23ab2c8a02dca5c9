"""Files that release 0.1 wrote still read whole. The samples are never written anew."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tcgen

M = np.array([[1 / 3, 0, 0], [0, 0, -2.5]])
WRITTEN = {
    "matrix.mtx": M * 1j + M,
    "dense.mtx": M,
    "vector.mtx": np.array([1, 0, 2**62 + 1]),
    "sparse_vector.mtx": np.array([0, 1.5, 0]),
    "tensor.ttx": M[None],
    "plain.tns.gz": M,
    "short.tns": np.pad(M, (0, 1)),
    "empty.tns": np.zeros((2, 3)),
    "integers.tns": np.array([2**62 + 1, -7]),
    "printed.tns": M + 1,  # by `tcgen run`, with the fill value 1
}


@pytest.mark.parametrize("name", WRITTEN)
def test_it_reads_as_it_was_written(name):
    tensor = tcgen.read(Path(__file__).parent / "samples/release" / name)
    assert_array_equal(tensor.to_numpy(), WRITTEN[name], strict=True)
