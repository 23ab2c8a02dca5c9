"""Turns users' names into C identifiers that collide with nothing."""

import re
import unicodedata
from collections.abc import Collection
from itertools import chain, count

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit
export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator
or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
unsigned using virtual void volatile while xor xor_eq co_await co_return co_yield"""
# Macros of the standard headers and of compilers, and what generated code calls.
_LIBRARY = """I NAN EOF complex imaginary errno linux unix sun i386 vector pixel assert offsetof stdin stdout stderr
math_errhandling std main done free malloc calloc realloc memcpy memset memmove qsort isnan isinf isfinite signbit"""
_MATH = "fabs abs sqrt exp expm1 log log1p sin cos tanh erf floor ceil copysign pow conj real imag"
RESERVED = frozenset(
    [
        *_KEYWORDS.split(),
        *_LIBRARY.split(),
        *(c + name + f for name in _MATH.split() for c in ("", "c") for f in ("", "f")),
    ]
)
# Shapes of names that belong to the implementation, to its macros, or to the support code.
_TAKEN_SHAPE = re.compile(r"(tcgen|TCGEN|omp)_.*|.*_t|M_[0-9A-Z].*|[A-Z][A-Z0-9_]{3,}")
LONGEST = 48


def is_reserved(name: str) -> bool:
    return name in RESERVED or bool(_TAKEN_SHAPE.fullmatch(name))


def identifier(name: str) -> str:
    """ASCII letters, digits and single underscores, starting with a letter: `α` becomes `alpha`."""

    def spelled(character: str) -> str:
        if character.isascii():
            return character if character.isalnum() else "_"
        words = unicodedata.name(character, "").lower().split()
        return (
            words[-1].capitalize()
            if words[:2] == ["greek", "capital"]
            else words[-1]
            if "greek" in words
            else f"u{ord(character):x}"
        )

    plain = re.sub("_+", "_", "".join(map(spelled, name))).strip("_")[:LONGEST]
    return plain if plain[:1].isalpha() else f"v{plain}"


def unique(name: str, taken: Collection[str]) -> str:
    base = identifier(name)
    if is_reserved(base):
        base = f"my_{base}" + "_" * base.endswith("_t")
    return next(found for found in chain([base], (f"{base}_v{n}" for n in count(2))) if found not in taken)
