"""`python -m tcgen` is the `tcgen` command."""

from tcgen.cli import main

main(prog_name="tcgen")
