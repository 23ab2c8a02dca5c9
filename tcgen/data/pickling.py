"""A tensor's pickled state, under a version number. Every later release reads every version.

The arrays are NumPy's own, which protocol 5 passes as buffers. In version 1 each was its type and its bytes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tcgen.dtypes import Array, fill_value_of
from tcgen.errors import ArgumentError, Error, quoted
from tcgen.storage.format import Format, for_order
from tcgen.storage.layout import read_only, shape_of
from tcgen.storage.stored import Stored
from tcgen.storage.validate import from_arrays, values_of

_VERSION = 2
_OWNER = "the pickled tensor"


def state_of(stored: Stored) -> dict[str, Any]:
    declared = stored.format.positions, stored.format.coordinates
    return {
        "version": _VERSION,
        "shape": stored.shape,
        "format": (str(stored.format), *(None if dtype is None else dtype.name for dtype in declared)),
        "positions": [None if array is None else read_only(array) for array in stored.positions],
        "coordinates": [None if array is None else read_only(array) for array in stored.coordinates],
        "values": stored.values,
        "fill_value": stored.fill_value,
    }


def from_state(state: Any) -> Stored:
    try:
        if state["version"] not in (1, _VERSION):
            raise ArgumentError(
                f"{_OWNER} has version {quoted(state['version'])}, and this tcgen reads up to {_VERSION}; upgrade tcgen"
            )
        state = _from_version_1(state) if state["version"] == 1 else state
        shape = shape_of(state["shape"], _OWNER)
        format = for_order(Format(*state["format"]), len(shape), _OWNER)
        positions, coordinates = state["positions"], state["coordinates"]
        values = np.require(values_of(state["values"], _OWNER), requirements="W")
        fill_value = fill_value_of(state["fill_value"], values.dtype, _OWNER)
        for declared, arrays in (format.positions, positions), (format.coordinates, coordinates):
            if declared is not None and any(
                array is not None and array.dtype.name != declared.name for array in arrays
            ):
                raise ArgumentError(f"{_OWNER} is damaged: its indices are not of the declared type, {declared}")
        stored = from_arrays(shape, format, positions, coordinates, values, fill_value, _OWNER)
        return replace(stored, pattern=replace(stored.pattern, is_borrowed=False))
    except Error:
        raise
    except (LookupError, TypeError, ValueError, SyntaxError, AttributeError) as error:
        raise ArgumentError(f"{_OWNER} is damaged: {quoted(error, 200)}") from None


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    def unpacked(packed: tuple[str, bytes]) -> Array:
        return np.frombuffer(packed[1], np.dtype(packed[0]))

    levels = {role: [packed and unpacked(packed) for packed in state[role]] for role in ("positions", "coordinates")}
    return state | levels | {"values": unpacked(state["values"]), "fill_value": unpacked(state["fill_value"])[0]}
