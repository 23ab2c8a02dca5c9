"""What a program means, computed densely with NumPy. It shares no code with tcgen: Python's own parser reads the text.

Each index has one axis of a common grid. Beside its numbers, a value carries where it is stored and what its gaps
hold. Rounding, regrouping and the sign of a computed zero are not promised, so the program is run again with those
disturbed, and an element is judged only as finely as the runs agree.
"""

import ast
import operator
import re
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import special

OPERATORS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power",
    ast.USub: "negative", ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal", ast.FloorDiv: "floor_divide", ast.Mod: "remainder",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
}  # fmt: skip
UNARY = ["abs", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "floor", "ceil", "sign"]
UNARY += ["conj", "real", "imag", "isnan", "logical_not", "rint", "trunc", "isinf", "isfinite"]
_MORE = ["tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "exp2", "log2", "log10", "erfc", "expit", "lgamma"]
UNARY += _MORE
SPECIAL = {"erf": special.erf, "erfc": special.erfc, "expit": special.expit, "lgamma": special.gammaln}
BINARY = ["copysign", "maximum", "minimum", "logical_and", "logical_or", "logical_xor", "arctan2", "hypot", "logaddexp"]
REDUCTIONS = ["sum", "prod", "max", "min", "any", "all", "argmin", "argmax"]
CASTS = ["bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]
CASTS += ["float32", "float64", "complex64", "complex128"]
CONSTANTS = {"inf": np.inf, "nan": np.nan}

_ON_NUMBERS = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "power": operator.pow, "negative": operator.neg, "floor_divide": operator.floordiv, "remainder": operator.mod,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
}  # fmt: skip
_ROUNDING = {*_ON_NUMBERS, "abs", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf"} - {"negative"}
_ROUNDING |= {*_MORE, "arctan2", "hypot", "logaddexp"}
# The arguments whose gaps decide the outcome alone, and the fill value with which they do.
_DECIDING = {"multiply": (2, 0), "divide": (1, 0), "logical_and": (2, False), "logical_or": (2, True)}
_DECIDING |= {"floor_divide": (1, 0), "remainder": (1, 0), "bitwise_and": (2, 0)}
_IDENTITIES = {"sum": 0, "prod": 1, "any": False, "all": True}


@dataclass(frozen=True)
class Value:
    numbers: object  # an array, or a Python number, which is weak
    stored: object = True
    fill: object = None  # None if it is stored everywhere
    open: object = False  # where the language allows several answers
    is_literal: bool = False
    has_sum: bool = False

    @property
    def is_sparse(self):
        return self.fill is not None and not self.is_literal


@dataclass(frozen=True)
class Expected:
    value: Value
    slack: np.ndarray  # how far from it each element may be


def expected(text, operands, sizes=None, formats=None, fills=None):
    """An `Expected` for each assigned name. Operands are `Value`s, arrays or numbers."""
    operands = {name: x if isinstance(x, Value) else Value(x) for name, x in operands.items()}
    with np.errstate(all="ignore"):
        runs = [_Run(operands, sizes, seed, sign) for seed, sign in [(0, 0), (0, 1), (0, -1), (1, 1), (1, -1)]]
        exact, *others = (run.program(text, formats or {}, fills or {}) for run in runs)
        return {
            name: _judged(value, [other[name] for other in others], runs[0].epsilon) for name, value in exact.items()
        }


def _judged(value, others, epsilon):
    x, slack = value.numbers, np.zeros(value.numbers.shape)
    for other in others:
        gap = np.nan_to_num(abs(other.numbers - x), nan=np.inf) if x.dtype.kind in "fc" else np.inf
        slack = np.maximum(slack, np.where(other.open, np.inf, np.where(same(other.numbers, x), 0, 8 * gap)))
    if x.dtype.kind in "fc":
        slack = slack + 200 * epsilon * np.where(np.isfinite(x), abs(x), 0) + np.finfo(x.dtype).tiny
    return Expected(value, np.where(value.open, np.inf, slack))


def same(a, b):
    return (a == b) | ((a != a) & (b != b))


def in_format(stored, format):
    """What a format stores in order to hold `stored`: dense levels below the last sparse one store whole blocks."""
    letters, _, order = str(format).partition(":")
    modes = [int(mode) for mode in order.split(",")] if order else list(range(len(letters)))
    depth = len(letters.rstrip("d"))
    return np.broadcast_to(stored.any(tuple(modes[depth:]), keepdims=True) if depth else True, stored.shape)


def is_dense(format):
    return not str(format).partition(":")[0].strip("d")


def _callee(node):
    return node.func.id if isinstance(node, ast.Call) else None


def _is_access(node):
    return _callee(node) not in (None, *UNARY, *BINARY, *REDUCTIONS, *CASTS, "where", "stored")


def _parts(node):
    """The name of an elementwise operation, and its arguments."""
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand):
            return OPERATORS[type(op)], [operand]
    return _callee(node), getattr(node, "args", [])


def _free(node):
    if isinstance(node, ast.Name):
        return {node.id}
    name, arguments = _parts(node)
    if name in REDUCTIONS:
        return _free(arguments[-1]) - {index.id for index in arguments[:-1]}
    return set().union(*map(_free, arguments))


def _may_be_factored(node, indices, has_sum):
    """Whether some factor could move out of a sum over `indices`, which can turn inf into NaN or back."""
    products = [n for n in ast.walk(node) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Mult | ast.Div)]
    return has_sum or any(not _free(side) >= indices for n in products for side in (n.left, n.right))


