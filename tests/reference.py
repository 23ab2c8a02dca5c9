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
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_JOINING = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_IDENTITIES = {"sum": 0, "prod": 1, "any": False, "all": True}


@dataclass(frozen=True)
class Value:
    numbers: object  # an array, or a Python number, which is weak
    stored: object = True
    fill: object = None  # None if it is stored everywhere
    open: object = False  # where the language allows several answers
    is_literal: bool = False
    has_sum: bool = False
    outside: object = 0  # what `padded` reads beyond a dense tensor
    has_index: bool = False  # as a value
    has_data: bool = False  # that no condition on indices may have: a reduction, or other than dense integer tensors
    has_condition: bool = False
    is_foreign: bool = False  # its gaps come from an operand with another fill value than zero
    is_computed: bool = False  # and a reduction has met them, so that a zero in them is an ordinary one

    @property
    def is_sparse(self):
        return self.fill is not None and not self.is_literal


@dataclass(frozen=True)
class Expected:
    value: Value
    slack: np.ndarray  # how far from it each element may be
    widest: np.ndarray  # its pattern if conditions were ordinary values; a sparse factor may keep as much


def expected(text, operands, sizes=None, formats=None, fills=None):
    """An `Expected` for each assigned name. Operands are `Value`s, arrays or numbers."""
    operands = {name: x if isinstance(x, Value) else Value(x) for name, x in operands.items()}
    with np.errstate(all="ignore"):
        runs = [_Run(operands, sizes, seed, sign) for seed, sign in [(0, 0), (0, 1), (0, -1), (1, 1), (1, -1)]]
        exact, *others = (run.program(text, formats or {}, fills or {}) for run in runs)
        wide = _Run(operands, sizes, 0, 0, has_conditions=False).program(text, formats or {}, fills or {})
        return {
            name: Expected(value, _slack(value, [other[name] for other in others], runs[0].epsilon), wide[name].stored)
            for name, value in exact.items()
        }


def _slack(value, others, epsilon):
    x, slack = value.numbers, np.zeros(value.numbers.shape)
    for other in others:
        gap = np.nan_to_num(abs(other.numbers - x), nan=np.inf) if x.dtype.kind in "fc" else np.inf
        slack = np.maximum(slack, np.where(other.open, np.inf, np.where(same(other.numbers, x), 0, 8 * gap)))
    if x.dtype.kind in "fc":
        slack = slack + 200 * epsilon * np.where(np.isfinite(x), abs(x), 0) + np.finfo(x.dtype).tiny
    return np.where(value.open, np.inf, slack)


def same(a, b):
    return (a == b) | ((a != a) & (b != b))


def levels_of(format):
    """The names of the modes, and for each level its letter and the formula of what it stores."""
    text = str(format).partition("+")[0].replace("dia", "(i,j) -> (j-i: s, j: d)")
    text = re.sub(r"bsr(\d+)x(\d+)", r"(i,j) -> (i//\1: d, j//\2: s, i%\1: d, j%\2: d)", text)
    if "->" in text:
        names, _, levels = text.partition("->")
        return re.findall(r"\w+", names), [level[::-1] for level in re.findall(r"([\w/%-]+): *(\w)", levels)]
    letters, _, order = text.partition(":")
    names = [f"i{mode}" for mode in range(len(letters))]
    return names, list(zip(letters, [f"i{mode}" for mode in order.split(",")] if order else names))


def in_format(stored, format):
    """What a format stores in order to hold `stored`: dense levels below the last sparse one store whole blocks."""
    names, levels = levels_of(format)
    depth, coords = len("".join(letter for letter, _ in levels).rstrip("d")), np.indices(stored.shape)
    if not depth or not stored.size:
        return np.ones(stored.shape, bool)
    modes = dict(zip(names, np.sort(coords, axis=0) if "+" in str(format) else coords))
    keys = [eval(formula, {}, modes) for _, formula in levels[:depth]]
    keys = [key - key.min() for key in keys]
    blocks = np.ravel_multi_index(keys, [key.max() + 1 for key in keys])
    return np.isin(blocks, blocks[stored])


