"""Takes a call's arguments to a launch. Calls whose arguments are alike in type and shape are checked only once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tcgen.calls import compressed, outputs
from tcgen.calls.operands import check_names, conformed, number_array, with_written_names
from tcgen.calls.recipe import Recipe
from tcgen.calls.shortcut import Shortcut, no_shortcut, shortcut_for
from tcgen.data.tensor import Tensor
from tcgen.errors import ArgumentError
from tcgen.notation.sizes import checked_sizes, infer_sizes
from tcgen.notation.specialize import Traits
from tcgen.notation.types import WEAK_TYPES
from tcgen.runtime.launch import Launch, Operand, traits_of
from tcgen.runtime.threads import checked_threads
from tcgen.runtime.variant import Variants, variants_of
from tcgen.storage.buffers import PLAIN, pointer_to
from tcgen.storage.dtypes import VALUE_TYPES, Array, DType
from tcgen.storage.format import modes_of

REMEMBERED = 256  # combinations of types and shapes
_NUMBERS: dict[type, DType] = {
    **WEAK_TYPES,
    bool: np.dtype(bool),
    **{dtype.type: dtype for dtype in VALUE_TYPES.values()},
}
_ndarray, _empty = np.ndarray, np.empty


class _Known(NamedTuple):
    launch: Launch
    simple: list[tuple[tuple[int, ...], DType]]  # the shape and type of each result, if all are new C-ordered arrays


class Caller:
    def __init__(self, recipe: Recipe, variants: Variants | None = None) -> None:
        self.recipe = recipe
        # Under one name, kernels that differ in nothing else share a library in the cache.
        self._variants = variants or variants_of(recipe.program, replace(recipe.options, name="kernel"))
        self.latest_traits: Mapping[str, Traits] | None = None
        self.names = tuple(operand.name for operand in recipe.program.operands)
        written = [output.written_name for output in recipe.program.outputs]
        self._updated = {name: written.index(name) for name in recipe.program.updated if name in written}
        self.shortcut: Shortcut = no_shortcut  # for the latest new kind of call, if it is of the plainest
        self._gives_tuple = recipe.outputs is not None
        self._matrix_types: set[type] = set()
        self._known: dict[tuple[Any, ...], _Known] = {}

    def quickly(self, given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        """The result, if the call is like an earlier one and needs no conversion; otherwise None.

        It is on the path of most calls, so it is written for speed.
        """
        if out is not None:
            given = self._with_updated(given, outputs.listed(out, len(self.recipe.program.outputs)))
        key: list[Any] = []
        pointers: list[Any] = []
        operands: list[Any] = []
        matrices: tuple[tuple[int, int], ...] = ()  # where each SciPy operand stands among the operands and pointers
        try:
            for name in self.names:
                value = given[name]
                kind = type(value)
                if kind is Tensor:
                    value = value._stored
                    key.append(value.kind)
                    pointers += value.pointers
                elif kind is _ndarray and value.flags.num & PLAIN == PLAIN:
                    key += value.dtype, value.shape
                    pointers.append(pointer_to(value))
                elif kind in self._matrix_types:
                    key.append(compressed.key_of(value))
                    matrices += ((len(operands), len(pointers)),)
                    pointers += None, None, None
                else:
                    value = np.array(value, _NUMBERS[kind])
                    key.append(kind)
                    pointers.append(pointer_to(value))
                operands.append(value)
            if out is not None or sizes is not None:
                key.append(self._extra_key(out, sizes))
            launch, simple = self._known[tuple(key)]
        except (KeyError, ValueError, OverflowError, AttributeError):
            return None
        if len(given) != len(operands):
            return None
        threads = launch.threads if threads is None else checked_threads(threads)
        for n, at in matrices:
            if (tidy := compressed.tidy_pointers(operands[n], threads)) is None:
                return None
            pointers[at : at + 3], operands[n] = tidy, simple or compressed.trusted(operands[n])
        if not simple:
            return self._run(launch, operands, pointers, out, threads)
        results = []
        for shape, dtype in simple:
            results.append(result := _empty(shape, dtype))
            pointers.append(pointer_to(result))
        if status := launch.variant.entry(launch.sizes, pointers, threads):
            launch.after(status)
        if self._gives_tuple:
            return tuple([result if result.ndim else result[()] for result in results])
        return result if shape else result[()]

    def fully(self, given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        """Any call at all, with every check and conversion."""
        recipe, program = self.recipe, self.recipe.program
        outs = (None,) * len(program.outputs) if out is None else outputs.listed(out, len(program.outputs))
        given = self._with_updated(with_written_names(given, self.names), outs)
        check_names(given, self.names)
        operands = [conformed(given[symbol.name], symbol, recipe.declared(symbol.name)) for symbol in program.operands]
        weak = [type(given[name]) in WEAK_TYPES and name not in recipe.dtypes for name in self.names]
        key = (*(operand.kind for operand in operands), *weak, self._extra_key(out, sizes))
        known = self._known.get(key) or self._remembered(key, self._prepared(operands, weak, outs, sizes))
        for name, dtype in known.launch.variant.narrowed:
            number_array(given[name], dtype, name)
        if not known.launch.variant.narrowed and (quick := self._quick_key(given, operands)) is not None:
            self._remembered((*quick, *key[-1:] * (out is not None or sizes is not None)), known)
            if known.simple and sizes is None and not self._gives_tuple:
                self.shortcut = shortcut_for(known.launch, self.names, given)
        pointers = [pointer for operand in operands for pointer in operand.pointers]
        return self._run(
            known.launch, operands, pointers, out, known.launch.threads if threads is None else checked_threads(threads)
        )

    def _prepared(
        self, operands: Sequence[Any], weak: Sequence[bool], outs: Sequence[outputs.Out], sizes: Any
    ) -> _Known:
        program, traits = self.recipe.program, self.recipe.traits
        shapes = {name: operand.shape for name, operand in zip(self.names, operands)}
        traits |= {name: traits_of(operand)._replace(weak=w) for name, operand, w in zip(self.names, operands, weak)}
        for output, out in zip(program.outputs, outs):
            traits[output.name] = outputs.traits_for(out, output, traits[output.name])
            shapes |= {} if out is None else {output.name: out.shape}
        infer_sizes(program, shapes, sizes)  # a mistake should not have to wait for the compiler
        launch, self.latest_traits = Launch(self._variants, traits, shapes, sizes), traits
        for output, out in zip(launch.outputs, outs):
            outputs.check_type(out, output)
        is_simple = all(launch.are_in_c_order) and all(out is None for out in outs) and not launch.variant.in_place
        return _Known(
            launch, [(shape, output.dtype) for shape, output in zip(launch.shapes, launch.outputs)] * is_simple
        )

    def _remembered(self, key: tuple[Any, ...], known: _Known) -> _Known:
        if len(self._known) >= REMEMBERED:
            self._known = {}
        self._known[key] = known
        return known

    def _quick_key(self, given: Mapping[str, Any], operands: Sequence[Any]) -> list[Any] | None:
        """What `quickly` would look up, if every operand can be passed as it stands."""
        key: list[Any] = []
        for name, stored in zip(self.names, operands):
            value, kind, dtype = given[name], type(given[name]), stored.values.dtype
            if kind is Tensor and value._stored is stored:
                key.append(stored.kind)
            elif kind is _ndarray and value.dtype == dtype and not stored.is_sparse:
                if value.flags.num & PLAIN != PLAIN or modes_of(stored.format) != tuple(range(value.ndim)):
                    return None
                key += value.dtype, value.shape
            elif kind in _NUMBERS and _NUMBERS[kind] == dtype:
                key.append(kind)
            elif compressed.lends_to(value, stored):
                self._matrix_types.add(kind)
                key.append(compressed.key_of(value))
            else:
                return None
        return key

    def _extra_key(self, out: Any, sizes: Any) -> tuple[Any, ...]:
        outs = out if isinstance(out, tuple | list) else (out,)
        kinds = [
            one if one is None else one._stored.kind if isinstance(one, Tensor) else (one.dtype, one.shape)
            for one in outs
        ]
        return *kinds, *(() if sizes is None else checked_sizes(self.recipe.program, sizes).items())

    def _with_updated(self, given: dict[str, Any], outs: Sequence[outputs.Out]) -> dict[str, Any]:
        """What `+=` adds to comes from `out`."""
        for name, n in self._updated.items():
            if outs[n] is None or given.get(name, outs[n]) is not outs[n]:
                raise ArgumentError(f"+= adds to {name}, so pass that as out=, and not under its own name")
            given = given | {name: outs[n]}
        return given

    def _run(self, launch: Launch, operands: Sequence[Operand], pointers: list[Any], out: Any, threads: int) -> Any:
        outs = (None,) * len(launch.outputs) if out is None else out if isinstance(out, tuple | list) else (out,)
        targets: Sequence[Array | None] = outs if out is None else outputs.direct_targets(launch, outs, operands)
        results = tuple(map(outputs.delivered, launch.run(operands, pointers, threads, targets), outs, targets))
        return results if self._gives_tuple else results[0]
