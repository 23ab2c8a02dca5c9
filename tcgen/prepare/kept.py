"""The operands that a prepared kernel keeps, and what may take their place in a call."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakSet

import numpy as np

from tcgen.calls.operands import check_names, conformed, with_written_names
from tcgen.calls.recipe import Recipe
from tcgen.data.foreign import is_dask, stored_of
from tcgen.data.tensor import Tensor, asarray, is_from_torch
from tcgen.errors import ArgumentError, ShapeError
from tcgen.notation.nodes import Symbol
from tcgen.notation.subscripts import index_arrays
from tcgen.notation.types import WEAK_TYPES
from tcgen.runtime.convert import have_one_pattern
from tcgen.storage.buffers import PLAIN, ffi, pointer_to
from tcgen.storage.format import for_order, is_dense
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored

_SCIPY_FORMATS = {"csr": "ds", "csc": "ds:1,0"}


class Kept:
    """Each operand is a Python number, or a `Tensor` whose arrays nobody else can write to."""

    def __init__(self, recipe: Recipe, operands: Mapping[str, Any]) -> None:
        self._symbols = {symbol.name: symbol for symbol in recipe.program.operands}
        self.recipe, self.operands = recipe, {name: x for name, x in operands.items() if name in self._symbols}
        self.tensors = {name: x for name, x in self.operands.items() if isinstance(x, Tensor)}
        self._alike: dict[str, WeakSet[Pattern]] = {name: WeakSet() for name in self.tensors}  # to its own pattern
        self._index_arrays = index_arrays(recipe.program)

    def with_more(self, given: Mapping[str, Any]) -> "Kept":
        given = with_written_names(given, list(self._symbols))
        check_names(dict.fromkeys([*self._symbols, *given]), list(self._symbols))
        if added := [name for name in given if name in self.recipe.accumulators]:
            raise ArgumentError(f"+= adds to {added[0]}, which so changes at each call, and cannot be kept")
        more = {name: _copy(value, self._symbols[name], self.recipe) for name, value in given.items()}
        return Kept(self.recipe, self.operands | more)

    def renewed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The operands of a call. One that is given again is checked, and then shares the kept one's pattern."""
        given = with_written_names(given, list(self._symbols))
        again = {name: value for name, value in given.items() if value is not self.operands.get(name, value)}
        return given | {name: self._like_kept(name, value) for name, value in again.items()}

    def given_again(self, given: Mapping[str, Any]) -> frozenset[str]:
        return frozenset(name for name, tensor in self.tensors.items() if given[name] is not tensor)

    def readily(self, name: str, value: Any) -> Any:
        """What `renewed` would make of an operand that is given again, if that is quickly seen. Otherwise None."""
        kept = self.tensors[name]
        old = kept._stored
        if value is kept or name in self._index_arrays:
            return None
        if not old.is_sparse:
            return value  # a shortcut compares its shape
        if type(value) is not Tensor:
            return _on_pattern(value, old)
        new = value._stored
        if new.pattern is old.pattern:
            return value
        is_alike = new.pattern in self._alike[name] and new.format == old.format
        return Tensor._of(replace(new, pattern=old.pattern)) if is_alike else None

    def _like_kept(self, name: str, value: Any) -> Any:
        kept = self.operands[name]
        if is_dask(value) or not isinstance(kept, Tensor):
            return value
        old = kept._stored
        new = conformed(value, self._symbols[name], self.recipe.declared(name))
        if new.shape != old.shape:
            raise ShapeError(f"{name} was prepared with the shape {old.shape}, but now has {new.shape}; prepare again")
        if old.is_sparse and str(new.format) != str(old.format):
            new = asarray(Tensor._of(new), old.layout)._stored
        if new.is_sparse != old.is_sparse or (old.is_sparse and not have_one_pattern(new, old)):
            raise ArgumentError(f"{name} has another pattern than it was prepared with; prepare again")
        if name in self._index_arrays:
            if not np.array_equal(Tensor._of(new).to_numpy(), kept.to_numpy()):
                raise ArgumentError(f"the index array {name} has other contents than it was prepared with")
            return kept
        if not old.is_sparse or is_from_torch(value):
            return value
        if not new.pattern.is_borrowed:
            self._alike[name].add(new.pattern)
        return Tensor._of(replace(old, values=new.values, fill_value=new.fill_value))


def _on_pattern(matrix: Any, model: Stored) -> Tensor | None:
    """SciPy's CSR or CSC matrix, if it has the very indices of `model`, which so need no other check."""
    if not type(matrix).__module__.startswith("scipy.") or matrix.shape != model.shape:
        return None
    if _SCIPY_FORMATS.get(matrix.format) != str(model.format) or model.fill_value != 0:
        return None
    arrays = matrix.indptr, matrix.indices, matrix.data
    for theirs, ours in zip(arrays, model.arrays):
        is_plain = type(theirs) is np.ndarray and theirs.flags.num & PLAIN == PLAIN
        if not is_plain or theirs.dtype != ours.dtype or theirs.shape != ours.shape:
            return None
    for theirs, pointer in zip(arrays, model.pattern.pointers):
        if ffi.buffer(pointer_to(theirs)) != ffi.buffer(pointer):
            return None
    stored = Stored(model.shape, model.format, model.pattern, matrix.data, model.fill_value)
    vars(stored)["kind"] = model.kind  # to work that out would take longer than a small call
    return Tensor._of(stored)


def _copy(value: Any, symbol: Symbol, recipe: Recipe) -> Any:
    """In the declared format and type. To convert once is the very point, so nothing warns of it."""
    name, declared = symbol.name, recipe.declared(symbol.name)
    if is_dask(value):
        raise ArgumentError(f"{name} is a Dask array, which is not in memory to be kept; pass its .compute()")
    if type(value) in WEAK_TYPES:
        conformed(value, symbol, declared)
        return value
    tensor = Tensor._of(value._stored if isinstance(value, Tensor) else stored_of(value, name, declared.dtype))
    is_sparse = tensor._stored.is_sparse
    stored = conformed(tensor, symbol, declared._replace(format=None))
    if declared.format:
        format = for_order(declared.format, len(stored.shape), name, [stored.format])
        fill = None if is_sparse or is_dense(format) else declared.fill
        stored = asarray(Tensor._of(stored), format, fill)._stored
    return Tensor._of(stored.copy())
