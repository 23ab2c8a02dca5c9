"""The public `Tensor`, and the way in from and out to other libraries' arrays."""
