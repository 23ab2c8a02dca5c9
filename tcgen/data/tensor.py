"""The public tensor."""

from __future__ import annotations

import html
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.data.foreign import stored_of
from tcgen.data.layouts import extended, features_for, is_compressed, without_features
from tcgen.data.operations.methods import ArrayMethods
from tcgen.data.pickling import from_state, state_of
from tcgen.data.picture import pattern_svg
from tcgen.data.pydata_arrays import to_pydata
from tcgen.data.scipy_arrays import to_scipy
from tcgen.data.structured import has_diagonals, has_whole_blocks
from tcgen.data.torch_tensors import has_derivative, is_torch, to_torch
from tcgen.data.views import View, following
from tcgen.dtypes import Array, DType, Number, fill_value_of, same_number, value_type
from tcgen.errors import ArgumentError, FormatError, PerformanceWarning, quoted, warn
from tcgen.runtime.convert import converted
from tcgen.storage.assemble import from_coordinates, from_dense
from tcgen.storage.expand import entry_count, to_dense, to_entries
from tcgen.storage.format import Format, for_order, is_dense, is_mapped, modes_of
from tcgen.storage.layout import plain, read_only, shape_of
from tcgen.storage.stored import Stored
from tcgen.storage.triangles import check_fill, check_square
from tcgen.storage.validate import coordinates_of, numbers_of, values_of

_OWNER = "the tensor"
_QUIETLY_DENSE = 100_000_000  # bytes


