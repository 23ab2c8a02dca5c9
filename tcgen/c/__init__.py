"""A small tree for C, the rewrites on it, and its rendering. It knows nothing of index notation."""
