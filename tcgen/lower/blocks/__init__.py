"""Stages that run in blocks: packed products, and transpositions."""

from tcgen.lower.blocks.products import write_product
from tcgen.lower.blocks.transpositions import write_transposed
from tcgen.lower.passes import Passes
from tcgen.plan.blocks import Product


def write_in_blocks(passes: Passes) -> None:
    if isinstance(passes.stage.blocks, Product):
        write_product(passes)
    else:
        write_transposed(passes)
