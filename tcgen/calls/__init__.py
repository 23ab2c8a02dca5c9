"""From what was declared and what a call passes, to a running kernel and its results."""
