"""Matrix Market and FROSTT files, plain or compressed."""
