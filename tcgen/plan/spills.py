"""A scatter of float32 rows can add in place, if a row that gets many terms spills them into doubles now and then."""

import numpy as np

from tcgen.plan.nodes import Stage, Writer
from tcgen.plan.statistics import Statistics

NARROWEST = 8  # elements in a row; with fewer, its count of terms takes as much memory as doubles would


def spilled_levels(statistics: Statistics, stage: Stage) -> int:
    """How many of the last levels make up a row, which the last loops add to once. Zero if the stage cannot spill."""
    target = stage.target
    is_scatter = stage.writer is Writer.DENSE and not (stage.owns_its_slice or stage.cut or stage.twin or stage.blocks)
    is_plain = not (stage.keeps_rest or target.tensor.mapped or any(form.is_padded for form in target.subscripts))
    if not (stage.drifts and target.type == np.float32 and is_scatter and is_plain):
        return 0
    for levels in range(min(len(stage.loops), len(target.subscripts)) - 1, 0, -1):
        inner, above = stage.loops[-levels:], target.by_level[:-levels]
        is_row = all(target.spans(len(above) + n, index) and index in stage.full for n, index in enumerate(inner))
        if is_row and all(index not in form.indices for form in above for index in inner):
            return levels if statistics.volume(index.dimension for index in inner) >= NARROWEST else 0
    return 0
