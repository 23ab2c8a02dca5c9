"""The one table of operators. Parsing, typing, skipping, fill values, derivatives and the C all follow from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcgen.dtypes import DType, Number


@dataclass(frozen=True)
class Operator:
    """An elementwise operator.

    `c` maps kinds of argument (b, i, u, f, c, as in NumPy) to a spelling in C. That is an operator symbol; or the name
    of a function in <math.h> or <complex.h>; or the body of a function of x, y and z, in which {T} is their type,
    {R} that of their parts, {U} an unsigned type that holds them, {f} the suffix of single precision and {make}
    builds a complex number.
    For vectors, it is the template of its name in `templates/vectors/` or `templates/complex/`; without one they go
    lane by lane. For the kinds in `fitted`, that template's polynomials serve single numbers too.
    A body may call `tcgen_<name>`, from the template of that name in `templates/support/`.

    `sympy` is the operator on real x, y and z, for SymPy to differentiate: one form, or one for each argument. Where
    SymPy lacks the function, or its derivative would lose digits, `slopes` has the derivative by each argument
    instead. An operator that has neither, or a constant one, passes no gradient on.
    """

    numpy: Callable[..., Any]
    arity: int
    c: Mapping[str, str]
    symbol: str = ""  # how it is written between or before its arguments, if not as a function
    annihilators: tuple[tuple[int, Number], ...] = ()  # (argument, value): unstored there, it is the result
    cost: float = 1  # in additions
    public: bool = True
    sympy: tuple[str, ...] = ()
    slopes: tuple[str, ...] = ()
    fitted: str = ""

    @property
    def is_dear(self) -> bool:
        """Whether it is too costly to compute in vain."""
        return self.cost > 6

    def spelling(self, dtype: DType) -> str | None:
        return next((text for kinds, text in self.c.items() if dtype.kind in kinds), None)


def _special(name: str) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        from scipy import special  # slow to import, and rarely needed

        return getattr(special, name)(*arguments)

    return function


def _wrapping(symbol: str) -> str:
    return f"({{T}})(({{U}})x {symbol} ({{U}})y)"


def _fitted(function: Callable[..., Any], c: Mapping[str, str], *slopes: str, cost: float = 20) -> Operator:
    return Operator(function, len(slopes), c, cost=cost, slopes=slopes, fitted="f")


def _library(function: Callable[..., Any], name: str, slope: str, on_complex: str = "") -> Operator:
    """A function of one number that C has by this name."""
    return _fitted(function, {"f": name, "c": on_complex or f"c{name}"}, slope)


def _complex_logarithm(per_log: float) -> str:
    scaled = (f"{part}{{f}}(natural) * {per_log!r}{{f}}" for part in ("creal", "cimag"))
    return f"const {{T}} natural = clog{{f}}(x);\nreturn {{make}}({', '.join(scaled)});"


def _off_origin(slope: str) -> str:
    return f"Piecewise(({slope}, Ne(hypot(x, y), 0)), (0, True))"


def _share(lead: str) -> str:
    """Of one of two terms in their sum, by the lead of its logarithm. Two infinite ones have no lead."""
    return f"Piecewise((expit({lead}), Ne(x, y)), (0.5, True))"


def _ordered(symbol: str) -> str:
    """Complex numbers compare by real part, then by imaginary part."""
    return (
        f"creal(x) == creal(y) ? cimag(x) {symbol} cimag(y) "
        f": creal(x) {symbol} creal(y) && !isnan(cimag(x)) && !isnan(cimag(y))"
    )


def _comparison(function: Callable[..., Any], symbol: str) -> Operator:
    # Integers are compared in a function, because compilers warn of a comparison whose outcome they can foresee.
    on_complex = symbol if symbol in ("==", "!=") else _ordered(symbol)
    return Operator(function, 2, {"biu": f"x {symbol} y", "f": symbol, "c": on_complex}, symbol)


def _extreme(function: Callable[..., Any], symbol: str, on_bool: str) -> Operator:
    plain = f"x {symbol} y ? x : y"
    on_complex = f"isnan(creal(x)) || isnan(cimag(x)) || ({_ordered(symbol)}) ? x : y"
    # In this form compilers keep the machine's own min or max instruction, and branch only on the rare NaN.
    on_float = f"const {{T}} kept = {plain};\nreturn isunordered(x, y) ? x + y : kept;"
    spellings = {"b": on_bool, "iu": plain, "f": on_float, "c": on_complex}
    return Operator(function, 2, spellings, sympy=(f"Piecewise((x, x {symbol}= y), (y, True))",))


def _structural(function: Callable[..., Any], arity: int, public: bool = False) -> Operator:
    """An operator about what is stored. `sparsity` and the lowering know each by name."""
    return Operator(function, arity, {}, cost=0, public=public)


def _bitwise(function: Callable[..., Any], symbol: str, on_bool: str, annihilators: Any = ()) -> Operator:
    return Operator(function, 2, {"b": on_bool, "iu": f"({{T}})(x {symbol} y)"}, symbol, annihilators)


def _truncation(name: str, least: int, end: int) -> Operator:
    """A float as an integer. C leaves the outcome undefined unless it fits; here it is then `least`, as on x86."""

    def function(x: Any) -> Any:
        return np.where((x >= float(least)) & (x < float(end)), x, least).astype(name)

    spelling = f"x >= {least}.0 && x < {end}.0 ? ({name}_t)x : {'INT' + name[3:] + '_MIN' if least else 0}"
    return Operator(function, 1, {"f": spelling}, public=False)


_COMPLEX_PRODUCT = (  # as NumPy's; C's own calls a slow routine that recovers infinities
    "{make}(creal{f}(x) * creal{f}(y) - cimag{f}(x) * cimag{f}(y), "
    "creal{f}(x) * cimag{f}(y) + cimag{f}(x) * creal{f}(y))"
)
_COMPLEX_QUOTIENT = """const bool is_flat = fabs{f}(creal{f}(y)) >= fabs{f}(cimag{f}(y)); /* Smith's way, as in NumPy */
const {T} turned = {make}(cimag{f}(x), -creal{f}(x)), first = is_flat ? x : turned, second = is_flat ? turned : x;
const {R} larger = is_flat ? creal{f}(y) : cimag{f}(y), smaller = is_flat ? cimag{f}(y) : creal{f}(y);
const {R} ratio = smaller / larger;
return y == 0 ? x * ({R})INFINITY : (first + second * ratio) * (1 / (larger + smaller * ratio));"""
_SQUARED_ABS = """const {R} re = creal{f}(x), im = cimag{f}(x);
return isinf(re) || isinf(im) ? ({R})INFINITY : re * re + im * im;"""
_COMPLEX_EXP2 = "cexp{f}(x * 0.6931471805599453{f})"
_LOGADDEXP = "x == y ? x + 0.6931471805599453{f} : (x > y ? x : y) + log1p{f}(exp{f}(-fabs{f}(x - y)))"
_EXPIT = "const {T} e = exp{f}(-fabs{f}(x));\nreturn (x < 0 ? e : 1) / (1 + e);"
_LGAMMA = """double lgamma_r(double, int *); /* lgamma writes to a variable that all threads share */
int sign;
return isinf(x) ? x : ({T})lgamma_r(x, &sign);"""
_BY_SQUARING = """{U} result = 1, base = ({U})x;
for (; y; y /= 2, base *= base)
  if (y % 2) result *= base;
