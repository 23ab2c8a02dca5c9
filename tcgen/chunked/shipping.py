"""A recipe on its way to the workers, each of which compiles it once."""

import io
import pickle
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tcgen.calls.caller import Caller
from tcgen.calls.recipe import Recipe
from tcgen.compiler import exclusively

_lookup = threading.Lock()  # or two threads of a worker could each make a caller


@dataclass(frozen=True)
class Shipped:
    """The function of a task. Its operands come in the program's order; a tuple stands for several."""

    packed: bytes
    threads: int

    @staticmethod
    def of(recipe: Recipe, threads: int) -> "Shipped":
        packer = pickle.Pickler(stream := io.BytesIO())
        packer.fast = True  # without a memo, equal recipes give equal bytes
        packer.dump(recipe)
        return Shipped(stream.getvalue(), threads)

    def __call__(self, sizes: dict[str, int] | None, *operands: Any) -> Any:
        with _lookup:
            caller = _caller(self.packed)
        flat = [one for operand in operands for one in (operand if isinstance(operand, tuple) else [operand])]
        return caller(dict(zip(caller.names, flat)), None, sizes, self.threads)


@lru_cache(maxsize=256)
def _caller(packed: bytes) -> Caller:
    with exclusively():
        return Caller(pickle.loads(packed))
