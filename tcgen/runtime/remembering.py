"""Keeps the outcome of planning in the disk cache, so that a warm start plans nothing."""

import pickle
from collections.abc import Callable
from functools import cache as memoized
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from tcgen.runtime import cache

T = TypeVar("T")


def remembered(inputs: object, compute: Callable[[], T]) -> T:
    """`compute()`, which must follow from `inputs` and this copy of tcgen. Only its user can write the cache."""
    name = f"{cache.key_of(_this_copy(), _spelled(inputs, {}))}.plan"
    if found := cache.read(name):
        outcome: T = pickle.loads(found[1])
        return outcome
    outcome = compute()
    cache.write(name, pickle.dumps(outcome))
    return outcome


@memoized
def _this_copy() -> str:
    folders = Path(__file__).parents[1], Path(str(files("tcgen.templates")))
    sources = sorted(path for folder in folders for pattern in ("*.py", "*.j2") for path in folder.rglob(pattern))
    return " ".join(f"{path} {(status := path.stat()).st_size} {status.st_mtime_ns}" for path in sources)


def _spelled(thing: object, digests: dict[int, str]) -> str:
    """Like `repr`, but the same in every process, and with a node that a tree has many times spelled only once."""
    if isinstance(thing, dict):
        return "{" + ",".join(f"{_spelled(k, digests)}:{_spelled(v, digests)}" for k, v in thing.items()) + "}"
    if isinstance(thing, tuple | list):
        return "(" + ",".join([_spelled(part, digests) for part in thing]) + ")"
    if isinstance(thing, frozenset | set):
        return "{" + ",".join(sorted(_spelled(part, digests) for part in thing)) + "}"
    if not (fields := getattr(thing, "__dataclass_fields__", None)):
        return repr(thing)
    if id(thing) not in digests:
        digests[id(thing)] = cache.key_of(type(thing).__name__, _spelled([getattr(thing, n) for n in fields], digests))
    return digests[id(thing)]
