"""Kernels and tensors inside PyTorch models."""

import copy
import re

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

import tcgen
from tcgen.api.torch_arguments import arguments_of
from tcgen.gradients.autograd import Part

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS|invariant)", "ignore::DeprecationWarning")

SPMM = "Y(i,f) = A(i,j) * H(j,f)"
MASK = torch.tensor([[1, 1, 0], [0, 0, 1], [1, 0, 1]], dtype=torch.bool)
PATTERN = tcgen.asarray(MASK.float().numpy(), "csr")


def trained(*shape):
    return (torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape))) + 0.5).requires_grad_()


def scattered(w):
    """The dense tensor that `PATTERN.with_values(w)` stands for."""
    return torch.zeros(3, 3, *w.shape[1:]).index_put(tuple(MASK.nonzero().T), w)


def assert_same_gradients(ours, theirs, *variables):
    ours = ours.to_torch() if isinstance(ours, tcgen.Tensor) else ours
    assert_close(ours.to_dense(), theirs)
    weights = torch.arange(float(theirs.numel())).reshape(theirs.shape) + 1
    assert_close(*(torch.autograd.grad((one.to_dense() * weights).sum(), variables) for one in (ours, theirs)))


class TestTrainableValues:
    def test_one_tensor_serves_every_step(self):
        w, H = trained(5), trained(3, 2)
        A, optimiser = PATTERN.with_values(w), torch.optim.Adam([w], lr=0.1)
        for _ in range(2):
            assert_same_gradients(tcgen.evaluate(SPMM, A=A, H=H), scattered(w) @ H, w, H)
            tcgen.evaluate(SPMM, A=A, H=H).sum().backward()
            optimiser.step()
        assert_close(A.to_numpy(), scattered(w).detach().numpy())

    @pytest.mark.parametrize(
        "ours, theirs",
        [
            ("A.asformat('csc')", "A"),
            ("tcgen.asarray(A.to_torch().to_dense().T, 'csr')", "A.T * MASK.T"),
            ("(2 * A.astype('f8')).astype('f4').T.reshape(-1)", "2 * A.T.reshape(-1)"),
            ("A[1:][[1, 1]]", "A[1:][[1, 1]]"),
            ("A[2, 0] + A[1, 1]", "A[2, 0]"),
            ("(A + 1) @ torch.ones(3)", "(A + 1).sum(1)"),
        ],
    )
    def test_operations_keep_the_gradient(self, ours, theirs):
        w = trained(5)
        results = eval(ours, globals(), {"A": PATTERN.with_values(w)}), eval(theirs, globals(), {"A": scattered(w)})
        assert_same_gradients(*results, w)

    def test_asarray_keeps_the_gradient_of_a_sparse_tensor(self):
        w, H = trained(3), trained(3, 2)
        A = torch.sparse_coo_tensor([[1, 0, 1], [2, 1, 2]], w, (3, 3), check_invariants=True)
        dense = torch.zeros(3, 3).index_put(tuple(A._indices()), w, accumulate=True)
        assert_same_gradients(tcgen.evaluate(SPMM, A=tcgen.asarray(A, "csr"), H=H), dense @ H, w)

    def test_a_copied_model_keeps_its_own_parameter(self):
        w = trained(5)
        w_again, A = copy.deepcopy((w, PATTERN.with_values(w)))
        assert_same_gradients(A, scattered(w_again), w_again)

    def test_they_cannot_be_edited_behind_autograds_back(self):
        with pytest.raises(tcgen.Error, match="read-only"):
            PATTERN.with_values(trained(5)).values = 0

    def test_values_must_be_as_many_as_the_entries(self):
        with pytest.raises(tcgen.Error, match=r"5 entries.*shape \(4, 2\)"):
            PATTERN.with_values(torch.ones(4, 2))


