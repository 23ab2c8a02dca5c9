"""The libraries that tcgen is timed beside.

Each module has a function for every operation that its library offers. The function does what a careful user would
do once, such as converting or inspecting the operands, and returns the call to time. Sparse results are sorted,
where the library can sort them. `plain` turns a result into a NumPy or SciPy one.
"""

PEERS = {"SciPy": "with_scipy", "MKL": "with_mkl", "GraphBLAS": "with_graphblas", "PyTorch": "with_torch"}
