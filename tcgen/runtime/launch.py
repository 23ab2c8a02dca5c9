"""A variant made ready for operands of particular shapes, so that running it again costs next to nothing."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tcgen.dtypes import INT64, Array
from tcgen.errors import FormatError, ShapeError
from tcgen.notation.profile import Profile
from tcgen.notation.sizes import infer_sizes
from tcgen.notation.specialize import Traits
from tcgen.runtime.adoption import Adoption
from tcgen.runtime.memory import format_advice
from tcgen.runtime.variant import Variants
from tcgen.storage.buffers import ffi, pointer_to
from tcgen.storage.format import Format, is_dense, is_mapped, levels_of, modes_of, sparse_depth
from tcgen.storage.layout import require_addressable
from tcgen.storage.stored import Stored, level_sizes
from tcgen.threads import default_threads

BAD_SHAPE, NO_MEMORY, POSITIONS_OVERFLOW = 1, 2, 3  # the one other failure is an overflow of coordinates
STOPPED = 7
LONG = 1 << 22  # points of all the indices together, below which no call takes long enough to be stopped
_SIZES = ffi.typeof("int64_t[]")

Operand = Stored | Array  # a plain array is dense, in C order


class Launch:
    def __init__(
        self,
        variants: Variants,
        traits: Mapping[str, Traits],
        shapes: Mapping[str, tuple[int, ...]],
        sizes: Mapping[str, Any] | None = None,
        profile: Profile | None = None,
    ) -> None:
        self._request = variants, traits, shapes, sizes, profile
        self.variant = variant = variants(traits, profile or Profile())
        found = infer_sizes(variant.program, shapes, sizes)
        is_long = math.prod(max(found[index.dimension], 1) for index in variant.program.indices) >= LONG
        watched = (threading.main_thread().ident or 0) if is_long else 0
        self._sizes = ffi.new(_SIZES, [watched, *(found.get(n, 0) for n in range(max(found, default=0) + 1))])
        self.sizes = self._sizes + 1  # `templates/stoppable.c.j2` says what stands before them
        self.threads = default_threads()
        self.outputs = variant.program.outputs
        self.shapes = [tuple(found[dimension] for dimension in output.shape) for output in self.outputs]
        self._level_sizes = [level_sizes(shape, output.format) for output, shape in zip(self.outputs, self.shapes)]
        for output, sizes_of_levels in zip(self.outputs, self._level_sizes):
            block = sizes_of_levels[sparse_depth(levels_of(output.format)) :]
            try:
                require_addressable(block, output.written_name)
            except FormatError as error:
                raise FormatError(f"{error}{format_advice(variant.program, output)}") from None
        self._positions = {operand.name: n for n, operand in enumerate(variant.program.operands)}
        self._declared = [traits.get(output.name, Traits()).format for output in self.outputs]
        self._formats = [
            Format(str(o.format), known and known.positions, known and known.coordinates)
            for known, o in zip(self._declared, self.outputs)
        ]
        self.are_in_c_order = [
            is_dense(o.format) and list(modes_of(o.format)) == sorted(modes_of(o.format)) for o in self.outputs
        ]
        self._adoptions = list(map(Adoption, self.outputs, self.shapes))
        self._wider: dict[int, Launch] = {}

    def blank(self, n: int) -> Array:
        """Memory for the nth output, which is dense, laid out as its format says."""
        output, shape = self.outputs[n], self.shapes[n]
        try:
            if self.are_in_c_order[n]:
                return np.empty(shape, output.dtype)
            if is_mapped(output.format):
                return np.empty(self._level_sizes[n], output.dtype)
            modes = modes_of(output.format)
            return np.empty([shape[mode] for mode in modes], output.dtype).transpose(np.argsort(modes))
        except MemoryError:
            raise MemoryError(
                f"{output.written_name} is dense, of shape {shape}, and there are no "
                f"{math.prod(shape) * output.dtype.itemsize / 2**30:,.1f} GiB for it"
                + format_advice(self.variant.program, output)
            ) from None

    def run(
        self, operands: Sequence[Operand], pointers: list[Any], threads: int, targets: Sequence[Array | None] = ()
    ) -> list[Operand]:
        """`pointers` are to the arrays of `operands`. A target is a C-ordered array to hold an output."""
        variant, slots, results = self.variant, [], []
        for n, output in enumerate(self.outputs):
            if output.sparse_depth:
                results.append(self._adoptions[n].slots())
                slots.append(results[-1])
                continue
            target = targets[n] if targets else None
            if target is None:
                target = self.blank(n)
            if output.name in variant.in_place:
                _start_from(target, operands[self._positions[variant.in_place[output.name]]])
            results.append(target)
            slots.append(pointer_to(target if target.flags.c_contiguous else target.ravel("K")))
        if status := variant.entry(self.sizes, pointers + slots, threads):
            return self.after(status).run(operands, pointers, threads, targets)
        return [self._wrapped(n, result, operands) for n, result in enumerate(results)]

    def computed(self, operands: Sequence[Stored]) -> list[Stored]:
        """For callers within the compiler, which take dense results as tensors too."""
        results = self.run(operands, [pointer for operand in operands for pointer in operand.pointers], self.threads)
        return [
            result if isinstance(result, Stored) else Stored.dense(result.shape, format, result.ravel("K"), 0)
            for result, format in zip(results, self._formats)
        ]

    def _wrapped(self, n: int, result: Any, operands: Sequence[Operand]) -> Operand:
        output = self.outputs[n]
        if output.sparse_depth:
            owner = operands[self._positions[name]] if (name := self.variant.pattern_owners.get(output.name)) else None
            shared = owner.pattern.kept() if isinstance(owner, Stored) else None
            return self._adoptions[n].stored(result, self._formats[n], shared)
        if is_mapped(output.format):
            return Stored.dense(self.shapes[n], self._formats[n], result.ravel(), output.fill)
        array: Array = result
        return array

    def after(self, status: int) -> Launch:
        """The launch to try after a failure: one with wider index types, where those were left open."""
        names = " or ".join(output.written_name for output in self.outputs)
        if status == STOPPED:  # Python's own handler has raised by now, so this is the user's, and it lets work go on
            if self.variant.in_place:
                raise KeyboardInterrupt(f"{names} was partly updated when the call was interrupted")
            return self
        if status == NO_MEMORY:
            advice = "".join(format_advice(self.variant.program, output) for output in self.outputs)
            raise MemoryError(f"there is not enough memory to compute {names}{advice}")
        if status == BAD_SHAPE:
            raise ShapeError(f"the shapes do not fit the expression for {names}")
        if status not in self._wider:
            role = "positions" if status == POSITIONS_OVERFLOW else "coordinates"
            variants, traits, shapes, sizes, profile = self._request
            own = [
                n for n, o in enumerate(self.outputs) if o.sparse_depth and o.name not in self.variant.pattern_owners
            ]
            narrow = {n: width for n in own if (width := getattr(self.outputs[n].format, role)).itemsize < 8}
            open_ones = [self.outputs[n] for n in narrow if getattr(self._declared[n], role, None) is None]
            if not open_ones:
                widths = " or ".join(width.name for width in narrow.values())
                raise FormatError(f"the {role} of {names} do not fit {widths}; declare a wider type, or leave it open")
            wider = {
                o.name: traits.get(o.name, Traits())._replace(format=Format(o.format, **{role: INT64}))
                for o in open_ones
            }
            self._wider[status] = Launch(variants, {**traits, **wider}, shapes, sizes, profile)
            self._wider[status]._declared, self._wider[status]._formats = self._declared, self._formats
        return self._wider[status]


def _start_from(target: Array, before: Operand) -> None:
    if isinstance(before, Stored):
        target.ravel("K")[:] = before.values
    elif before is not target:
        np.copyto(target, before)
