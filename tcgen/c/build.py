"""Constructors for C expressions, which fold what is constant."""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Literal, TypeVar

from tcgen.c.nodes import Assign, Binary, Call, Cast, Const, Expr, Helper, Load, Logical, Node, Select, Unary, Var
from tcgen.dtypes import DType, Number

TRUE, FALSE, NULL, ZERO, ONE = map(Const, ("true", "false", "NULL", "0", "1"))
_TYPES = {
    "bool": "bool",
    "float32": "float",
    "float64": "double",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
}

N = TypeVar("N", bound=Node)


def type_name(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def type_suffix(dtype: DType) -> str:
    """What tells apart the helpers for different types: `f64`, `i32`."""
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def integer(value: int) -> Const:
    return Const(str(value))


def complex_maker(dtype: DType) -> Call:
    part = "float" if dtype.itemsize == 8 else "double"
    name = f"tcgen_{type_suffix(dtype)}"
    return Call(name, (), Helper("complex", (("name", name), ("part", part))))


def number(value: Number, dtype: DType) -> Expr:
    """A constant of exactly this type."""
    if dtype.kind == "b":
        return TRUE if value else FALSE
    if dtype.kind in "iu":
        whole = int(value.real)
        return Const("INT64_MIN" if whole == -(2**63) else f"UINT64_C({whole})" if whole >= 2**63 else str(whole))
    is_single = dtype.itemsize == (4 if dtype.kind == "f" else 8)
    if dtype.kind == "f":
        return _real(value.real, is_single)
    maker = complex_maker(dtype)
    return Call(maker.function, (_real(value.real, is_single), _real(value.imag, is_single)), maker.helper)


def _real(value: float, is_single: bool) -> Expr:
    if math.copysign(1, value) < 0:
        return Unary("-", _real(-value, is_single))
    if math.isfinite(value):
        return Const(f"{float(value)!r}f" if is_single else repr(float(value)))
    special = Const("NAN" if math.isnan(value) else "INFINITY")
    return special if is_single else Cast("double", special)


def _whole(expr: Expr) -> int | None:
    return int(expr.text) if isinstance(expr, Const) and expr.text.lstrip("-").isdigit() else None


def add(left: Expr, right: Expr | int) -> Expr:
    right = integer(right) if isinstance(right, int) else right
    a, b = _whole(left), _whole(right)
    if a is not None and b is not None:
        return integer(a + b)
    if a == 0 or b == 0:
        return right if a == 0 else left
    if b is not None and isinstance(left, Binary) and left.operator in "+-" and (c := _whole(left.right)) is not None:
        return add(left.left, b + (c if left.operator == "+" else -c))
    if isinstance(right, Binary) and right.operator == "+":
        return add(add(left, right.left), right.right)
    return Binary("-", left, integer(-b)) if b is not None and b < 0 else Binary("+", left, right)


def subtract(left: Expr, right: Expr | int) -> Expr:
    right = integer(right) if isinstance(right, int) else right
    return Binary("-", left, right) if (b := _whole(right)) is None else add(left, -b)


def multiply(left: Expr, right: Expr | int) -> Expr:
    right = integer(right) if isinstance(right, int) else right
    a, b = _whole(left), _whole(right)
    if a is not None and b is not None:
        return integer(a * b)
    if 0 in (a, b):
        return ZERO
    return right if a == 1 else left if b == 1 else Binary("*", left, right)


def product(factors: Iterable[Expr], is_checked: bool = False) -> Expr:
    """A checked product of sizes cannot overflow, though it may then be too large to allocate."""
    kept = [factor for factor in factors if factor != ONE] or [ONE]
    return reduce((lambda a, b: support("times", a, b)) if is_checked else multiply, kept)


def index_at(array: Var, position: Expr) -> Expr:
    """An element of an index array, safe to mix with signed numbers. C widens the smaller types by itself."""
    element = Load(array, position)
    return Cast("int64_t", element) if array.element in ("uint32_t", "uint64_t") else element


def as_element(value: Expr, array: Var) -> Expr:
    """A number that is known to fit, for storing in an index array."""
    return value if array.element == "int64_t" else Cast(array.element, value)


def shifted(value: Expr, operator: Literal["<<", ">>"], bits: Expr) -> Expr:
    return value if bits == ZERO else Binary(operator, value, bits)


def increment(target: Expr, step: Expr = ONE) -> Assign:
    return Assign(target, add(target, step))


def less(left: Expr, right: Expr) -> Expr:
    return Binary("<", left, right)


def equal(left: Expr, right: Expr) -> Expr:
    return Binary("==", left, right)


def _logical(operator: str, terms: Iterable[Expr], neutral: Const, final: Const) -> Expr:
    flat = [part for t in terms for part in (t.terms if isinstance(t, Logical) and t.operator == operator else (t,))]
    kept = tuple(dict.fromkeys(term for term in flat if term != neutral))
    kept = tuple(t for t in kept if not (isinstance(t, Logical) and any(part in kept for part in t.terms)))
    return final if final in kept else Logical(operator, kept) if len(kept) > 1 else kept[0] if kept else neutral


def all_of(terms: Iterable[Expr]) -> Expr:
    return _logical("&&", terms, TRUE, FALSE)


def any_of(terms: Iterable[Expr]) -> Expr:
    return _logical("||", terms, FALSE, TRUE)


def negation(expr: Expr) -> Expr:
    if expr in (TRUE, FALSE):
        return FALSE if expr == TRUE else TRUE
    return expr.operand if isinstance(expr, Unary) and expr.operator == "!" else Unary("!", expr)


def select(condition: Expr, chosen: Expr, other: Expr) -> Expr:
    if condition == TRUE or chosen == other:
        return chosen
    if condition == FALSE:
        return other
    if other == FALSE or chosen == TRUE:
        return all_of([condition, chosen]) if other == FALSE else any_of([condition, other])
    return Select(condition, chosen, other)


def address(array: Expr, index: Expr) -> Expr:
    return array if index == ZERO else Unary("&", Load(array, index))


def size_of(expr: Expr) -> Expr:
    return Unary("sizeof ", expr)


def element_size(array: Expr) -> Expr:
    return size_of(Unary("*", array))


def support(name: str, *arguments: Expr, needs: Iterable[str] = ()) -> Call:
    """A call of `tcgen_<name>`, which the template of that name defines."""
    return Call(f"tcgen_{name}", arguments, Helper(name, needs=tuple(map(Helper, needs))))


def lowest(values: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: support("min", a, b), dict.fromkeys(values))


def highest(values: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: support("max", a, b), dict.fromkeys(values))


def substituted(node: N, mapping: Mapping[Var, Expr]) -> N:
    """`node` with expressions in place of variables."""

    def change(part: Node) -> Node:
        if part.variables.isdisjoint(mapping):
            return part
        if isinstance(part, Var):
            return mapping[part]
        new = part.rebuilt(change)
        return add(new.left, new.right) if isinstance(new, Binary) and new.operator == "+" and _is_offset(new) else new

    changed: N = change(node)  # type: ignore[assignment]
    return changed


def _is_offset(total: Binary) -> bool:
    """Whether a sum is one of integers, and so may be regrouped."""
    last = total.right.right if isinstance(total.right, Binary) and total.right.operator == "+" else total.right
    return _whole(last) is not None or total.left == ZERO