return ({T})result;"""
_COMPLEX_EXPM1 = (
    "{make}(expm1{f}(creal{f}(x)) * cos{f}(cimag{f}(x)) - 2 * pow{f}(sin{f}(cimag{f}(x) / 2), 2), "
    "exp{f}(creal{f}(x)) * sin{f}(cimag{f}(x)))"
)
# C rounds a quotient toward zero, and traps on a divisor of zero and on the least integer over -1.
_FLOORED_QUOTIENT = {
    "i": "if (y == 0 || y == -1) return y ? ({T})(0 - ({U})x) : 0;\n"
    "return ({T})(x / y - (x % y != 0 && (x < 0) != (y < 0)));",
    "u": "y ? ({T})(x / y) : 0",
    "f": """if (y == 0) return x / y;
const {T} rest = fmod{f}(x, y);
const {T} nearly = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0)), below = floor{f}(nearly);
return nearly == 0 ? copysign{f}(0, x / y) : nearly - below > 0.5{f} ? below + 1 : below;""",
}
_FLOORED_REMAINDER = {
    "i": "const {T} rest = y == 0 || y == -1 ? 0 : ({T})(x % y);\n"
    "return rest != 0 && (rest < 0) != (y < 0) ? ({T})(rest + y) : rest;",
    "u": "y ? ({T})(x % y) : 0",
    "f": "const {T} rest = fmod{f}(x, y);\n"
    "return rest == 0 ? copysign{f}(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;",
}
_FROM_BFLOAT16 = "const union {{ uint32_t bits; float value; }} wide = {{x << 16}};\nreturn wide.value;"
_FROM_FLOAT16 = """const uint32_t exponent = x & 0x7c00, is_tiny = -(uint32_t)(exponent == 0);
union {{ uint32_t bits; float value; }} wide = {{((x & 0x7fff) << 13) + (112u << 23)}}, one = {{is_tiny & 113u << 23}};
wide.bits += (is_tiny & 1u << 23) + (-(uint32_t)(exponent == 0x7c00) & 112u << 23); /* for inf and NaN */
wide.value -= one.value; /* a subnormal number was given a leading one */
wide.bits |= (x & 0x8000) << 16;
return wide.value;"""
_ZERO_ON_EITHER_SIDE = ((0, 0), (1, 0))

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
OPERATORS: dict[str, Operator] = {
    "add": Operator(np.add, 2, {"b": "||", "iu": _wrapping("+"), "fc": "+"}, "+", sympy=("x + y",)),
    "subtract": Operator(np.subtract, 2, {"iu": _wrapping("-"), "fc": "-"}, "-", sympy=("x - y",)),
    "multiply": Operator(
        np.multiply,
        2,
        {"b": "&&", "iu": _wrapping("*"), "f": "*", "c": _COMPLEX_PRODUCT},
        "*",
        _ZERO_ON_EITHER_SIDE,
        sympy=("x * y",),
    ),
    "divide": Operator(np.divide, 2, {"f": "/", "c": _COMPLEX_QUOTIENT}, "/", ((0, 0),), cost=4, sympy=("x / y",)),
    "floor_divide": Operator(np.floor_divide, 2, _FLOORED_QUOTIENT, "//", ((0, 0),), cost=10),
    "remainder": Operator(
        np.remainder, 2, _FLOORED_REMAINDER, "%", ((0, 0),), cost=10, sympy=("x - y * floor_divide(x, y)",)
    ),
    "bitwise_and": _bitwise(np.bitwise_and, "&", "&&", _ZERO_ON_EITHER_SIDE),
    "bitwise_or": _bitwise(np.bitwise_or, "|", "||"),
    "bitwise_xor": _bitwise(np.bitwise_xor, "^", "x != y"),
    "power": Operator(
        np.power,
        2,
        {
            "iu": _BY_SQUARING,
            "f": "pow",
            "c": "y == 0 ? 1 : x == 0 && creal(y) > 0 ? 0 : cpow{f}(x, y)",
        },
        "**",
        cost=40,
        fitted="f",
        # x ** 0 and 0 ** y are constant, where the general rules would give 0 * inf.
        sympy=("Piecewise((x**y, Ne(y, 0)), (1, True))", "Piecewise((x**y, Ne(x, 0)), (0, True))"),
    ),
    "negative": Operator(np.negative, 1, {"iu": "({T})(0 - ({U})x)", "fc": "-"}, "-", sympy=("-x",)),
    "less": _comparison(np.less, "<"),
    "less_equal": _comparison(np.less_equal, "<="),
    "greater": _comparison(np.greater, ">"),
    "greater_equal": _comparison(np.greater_equal, ">="),
    "equal": _comparison(np.equal, "=="),
    "not_equal": _comparison(np.not_equal, "!="),
    "abs": Operator(
        np.abs,
        1,
        {"bu": "x", "i": "x < 0 ? ({T})(0 - ({U})x) : x", "f": "fabs", "c": "cabs"},
        sympy=("Abs(x)",),
        fitted="c",
    ),
    "sqrt": Operator(np.sqrt, 1, {"f": "sqrt", "c": "csqrt"}, cost=6, sympy=("sqrt(x)",)),
    "exp": _library(np.exp, "exp", "exp(x)"),
    "exp2": _library(np.exp2, "exp2", "log(2) * exp2(x)", _COMPLEX_EXP2),
    "expm1": _library(np.expm1, "expm1", "exp(x)", _COMPLEX_EXPM1),
    "log": _library(np.log, "log", "1 / x"),
    "log2": _library(np.log2, "log2", "1 / log(2) / x", _complex_logarithm(1 / math.log(2))),
    "log10": _library(np.log10, "log10", "1 / log(10) / x", _complex_logarithm(1 / math.log(10))),
    "log1p": _library(np.log1p, "log1p", "1 / (1 + x)", "clog{f}(1 + x)"),
    "sin": _library(np.sin, "sin", "cos(x)"),
    "cos": _library(np.cos, "cos", "-sin(x)"),
    "tan": _library(np.tan, "tan", "1 + tan(x)**2"),
    "sinh": _library(np.sinh, "sinh", "cosh(x)"),
    "cosh": _library(np.cosh, "cosh", "sinh(x)"),
    "tanh": _library(np.tanh, "tanh", "1 / cosh(x)**2"),
    "arcsin": _library(np.arcsin, "asin", "1 / sqrt((1 - x) * (1 + x))"),
    "arccos": _library(np.arccos, "acos", "-1 / sqrt((1 - x) * (1 + x))"),
    "arctan": _library(np.arctan, "atan", "1 / (1 + x**2)"),
    "arctan2": _fitted(
        np.arctan2, {"f": "atan2"}, _off_origin("y / hypot(x, y)**2"), _off_origin("-x / hypot(x, y)**2")
    ),
    "hypot": _fitted(np.hypot, {"f": "hypot"}, _off_origin("x / hypot(x, y)"), _off_origin("y / hypot(x, y)"), cost=10),
    "logaddexp": _fitted(np.logaddexp, {"f": _LOGADDEXP}, _share("x - y"), _share("y - x"), cost=40),
    "expit": _fitted(_special("expit"), {"f": _EXPIT}, "expit(x) * expit(-x)"),
    "erf": _fitted(_special("erf"), {"f": "erf"}, "2 / sqrt(pi) * exp(-x**2)"),
    "erfc": _fitted(_special("erfc"), {"f": "erfc"}, "-2 / sqrt(pi) * exp(-x**2)"),
    "lgamma": Operator(_special("gammaln"), 1, {"f": _LGAMMA}, cost=40, slopes=("polygamma(0, x)",)),
    "rint": Operator(np.rint, 1, {"f": "rint", "c": "{make}(rint{f}(creal{f}(x)), rint{f}(cimag{f}(x)))"}),
    "trunc": Operator(np.trunc, 1, {"biu": "x", "f": "trunc"}),
    "floor": Operator(np.floor, 1, {"biu": "x", "f": "floor"}),
    "ceil": Operator(np.ceil, 1, {"biu": "x", "f": "ceil"}),
    "sign": Operator(
        np.sign, 1, {"u": "x > 0", "if": "x > 0 ? 1 : x < 0 ? -1 : x", "c": "x == 0 ? x : x / cabs{f}(x)"}
    ),
    "copysign": Operator(np.copysign, 2, {"f": "copysign"}, sympy=("Abs(x) * copysign(1, y)", "0")),
    "maximum": _extreme(np.maximum, ">", "||"),
    "minimum": _extreme(np.minimum, "<", "&&"),
    "where": Operator(np.where, 3, {"biufc": "?"}, sympy=("Piecewise((y, Ne(x, 0)), (z, True))",)),
    "conj": Operator(np.conj, 1, {"biuf": "x", "c": "conj"}, sympy=("x",)),
    "real": Operator(np.real, 1, {"biuf": "x", "c": "creal"}, sympy=("x",)),
    "imag": Operator(np.imag, 1, {"biuf": "(void)x, 0", "c": "cimag"}),
    "isnan": Operator(
        np.isnan, 1, {"biu": "(void)x, false", "f": "isnan(x)", "c": "isnan(creal(x)) || isnan(cimag(x))"}
    ),
    "isinf": Operator(
        np.isinf, 1, {"biu": "(void)x, false", "f": "isinf(x)", "c": "isinf(creal(x)) || isinf(cimag(x))"}
    ),
    "isfinite": Operator(
        np.isfinite, 1, {"biu": "(void)x, true", "f": "isfinite(x)", "c": "isfinite(creal(x)) && isfinite(cimag(x))"}
    ),
    "logical_and": Operator(np.logical_and, 2, {"b": "&&"}, annihilators=((0, False), (1, False))),
    "logical_or": Operator(np.logical_or, 2, {"b": "||"}, annihilators=((0, True), (1, True))),
    "logical_xor": Operator(np.logical_xor, 2, {"b": "x != y"}),
    "logical_not": Operator(np.logical_not, 1, {"b": "!"}),
    "square": Operator(
        np.square,
        1,
        {"iu": "({T})(({U})x * ({U})x)", "f": "x * x", "c": _COMPLEX_PRODUCT.replace("(y)", "(x)")},
        public=False,
    ),
    "cube": Operator(lambda x: x * x * x, 1, {"f": "x * x * x"}, cost=2, public=False),
    "squared_abs": Operator(lambda x: np.abs(x) ** 2, 1, {"c": _SQUARED_ABS}, cost=3, public=False),
    # polygamma(n, x): derivative number n + 1 of lgamma.
    "polygamma": Operator(
        _special("polygamma"),
        2,
        {"f": "({T})tcgen_polygamma((int)x, y)"},
        cost=100,
        public=False,
        slopes=("0", "polygamma(x + 1, y)"),
    ),
    # gated(x, y): x times the truth value y, but zero where y is false even if x is inf or NaN.
    "gated": Operator(
        np.multiply,
        2,
        {"biuf": "y != 0 ? x : 0"},
        annihilators=_ZERO_ON_EITHER_SIDE,
        public=False,
        sympy=("Piecewise((x, Ne(y, 0)), (0, True))",),
    ),
    # wins(j, argmax(j, x)): whether j takes the gradient of a max or a min. `adjoints` knows it by name.
    "wins": Operator(np.equal, 2, {"i": "x == y"}, public=False),
    # A float32 from the bits of a number of half precision.
    "from_float16": Operator(lambda x: x.astype(np.uint16).view(np.float16), 1, {"u": _FROM_FLOAT16}, public=False),
    "from_bfloat16": Operator(lambda x: (x << 16).view(np.float32), 1, {"u": _FROM_BFLOAT16}, public=False),
    # Converts its argument to the type of the call. From a float to an integer, one of the next three comes first.
    "cast": Operator(np.asarray, 1, {}, public=False),
    "to_int32": _truncation("int32", -(2**31), 2**31),
    "to_int64": _truncation("int64", -(2**63), 2**63),
    "to_uint64": _truncation("uint64", 0, 2**64),
    # huge(x): a Python integer beyond int64, which the operand x holds as uint64 or float64. Typing removes it.
    "huge": _structural(lambda x: x, 1),
    # stored(x): true where x is stored, and an unstored false elsewhere.
    "stored": _structural(lambda x: False, 1, public=True),
    # dense(x): x, stored everywhere.
    "dense": _structural(lambda x: x, 1),
    # masked(pattern, x, fill): x, stored exactly where the pattern is; the literal fill elsewhere.
    "masked": _structural(lambda pattern, x, fill: fill, 3),
    # pruned(x, fill): x, stored only where it differs from the literal fill.
    "pruned": _structural(lambda x, fill: fill, 2),
    # unlikely(x): x, which the cost model takes to be stored nowhere.
    "unlikely": _structural(lambda x: x, 1),
    # ever(x): in a recurrence, whether x was true after any of the writes so far.
    "ever": _structural(lambda x: x, 1),
    # fallback(trusted, short, long): short where it is trusted. Only elsewhere, and so seldom, is long computed.
    "fallback": _structural(np.where, 3),
}


@dataclass(frozen=True)
class Reducer:
    operator: str  # what joins two values; for argmin and argmax, what makes a value better
    identity: Callable[[DType], Number]
    repeated: str = ""  # the operator that gives the effect of a value met n times; none if once is as good as often
    final: Number | None = None  # once reached, nothing more can change the result
    needs_elements: bool = False
    product: str = ""  # the operator that distributes over this one, so that factors may move in and out
    locates: bool = False  # the result is a coordinate, not a value

    def regroups(self, dtype: DType) -> bool:
        """Whether terms may be taken in any order. In 2 * 0.5 * 2 * ..., a product of every other one overflows."""
        return self.operator != "multiply" or dtype.kind not in "fc"


def _lowest(dtype: DType) -> Number:
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min)
    return {"b": False, "f": -np.inf, "c": complex(-np.inf, -np.inf)}[dtype.kind]


def _highest(dtype: DType) -> Number:
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).max)
    return {"b": True, "f": np.inf, "c": complex(np.inf, np.inf)}[dtype.kind]


REDUCERS: dict[str, Reducer] = {
    "sum": Reducer("add", lambda dtype: as_number(0, dtype), repeated="multiply", product="multiply"),
    "prod": Reducer("multiply", lambda dtype: as_number(1, dtype), repeated="power"),
    "max": Reducer("maximum", _lowest, needs_elements=True),
    "min": Reducer("minimum", _highest, needs_elements=True),
    "any": Reducer("logical_or", lambda dtype: False, final=True, product="logical_and"),
    "all": Reducer("logical_and", lambda dtype: True, final=False),
    "argmax": Reducer("greater", _lowest, locates=True),
    "argmin": Reducer("less", _highest, locates=True),
}


def as_number(value: Any, dtype: DType) -> Number:
    with np.errstate(all="ignore"):
        number: Number = np.asarray(value).astype(dtype).item()
    return number


def folded(operator: str, values: Sequence[Number], types: Sequence[DType], dtype: DType) -> Number | None:
    """The operator's value on constants, or None where NumPy has none, as for a negative power of an integer."""
    try:
        with np.errstate(all="ignore"):
            return as_number(OPERATORS[operator].numpy(*map(np.array, values, types)), dtype)
    except ValueError:
        return None
