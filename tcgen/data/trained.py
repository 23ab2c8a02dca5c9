"""A tensor whose values are PyTorch's, so that gradients reach them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tcgen.data.layouts import extended, features_for
from tcgen.data.operations.lines import access, indices, line
from tcgen.data.tensor import Tensor, asarray
from tcgen.data.torch_tensors import from_torch, type_of, values_of_torch
from tcgen.data.torch_values import torch_tensor, values_in
from tcgen.dtypes import DType, Number, fill_value_of
from tcgen.errors import ArgumentError
from tcgen.storage.format import Format, for_order, modes_of
from tcgen.storage.layout import read_only
from tcgen.storage.stored import Stored

_OWNER = "the tensor"


class Trained(Tensor):
    """It holds a pattern and a PyTorch tensor, which it reads anew at each use, as an optimiser may have changed it."""

    __slots__ = ("_source",)
    _source: torch.Tensor  # the values, or else a sparse tensor that has them

    @staticmethod
    def on(model: Stored, source: torch.Tensor) -> Trained:
        tensor = object.__new__(Trained)
        tensor._held, tensor._view, tensor._source = model, None, source
        return tensor

    @staticmethod
    def of(x: torch.Tensor, owner: str) -> Trained:
        if x.layout != torch.strided:
            return Trained.on(from_torch(x, owner, None).kept(), x)
        blank = np.broadcast_to(np.zeros((), type_of(x, owner)), x.numel())
        return Trained.on(Stored.dense(tuple(x.shape), for_order("dense", x.ndim, owner), blank, 0), x)

    @property
    def _model(self) -> Stored:
        """Right in all but its values, of which only the number counts."""
        held, source = self._held, self._source
        if source.layout != torch.strided:
            return replace(from_torch(source, _OWNER, None).kept(), fill_value=held.fill_value)
        model = extended(held, features_for(held, tuple(source.shape)))
        return replace(model, fill_value=fill_value_of(model.fill_value, self.dtype, _OWNER))

    def _parts(self) -> tuple[Stored, torch.Tensor]:
        model, source = self._model, self._source
        if source.layout != torch.strided:
            return model, values_in(source, model, model)
        return model, source if source.ndim == 1 else source.reshape(-1)

    @property
    def _stored(self) -> Stored:
        model, source = self._model, self._source
        values = values_of_torch(source, _OWNER) if source.layout == torch.strided else model.values
        return replace(model, values=read_only(values) if source.requires_grad else values)  # autograd sees no edit

    @_stored.setter
    def _stored(self, stored: Stored) -> None:
        raise ArgumentError("out has its values from PyTorch, so it cannot be given new arrays")

    @property
    def dtype(self) -> DType:
        return type_of(self._source, _OWNER)

    def _alias(self, **changes: Any) -> Tensor:
        model, values = self._parts()
        return Trained.on(replace(model, **changes), values)

    def _exported(self, export: Any) -> Any:
        return export(self._stored.copy())  # an edit to the pattern of a matrix would move the values under autograd

    def _converted(self, format: Format, fill_value: Number, prune: bool) -> Tensor:
        every = indices(self.ndim)
        text = f"{access('Y', every)} = {access('A', every)}"
        source = self._alias(fill_value=fill_value)
        result = line(text, format, None, fill_value, prune or not self._held.is_sparse)({"A": source})
        return result if isinstance(result, Tensor) else self._from_dense(result, format)._alias(fill_value=fill_value)

    def _cast(self, dtype: DType, fill_value: Number) -> Tensor:
        model, values = self._parts()
        return Trained.on(replace(model, fill_value=fill_value), values.to(getattr(torch, dtype.name), copy=True))

    def to_torch(self) -> torch.Tensor:
        model, values = self._parts()
        if model.is_sparse:
            return torch_tensor(values.clone(), model)
        return values.reshape(model.pattern.sizes).permute(np.argsort(modes_of(model.format)).tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        """The source stays one object with the parameter, where a model that has both is saved or copied."""
        if self._source.layout != torch.strided:
            return asarray, (self._source, None, self.fill_value)
        blank = np.zeros(len(self._held.values), self.dtype)
        return Tensor.with_values, (Tensor._of(replace(self._held, values=blank)), self._source)
