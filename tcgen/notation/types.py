"""Gives every node its dtype, as NumPy 2 would, and makes every conversion an explicit cast."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tcgen.dtypes import BOOL, FLOAT64, INT32, INT64, UINT64, DType, Number
from tcgen.errors import ArgumentError
from tcgen.notation import build
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Coordinate,
    Expr,
    Literal,
    Reduce,
    Requirement,
    Scatter,
    Selection,
    Size,
    Subscript,
    Symbol,
    bare_access,
    outermost,
    substituted,
)
from tcgen.notation.numbers import ARITHMETIC, LARGEST, TOO_LARGE, computed
from tcgen.notation.operators import COMPARISONS, OPERATORS
from tcgen.notation.parser import if_a_function
from tcgen.notation.printer import show
from tcgen.notation.ranges import extent_of, requirement_for
from tcgen.notation.subscripts import is_one_step
from tcgen.storage.format import Format

WEAK_TYPES: dict[type, DType] = {int: INT64, float: FLOAT64, complex: np.dtype(complex)}
_PYTHON_TYPES = {dtype: kind for kind, dtype in WEAK_TYPES.items()}
_WRAPPING = ("add", "subtract", "negative", "multiply", "power")  # right in the low 64 bits, whatever was lost


class _Typed(NamedTuple):
    expr: Expr
    weak: bool = False  # a Python number, which takes the type of what it meets
    rough: Expr | None = None  # a weak integer that may outgrow int64, such as a cubed size, computed in floats


@dataclass
class Typer:
    symbols: Mapping[str, Symbol]
    weak_names: frozenset[str] = frozenset()
    narrowed: dict[tuple[str, DType], None] = field(default_factory=dict)  # Python integers, and types they must fit
    _requirements: list[Requirement] = field(default_factory=list)
    _arrays: list[Assignment] = field(default_factory=list)
    _array_of: dict[Expr, Symbol] = field(default_factory=dict)

    def all_requirements(self, given: Sequence[Requirement]) -> tuple[Requirement, ...]:
        """Those of the expressions typed so far, and `given` with its types."""
        typed = [Requirement(self.typed(holds), self.typed(value), message) for holds, value, message in given]
        return tuple(dict.fromkeys([*self._requirements, *typed]))

    def typed(self, expr: Expr) -> Expr:
        found = self._visit(expr)
        return self._converted(found, found.expr.type)

    def subscripted(self, access: Access, tensor: Symbol) -> Access:
        """An access to `tensor`, with typed subscripts, of which it is required that they stay inside it."""
        typed = replace(access, tensor=tensor, subscripts=tuple(self._subscript(f, tensor) for f in access.subscripts))
        for mode, form in enumerate(access.subscripts):
            if form.computed and not form.is_padded and (requirement := requirement_for(typed, mode, form)):
                self._requirements.append(requirement)
        return typed

    def assignment(self, target: Access, value: Expr) -> tuple[Access, Expr]:
        """Both sides, typed. The target's tensor stays as it is."""
        target = self.subscripted(target, target.tensor)
        value = self.typed(value)
        if isinstance(target, Scatter):
            return target, build.cast(value, _reduced_type(target.reducer, value.type))
        if isinstance(target, Selection):
            if value.type.kind == "c":
                raise ArgumentError(f"topk needs real values, but {show(value)[:200]} is {value.type}")
            return replace(target, count=self._count(target.count)), value
        return target, value

    def taken_arrays(self) -> list[Assignment]:
        """The assignments to index arrays that the expressions typed since the last call need."""
        taken, self._arrays = self._arrays, []
        return taken

    def _count(self, written: Expr) -> Expr:
        count, problem = self.typed(written), f"the count of topk, {show(written)[:200]}, must be an integer from 0 up"
        if count.type.kind not in "iu" or (isinstance(count, Literal) and count.value.real < 0):
            raise ArgumentError(problem if count.type.kind in "iu" else f"{problem}, but it is {count.type}")
        count = self._in_one_step(build.cast(count, INT64), is_checked=True)
        if _may_be_negative(count):
            holds = build.call("greater_equal", count, build.literal(0, INT64), dtype=BOOL)
            self._requirements.append(Requirement(holds, count, f"{problem}, but it is {{value}}"))
        return count

    def _in_one_step(self, integer: Expr, is_checked: bool) -> Expr:
        """What needs a loop or a search goes into an array. So does what might be rounded otherwise than its check."""
        is_direct = all(is_one_step(node) and (node.type.kind in "biu" or not is_checked) for node in integer.nodes)
        if is_direct:
            return integer
        indices = tuple(sorted(integer.free))
        own = outermost(indices)
        value = substituted(integer, {old: Subscript.of(new) for old, new in zip(indices, own)})
        if value not in self._array_of:
            shape, layout = tuple(index.dimension for index in own), Format("d" * len(own))
            self._array_of[value] = Symbol(f"index#s{len(self._array_of)}", shape, INT64, layout)
            self._arrays.append(Assignment(bare_access(self._array_of[value], own), value))
        return bare_access(self._array_of[value], indices)

    def _subscript(self, form: Subscript, tensor: Symbol) -> Subscript:
        def integer(part: Expr) -> Expr:
            typed, name = self.typed(part), tensor.written_name
            if typed.type.kind not in ("iu" if part is form.value else "biu"):
                raise ArgumentError(
                    f"a subscript of {name} must be an integer, but {show(part)[:200]} is {typed.type}; give it an "
                    f"integer type, or write int64(...) around it {if_a_function(name)}"
                )
            return self._in_one_step(build.cast(typed, INT64), is_checked=not form.is_padded)

        return form.rebuilt(integer)

    def _visit(self, expr: Expr) -> _Typed:
        match expr:
            case Literal(value):
                return _weak_literal(value)
            case Access(tensor):
                return _Typed(self.subscripted(expr, self.symbols[tensor.name]), tensor.name in self.weak_names)
            case Call("extent", (argument,)):
                return _Typed(extent_of(build.cast(self.typed(argument), INT64)))
            case Size():
                return _Typed(expr, weak=True)
            case Call("huge", (argument,)):
                return _Typed(Call("huge", (self._visit(argument).expr,), INT64), weak=True)
            case Call("cast", (argument,)):
                return _Typed(self._cast(self._visit(argument), expr))
            case Reduce(reducer, indices, body):
                body = self.typed(body)
                return _Typed(Reduce(reducer, indices, build.cast(body, _reduced_type(reducer, body.type))))
            case Call("stored", (argument,)):
                return _Typed(build.stored(self.typed(argument)))
            case Call("dense", (argument,)):
                return _Typed(build.dense(self.typed(argument)))
            case Call("masked", (pattern, value, Literal(fill))):
                return _Typed(build.masked(self.typed(pattern), self.typed(value), fill))
            case Call(_, arguments):
                return self._call(expr, [self._visit(argument) for argument in arguments])
        return _Typed(expr)

    def _call(self, call: Call, arguments: list[_Typed]) -> _Typed:
        name = call.operator
        weak = name in ARITHMETIC and all(argument.weak for argument in arguments)
        constants = [argument.expr.value for argument in arguments if isinstance(argument.expr, Literal)]
        if weak and len(constants) == len(arguments):
            with suppress(TypeError):  # the signature will say what is wrong
                return _weak_literal(computed(name, *constants))
        if weak and name in _WRAPPING and all(argument.expr.type == INT64 for argument in arguments):
            return self._on_weak_integers(call, arguments)
        if name in COMPARISONS and all(argument.expr.type.kind in "iu" for argument in arguments):
            return _Typed(self._compared(name, arguments))
        try:
            *inputs, output = _signature(name, arguments)
        except TypeError:
            inputs = []
        if not inputs or OPERATORS[name].spelling(inputs[-1]) is None:
            raise ArgumentError(not_defined(call, [argument.expr.type for argument in arguments]))
        converted = [self._converted(argument, dtype) for argument, dtype in zip(arguments, inputs)]
        if name == "power" and output.kind == "i":
            self._forbid_negative(converted[1], call)
        if name == "power" and (simpler := _simple_power(*converted)):
            return _Typed(simpler, weak)
        return _Typed(build.call(name, *converted, dtype=output), weak)

    def _on_weak_integers(self, call: Call, arguments: list[_Typed]) -> _Typed:
        """Arithmetic on sizes, which only the kernel can do. It comes as near to Python's as two types allow."""
        name = call.operator
        rough = build.call(name, *(self._converted(argument, FLOAT64) for argument in arguments))
        if name == "power" and _is_negative(arguments[1].expr):
            return _Typed(rough, weak=True)
        wrapped = [a.expr if a.rough else self._converted(a, INT64) for a in arguments]
        if name == "power":
            self._forbid_negative(wrapped[1], call)
        may_outgrow = name in ("multiply", "power") or any(argument.rough for argument in arguments)
        return _Typed(build.call(name, *wrapped), True, rough if may_outgrow else None)

    def _forbid_negative(self, exponent: Expr, power: Call) -> None:
        message = (
            f"an integer has no negative integer power, but the exponent in {show(power)[:200]} is {{value}}; "
            "make either side a float"
        )
        if isinstance(exponent, Literal) and exponent.value.real < 0:
            raise ArgumentError(message.format(value=exponent.value))
        if _may_be_negative(exponent):
            holds = build.call("greater_equal", exponent, build.literal(0, exponent.type), dtype=BOOL)
            self._requirements.append(Requirement(holds, exponent, message))

    def _cast(self, argument: _Typed, call: Call) -> Expr:
        dtype, source = call.dtype, argument.expr.type
        if source.kind == "c" and dtype.kind not in "bc":
            raise ArgumentError(f"{show(call)[:200]} would drop an imaginary part; write real(...) inside it")
        if source.kind != "f" or dtype.kind not in "iu":
            return self._converted(argument, dtype)
        value = self._converted(argument, source)
        via = INT32 if np.can_cast(dtype, INT32) else INT64
        whole = build.cast(build.call(f"to_{via}", value, dtype=via), dtype)
        if dtype != UINT64:
            return whole
        is_negative = build.call("less", value, build.literal(0, source), dtype=BOOL)
        return build.call("where", is_negative, whole, build.call("to_uint64", value, dtype=dtype))

    def _compared(self, name: str, integers: list[_Typed]) -> Expr:
        beyond = [held if (held := _huge(side.expr)) and held.type == FLOAT64 else None for side in integers]
        if beyond.count(None) != 1:
            return _integer_comparison(name, *map(self._strong, integers))
        # One side lies beyond every integer type. Doubled, it still does once the other side is rounded.
        sides = (
            build.call("add", far, far) if far else self._converted(side, FLOAT64)
            for far, side in zip(beyond, integers)
        )
        return build.call(name, *sides, dtype=BOOL)

    def _strong(self, argument: _Typed) -> Expr:
        expr = argument.expr
        is_huge = _huge(expr) or (isinstance(expr, Literal) and expr.value.real >= 2**63)
        return self._converted(argument, UINT64 if is_huge else expr.type)

    def _converted(self, argument: _Typed, dtype: DType) -> Expr:
        expr = argument.expr
        if not argument.weak:
            return build.cast(expr, dtype)
        if dtype.kind in "iu":
            self._make_sure_it_fits(argument, dtype)
        if isinstance(expr, Literal):
            return build.literal(expr.value, dtype)
        return build.cast(_huge(expr) or (argument.rough if dtype.kind not in "iu" else None) or expr, dtype)

    def _make_sure_it_fits(self, integer: _Typed, dtype: DType) -> None:
        """Now, if its value is known; or else when the operands are passed; or else in the kernel."""
        expr, limits = integer.expr, np.iinfo(dtype)
        problem = f"does not fit {dtype}, the type that it meets"
        if isinstance(expr, Literal):
            if not limits.min <= expr.value.real <= limits.max:
                raise ArgumentError(f"the integer {str(expr.value)[:40]} {problem}")
        elif held := _huge(expr):
            if held.type != dtype:
                raise ArgumentError(f"the integer {show(held)[:200]} {problem}")
        elif isinstance(expr, Access):
            if dtype != INT64:
                self.narrowed[expr.tensor.name, dtype] = None
        else:
            if integer.rough:
                holds = build.call("less", build.call("abs", integer.rough), build.literal(2**63, FLOAT64), dtype=BOOL)
                self._requirements.append(Requirement(holds, build.literal(0, INT64), f"{show(expr)[:200]} {problem}"))
            if dtype != INT64:
                least, most = (build.literal(min(limit, 2**63 - 1), INT64) for limit in (limits.min, limits.max))
                sides = (build.call("less_equal", *pair, dtype=BOOL) for pair in [(least, expr), (expr, most)])
                message = f"{show(expr)[:200]} is {{value}}, which {problem}"
                self._requirements.append(Requirement(build.chain("logical_and", sides), expr, message))


