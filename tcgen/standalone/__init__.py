"""Kernels that leave Python behind: C files, projects that test them, and modules that are built ahead of time."""

from tcgen.standalone.prebuilt import load

__all__ = ["load"]  # generated modules import it from here