def is_dense(format):
    return all(letter == "d" for letter, _ in levels_of(format)[1])


def _callee(node):
    return node.func.id if isinstance(node, ast.Call) else None


def _is_access(node):
    return _callee(node) not in (None, *UNARY, *BINARY, *REDUCTIONS, *CASTS, "where", "stored", "padded", "topk")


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


def _choice(condition, chosen, other):
    """The pattern of `where`. Branches with one fill value are only selected from."""
    are_alike = chosen.fill is not None and other.fill is not None and same(chosen.fill, other.fill)
    selection = chosen.stored | other.stored, chosen.fill, [chosen, other]
    if condition.fill is None:
        return selection if are_alike and not (chosen.is_literal and other.is_literal) else (True, None, [])
    in_gaps, at_entries = (chosen, other) if condition.fill else (other, chosen)
    if in_gaps.fill is None:
        return True, None, []
    if are_alike and at_entries.is_literal and not in_gaps.is_literal:
        return selection
    if are_alike and condition.has_condition:
        return (condition.stored | in_gaps.stored) & selection[0], in_gaps.fill, [condition, chosen, other]
    return condition.stored | in_gaps.stored, in_gaps.fill, [condition, in_gaps]


def _identity(name, dtype):
    if name in _IDENTITIES or dtype.kind == "b":
        return dtype.type(_IDENTITIES.get(name, name == "min"))
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max)
    highest = complex(np.inf, np.inf) if dtype.kind == "c" else np.inf
    return dtype.type(-highest if name == "max" else highest)


def _is_short(x):
    """Numbers of so few bits that arithmetic on them does not round."""
    return (np.round(x * 256) == x * 256) & (abs(x) < 2**14)