def _applied(name, arguments):
    """NumPy's function, but for the differences that tcgen states."""
    if name in _ON_NUMBERS and not any(isinstance(x, np.ndarray | np.generic) for x in arguments):
        return _ON_NUMBERS[name](*arguments)
    if name in CASTS:
        if np.iscomplexobj(arguments[0]) and np.dtype(name).kind not in "bc":
            raise TypeError("tcgen does not drop an imaginary part")
        return np.asarray(arguments[0]).astype(name)
    if name == "sign":
        return np.where(np.equal(arguments[0], 0), arguments[0], np.sign(arguments[0]))
    if name in SPECIAL and np.iscomplexobj(arguments[0]):
        raise TypeError(f"tcgen has no {name} of complex numbers")
    function = SPECIAL.get(name) or getattr(np, name)
    result = np.asarray(function(*arguments))
    return function(*(np.asarray(x, np.float32) for x in arguments)) if result.dtype == np.float16 else result


def _is_short(x):
    """Numbers of so few bits that arithmetic on them does not round."""
    return (np.round(x * 256) == x * 256) & (abs(x) < 2**14)


class _Run:
    """One evaluation. With a `sign` of 1 or -1, it disturbs whatever rounds; the two signs disturb in opposite ways."""

    def __init__(self, operands, sizes, seed, sign):
        self.tensors, self.given, self.sign = dict(operands), sizes or {}, sign
        self.rng = np.random.default_rng(seed)
        self.epsilon = np.finfo(float).eps

    def program(self, text, formats, fills):
        results = {}
        for statement in re.split("[;\n]", text):
            left, _, right = statement.partition("=")
            name, *kept = re.findall(r"\w+", left)
            tree = ast.parse(right.strip(), mode="eval").body
            self.lay_out_grid(tree)
            value = self.placed(self.visit(tree, set(self.grid) - set(kept)), kept)
            if left.endswith(("+", "-")):
                value = self.call("add" if left.endswith("+") else "subtract", [self.tensors[name], value])
            if name in formats:
                value = self.held(value, formats[name], fills.get(name))
            results[name] = self.tensors[name] = value
        return results

    def lay_out_grid(self, tree):
        sizes = {}
        for node in filter(_is_access, ast.walk(tree)):
            if node.func.id in self.tensors:
                shape = np.shape(self.tensors[node.func.id].numbers)
                sizes |= {form.id: size for form, size in zip(node.args, shape) if isinstance(form, ast.Name)}
        self.sizes = sizes | self.given
        self.grid = dict(zip(self.sizes, np.indices(tuple(self.sizes.values()), sparse=True)))

    def placed(self, value, kept):
        """From the grid to a tensor. Off a diagonal there are unstored zeros."""
        shape, where = [self.sizes[index] for index in kept], tuple(self.grid[index] for index in kept)

        def moved(x):
            tensor = np.zeros(shape, np.asarray(x).dtype)
            tensor[where] = x if kept else np.reshape(x, ())
            return tensor

        stored, fill = value.stored, value.fill
        if len(set(kept)) < len(kept):
            stored, fill = stored if fill == 0 else True, 0
        return Value(moved(value.numbers), moved(stored), fill, moved(value.open), has_sum=value.has_sum)

    def held(self, value, format, fill):
        """As a tensor of a declared format holds it."""
        everywhere = np.ones(value.numbers.shape, bool)
        if is_dense(format):
            return replace(value, stored=everywhere, fill=None)
        fill = (value.fill or 0) if fill is None else fill
        keeps_gaps = value.fill is not None and same(value.fill, fill)
        return replace(
            value, stored=in_format(value.stored & everywhere, format) if keeps_gaps else everywhere, fill=fill
        )

    def visit(self, node, summed=frozenset()):
        summed = summed & _free(node)
        name, arguments = _parts(node)
        if summed and name in ("add", "subtract", "negative", "multiply", "divide"):
            first, last = _free(arguments[0]), _free(arguments[-1])
            here = summed & {"multiply": first & last, "divide": last}.get(name, set())
            value = self.call(name, [self.visit(argument, summed - here) for argument in arguments])
            return self.reduction("sum", value, here, node) if here else value
        if summed:
            return self.reduction("sum", self.visit(node), summed, node)
        if name in REDUCTIONS:
            return self.reduction(name, self.visit(arguments[-1]), [i.id for i in arguments[:-1]], arguments[-1])
        if name is None or _is_access(node):
            return self.leaf(node)
        return self.call(name, [self.visit(argument) for argument in arguments])

    def leaf(self, node):
        if isinstance(node, ast.Name) and node.id in self.grid:
            return Value(self.grid[node.id])
        if isinstance(node, ast.Attribute):
            return Value(self.sizes[node.value.id])
        if isinstance(node, ast.Constant) or getattr(node, "id", None) in CONSTANTS:
            number = node.value if isinstance(node, ast.Constant) else CONSTANTS[node.id]
            return Value(number, False, number, is_literal=True)
        tensor = self.tensors[_callee(node) or node.id]
        if not getattr(node, "args", None):
            return tensor
        where = tuple(eval(ast.unparse(form), {}, self.grid) for form in node.args)
        numbers, stored, open = (
            np.broadcast_to(x, tensor.numbers.shape)[where] for x in (tensor.numbers, tensor.stored, tensor.open)
        )
        return replace(tensor, numbers=numbers, stored=stored, open=open)

    def call(self, name, arguments):
        if name == "stored":
            (tensor,) = arguments
            stored = np.broadcast_to(tensor.stored, np.shape(tensor.numbers))
            return Value(stored, stored, False if tensor.is_sparse else None)
        numbers = _applied(name, [argument.numbers for argument in arguments])
        if all(argument.is_literal for argument in arguments):
            return Value(numbers, False, numbers, is_literal=True)
        stored, fill = self.pattern(name, arguments)
        open = reduce(np.logical_or, [argument.open for argument in arguments])
        has_sum = any(argument.has_sum for argument in arguments)
        if name in CASTS and "int" in name and np.asarray(x := arguments[0].numbers).dtype.kind == "f":
            open = open | ~((x > np.iinfo(name).min - 1.0) & (x < np.iinfo(name).max + 1.0))  # NumPy promises nothing
        if isinstance(numbers, np.ndarray | np.generic):
            if fill is not None:
                fill = np.asarray(fill).astype(numbers.dtype)[()]
                numbers = np.where(stored, numbers, fill)
            if numbers.dtype.kind in "fc":
                if numbers.dtype.kind == "c" or (has_sum and name in ("multiply", "divide")):
                    open = open | ~np.isfinite(numbers)  # a factor may move into the sum
                numbers = self.disturbed(numbers, abs(numbers) * (name in _ROUNDING) * ~_is_short(numbers) * stored)
        return Value(numbers, stored, fill, open, has_sum=has_sum)

    def pattern(self, name, arguments):
        """Where the outcome is stored, and what it is elsewhere."""
        count, decisive = _DECIDING.get(name, (0, None))
        truth = bool if name.startswith("logical") else lambda fill: fill
        if deciding := [x.stored for x in arguments[:count] if x.is_sparse and truth(x.fill) == decisive]:
            return reduce(np.logical_and, deciding), decisive
        if name == "where" and arguments[0].fill is not None:
            branch = arguments[1 if arguments[0].fill else 2]
            return (True, None) if branch.fill is None else (arguments[0].stored | branch.stored, branch.fill)
        if any(argument.fill is None for argument in arguments):
            return True, None
        fills = [x.fill if x.is_literal else np.asarray(x.fill, np.asarray(x.numbers).dtype) for x in arguments]
        return reduce(np.logical_or, [argument.stored for argument in arguments]), _applied(name, fills)

    def reduction(self, name, body, indices, node):
        axes = tuple(list(self.grid).index(index) for index in indices)
        terms, stored, open, *_ = np.broadcast_arrays(
            body.numbers, body.stored, body.open, *map(self.grid.get, indices)
        )
        over, count = {"axis": axes, "keepdims": True}, np.prod([self.sizes[index] for index in indices])
        open = open.any(**over)
        if name.startswith("arg"):
            found = getattr(np, name)(terms, axes[0], keepdims=True) if count else np.full(open.shape, -1)
            return Value(found, open=open)
        numbers = getattr(np, name)(terms, **over)
        if name == "sum" and terms.dtype.kind in "fc":
            if terms.dtype.kind == "c" or _may_be_factored(node, set(indices), body.has_sum):
                open = open | ~np.isfinite(numbers)
            total = abs(terms).sum(**over)
            is_exact = _is_short(terms).all(**over) & (total < 2**14)
            open = open | (~is_exact & (abs(numbers) < 4 * np.finfo(total.dtype).eps * total))  # it may be exactly zero
            numbers = self.disturbed(numbers, total * ~is_exact * (1 + count / 200))  # a running sum drifts
        if name == "prod" and terms.dtype.kind in "fc":
            reach = abs(np.log(np.where(terms == 0, 1, abs(terms)))).sum(**over)
            open = open | ~(reach < np.log(np.finfo(terms.dtype).max))  # in some order it overflows
            numbers = self.disturbed(numbers, abs(numbers) * count * ~_is_short(numbers))
        fill = body.fill if body.fill is None or name not in ("any", "all") else bool(body.fill)
        if fill is None or (name in _IDENTITIES and fill != _IDENTITIES[name]):
            return Value(numbers, open=open, has_sum=body.has_sum or name == "sum")
        return Value(numbers, stored.any(**over), fill, open, has_sum=body.has_sum or name == "sum")

    def disturbed(self, numbers, scale):
        epsilon = np.finfo(numbers.dtype).eps
        self.epsilon = max(self.epsilon, epsilon)
        if not self.sign:
            return numbers
        result = np.array(numbers)
        for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
            noise = self.sign * self.rng.uniform(4, 16, part.shape) * self.rng.choice([-1, 1], part.shape)
            part += np.nan_to_num(noise * epsilon * scale, posinf=0, neginf=0)
            np.copysign(part, self.sign, out=part, where=(part == 0) | (part != part))
        return result
