"""The documents most like each document, by the cosine of TF-IDF vectors. The matrix of all cosines is never held."""

import os

import numpy as np
import scipy.sparse as sp
from common import Contenders, Matrix, compare_at_size
from inputs import word_counts
from sparse_dot_topn import sp_matmul_topn

import tcgen

NEIGHBOURS = 10

search = tcgen.compile(
    """
    rarity(w) = 1 + log((1 + d.size) / (1 + sum(d, stored(counts(d,w)))))
    weight(d,w) = counts(d,w) * rarity(w)
    V(d,w) = weight(d,w) / sqrt(sum(u, weight(d,u) ** 2))
    nearest(d,e) = topk(e, n, sum(w, V(d,w) * V(e,w)))
    """
)


def neighbours(counts: Matrix) -> Matrix:
    return search(counts=counts, n=NEIGHBOURS).to_scipy()


def neighbours_usual(counts: Matrix) -> Matrix:
    rarity = 1 + np.log((1 + counts.shape[0]) / (1 + np.bincount(counts.indices, minlength=counts.shape[1])))
    V = sp.csr_matrix((counts.data * rarity[counts.indices], counts.indices, counts.indptr), counts.shape)
    V.data /= np.sqrt(V.power(2).sum(axis=1).A1).repeat(np.diff(V.indptr))
    return sp.csr_array(sp_matmul_topn(V, V.T.tocsr(), NEIGHBOURS, n_threads=os.cpu_count()))


def contenders(documents: int = 20_000) -> Contenders:
    """Each gives the sum of every document's cosines, which does not depend on who wins a tie."""
    counts = word_counts(documents)
    return lambda: neighbours(counts).sum(axis=1), lambda: neighbours_usual(counts).sum(axis=1)


if __name__ == "__main__":
    compare_at_size(contenders, __doc__)
