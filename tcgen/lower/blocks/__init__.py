"""Stages that run in blocks: packed products, and transpositions."""

from tcgen.lower.blocks.products import write_product
from tcgen.lower.blocks.transpositions import write_transposed
from tcgen.lower.passes import Passes
from tcgen.plan.blocks import Product, Transposition


def write_in_blocks(passes: Passes) -> None:
    blocks, packed = passes.stage.blocks, passes.nest.blocks and passes.nest.blocks.packed
    if isinstance(blocks, Transposition):
        write_transposed(passes, blocks)
    else:
        assert isinstance(blocks, Product) and packed
        write_product(passes, blocks, packed)