class TestEdgeFeatures:
    TEXT = "Y(i,f) = E(i,j,f) * H(j,f)"

    def test_a_row_of_values_for_each_entry(self):
        w, H = trained(5, 2), trained(3, 2)
        E = PATTERN.with_values(w)
        assert (str(E.format), E.shape, E.nnz) == ("dsd", (3, 3, 2), 10)
        assert_same_gradients(tcgen.evaluate(self.TEXT, E=E, H=H), (scattered(w) * H).sum(1), w, H)

    @pytest.mark.parametrize("layout, format", [(torch.sparse_coo, "uqd"), (torch.sparse_csr, "dsd")])
    def test_hybrid_tensors_keep_their_dense_mode_both_ways(self, layout, format):
        H = trained(3, 2)
        hybrid = scattered(trained(5, 2)).detach().to_sparse(layout=layout, dense_dim=1)
        tensor = tcgen.asarray(hybrid)
        assert str(tensor.format) == format and np.shares_memory(tensor.values, hybrid.values().numpy())
        assert_close(tensor.to_torch(), hybrid)
        (gradient,) = torch.autograd.grad(tcgen.evaluate(self.TEXT, E=hybrid.requires_grad_(), H=H).sum(), hybrid)
        assert gradient.layout == layout
        assert_close(gradient.values(), H[MASK.nonzero()[:, 1]])


class TestTransforms:
    def test_forward_mode_keeps_the_tangent(self):
        w, H = trained(5).detach(), trained(3, 2).detach()
        with forward_ad.dual_level():
            A, dual = PATTERN.with_values(forward_ad.make_dual(w, w * w)), forward_ad.make_dual(H, H + 1)
            tangent = forward_ad.unpack_dual(tcgen.evaluate(SPMM, A=A, H=tcgen.asarray(dual))).tangent
        assert_close(tangent, scattered(w * w) @ H + scattered(w) @ (H + 1))

    def test_a_hessian_by_torch_func(self):
        H = trained(3, 2).detach()
        ours = torch.func.hessian(lambda w: tcgen.evaluate(SPMM, A=PATTERN.with_values(w), H=H).square().sum())
        assert_close(
            ours(torch.ones(5)), torch.func.hessian(lambda w: (scattered(w) @ H).square().sum())(torch.ones(5))
        )


class TestOperator:
    operator = tcgen.compile(SPMM).to_torch()

    def layer(self, w, H):
        return self.operator(A=PATTERN.with_values(w), H=H).relu()

    def test_it_gives_pytorchs_tensors_though_nothing_needs_a_gradient(self):
        for A in PATTERN, PATTERN.to_scipy(), PATTERN.to_torch():
            assert_close(copy.deepcopy(self.operator)(A=A, H=np.eye(3, dtype="f4")), MASK.float())
        assert tcgen.compile("C(i,j) = 2 * A(i,j)").to_torch()(A=PATTERN).layout == torch.sparse_csr

    def test_it_passes_pytorchs_checks_of_operators(self):
        arguments = arguments_of({"A": Part(PATTERN._stored, trained(5)), "H": trained(3, 2)}, None, 1)
        torch.library.opcheck(torch.ops.tcgen.call, (self.operator._state, *arguments, False))

    def test_it_compiles_as_one_graph_for_any_size(self):
        compiled, w = torch.compile(self.layer, fullgraph=True, dynamic=True, backend="aot_eager"), trained(5)
        for H in trained(3, 2), trained(3, 4):
            assert_same_gradients(compiled(w, H), scattered(w) @ H, w, H)

    def test_a_compiled_graph_takes_numbers_features_and_another_pattern(self):
        operator = tcgen.compile("y(i) = 10 ** -p * a * E(i,j,f) * x(j)").to_torch()
        compiled = torch.compile(
            lambda A, w, x: operator(E=A.with_values(w), x=x, p=1, a=0.5), fullgraph=True, backend="aot_eager"
        )
        w, x = trained(5, 2), trained(3, 1)
        assert_same_gradients(compiled(PATTERN, w, x), 0.05 * scattered(w).sum(2) @ x[:, 0], w, x)
        assert_close(compiled(PATTERN.T, w, x), 0.05 * scattered(w).sum(2).T @ x[:, 0])

    def test_a_compiled_graph_refuses_a_view_that_was_edited(self):
        matrix = PATTERN.copy().to_scipy()
        view = tcgen.asarray(matrix)
        compiled = torch.compile(lambda H: self.operator(A=view, H=H), fullgraph=True, backend="eager")
        assert_close(compiled(torch.eye(3)), MASK.float())
        matrix.data[0] = 0
        matrix.eliminate_zeros()
        with pytest.raises(tcgen.Error, match="edited"):
            compiled(torch.eye(3))

    def test_gradients_for_each_member_of_a_batch(self):
        w, batch = trained(5), trained(4, 3, 2)
        ours = torch.vmap(torch.func.grad(lambda w, H: self.layer(w, H).sum()), (None, 0))(w, batch)
        assert_close(ours, batch.sum(2)[:, MASK.nonzero()[:, 1]])

    def test_under_autocast(self):
        linear, H = torch.nn.Linear(2, 2), trained(3, 2)
        with torch.autocast("cpu"):
            half = linear(H)
            Y = self.operator(A=PATTERN, H=half)
        assert half.dtype == torch.bfloat16
        assert_close(Y, MASK.float() @ half.float())
        assert_close(torch.autograd.grad(Y.sum(), linear.bias)[0], torch.full((2,), 5.0))


