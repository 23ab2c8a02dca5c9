"""Gradients of programs, which are programs too, and the bridge to PyTorch's autograd."""
