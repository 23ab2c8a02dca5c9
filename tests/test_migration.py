"""Kernels that release 0.1 stored keep their meaning. That release made the samples, results included."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tcgen
from tcgen.runtime.library import load as built
from tcgen.standalone import load

RELEASED = Path(__file__).parent / "samples" / "release"
KERNELS = ["a sum outside", "both kinds of bracket", "a program", "every name that was taken since", "a gradient"]


@pytest.mark.parametrize("n", range(len(KERNELS)), ids=KERNELS)
def test_a_pickled_kernel_gives_what_it_gave(n):
    kernel, operands, wanted = pickle.loads((RELEASED / "kernels.pickle").read_bytes())[n]
    for stored in (kernel, pickle.loads(pickle.dumps(kernel))):
        found = stored(operands)
        for one, other in zip(found, wanted, strict=True) if isinstance(wanted, tuple) else [(found, wanted)]:
            assert_allclose(one, other, rtol=1e-14)


def test_a_built_module_gives_what_it_gave():
    """The release's own C and manifest, compiled for this machine."""
    library = SimpleNamespace(
        tcgen_fits_processor=lambda: True,
        tcgen_manifest=(RELEASED / "module.json").read_bytes,
        tcgen_entry=built((RELEASED / "module.c").read_text()),
    )
    kernel = load(SimpleNamespace(lib=library, ffi=SimpleNamespace(string=bytes)))
    A, x = np.array([[1.0, 2], [3, 5]]), np.array([0.5, 4])
    for stored in (kernel, pickle.loads(pickle.dumps(kernel))):
        assert_allclose(stored(tan=A, x=x), np.log(1 + A * x).sum(1))


def test_todays_pickles_are_not_migrated_again():
    kernel = pickle.loads(pickle.dumps(tcgen.compile("y(i) = int8(exp[i])")))
    assert kernel(exp=[1.5, -2.5]).tolist() == [1, -2]
