"""A tensor as an array. Each operation writes a line of notation, which is compiled like any other."""
