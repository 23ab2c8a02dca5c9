"""Kernels for operands that stay: their copies, their layouts, and the work that is done once."""
