"""Tensors in files: a module for each kind, and the table of them in `kinds.py`."""
