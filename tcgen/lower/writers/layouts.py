"""Stages that follow tables which were made beforehand."""

from tcgen.lower.passes import Passes
from tcgen.lower.writers.places import write_from_places
from tcgen.lower.writers.slices import write_slices
from tcgen.plan.layouts import Layout, Slices


def write_laid_out(passes: Passes, layout: Layout) -> None:
    if isinstance(layout, Slices):
        write_slices(passes, layout)
    else:
        write_from_places(passes, layout)
