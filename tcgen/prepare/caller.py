"""Takes a call of a prepared kernel to a launch that was made for what it keeps."""

from __future__ import annotations

import math
from collections.abc import Hashable, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tcgen.calls import outputs
from tcgen.calls.caller import Caller
from tcgen.calls.operands import conformed
from tcgen.calls.shortcut import Shortcut
from tcgen.compiler import typed_program
from tcgen.errors import FormatError
from tcgen.notation.sizes import infer_sizes
from tcgen.notation.specialize import TypedProgram
from tcgen.plan.nodes import Plan
from tcgen.prepare.hoisting import hoisted
from tcgen.prepare.kept import Kept
from tcgen.prepare.launch import Holding
from tcgen.prepare.preparation import Preparation, Request
from tcgen.prepare.recurrences import with_rows_ordered
from tcgen.prepare.relaying import relaid
from tcgen.prepare.staging import staged
from tcgen.prepare.tables import with_tables
from tcgen.runtime.launch import Launch
from tcgen.storage.format import is_dense
from tcgen.storage.stored import Stored

REHEARSED = 1 << 24  # elements, beyond which no operand is made up to explain a call


class Router(Caller):
    """Has a caller for each set of kept operands that calls give again."""

    def __init__(self, kept: Kept, plain: Caller) -> None:
        super().__init__(plain.recipe, plain.variants)
        self._kept, self._plain = kept, plain
        self._callers: dict[frozenset[str], Caller] = {}
        self._shared: MutableMapping[Hashable, Any] = WeakValueDictionary()
        self.current: Caller = plain  # for the latest kind of call that took no shortcut

    def fully(self, given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        given = self._kept.renewed(given)
        self.current = caller = self.caller_for(again := self._kept.given_again(given))
        result = caller(given, out, sizes, threads)
        self.latest = self._guarded(again, caller)
        self._shortcuts = tuple(self._guarded(*pair) for pair in self._callers.items())
        return result

    def caller_for(self, again: frozenset[str]) -> Caller:
        if again not in self._callers:
            can_compile = type(self._plain) is Caller
            self._callers[again] = (
                Preparing(self._kept, again, self._plain, self._shared) if can_compile else self._plain
            )
        return self._callers[again]

    def _guarded(self, again: frozenset[str], caller: Caller) -> Shortcut:
        """The caller's shortcuts, for calls that keep and renew the same operands."""
        kept, quickly = self._kept, caller.quickly
        staying = [pair for pair in kept.tensors.items() if pair[0] not in again]

        def shortcut(given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
            for name, tensor in staying:
                if given[name] is not tensor:
                    return None
            for name in again:
                if (value := kept.readily(name, given[name])) is None:
                    return None
                given = given if value is given[name] else {**given, name: value}
            return quickly(given, out, sizes, threads)

        return shortcut


class Preparing(Caller):
    def __init__(self, kept: Kept, again: frozenset[str], plain: Caller, shared: MutableMapping[Hashable, Any]) -> None:
        super().__init__(plain.recipe, plain.variants)
        self._kept, self._again, self._shared = kept, again, shared
        self._constants = kept.tensors.keys() - again
        self._extents.constants = frozenset(self._constants)
        self._rehearsed: Launch | None = None  # the first call finds in it what it would have to make
        self.notes: Sequence[str] = ()  # of the latest new kind of call
        self.planned: tuple[TypedProgram, Plan] | None = None  # unless that is the plain kernel's

    def rehearse(self) -> None:
        """Prepares for a call whose other operands are dense, and of their declared types or float64."""
        program, kept = self.recipe.program, self._kept
        sizes = infer_sizes(program, {name: tensor.shape for name, tensor in kept.tensors.items()})
        operands = []
        for symbol in program.operands:
            declared = self.recipe.declared(symbol.name)
            if symbol.name in kept.operands:
                operands.append(conformed(kept.operands[symbol.name], symbol, declared))
                continue
            shape = tuple(sizes[size] for size in symbol.shape)
            if math.prod(shape) > REHEARSED or (declared.format and not is_dense(declared.format)):
                return
            operands.append(conformed(np.zeros(shape, declared.dtype), symbol, declared))
        weak = [name in kept.operands and name not in kept.tensors for name in self.names]
        self._rehearsed = self._prepared(operands, weak, outputs.listed(self.recipe, None), None)

    def _launch(self, operands: Sequence[Stored], *asked: Any) -> Launch:
        request, tensors = Request(*asked), dict(zip(self.names, operands))
        sizes = infer_sizes(self.recipe.program, request.shapes, request.sizes)
        dense_results = [output for output in self.recipe.program.outputs if len(output.shape) == 1]
        own = [stored for name, stored in tensors.items() if name in self._kept.tensors or not stored.is_sparse]
        budget = sum(array.nbytes for stored in own for array in stored.arrays)
        preparation = Preparation(
            self.recipe.options,
            request,
            dict(sizes),
            tensors,
            {name: name for name in self._constants},
            frozenset(name for name in self._again if tensors[name].is_sparse),
            budget + sum(8 * sizes[output.shape[0]] for output in dense_results),
            self._shared,
        )
        self.planned, self.notes = None, preparation.notes
        with suppress(FormatError):  # index types that are too narrow, which only a plain launch widens
            if launch := self._prepared_launch(preparation):
                return launch
        return super()._launch(operands, *asked)

    def _prepared_launch(self, preparation: Preparation) -> Launch | None:
        """None if there is nothing to gain."""
        options, request = self.recipe.options, preparation.request
        typed = typed_program(self.recipe.program, request.traits, replace(options, profile=request.profile))
        if not request.profile.is_small and not options.order:
            typed = relaid(with_rows_ordered(hoisted(typed, preparation), preparation), preparation)
        whole = preparation.planned(typed, options.order)
        plan = with_tables(staged(typed, whole, preparation), preparation)
        if not preparation.held and plan.stages == whole.stages:
            return None
        self.planned = typed, plan
        return Holding(preparation.built(typed, plan), preparation, self.variants)
