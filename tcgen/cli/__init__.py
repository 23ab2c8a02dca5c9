"""The command line. Each command has a file of its own, or shares one with its kin."""

from tcgen.cli.program import main

__all__ = ["main"]