class _Run:
    """One evaluation. With a `sign` of 1 or -1, it disturbs whatever rounds; the two signs disturb in opposite ways."""

    def __init__(self, operands, sizes, seed, sign, has_conditions=True):
        self.tensors, self.given, self.sign = dict(operands), sizes or {}, sign
        self.has_conditions = has_conditions
        self.rng = np.random.default_rng(seed)
        self.epsilon = np.finfo(float).eps

    def program(self, text, formats, fills):
        results = {}
        for statement in re.split("[;\n]", text):
            left, _, right = statement.partition("=")
            target, tree = (ast.parse(side.strip(), mode="eval").body for side in (left.rstrip("+-"), right))
            name, forms = _callee(target) or target.id, getattr(target, "args", [])
            self.lay_out_grid(ast.Tuple([*forms, tree]))
            if all(isinstance(form, ast.Name) for form in forms):
                kept = [form.id for form in forms]
                value = self.placed(self.visit(tree, set(self.grid) - set(kept)), kept)
            else:
                value = self.scattered(target, tree)
                if name not in formats and not left.endswith(("+", "-")) and self.scatters_densely(forms, tree):
                    value = replace(value, stored=True, fill=None, outside=value.fill)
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
        self.sizes = sizes | {name: size for name, size in self.given.items() if not isinstance(size, tuple)}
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
        return replace(
            value,
            numbers=moved(value.numbers),
            stored=moved(stored),
            fill=fill,
            open=moved(value.open),
            is_literal=False,
        )

    def scattered(self, target, tree):
        kept, shape = _free(target), self.given[target.func.id]
        landing = set().union(*(_free(form) for form in target.args if not isinstance(form, ast.Name)))
        bound = {index.id for index in tree.args[:-1]} if _callee(tree) in REDUCTIONS else set()
        name, body, others = (_callee(tree), tree.args[-1], bound - kept) if bound & landing else ("sum", tree, set())
        value = self.visit(body, set(self.grid) - kept - others)
        value = self.reduction(name, value, others, body) if others else value
        where = [self.visit(form).numbers for form in target.args]
        terms, stored, open, *where = np.broadcast_arrays(value.numbers, value.stored, value.open, *where)
        dtype, where = getattr(np, name)(terms.ravel()[:0], initial=0).dtype, tuple(where)
        identity = _identity(name, dtype)

        def joined(function, start, values):
            function.at(result := np.full(shape, start), where, values)
            return result

        numbers, open = joined(_JOINING[name], identity, terms.astype(dtype)), joined(np.logical_or, False, open)
        stored = joined(np.logical_or, False, stored | (value.fill != identity))
        if name in ("sum", "prod") and dtype.kind in "fc":
            open, scale = open | ~np.isfinite(numbers), joined(_JOINING[name], abs(identity), abs(terms))
            numbers = self.disturbed(numbers, scale * joined(np.add, 0, 1 * ~_is_short(terms)) * stored)
        return Value(
            numbers, stored, identity, open, has_sum=True, is_foreign=value.is_foreign, is_computed=value.is_computed
        )

    def scatters_densely(self, forms, tree):
        reads = (self.tensors[node.func.id] for node in ast.walk(tree) if _is_access(node))
        is_plain = any(isinstance(form, ast.Name) for form in forms) and not any(read.is_sparse for read in reads)
        return len(forms) == 1 or (is_plain and "topk" not in map(_callee, ast.walk(tree)))

    def selected(self, index, count, body):
        axis = list(self.grid).index(index.id)
        values, stored, open, _ = np.broadcast_arrays(body.numbers, body.stored, body.open, self.grid[index.id])
        if values.dtype.kind == "c":
            raise TypeError("tcgen selects among real values only")
        # Backwards, a stable sort has NaN first, and then the largest values with the lowest index first.
        order = np.flip(values.shape[axis] - 1 - np.argsort(np.flip(values, axis), axis, kind="stable"), axis)
        is_kept = np.argsort(order, axis) < count.numbers
        stored = is_kept & (stored | (body.fill != 0))
        zero = values.dtype.type(0)
        return Value(np.where(stored, values, zero), stored, zero, open.any(axis, keepdims=True), has_data=True)

    def held(self, value, format, fill):
        """As a tensor of a declared format holds it."""
        everywhere = np.ones(value.numbers.shape, bool)
        if is_dense(format):
            return replace(value, stored=everywhere, fill=None, outside=(value.fill or 0) if fill is None else fill)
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
        if name == "topk":
            return self.selected(arguments[0], *map(self.visit, arguments[1:]))
        if name == "padded":
            return self.leaf(arguments[0], is_padded=True)
        if name is None or _is_access(node):
            return self.leaf(node)
        return self.call(name, [self.visit(argument) for argument in arguments])

    def leaf(self, node, is_padded=False):
        if isinstance(node, ast.Name) and node.id in self.grid:
            return Value(self.grid[node.id], has_index=True)
        if isinstance(node, ast.Attribute):
            return Value(self.sizes[node.value.id])
        if isinstance(node, ast.Constant) or getattr(node, "id", None) in CONSTANTS:
            number = node.value if isinstance(node, ast.Constant) else CONSTANTS[node.id]
            return Value(number, False, number, is_literal=True)
        tensor = self.tensors[_callee(node) or node.id]
        is_integer, forms = np.asarray(tensor.numbers).dtype.kind in "iu", getattr(node, "args", [])
        has_data = not is_integer or (tensor.is_sparse and bool(forms))
        tensor = replace(tensor, has_index=False, has_data=has_data, has_condition=False)
        if not forms:
            return tensor
        subscripts, shape = [self.visit(form) for form in forms], tensor.numbers.shape
        where = tuple(np.asarray(subscript.numbers, np.int64) for subscript in subscripts)
        arrays = [np.broadcast_to(x, shape) for x in (tensor.numbers, tensor.stored, tensor.open)]
        if is_padded:
            beyond = (tensor.fill, False, False) if tensor.is_sparse else (tensor.outside, True, False)
            arrays = [np.pad(array, 1, constant_values=x) for array, x in zip(arrays, beyond)]
            where = tuple(np.clip(at, -1, size) + 1 for at, size in zip(where, shape))
        numbers, stored, open = (array[where] for array in arrays)
        is_foreign = tensor.is_sparse and (tensor.is_foreign or tensor.fill != 0)
        has_data = has_data or any(subscript.has_data for subscript in subscripts)
        return replace(tensor, numbers=numbers, stored=stored, open=open, is_foreign=is_foreign, has_data=has_data)

    def call(self, name, arguments):
        if name == "stored":
            (tensor,) = arguments
            stored = np.broadcast_to(tensor.stored, np.shape(tensor.numbers))
            return Value(stored, stored, False if tensor.is_sparse else None, has_data=tensor.has_data)
        numbers = _applied(name, [argument.numbers for argument in arguments])
        if all(argument.is_literal for argument in arguments):
            return Value(numbers, False, numbers, is_literal=True)
        is_scaled = any(x.is_literal and 0 < abs(x.numbers) < np.inf for x in arguments)
        if name in ("multiply", "divide") and np.asarray(numbers).dtype.kind in "fc" and not is_scaled:
            arguments = [replace(x, stored=True, fill=None) if x.is_computed and x.fill == 0 else x for x in arguments]
        stored, fill, deciding = self.pattern(name, arguments)
        marks = {mark: any(getattr(x, mark) for x in arguments) for mark in ("has_index", "has_data", "has_condition")}
        marks |= {
            mark: any(getattr(x, mark) for x in deciding if x.is_sparse) for mark in ("is_foreign", "is_computed")
        }
        marks["is_computed"] |= name == "where" and not arguments[0].is_sparse
        if name in _COMPARISONS and marks["has_index"] and not marks["has_data"] and self.has_conditions:
            stored, fill, marks["has_condition"] = numbers, False, True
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
        return Value(numbers, stored, fill, open, has_sum=has_sum, **marks)

    def pattern(self, name, arguments):
        """Where the outcome is stored, what it is elsewhere, and the arguments that decide that."""
        count, decisive = _DECIDING.get(name, (0, None))
        truth = bool if name.startswith("logical") else lambda fill: fill
        if deciding := [x for x in arguments[:count] if x.is_sparse and truth(x.fill) == decisive]:
            return reduce(np.logical_and, [x.stored for x in deciding]), decisive, deciding
        if name == "where":
            return _choice(*arguments)
        if any(argument.fill is None for argument in arguments):
            return True, None, []
        fills = [x.fill if x.is_literal else np.asarray(x.fill, np.asarray(x.numbers).dtype) for x in arguments]
        return reduce(np.logical_or, [argument.stored for argument in arguments]), _applied(name, fills), arguments

    def reduction(self, name, body, indices, node):
        axes = tuple(list(self.grid).index(index) for index in indices)
        terms, stored, open, *_ = np.broadcast_arrays(
            body.numbers, body.stored, body.open, *map(self.grid.get, indices)
        )
        over, count = {"axis": axes, "keepdims": True}, np.prod([self.sizes[index] for index in indices])
        open = open.any(**over)
        if name.startswith("arg"):
            found = getattr(np, name)(terms, axes[0], keepdims=True) if count else np.full(open.shape, -1)
            return Value(found, open=open, has_data=True)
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
        marks = {"has_sum": body.has_sum or name == "sum", "has_data": True, "has_condition": body.has_condition}
        if fill is None or (name in _IDENTITIES and fill != _IDENTITIES[name]):
            return Value(numbers, open=open, **marks)
        return Value(
            numbers, stored.any(**over), fill, open, is_foreign=body.is_foreign, is_computed=body.is_foreign, **marks
        )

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