class Tensor(ArrayMethods):
    """A dense or sparse tensor, whose stored entries are sorted in level order, unique and in range.

    Make one with `tcgen.asarray`, `tcgen.read`, `Tensor.from_numpy` or `Tensor.from_coo`.
    """

    __module__ = "tcgen"  # pickles hold this name, so it must outlive any move of the file
    __slots__ = ("__weakref__", "_held", "_view")
    _held: Stored
    _view: View | None  # if another tensor, or another library's matrix, has the same values
    _source: Any = None  # the PyTorch tensor that the values come from, in the subclass that has one

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise ArgumentError(
            "a Tensor is made by tcgen.asarray(x), tcgen.read(path), Tensor.from_numpy(array, format) "
            "or Tensor.from_coo(coords, values, shape, format)"
        )

    @staticmethod
    def _of(stored: Stored, view: View | None = None) -> Tensor:
        tensor = object.__new__(Tensor)
        tensor._held, tensor._view = stored, view
        return tensor

    @property
    def _stored(self) -> Stored:
        if self._view is not None and (latest := self._view.latest()).values is not self._held.values:
            self._held = following(latest, self._held)
        return self._held

    @_stored.setter
    def _stored(self, stored: Stored) -> None:
        self._held, self._view = stored, None

    @property
    def _model(self) -> Stored:
        """For all but the values, which a subclass may not have at hand."""
        return self._stored

    def _parts(self) -> tuple[Stored, Any]:
        """The model and the vector of values, from which `_joined` makes a tensor again."""
        stored = self._stored
        return stored, stored.values

    @staticmethod
    def _joined(model: Stored, values: Any) -> Tensor:
        if isinstance(values, np.ndarray):
            return Tensor._of(model if values is model.values else model.with_values(values, model.fill_value))
        from tcgen.data.trained import Trained  # PyTorch is optional

        return Trained.on(model, values)

    @staticmethod
    def _from_dense(array: Any, format: Format) -> Tensor:
        """From a dense result in that format, which is NumPy's or PyTorch's."""
        modes, blank = modes_of(format), np.broadcast_to(False, math.prod(array.shape))
        by_level = array.permute(modes) if is_torch(array) else np.transpose(array, modes)
        return Tensor._joined(Stored.dense(tuple(array.shape), format, blank, 0), by_level.reshape(-1))

    def _shared(self) -> View:
        if self._view is None:
            self._view = View(self._held)
        return self._view

    def _alias(self, **changes: Any) -> Tensor:
        """A tensor on the same arrays."""
        stored = replace(self._stored, **changes)
        return Tensor._of(stored, self._shared() if stored.is_sparse else None)

    def _exported(self, export: Callable[[Stored], Any]) -> Any:
        stored = self._stored
        is_shared = is_compressed(stored) or has_whole_blocks(stored) or has_diagonals(stored)
        return self._shared().exported(stored, export) if is_shared else export(stored)

    @classmethod
    def from_numpy(cls, array: Any, format: Format | str, fill_value: Number = 0) -> Tensor:
        """A copy of the entries of `array` that differ from the fill value."""
        array = numbers_of(array, "the array")
        format = for_order(format, array.ndim, "the array")
        return cls._of(from_dense(array, format, fill_value_of(fill_value, array.dtype, _OWNER), _OWNER))

    @classmethod
    def from_coo(cls, coords: Any, values: Any, shape: Any, format: Format | str, fill_value: Number = 0) -> Tensor:
        """A copy of entries in any order, with a row of `coords` for each mode. Repeats are summed; zeros stay."""
        shape, values = shape_of(shape, _OWNER), values_of(values, _OWNER)
        format, fill_value = for_order(format, len(shape), _OWNER), fill_value_of(fill_value, values.dtype, _OWNER)
        coords = coordinates_of(coords, len(values), shape, _OWNER)
        return cls._of(from_coordinates(coords, values, shape, format, fill_value, _OWNER))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._model.shape

    @property
    def ndim(self) -> int:
        return len(self._model.shape)

    @property
    def dtype(self) -> DType:
        return self._stored.values.dtype

    @property
    def format(self) -> Format:
        return self._model.format

    @property
    def fill_value(self) -> Number:
        """The value of every entry that is not stored."""
        return self._model.fill_value

    @property
    def nnz(self) -> int:
        """The number of stored entries, whatever their values. Places beyond the shape or the triangle are none."""
        return entry_count(self._model)

    @property
    def values(self) -> Array:
        """The stored values themselves, in storage order. Writing to them changes the tensor."""
        self._stored.expect_edits()
        return self._stored.values.view()

    @values.setter
    def values(self, values: Any) -> None:  # `tensor.values *= 2` ends by assigning
        self._stored.expect_edits()
        try:
            np.copyto(self._stored.values, values)
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"the tensor's values cannot be assigned ({error}); use with_values") from None

    def positions(self, level: int) -> Array:
        """Where the children of each parent begin in a compressed level, as a read-only view."""
        return self._indices(level, "positions")

    def coordinates(self, level: int) -> Array:
        """The coordinates of a compressed or singleton level, as a read-only view."""
        return self._indices(level, "coordinates")

    def _indices(self, level: int, role: str) -> Array:
        levels = len(self._model.pattern.sizes)
        if not isinstance(level, int | np.integer) or not -levels <= level < levels:
            raise ArgumentError(f"the tensor has {levels} levels, counted from 0, and no level {quoted(level)}")
        array: Array | None = getattr(self._stored.pattern, role)[level]
        if array is None:
            raise FormatError(f"level {level} of the format {self.format} has no {role}")
        if self._view is not None and self._view.theirs is not None:  # a view shows the arrays of its matrix
            theirs = getattr(self._view.theirs, role)[level]
            array = theirs if theirs.dtype == array.dtype else array
        return read_only(array)

    def with_values(self, values: Any) -> Tensor:
        """A tensor that shares this one's pattern, and borrows `values`: one for each stored entry.

        A row of values for each entry adds a dense mode. Values from PyTorch keep their gradient.
        """
        if is_torch(values):
            from tcgen.data.trained import Trained  # PyTorch is optional

            is_traced = self._source is None and sys.modules["torch"].compiler.is_compiling()
            model = self._held if is_traced else self._model  # a view's check is more than torch.compile can trace
            features_for(model, tuple(values.shape))
            return Trained.on(model, values)
        array, model = numbers_of(values, "the new tensor"), self._model
        if np.may_share_memory(array, model.values):  # an edit through a matrix could move them
            array = array.copy()
        model = extended(model, features_for(model, array.shape))
        return Tensor._of(model.with_values(plain(array), fill_value_of(model.fill_value, array.dtype, _OWNER)))

    def astype(self, dtype: Any) -> Tensor:
        """The same pattern, with a copy of the values cast as NumPy casts them."""
        dtype = value_type(dtype, "the new tensor")
        fill = np.array(self.fill_value, self.dtype)
        if np.isfinite(fill) or dtype.kind not in "iu":  # no integer stands for inf or NaN
            fill = fill.astype(dtype)
        return self._cast(dtype, fill_value_of(fill, dtype, _OWNER))

    def copy(self) -> Tensor:
        """A tensor with values of its own. It shares the pattern, which nothing can change."""
        return self._cast(self.dtype, self.fill_value)

    __copy__ = copy

    def asformat(self, format: Format | str) -> Tensor:
        """The tensor in another format, or itself if it has that format already."""
        format = for_order(format, self.ndim, _OWNER, like=[self.format])
        check_square(self.shape, format, _OWNER)
        return self if format == self.format else self._converted(format, self.fill_value, prune=False)

    def prune(self) -> Tensor:
        """A copy without the entries that equal the fill value, as far as the format can leave them out."""
        return self._converted(self.format, self.fill_value, prune=True)

    def _cast(self, dtype: DType, fill_value: Number) -> Tensor:
        stored = self._stored
        return Tensor._of(stored.with_values(stored.values.astype(dtype), fill_value))

    def _converted(self, format: Format, fill_value: Number, prune: bool) -> Tensor:
        return Tensor._of(converted(replace(self._stored, fill_value=fill_value), format, prune=prune))

    def to_numpy(self) -> Array:
        """Every value. For a dense format this is a view; for any other, a new array."""
        return to_dense(self._stored, _OWNER)

    def to_coo(self) -> tuple[Array, Array]:
        """Copies of the stored entries in storage order: int64 coordinates with a row for each mode, and values."""
        coords, values = to_entries(self._stored)
        return np.array(coords, np.int64).reshape(self.ndim, len(values)), values.copy()

    def to_scipy(self) -> Any:
        """SciPy's array: on the same memory for CSR, CSC, DIA and BSR with whole blocks, and new for any other."""
        return self._exported(to_scipy)

    def to_sparse(self) -> Any:
        """A pydata/sparse array: `GCXS` on the same memory for CSR and CSC, and a new `COO` for any other format."""
        return to_pydata(self._stored) if is_mapped(self.format) else self._exported(to_pydata)

    def to_torch(self) -> Any:
        """A PyTorch tensor: on the same memory for dense formats, CSR, CSC and BSR, and new for any other."""
        stored = self._stored
        if has_whole_blocks(stored) or (stored.is_sparse and is_compressed(without_features(stored)[0])):
            return self._shared().exported(stored, to_torch)
        return to_torch(stored)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if is_dense(self.format):
            return np.array(self.to_numpy(), dtype, copy=copy)
        if copy is False:
            raise ArgumentError(f"a tensor in the format {self.format} cannot become a NumPy array without a copy")
        if (size := math.prod(self.shape) * self.dtype.itemsize) > _QUIETLY_DENSE:
            message = (
                f"a sparse tensor of shape {self.shape} is made a dense array of {size / 1e6:,.0f} MB; "
                "pass its to_scipy(), or its to_numpy() if that is meant"
            )
            warn(message, PerformanceWarning)
        return np.asarray(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        fill = f", fill_value={self.fill_value}" if self.fill_value != 0 else ""
        return f"<Tensor shape={self.shape}, dtype={self.dtype}, format={str(self.format)!r}, nnz={self.nnz}{fill}>"

    def _repr_svg_(self) -> str | None:
        return pattern_svg(self._stored) if self.ndim == 2 else None

    def _repr_html_(self) -> str:
        return f"<div><pre>{html.escape(repr(self))}</pre>{self._repr_svg_() or ''}</div>"

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self._stored)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._stored = from_state(state)


