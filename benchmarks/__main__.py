"""Runs parts of the benchmark. Each prints Markdown tables; docs/performance.md explains them."""

import argparse
import importlib
import platform
from functools import partial

from benchmarks.timing import isolated
from tcgen.threads import default_threads

PARTS = (
    "kernels",
    "dense",
    "ordinary",
    "prepared",
    "scaling",
    "calls",
    "arrays",
    "data",
    "standalone",
    "gradients",
    "recurrences",
    "applications",
    "chunked",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
parts = parser.parse_args().parts or PARTS
if unknown := set(parts) - set(PARTS):
    parser.error(f"there is no part named {min(unknown)}; the parts are {', '.join(PARTS)}")


def run(part: str) -> None:
    try:
        importlib.import_module(f"benchmarks.{part}").main()
    except ModuleNotFoundError as error:
        print(f"Skipped: it needs {error.name}, which `make bench-peers` installs.", flush=True)


print(f"{platform.machine()}, {default_threads()} threads, Python {platform.python_version()}")
for name in parts:
    print(f"\n## {name}", flush=True)
    isolated(partial(run, name))
