"""The vector types of GCC and Clang, whose width follows the machine, and the routines on them.

A routine is a template in `templates/vectors/` or `templates/complex/`. It is C, in which these names stand for types:

    V  the vector               M  the mask that comparing two gives     U  its bits, as unsigned integers
    T  an element               D  as many bytes, in double precision    R  as many lanes, real
    P  complex numbers' parts   N  the mask of those                 K  as many bytes, as keys

`V_exp` is the routine `exp` for V, and a file gets it if it is mentioned. PD is x86's ps or pd, LANES counts the lanes,
and INLINE marks a routine that is long, but gains from being inlined. `V_exp_polynomial` has the coefficients `exp`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from tcgen.c import build
from tcgen.c.coefficients import COEFFICIENTS
from tcgen.c.nodes import Call, Const, Expr, Helper, Operation, Var
from tcgen.c.render import TEMPLATES, render, wrapped
from tcgen.c.target import TARGET, Target
from tcgen.c.types import BOOL, NUMBERS, bytes_of, kind_of, part_of, suffix_of

FUSES = Helper("fuses")
LANE = Const("tcgen_lane")  # in the argument of the routine `each`
_SIZES = {"vector": (64, 32, 16), "half": (32, 16)}  # in bytes, from machine to machine
_PLACEHOLDER = re.compile(r"\b([VMUDRPNK])(?:_([a-z]\w*))?\b")


class UnfitError(Exception):
    """The loop does something that vectors cannot."""


@dataclass(frozen=True)
class Vector:
    element: str
    width: str  # "vector" for the machine's, "half" for half of that, or so many lanes: "x4"
    divisor: int = 1  # of the width, so as to have as many lanes as a vector of wider elements

    @staticmethod
    def falling(element: str) -> list[Vector]:
        """From the machine's width down to 16 bytes, which is all that some machines have."""
        return [Vector(element, width) for width in ("vector", "half", f"x{16 // bytes_of(element)}")]

    @staticmethod
    def falling_for(element: str, length: int | None) -> list[Vector]:
        """For a loop whose length may be known. If the narrowest is just as long, all machines use that alone."""
        vectors = Vector.falling(element)
        return vectors[-1:] if length == vectors[-1].lane_count else vectors

    @property
    def lane_count(self) -> int:
        """Zero if it follows the machine."""
        return int(self.width[1:]) if self.width.startswith("x") else 0

    @property
    def type(self) -> str:
        width = self.width if self.lane_count else f"_{self.width}"
        return f"tcgen_{suffix_of(self.element)}{width}{f'_by{self.divisor}' if self.divisor > 1 else ''}"

    @property
    def size(self) -> str:
        """In bytes, for the preprocessor."""
        whole = str(self.lane_count * bytes_of(self.element) or f"TCGEN_{self.width.upper()}_BYTES")
        return f"{whole} / {self.divisor}" if self.divisor > 1 else whole

    @property
    def sizes(self) -> tuple[int, ...]:
        """What `size` may come to."""
        return (int(self.size),) if self.lane_count else tuple(size // self.divisor for size in _SIZES[self.width])

    def lanes_on(self, target: Target) -> int:
        whole = target.vector_bytes if self.width == "vector" else max(target.vector_bytes // 2, 16)
        return self.lane_count or whole // self.divisor // bytes_of(self.element)

    @property
    def helper(self) -> Helper:
        settings = {"type": self.type, "element": self.element, "part": part_of(self.element), "size": self.size}
        return Helper("vector", tuple(settings.items()), () if self.lane_count else (TARGET,))

    def of(self, element: str) -> Vector:
        """As many lanes of another type. Truth values are masks."""
        if element == BOOL:
            return self.mask
        if element not in NUMBERS:
            raise UnfitError
        divisor = 1 if self.lane_count else self.divisor * bytes_of(self.element) // bytes_of(element)
        if not divisor:
            raise UnfitError
        return Vector(element, self.width, divisor)

    def as_large(self, element: str) -> Vector:
        """As many bytes of another type."""
        width = f"x{int(self.size) // bytes_of(element)}" if self.lane_count else self.width
        return Vector(element, width, self.divisor)

    def holding(self, element: str) -> Vector:
        """For totals: as many lanes, unless those would take more bytes."""
        return self.as_large(element) if bytes_of(element) > bytes_of(self.element) else self.of(element)

    @property
    def mask(self) -> Vector:
        """All bits are set in the lanes where a condition holds."""
        return self.of(f"int{8 * bytes_of(part_of(self.element))}_t")

    @property
    def parts(self) -> Vector:
        return self.as_large(part_of(self.element))

    def described(self, count: int = 1) -> str:
        """So many of them, for a comment."""
        noun = "half vector" if self.width == "half" else "vector"
        counted = f"one {noun}" if count == 1 else f"{count} {noun}s"
        return f"{counted} of {self.lane_count} lanes" if self.lane_count > 1 else counted

    def lanes(self, vectors: int = 1) -> Expr:
        return build.multiply(build.integer(vectors), Const(f"{self.type.upper()}_LANES", self.helper))

    def variable(self, name: str) -> Var:
        return Var(name, self.type, self.helper)

    def function(self, routine: str, *arguments: Expr) -> Call:
        return Call(f"{self.type}_{routine}", arguments, _routine(self, routine))

    def has_routine(self, name: str) -> bool:
        return kind_of(self.element) in "fc" and _template(self, name) in _templates()

    def outlined(self, operation: Operation, *arguments: Expr) -> Call:
        """A call of one copy of a routine, which `function` would repeat."""
        name, result = f"{self.type}_{operation.name}", self.of(operation.result).type
        settings = {"name": name, "type": self.type, "result": result, "arity": len(arguments)}
        helper = Helper("outlined", tuple(settings.items()), (_routine(self, operation.name),))
        return Call(f"{name}_call", arguments, helper)

    def converted(self, value: Expr, source: Vector) -> Expr:
        """From a vector of as many lanes. GCC goes lane by lane, unless integers double or halve in steps."""
        size, goal = bytes_of(source.element), bytes_of(self.element)
        if kind_of(source.element) in "iu" and (size < goal // 2 or (size < 4 and kind_of(self.element) == "f")):
            step = self.of(f"int{16 * size}_t")
            return self.converted(step.converted(value, source), step)
        if kind_of(source.element) in "iu" and kind_of(self.element) in "iu" and size > 2 * goal:
            step = self.of(f"int{4 * size}_t")
            return self.converted(step.converted(value, source), step)
        return Call("__builtin_convertvector", (value, Const(self.type, self.helper)))


KEYS = Vector("int32_t", "vector")  # for coordinates that are sorted, merged or sifted


@cache
def _templates() -> frozenset[str]:
    return frozenset(TEMPLATES.list_templates())


def _template(vector: Vector, name: str) -> str:
    name = "polynomial" if name.endswith("_polynomial") else name
    return f"{'complex' if kind_of(vector.element) == 'c' else 'vectors'}/{name}.c.j2"


@cache
def _routine(vector: Vector, name: str) -> Helper:
    bits = 8 * bytes_of(part_of(vector.element))
    types: dict[str, Callable[[], Vector]] = {
        "V": lambda: vector,
        "M": lambda: vector.mask,
        "U": lambda: vector.of(f"uint{bits}_t"),
        "D": lambda: vector.as_large(vector.element.replace("float", "double")),
        "R": lambda: vector.of(part_of(vector.element)),
        "P": lambda: vector.parts,
        "N": lambda: vector.parts.mask,
        "K": lambda: vector.as_large(KEYS.element),
    }
    needs = [vector.helper]

    def named(placeholder: re.Match[str]) -> str:
        other, routine = types[placeholder[1]](), placeholder[2]
        needs.append(_routine(other, routine) if routine and (other, routine) != (vector, name) else other.helper)
        return f"{other.type}_{routine}" if routine else other.type

    text = _PLACEHOLDER.sub(named, render(_template(vector, name), **_context(vector, name)))
    words = {
        r"\bT\b": vector.element,
        r"\bLANES\b": f"{vector.type.upper()}_LANES",
        r"\bINLINE\b": "__attribute__((always_inline)) static inline",
        r"(?<=[a-z])PD": "ps" if bits == 32 else "pd",
    }
    for word, meaning in words.items():
        text = re.sub(word, meaning, text)
    macros = {"TCGEN_FUSES": FUSES, "TCGEN_VECTOR_BYTES": TARGET, "_LANES(": Helper("lanes")}
    needs += [helper for word, helper in macros.items() if word in text]
    lines = [part for line in text.strip().splitlines() for part in wrapped(line)]
    return Helper("routine", (("text", "\n".join(lines)),), tuple(dict.fromkeys(needs)))


def _context(vector: Vector, name: str) -> dict[str, Any]:
    """What a routine's template may use."""
    part = part_of(vector.element)
    is_single = bytes_of(part) == 4
    suffix, table = "f" if is_single else "", COEFFICIENTS["float" if is_single else "double"]

    def number(value: float) -> str:
        return f"{value!r}{suffix}"

    return {
        "x86": TEMPLATES.get_template("vectors/x86.j2").module,
        "size": vector.size,
        "sizes": vector.sizes,
        "element_size": bytes_of(vector.element),
        "part": part,
        "is_real": kind_of(vector.element) == "f",
        "single": is_single,
        "f": suffix,
        "bits": 8 * bytes_of(part),
        "integer": "int" if is_single else "long long",  # as x86's built-in functions have it
        "inf": "INFINITY" if is_single else "HUGE_VAL",
        "digits": 23 if is_single else 52,
        "bias": 127 if is_single else 1023,
        "shifter": "0x1.8p23f" if is_single else "0x1.8p52",  # a sum with it is rounded to a whole number
        "number": number,
        "pieces": table,
        "in_double": COEFFICIENTS["double"],
        "name": name,
        "terms": [number(term) for term in table.get(name.removesuffix("_polynomial"), [])],
        "horner": lambda terms, x: reduce(lambda rest, term: f"({term!r} + {x} * {rest})", reversed(terms))[1:-1],
    }
