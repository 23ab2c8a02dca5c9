"""Takes a call's arguments to a launch. Calls whose arguments are alike in type and shape are checked only once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tcgen.calls import outputs
from tcgen.calls.extents import Extents
from tcgen.calls.operands import check_names, conformed, number_array, with_written_names
from tcgen.calls.recipe import Recipe
from tcgen.calls.shortcut import Shortcut, shortcut_for
from tcgen.data.tensor import Tensor
from tcgen.notation.profile import Profile, profile_of
from tcgen.notation.sizes import infer_sizes
from tcgen.notation.specialize import Traits
from tcgen.notation.subscripts import gathered, padded_tensors
from tcgen.notation.types import WEAK_TYPES
from tcgen.runtime.launch import Launch
from tcgen.runtime.traits import traits_of
from tcgen.runtime.variant import Variants, variants_of
from tcgen.storage.stored import Stored
from tcgen.storage.triangles import check_square
from tcgen.threads import checked_threads

LAUNCHES = 256  # combinations of types and shapes that are remembered
SHORTCUTS = 16  # the latest kinds of call, which are tried in turn


def bound(recipe: Recipe, given: Mapping[str, Any], out: Any) -> dict[str, Any]:
    """Every operand of the program, under the name that it has there."""
    names = [operand.name for operand in recipe.program.operands]
    operands = outputs.with_updated(recipe, with_written_names(given, names), out)
    check_names(operands, names, () if operands.keys() >= set(names) else gathered(recipe.program))
    return operands


class Caller:
    def __init__(self, recipe: Recipe, variants: Variants | None = None) -> None:
        self.recipe = recipe
        self.latest_kind: tuple[Mapping[str, Traits], Profile] | None = None
        self.latest: Shortcut = lambda *call: None  # for the latest kind of call
        self._shortcuts: tuple[Shortcut, ...] = ()
        self.names = tuple(operand.name for operand in recipe.program.operands)
        # Under one name, kernels that differ in nothing else share a library in the cache.
        self.variants = variants or variants_of(recipe.program, replace(recipe.options, name="kernel"))
        self._extents = Extents(recipe, Caller)
        self._launches: dict[tuple[Any, ...], Launch] = {}

    def __call__(self, given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        result = self.quickly(given, out, sizes, threads)
        return self.fully(given, out, sizes, threads) if result is None else result

    def quickly(self, given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        """The result, if the call is like a recent one that needed no conversion; otherwise None."""
        for shortcut in self._shortcuts:
            if (result := shortcut(given, out, sizes, threads)) is not None:
                self.latest = shortcut
                return result
        return None

    def fully(self, given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        """Any call at all, with every check and conversion."""
        recipe, symbols = self.recipe, self.recipe.program.operands
        extras = outputs.extras_of(recipe, out, sizes)
        given = bound(recipe, given, out)
        operands = [conformed(given[s.name], s, recipe.declared(s.name), keeps_halves=True) for s in symbols]
        weak = [type(given[name]) in WEAK_TYPES and name not in recipe.dtypes for name in self.names]
        outs = outputs.listed(recipe, out)
        found, is_by_value = self._open_sizes(given, operands, outs, sizes, threads) if self._extents else ({}, False)
        key = (*(operand.kind for operand in operands), *weak, extras, *found.items())
        if (launch := self._launches.get(key)) is None:
            launch = self._prepared(operands, weak, outs, {**(sizes or {}), **found} if found else sizes)
            self._launches = {**(self._launches if len(self._launches) < LAUNCHES else {}), key: launch}
        for name, dtype in launch.variant.narrowed:
            number_array(given[name], dtype, name)
        shortcut = None if is_by_value else shortcut_for(recipe, launch, given, operands, out, sizes)
        pointers = [pointer for operand in operands for pointer in operand.pointers]
        threads = launch.threads if threads is None else checked_threads(threads)
        results = outputs.results_of(recipe, launch, operands, pointers, out, threads)
        if shortcut:  # a call that failed comes here again, for the whole of its error
            self.latest, self._shortcuts = shortcut, (shortcut, *self._shortcuts[: SHORTCUTS - 1])
        return results

    def _open_sizes(
        self,
        given: Mapping[str, Any],
        operands: Sequence[Stored],
        outs: Sequence[outputs.Out],
        sizes: Any,
        threads: Any,
    ) -> tuple[dict[str, int], bool]:
        conformed = {name: Tensor._of(one) if one.shape else given[name] for name, one in zip(self.names, operands)}
        return self._extents.found(conformed, self._shapes(operands, outs), sizes, threads)

    def _shapes(self, operands: Sequence[Stored], outs: Sequence[outputs.Out]) -> dict[str, tuple[int, ...]]:
        shapes = {name: operand.shape for name, operand in zip(self.names, operands)}
        return shapes | {one.name: out.shape for one, out in zip(self.recipe.program.outputs, outs) if out is not None}

    def _prepared(
        self, operands: Sequence[Stored], weak: Sequence[bool], outs: Sequence[outputs.Out], sizes: Any
    ) -> Launch:
        program, traits = self.recipe.program, self.recipe.traits
        shapes = self._shapes(operands, outs)
        for name, operand, is_weak in zip(self.names, operands, weak):
            found_traits, declared = traits_of(operand)._replace(weak=is_weak), traits[name].fill
            if name in padded_tensors(program) and not operand.is_sparse:  # its fill value lies around it
                found_traits = found_traits._replace(fill=operand.fill_value if declared is None else declared)
            traits[name] = found_traits
        for output, out in zip(program.outputs, outs):
            traits[output.name] = outputs.traits_for(out, output, traits[output.name])
        found = infer_sizes(program, shapes, sizes)  # a mistake should not have to wait for the compiler
        for tensor in (assignment.target.tensor for assignment in program.assignments):
            if format := traits[tensor.name].format:
                check_square(tuple(found[dimension] for dimension in tensor.shape), format, tensor.written_name)
        profile = profile_of(program, dict(zip(self.names, operands)), found)
        launch, self.latest_kind = self._launch(operands, traits, shapes, sizes, profile), (traits, profile)
        for output, out in zip(launch.outputs, outs):
            outputs.check_type(out, output)
        return launch

    def _launch(self, operands: Sequence[Stored], *asked: Any) -> Launch:
        return Launch(self.variants, *asked)