def not_defined(call: Call, types: Sequence[DType]) -> str:
    names, symbol = " and ".join(dtype.name for dtype in types), OPERATORS[call.operator].symbol
    advice = "; a power is written **" if symbol == "^" else ""
    return f"{symbol or call.operator} is not defined for {names}, in {show(call)[:200]}{advice}"


def _huge(expr: Expr) -> Expr | None:
    """The operand that holds a Python integer beyond int64."""
    return expr.arguments[0] if isinstance(expr, Call) and expr.operator == "huge" else None


def _is_negative(exponent: Expr) -> bool:
    """Of a weak integer: a negative literal, or a sign before a size."""
    match exponent:
        case Call("negative", (Size(),)):
            return True
    return isinstance(exponent, Literal) and exponent.value.real < 0


def _may_be_negative(integer: Expr) -> bool:
    match integer:
        case Literal(value):
            return value.real < 0
        case Coordinate(form):
            return not form.bare
        case Call("cast", (source,)) if source.type.kind in "biu" and np.can_cast(source.type, integer.type):
            return _may_be_negative(source)
    return integer.type.kind == "i" and not isinstance(integer, Size)


def _weak_literal(value: Number) -> _Typed:
    if isinstance(value, bool):
        return _Typed(Literal(value, BOOL))
    if isinstance(value, int) and abs(value) > LARGEST:
        raise ArgumentError(TOO_LARGE)
    return _Typed(Literal(value, WEAK_TYPES[type(value)]), weak=True)


