"""What users call: `compile`, `evaluate`, `einsum`, and the `Kernel` that they give or use."""
