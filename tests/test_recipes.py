"""In each row of docs/recipes.md, the notation gives what the call beside it gives."""

import re
from pathlib import Path

import graphblas as gb
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose

import tcgen

PAGE = (Path(__file__).parents[1] / "docs/recipes.md").read_text(encoding="utf-8")
ROWS = [line.strip("| `").split(" | ") for line in PAGE.splitlines() if line.startswith("| ") and "`" in line]


@pytest.fixture(scope="module")
def names():
    namespace = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", PAGE):
        exec(code, namespace)
    return namespace


def dense(x):
    if isinstance(x, gb.Matrix | gb.Vector):
        return x.to_dense(0)
    if isinstance(x, torch.Tensor):
        return x.to_dense().numpy()
    return x.toarray() if sp.issparse(x) else x.to_numpy() if isinstance(x, tcgen.Tensor) else x


def as_operand(x):
    return tcgen.asarray(dense(x), "ds"[-x.ndim :]) if isinstance(x, gb.Matrix | gb.Vector) else x


@pytest.mark.parametrize(("call", "text"), [row[1:] for row in ROWS], ids=[row[0] for row in ROWS])
def test_the_notation_gives_what_the_call_does(names, call, text):
    text, expected = text.strip("`"), dense(eval(call.strip("`"), names))
    operands = {name: as_operand(names[name]) for name in re.findall(r"(\w+)\(", text) if name in names}
    result = dense(tcgen.evaluate(text, operands))
    assert np.any(expected) and result.shape == expected.shape
    assert_allclose(result.astype(float), expected.astype(float), atol=1e-12)
