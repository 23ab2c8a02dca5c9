"""The kernel of a module that was built ahead of time. It has one variant, and never calls the C compiler."""

from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from tcgen.api.kernel import Kernel
from tcgen.calls.caller import Caller
from tcgen.calls.operands import conformed
from tcgen.calls.recipe import Recipe
from tcgen.data.tensor import Tensor
from tcgen.dtypes import same_number
from tcgen.errors import ArgumentError, CompilerError, PerformanceWarning, warn
from tcgen.notation.nodes import Symbol
from tcgen.notation.profile import Profile
from tcgen.notation.specialize import Traits
from tcgen.notation.types import WEAK_TYPES
from tcgen.runtime.variant import Variant
from tcgen.standalone.manifest import from_manifest
from tcgen.storage.assemble import from_coordinates, from_dense
from tcgen.storage.expand import to_dense, to_entries
from tcgen.storage.format import Format
from tcgen.storage.stored import Stored


def load(extension: ModuleType) -> Kernel:
    """The kernel in the extension module that `tcgen generate --python` built. Every such module calls this."""
    library = extension.lib
    if not library.tcgen_fits_processor():
        raise CompilerError(
            f"{extension.__name__} was built for a processor with instructions that this one lacks; "
            "generate it again here, or with --portable"
        )
    recipe, variant = from_manifest(extension.ffi.string(library.tcgen_manifest()), library.tcgen_entry)
    kernel = Kernel._of(recipe)
    kernel._caller = _PinnedCaller(recipe, variant)
    kernel._arithmetic = kernel._started = None  # the operands are those that the C was built for, with their types
    return kernel


class _PinnedCaller(Caller):
    """Brings operands to the formats and types that the C was built for."""

    def __init__(self, recipe: Recipe, variant: Variant) -> None:
        parsed = {operand.name: operand for operand in recipe.program.operands}
        in_order = tuple(parsed[operand.name] for operand in variant.program.operands)
        super().__init__(replace(recipe, program=replace(recipe.program, operands=in_order)), self._only_variant)
        self._variant = variant

    def fully(self, given: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        passed = given.keys() - self.recipe.accumulators.keys()
        operands = [operand for operand in self._variant.program.operands if operand.name in passed]
        return super().fully(given | {o.name: _pinned(given[o.name], o) for o in operands}, out, sizes, threads)

    def _only_variant(self, traits: Mapping[str, Traits], profile: Profile) -> Variant:
        """Only `out=`, or a result that outgrows its index types, can ask for another."""
        for tensor in (*self._variant.program.operands, *self._variant.program.outputs):
            is_dense_result = tensor in self._variant.program.outputs and not tensor.sparse_depth
            if not _suits(tensor, traits[tensor.name], is_dense_result):
                wanted = ", ".join(repr(trait) for trait in traits[tensor.name][:3] if trait is not None)
                raise ArgumentError(
                    f"this module was built for {tensor.written_name} as {tensor.format!r} of {tensor.dtype}, "
                    f"but this call needs {wanted}; generate one for that"
                )
        return self._variant


def _suits(tensor: Symbol, traits: Traits, is_copied_out: bool) -> bool:
    """A dense result is copied into an `out` of any type that holds it."""
    built, format = tensor.format, traits.format or tensor.format
    widths_agree = not tensor.sparse_depth or Format(built, format.positions, format.coordinates) == built
    return (
        str(format) == str(built)
        and widths_agree
        and (traits.dtype is None or traits.dtype == tensor.dtype or is_copied_out)
        and (traits.fill is None or is_copied_out or same_number(traits.fill, tensor.fill))
    )


def _pinned(value: Any, operand: Symbol) -> Any:
    """What needs no conversion is passed on as it is, so that the next call like this one can take the quick path."""
    stored = conformed(value, operand, Traits(None, operand.dtype, operand.fill if operand.sparse_depth else None))
    if stored.layout != operand.format:
        return Tensor._of(_converted(stored, operand))
    dtype = WEAK_TYPES.get(type(value), getattr(value, "dtype", None))
    is_quick = type(value).__module__ in ("builtins", "numpy", "tcgen") and dtype is not None and dtype == operand.dtype
    return value if is_quick else Tensor._of(stored)


def _converted(stored: Stored, operand: Symbol) -> Stored:
    """With NumPy, because a conversion kernel would have to be compiled."""
    name, format = operand.name, operand.format
    if stored.is_sparse or operand.sparse_depth:
        message = f"{name} is converted from {stored.layout!r} to {format!r} at each call; convert it once beforehand"
        warn(message, PerformanceWarning)
    if stored.is_sparse and operand.sparse_depth:
        return from_coordinates(*to_entries(stored), stored.shape, format, operand.fill, name)
    return from_dense(to_dense(stored, name), format, operand.fill, name)
