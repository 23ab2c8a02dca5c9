"""Lowering is total: the kinds of expression that trouble sparse compilers, each beside the dense reference."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tests.checks import check, dense, sparse

SIZES = {"i": 6, "j": 6, "k": 6, "l": 3, "m": 4}


def operands_for(text, formats, sizes=SIZES):
    accesses = dict(reversed(re.findall(r"\b([A-Za-z])\(([a-z,]+)\)", text.partition("=")[2])))
    shapes = {name: tuple(sizes[index] for index in indices.split(",")) for name, indices in accesses.items()}
    return {
        name: sparse(shape, formats[name], seed=n) if name in formats else dense(*shape, seed=n)
        for n, (name, shape) in enumerate(shapes.items())
    }


def check_in(text, spelled, sizes=SIZES, **more):
    formats = dict(pair.split("=") for pair in spelled.split())
    return check(text, formats=formats, **operands_for(text, formats, sizes), **more)


@pytest.mark.parametrize(
    "text, formats",
    [
        ("R(i,j) = A(i,k) * B(k,j)", "R=ds A=ds B=ds"),
        ("R(i,j) = A(i,k) * B(k,j)", "R=ds:1,0 A=uq B=ss:1,0"),
        ("R(i,j) = A(k,i) * B(k,m) * C(m,j)", "R=ds A=ds B=ds C=ds"),
        ("R(i,l,j,m) = A(k,i,l) * B(k,j,m)", "R=uccq A=sss B=ucq"),
        ("R(j,l) = x(i) * A(i,j,l)", "R=ss A=sss x=s"),
        ("R(j) = x(i) * A(i,j)", "R=s A=sd x=s"),
        ("R(i,j,l) = A(i,j,l) * B(j,l)", "R=sds A=duq B=sd"),
        ("R(i,j,l) = A(i,j,l) - B(i,l)", "R=uqd A=sds B=ss"),
        ("R(i,j) = A(i,j) + B(j,i)", "R=ss A=ss B=ss"),
        ("R(i,j,k) = A(j,k,i) * B(k,i,j) + A(i,j,k)", "R=sss A=sss B=dss"),
        ("R(i,j) = logical_xor(logical_and(A(i,j), M(i,j)), B(i,j))", "R=ds A=ds B=uq M=ss"),
        ("R(i,j) = where(M(i,j), A(i,j), -B(i,j))", "R=ds A=ds B=ds M=ds"),
    ],
)
def test_sparse_results_from_any_storage_order(text, formats):
    check_in(text, formats)


@pytest.mark.parametrize(
    "text, formats",
    [
        ("R(i,j) = C(i,j) + A(i,k) * B(k,j)", "A=ds:1,0"),
        ("R(i) = x(i) + A(j,i) - 1", "A=ds"),
        ("R(i,j) = M(i,j) * (A(i,l) * B(l,j) + x(i) * z(j))", "M=ds"),
        ("R(i,m) = T(k,l,i) * A(k,m) * B(l,m)", "T=sss:2,0,1"),
        ("R = sum(i, j, 2 - A(i,j))", "A=uq"),
        ("R(i) = max(j, A(i,j) * min(k, A(j,k) + x(k)))", "A=ds"),
        ("R(i) = sum(j, A(i,j) * sum(j, A(j,i)))", "A=ds"),
        ("R = A(i,j) * A(j,k) * A(k,i) * (j < i)", "A=ds"),
        ("R(i,j) = sum(k, x(i) / A(j,k)) + sum(l, m, 3 / B(l,m))", "x=s"),
        ("R(i,i) = x(i) * z(i)", "R=ds x=s"),
        ("R(i) = 1 / (2 + abs(A(i,i)))", "A=ss"),
        ("R(i,l) = T(i,l,i)", "R=uq T=ucq"),
    ],
)
def test_each_reduction_and_each_repeated_index_has_its_own_scope(text, formats):
    check_in(text, formats)


@pytest.mark.parametrize("empty", ["i", "j", "k", "ijk"])
def test_empty_dimensions(empty):
    sizes = SIZES | dict.fromkeys(empty, 0)
    check_in("R(i,j) = A(i,k) * B(k,j) + C(j,i)", "R=uq A=ds B=ss C=ds", sizes)
    check_in("R(i) = prod(j, A(i,j)) + any(k, x(k)) + all(k, x(k))", "A=ds", sizes)


@pytest.mark.parametrize(
    "text, shape, format, sizes",
    [
        ("R(i) = A(i+1) - A(i)", (12,), "s", {"i": 11}),
        ("R(i) = A(3*i+2)", (20,), "s", {"i": 6}),
        ("R(i) = A(9-i)", (10,), "s", {"i": 10}),
        ("R(j) = A(2,j)", (4, 7), "uq", {"j": 7}),
    ],
)
def test_affine_subscripts(text, shape, format, sizes):
    check(text, sizes=sizes, A=sparse(shape, format))


@pytest.mark.parametrize(
    "text, short",
    [
        ("y(i) = (x(i+1) - x(i)) * w(i)", "w"),
        ("y(i) = (x(i+1) - x(i)) * w(i+1)", "w"),
        ("y(i) = (x(i+1) - x(i)) / (w(i+1) - w(i))", "w"),
        ("d(i) = x(i+1) - x(i); y(i) = d(i) * w(i)", "w"),
        ("y(i) = x(i+1) - x(i) + sum(j, w(j))", "out"),
    ],
)
def test_a_difference_of_neighbours_is_not_cut_short_unless_asked(text, short):
    x, w = np.arange(10.0), np.arange(1.0, 6)
    arguments = {"x": x, "w": w, "out": np.zeros(4) if short == "out" else None}
    with pytest.raises(tcgen.Error, match=rf"size 9 to run through x, but mode 0 of {short} .* sizes="):
        tcgen.evaluate(text, **arguments)
    size = 5 if "* w(i)" in text else 4
    assert len(tcgen.evaluate(text, **arguments, sizes={"i": size})) == size


def test_the_widest_difference_sets_the_size():
    x = np.arange(10.0) ** 2
    found = tcgen.evaluate("y(i) = x(i+1) - x(i) + z(i+2) - z(i)", x=x, z=x)
    assert_array_equal(found, np.diff(x)[:8] + x[2:] - x[:8])


@pytest.mark.parametrize(
    "value, subscripts",
    [
        ("A(i,j) * U(i,a) * M(a,b) * U(j,b)", "ij,ia,ab,jb->ij"),
        ("U(i,a) * A(i,j) * M(a,b) * M(b,c) * U(j,c)", "ia,ij,ab,bc,jc->ij"),
        ("A(i,k) * U(i,a) * M(a,b) * A(k,j) * U(j,b)", "ik,ia,ab,kj,jb->ij"),
        ("A(i,j) * U(i,a) * M(a,h) * U(j,a)", "ij,ia,ah,ja->ijh"),
    ],
)
def test_a_sparse_matrix_times_anything_elementwise_is_sparse(value, subscripts):
    operands = {"A": tcgen.asarray(np.eye(6, k=1), "csr"), "U": dense(6, 3), "M": dense(3, 3)}
    result = tcgen.evaluate(f"P({','.join(subscripts.partition('>')[2])}) = {value}", **operands)
    wanted = np.einsum(subscripts, *(np.asarray(operands[factor[0]]) for factor in value.split(" * ")))
    assert_allclose(result.to_numpy(), wanted)
    assert result.nnz <= 5 * result.to_numpy()[0, 0].size


@pytest.mark.parametrize("text", ["P(i,k) = A(i,j) * U(j,a) * U(k,a)", "P(i,b) = A(i,j) * U(i,a) * U(j,a) * U(j,b)"])
def test_a_sparse_matrix_that_is_summed_into_dense_factors_gives_an_array(text):
    assert type(tcgen.evaluate(text, A=tcgen.asarray(np.eye(6), "csr"), U=dense(6, 3))) is np.ndarray


@pytest.mark.parametrize("text", ["R(i,j) -= A(i,k) * A(k,j) - 1", "R(i,i) -= A(i,k)"])
def test_subtracting_from_a_result(text):
    A, before = sparse((6, 6), "csr").tensor(), dense(6, 6)
    M = A.to_numpy()
    wanted = before - (M @ M - 1 if "j" in text else np.diag(M.sum(1)))
    assert_array_equal(tcgen.evaluate(text, A=A, out=before), wanted)


def test_a_strided_convolution_of_a_sparse_image():
    check("R(i,j) = A(i+p,2*j+q) * W(p,q)", sizes={"i": 5, "j": 4}, A=sparse((7, 9), "csr"), W=dense(3, 2))


@pytest.mark.parametrize("order", ["i,j,k", "j,k,i", "k,i,j"])
def test_any_loop_order_gives_the_same_result(order):
    check_in("R(i,j) = A(i,k) * B(k,j)", "R=ds A=ds B=ds", options={"order": order})


@pytest.mark.parametrize(
    "text, outputs",
    [
        ("q(i) = A(i,j) * x(j); d = x(i) * q(i); a = 2 / d", ["a", "q"]),
        ("T(i,j) = A(i,k) * A(k,j); R(i,j) = T(i,j) + T(j,i) * x(i)", ["R"]),
        ("x(i) = A(i,j) * x(j); x(i) = A(i,j) * x(j); x(i) += 1", ["x"]),
        ("D(i,i) = x(i); R(i,j) = D(i,k) * A(k,j)", ["R"]),
    ],
)
def test_programs(text, outputs):
    check(
        text,
        options={"outputs": outputs},
        sizes=dict.fromkeys(re.findall("[ijk]", text), 6),
        A=sparse((6, 6), "csr"),
        x=dense(6),
    )


def test_standalone_c_agrees_with_its_dense_loops_on_integer_operators_and_casts(tmp_path):
    text = "y(i) -= (a(i) // b(i) ^ a(i) % b(i) | int32(1e9 * x(i)) & i.size) + x(i) // 0.3 * (x(i) % b(i))"
    arguments = [text, "-t", "a:int32", "-t", "b:int8", "-f", "a:s", "--name", "job", "--dir", tmp_path, "--project"]
    subprocess.run([sys.executable, "-m", "tcgen", "generate", *arguments], check=True)
    flags = "CFLAGS=-fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all"
    subprocess.run(["make", "-s", "-C", tmp_path, "test", flags], check=True)
