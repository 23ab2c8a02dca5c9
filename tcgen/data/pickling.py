"""A tensor's pickled state: built-in types alone, under a version number. Every later release reads every version."""

from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.errors import ArgumentError, Error, quoted
from tcgen.storage.dtypes import Array, fill_value_of
from tcgen.storage.format import Format, for_order
from tcgen.storage.layout import shape_of
from tcgen.storage.stored import Stored
from tcgen.storage.validate import from_arrays, values_of

_VERSION = 1
_OWNER = "the pickled tensor"


def state_of(stored: Stored) -> dict[str, Any]:
    declared = stored.format.positions, stored.format.coordinates
    return {
        "version": _VERSION,
        "shape": stored.shape,
        "format": (str(stored.format), *(None if dtype is None else dtype.name for dtype in declared)),
        "positions": [_packed(array) for array in stored.positions],
        "coordinates": [_packed(array) for array in stored.coordinates],
        "values": _packed(stored.values),
        "fill_value": _packed(np.array([stored.fill_value], stored.values.dtype)),
    }


def from_state(state: Any) -> Stored:
    try:
        if state["version"] != _VERSION:
            raise ArgumentError(
                f"{_OWNER} has version {quoted(state['version'])}, and this tcgen reads up to {_VERSION}; upgrade tcgen"
            )
        shape = shape_of(state["shape"], _OWNER)
        format = for_order(Format(*state["format"]), len(shape), _OWNER)
        positions, coordinates = ([_unpacked(array) for array in state[role]] for role in ("positions", "coordinates"))
        values = values_of(_unpacked(state["values"]), _OWNER)
        fill_value = fill_value_of(values_of(_unpacked(state["fill_value"]), _OWNER)[0], values.dtype, _OWNER)
        for declared, arrays in (format.positions, positions), (format.coordinates, coordinates):
            if declared is not None and any(
                array is not None and array.dtype.name != declared.name for array in arrays
            ):
                raise ArgumentError(f"{_OWNER} is damaged: its indices are not of the declared type, {declared}")
        stored = from_arrays(shape, format, positions, coordinates, values, fill_value, _OWNER)
        return replace(stored, pattern=replace(stored.pattern, is_borrowed=False))
    except Error:
        raise
    except (LookupError, TypeError, ValueError, SyntaxError) as error:
        raise ArgumentError(f"{_OWNER} is damaged: {quoted(error, 200)}") from None


def _packed(array: Array | None) -> tuple[str, bytes] | None:
    return None if array is None else (array.dtype.str, array.tobytes())


def _unpacked(packed: tuple[str, bytes] | None) -> Array | None:
    return None if packed is None else np.frombuffer(packed[1], np.dtype(packed[0])).copy()
