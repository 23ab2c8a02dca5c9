"""A compiler from index notation over dense and sparse tensors to threaded, vectorised C."""
