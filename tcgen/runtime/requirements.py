"""A requirement that failed in the C, as an error that names the value."""

from collections.abc import Callable, Sequence
from typing import Any

from tcgen.errors import ArgumentError
from tcgen.notation.nodes import Program
from tcgen.storage.buffers import ffi

BAD_VALUE = 5
_FAULT = ffi.typeof("int64_t[2]")

Entry = Callable[[Any, list[Any], int], int]


def errors_of(program: Program) -> list[tuple[str, bool]]:
    """For each requirement of a typed program, its message and whether its value is unsigned. Modules store these."""
    return [(requirement.message, requirement.value.type.kind == "u") for requirement in program.requirements]


def checked(entry: Entry, errors: Sequence[tuple[str, bool]]) -> Entry:
    """`entry`, raising where it would return `BAD_VALUE`."""

    def call(sizes: Any, arrays: list[Any], threads: int) -> int:
        fault = ffi.new(_FAULT)
        status = entry(sizes, [*arrays, fault], threads)
        if status == BAD_VALUE:
            message, is_unsigned = errors[fault[0]]
            raise ArgumentError(message.format(value=fault[1] % 2**64 if is_unsigned else fault[1], sizes=sizes))
        return status

    return call if errors else entry
