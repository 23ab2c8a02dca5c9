"""Builds generated C, keeps it in a cache, and calls it."""
