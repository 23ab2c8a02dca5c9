"""Programs drawn from the whole language agree with the dense reference, and their C is free of faults."""

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import tcgen
from tests import sanitize
from tests.checks import Case, dense, sparse
from tests.programs import draw_case, random_case


@pytest.mark.usefixtures("real_flags")
@settings(max_examples=25, phases=[Phase.generate])  # a seed does not shrink
@given(st.randoms(use_true_random=True))
def test_any_program_in_any_formats_on_any_data(chance):
    case = draw_case(chance)
    note(str(case))
    case.check()


def test_kernels_run_clean_under_sanitizers_and_strict_warnings(monkeypatch):
    monkeypatch.setenv("CC", "gcc")
    assert sanitize.failures(range(10)) == []


def test_few_elements_of_random_results_are_left_unjudged():
    slacks = [random_case(seed).expected()["R"].slack for seed in range(40)]
    assert np.mean([np.mean(np.isfinite(slack)) for slack in slacks if slack.size]) > 0.8


@pytest.mark.parametrize(
    "wrong, complaint",
    [
        ("C(i,j) = A(i,j) * x(j) * 1.000001", "differ"),
        ("C(i,j) = A(i,j) * x(j) * (1 + 0j)", "complex128"),
        ("C(i,j) = A(i,j) * x(j) + 0 * x(j)", "surplus"),
    ],
)
def test_the_comparison_notices_a_wrong_kernel(wrong, complaint):
    case = Case("C(i,j) = A(i,j) * x(j)", {"A": sparse((5, 6), "csr"), "x": dense(6)})
    with pytest.raises(AssertionError, match=complaint):
        case.check(tcgen.compile(wrong, formats={"C": "csr"}))
