"""What an expression means: its tree, operators, implicit sums, sizes, types and sparsity."""
