"""The figures and the advice of `explain`."""

import re

import pytest

import tcgen


@pytest.mark.parametrize("format", ["csr", "dcsr"])
def test_the_work_of_a_reordered_copy_counts_once(format):
    text = tcgen.compile("C(i,j) = A(i,j) + B(j,i)", {"A": format, "B": format}).explain()
    *copying, adding = re.findall("estimated work: (.*)", text)
    assert copying and all("counted in the stage that" in work for work in copying)
    assert f"Estimated work: {adding}" in text


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("C(i,j) = A(i,j) + B(j,i)", "csr"),
        ("C(i,j) = A(i,j) + B(j,i)", "dcsr"),
        ("for i: x(i) = (A(i,i) - (j < i) * B(j,i) * x(j)) / B(i,i)", "csr"),
    ],
)
def test_the_format_that_is_advised_saves_the_copy(text, format):
    before = tcgen.compile(text, {"A": format, "B": format}).explain()
    ((name, advised),) = re.findall(r"(\w+) is copied at every call. In the format (\S+)", before)
    assert "reordered copy" not in tcgen.compile(text, {"A": format, "B": format, name: advised}).explain()


def test_no_format_is_advised_for_an_operand_that_is_walked_in_two_orders():
    text = tcgen.compile("C(i,j) = A(i,j) + A(j,i)", {"A": "csr"}).explain()
    assert "reordered copy" in text and "Advice" not in text
