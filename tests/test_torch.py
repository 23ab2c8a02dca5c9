"""Kernels and tensors inside PyTorch models."""

import copy

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

import tcgen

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