def is_from_torch(x: Any) -> bool:
    """Whether `x` is a PyTorch tensor, or has its values from one."""
    return x._source is not None if isinstance(x, Tensor) else is_torch(x)


def asarray(x: Any, format: Format | str | None = None, fill_value: Number | None = None) -> Tensor:
    """`x` as a `Tensor`, from NumPy, a number, nested lists, SciPy, pydata/sparse or PyTorch.

    It borrows what is tidy and already in `format`, and never changes `x`. `fill_value` says what the unstored entries
    stand for; a dense `x` that becomes sparse keeps the entries that differ from it.
    """
    owner = "the array"
    if is_torch(x) and (x.requires_grad or has_derivative(x)):
        from tcgen.data.trained import Trained  # PyTorch is optional

        x = Trained.of(x, owner)
    tensor: Tensor = x if isinstance(x, Tensor) else Tensor._of(stored_of(x, owner))
    stored = tensor._model
    format = stored.format if format is None else for_order(format, len(stored.shape), owner, [stored.format])
    fill_value = stored.fill_value if fill_value is None else fill_value_of(fill_value, tensor.dtype, owner)
    check_square(stored.shape, format, owner)
    check_fill(fill_value, format, owner)
    is_ours = isinstance(x, Tensor)
    if is_ours and format == stored.format and same_number(fill_value, stored.fill_value):
        return tensor
    if format == stored.format or stored.lies_in(format):
        if is_ours:
            return tensor._alias(format=format, fill_value=fill_value)
        stored = replace(stored, format=format, fill_value=fill_value)
        view = View(stored, x) if stored.pattern.is_borrowed else None
        return Tensor._of(stored if view is None else view.latest(), view)
    if is_dense(stored.format) and tensor._source is None:
        return Tensor._of(from_dense(to_dense(stored, owner), format, fill_value, owner))
    return tensor._converted(format, fill_value, prune=False)


asarray.__module__ = "tcgen"  # pickles hold this name
