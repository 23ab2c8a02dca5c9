"""Stages that need only the same rows of each other run as one band: all of them for a few rows, then for the next.

What one writes is then still in the cache when the next reads it, and a temporary need not exist as a whole.
"""

from collections.abc import Sequence
from dataclasses import replace

from tcgen.nest.nodes import Nest, Sharing
from tcgen.notation.nodes import Access, Symbol
from tcgen.plan.nodes import Plan, Stage, Writer


def with_bands(nests: Sequence[Nest], plan: Plan) -> tuple[Nest, ...]:
    bands: list[list[Nest]] = []
    for nest in nests:
        if bands and not plan.portable and _may_join(bands[-1], nest, plan):
            bands[-1].append(replace(nest, joins_band=True))
        else:
            bands.append([nest])
    return tuple(replace(nest, is_window=_is_private(nest.stage, band, plan)) for band in bands for nest in band)


def bands_of(nests: Sequence[Nest]) -> list[Sequence[Nest]]:
    starts = [n for n, nest in enumerate(nests) if not nest.joins_band]
    return [nests[first:end] for first, end in zip(starts, [*starts[1:], len(nests)])]


def whole_band(band: Sequence[Nest]) -> Nest:
    """What stands for a band when its work is shared out: its last nest, with the work and the guides of all."""
    last, guides = band[-1], (nest.threads.guides for nest in band if nest.threads)
    assert last.threads
    stage = replace(last.stage, work=tuple(term for nest in band for term in nest.stage.work))
    return replace(last, stage=stage, threads=replace(last.threads, guides=next(filter(None, guides), ())))


def is_in_row(access: Access, stage: Stage) -> bool:
    """Whether it stays within the row that the first loop of the stage is at."""
    return bool(access.subscripts) and access.tensor.levels[0].is_full and access.spans(0, stage.loops[0])


def _may_join(band: Sequence[Nest], nest: Nest, plan: Plan) -> bool:
    stage = nest.stage
    if not (_runs_by_rows(band[0]) and _runs_by_rows(nest)):
        return False
    written = {earlier.stage.target.tensor for earlier in band}
    links = [access for access in stage.accesses if access.tensor in written]
    # A result may be the array of an operand, whose other rows must then stay as they are until all are read.
    elsewhere = {a.tensor for earlier in band for a in earlier.stage.accesses if not is_in_row(a, earlier.stage)}
    may_overwrite = stage.target.tensor in plan.program.outputs and any(
        _is_like(operand, stage.target.tensor) for operand in elsewhere.intersection(plan.program.operands)
    )
    return bool(links) and all(is_in_row(access, stage) for access in links) and not may_overwrite


def _runs_by_rows(nest: Nest) -> bool:
    stage, threads = nest.stage, nest.threads
    return (
        type(stage) is Stage  # any special kind has loops of its own
        and stage.writer in (Writer.DENSE, Writer.SHARED)
        and threads is not None
        and threads.sharing is Sharing.OWN_ELEMENTS
        and is_in_row(stage.target, stage)
        and not (nest.clearing and nest.clearing.is_before_threads)
        and not (stage.refusal or stage.cut or stage.twin)
    )


def _is_like(operand: Symbol, result: Symbol) -> bool:
    return not operand.sparse_depth and not result.sparse_depth and operand.shape == result.shape


def _is_private(stage: Stage, band: Sequence[Nest], plan: Plan) -> bool:
    """Whether only its band reads its target."""
    tensor = stage.target.tensor
    if len(band) == 1 or tensor in plan.program.outputs or tensor.mapped:
        return False
    return all(any(nest.stage is reader for nest in band) for reader in plan.stages if tensor in reader.reads)
