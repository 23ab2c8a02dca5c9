"""`python -m tcgen` is the `tcgen` command."""

from tcgen.cli import main

if __name__ == "__main__":
    main(prog_name="tcgen")