def _simple_power(base: Expr, exponent: Expr) -> Expr | None:
    """NumPy too takes a square and a root for what they are. Two products still lose less than a function may."""
    match base, exponent:
        case Call("abs", (number,)), Literal(2) if number.type.kind == "c":
            return build.call("squared_abs", number, dtype=base.type)
        case _, Literal(2 | 0.5 as value):
            return build.call("square" if value == 2 else "sqrt", base)
        case _, Literal(3 | 4 as value) if base.type.kind == "f":
            return build.call("cube", base) if value == 3 else build.call("square", build.call("square", base))
    return None


def _signature(name: str, arguments: Sequence[_Typed]) -> list[DType]:
    """The types that the arguments are converted to, and then that of the result."""
    function: Any = OPERATORS[name].numpy
    types = [_PYTHON_TYPES[a.expr.type] if a.weak else a.expr.type for a in arguments]
    if name.startswith("logical_"):
        return [BOOL] * (len(arguments) + 1)
    if name == "where":
        return [BOOL, *[np.result_type(*(t() if isinstance(t, type) else t for t in types[1:]))] * 3]
    if isinstance(function, np.ufunc):
        if all(argument.weak for argument in arguments):
            types = [argument.expr.type for argument in arguments]
        resolved = function.resolve_dtypes((*types, None))
    else:
        given = arguments[-1].expr.type
        result = function(*[np.ones(1, given)] * len(arguments)).dtype
        resolved = (*[given if given.kind == "c" else result] * len(arguments), result)
    return [np.dtype("float32") if dtype == np.float16 else np.dtype(dtype.name) for dtype in resolved]


def _reduced_type(reducer: str, dtype: DType) -> DType:
    if reducer in ("sum", "prod"):
        return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)
    return BOOL if reducer in ("any", "all") else dtype


def _integer_comparison(name: str, left: Expr, right: Expr) -> Expr:
    """Exact for all integers. No type holds both int64 and uint64, so there a negative side decides at once."""
    common = np.promote_types(left.type, right.type)
    if common.kind != "f":
        return build.call(name, build.cast(left, common), build.cast(right, common), dtype=BOOL)
    signed, unsigned = (left, right.type) if left.type.kind == "i" else (right, left.type)
    if_negative = bool(OPERATORS[name].numpy(*((-1, 0) if signed is left else (0, -1))))
    negative = build.call("less", signed, build.literal(0, signed.type), dtype=BOOL)
    otherwise = build.call(name, build.cast(left, unsigned), build.cast(right, unsigned), dtype=BOOL)
    return build.call("where", negative, Literal(if_negative, BOOL), otherwise)
