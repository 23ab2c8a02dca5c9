"""How tensors lie in memory: formats, value types and the arrays themselves. It needs no compiler."""
