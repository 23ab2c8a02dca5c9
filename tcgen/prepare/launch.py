"""A launch whose C takes more operands than a call has: those that were made beforehand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tcgen.dtypes import Array
from tcgen.prepare.preparation import Preparation
from tcgen.runtime.launch import Launch, Operand
from tcgen.runtime.variant import Variant, Variants


class Holding(Launch):
    def __init__(self, variant: Variant, preparation: Preparation, plain: Variants) -> None:
        request, function = preparation.request, variant.function
        self._held = [preparation.tensors[symbol.name] for symbol in preparation.held]
        self._owners = preparation.owners
        pointers = [pointer for stored in self._held for pointer in stored.pointers]
        own = sum(len(stored.arrays) for name, stored in preparation.tensors.items() if name in request.shapes)

        def with_held(sizes: Any, arrays: list[Any], threads: int) -> Any:
            arrays[own:own] = pointers
            return function(sizes, arrays, threads)

        variant = replace(variant, function=with_held)
        super().__init__(lambda *_: variant, request.traits, preparation.shapes(variant.program.outputs), request.sizes)
        self._request = plain, *request  # for a result that outgrows its index types

    def run(
        self, operands: Sequence[Operand], pointers: list[Any], threads: int, targets: Sequence[Array | None] = ()
    ) -> list[Operand]:
        own = operands[: len(self.variant.program.operands) - len(self._held)]  # a call that was stopped runs again
        return super().run([*own, *self._held], pointers, threads, targets)
