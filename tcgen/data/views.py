"""Keeps a tensor right while it shares its values with another library's matrix.

SciPy edits a pattern in place, and moves the values as it does so. Kernels read a private copy of the index arrays, so
no edit can send them out of bounds. Before each use a view looks, in constant time, for a sign that the matrix was
edited, and if there is one it reads the matrix again.
"""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tcgen.data.foreign import stored_of
from tcgen.data.layouts import with_common_index_type
from tcgen.dtypes import fill_value_of
from tcgen.storage.format import Format, mode_order
from tcgen.storage.pattern import Pattern
from tcgen.storage.stored import Stored

_WATCHED = 256  # elements at the end of each index array; dropping any entry changes the last position


class View:
    """What all the tensors on one array of values have in common, such as a matrix and its transpose."""

    def __init__(self, stored: Stored, matrix: Any = None) -> None:
        self._start(stored, matrix)

    def _start(self, stored: Stored, matrix: Any) -> None:
        self._stored = stored.kept()
        self.theirs: Pattern | None = None  # the index arrays that the matrices hold
        self._matrices: list[tuple[Any, dict[str, Any], str, Any, Any]] = []
        self._ends: list[tuple[bytearray, memoryview]] = []
        if stored.pattern.is_borrowed:
            self._watch(stored.pattern, [matrix])

    def _watch(self, theirs: Pattern, matrices: list[Any]) -> None:
        self.theirs = theirs
        self._matrices = list(map(_marks, matrices))
        ends = [array[-_WATCHED:].data for array in theirs.arrays]
        self._ends = [(bytearray(end), end) for end in ends]  # a bytearray compares with any buffer, by memcmp

    def latest(self) -> Stored:
        """The arrays as they are now. They are the same object as before unless the pattern was edited."""
        for matrix, attributes, name, indices, shape in self._matrices:
            if attributes.get(name) is not indices or attributes.get("_shape") is not shape:
                return self._read_again(matrix)
        for seen, end in self._ends:
            if seen != end:  # written to directly, or through another matrix on the same arrays
                return self._read_again(self._matrices[-1][0])
        return self._stored

    def _read_again(self, matrix: Any) -> Stored:
        self._start(stored_of(matrix, "the matrix that the tensor is a view of"), matrix)
        return self._stored

    def exported(self, stored: Stored, export: Callable[[Stored], Any]) -> Any:
        """Another library's matrix on the values of `stored`, which is the latest matrix of this view.

        All matrices on these values must have the same index arrays, or an edit to one would scramble the others.
        """
        theirs = with_common_index_type(self.theirs or stored.pattern)
        if self.theirs is not None and theirs is not self.theirs:
            return export(replace(stored, pattern=theirs, values=stored.values.copy()))
        matrix = export(replace(stored, pattern=theirs))
        earlier = [weakref.ref(held) for held, *_ in self._matrices]
        self._matrices = []  # those that nobody else holds can no longer be edited
        self._watch(theirs, [*(held for reference in earlier if (held := reference()) is not None), matrix])
        return matrix


def _marks(matrix: Any) -> tuple[Any, dict[str, Any], str, Any, Any]:
    """Each of SciPy's edits to a pattern assigns one of these attributes."""
    attributes = vars(matrix)
    name = "offsets" if "offsets" in attributes else "indices"
    return matrix, attributes, name, attributes.get(name), attributes.get("_shape")


def following(latest: Stored, before: Stored) -> Stored:
    """The arrays of `latest`, under the modes and the fill value of `before`."""
    theirs = dict(zip(mode_order(before.format), mode_order(latest.format)))
    shape = tuple(latest.shape[theirs[mode]] for mode in range(len(theirs)))
    fill_value = fill_value_of(before.fill_value, latest.values.dtype, "the tensor")
    stored = Stored(shape, before.format, latest.pattern, latest.values, fill_value)
    return stored if stored.lies_in(before.format) else replace(stored, format=Format(str(before.format)))