class TestHalfPrecision:
    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
    def test_every_number_is_read_exactly_and_in_place(self, dtype, real_flags):
        x = torch.arange(-(2**15), 2**15 + 3).to(torch.int16).view(dtype)
        kernel = tcgen.compile("y(i) = x(i)")
        y = torch.from_numpy(kernel(x=x))
        assert_close(y, x.float(), rtol=0, atol=0, equal_nan=True)
        assert torch.equal(y.signbit(), x.view(torch.int16) < 0) and "float16(" in kernel.explain()

    def test_a_product_keeps_its_sums_in_registers_as_it_does_for_float32(self):
        kernel, H, stages = tcgen.compile(SPMM), torch.arange(3.0 * 70).reshape(3, 70), []
        A = tcgen.asarray(np.ones((2000, 3), "f4"), "csr")
        for one in H, H.bfloat16():
            assert kernel(A=A, H=one)[5].tolist() == H.sum(0).tolist()
            stages.append(re.findall(r"Stage \d+: for [^:]*", kernel.explain()))
        assert stages[0] == stages[1] == ["Stage 1: for i, f"]

    def test_it_counts_as_float32_wherever_it_is_given(self):
        x = np.float16([1, 2, 3])
        assert tcgen.asarray(x).dtype == tcgen.asarray(torch.tensor(x).bfloat16().to_sparse()).dtype == np.float32
        assert tcgen.evaluate("for i: x(i) = x(i) + a * (j < i) * x(j)", x=x, a=x[0]).tolist() == [1, 3, 7]
        assert tcgen.evaluate("y(i) += x(i)", x=x, out=x).tolist() == [2, 4, 6]


class TestOut:
    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    def test_a_strided_tensor_is_filled_and_returned(self, dtype):
        out = torch.ones(3, 3, dtype=dtype).T
        assert tcgen.evaluate("Y(i,j) += A(i,j)", A=PATTERN, out=out) is out
        assert_close(out, (1 + MASK).to(dtype))

    def test_autograd_notices_it(self):
        out, w = torch.ones(3, 3), trained(3, 3)
        loss = (out * w).sum()
        tcgen.evaluate("Y(i,j) += A(i,j)", A=PATTERN, out=out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        with pytest.raises(tcgen.Error, match="out requires a gradient"):
            tcgen.evaluate("Y(i,j) += A(i,j)", A=PATTERN, out=w)
