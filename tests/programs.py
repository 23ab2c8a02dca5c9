"""Draws programs from the whole language, with formats, options and data."""

import itertools
import random
import re
import warnings

import numpy as np

import tcgen
from tcgen.notation.parser import parse
from tcgen.notation.sums import other_reading
from tcgen.storage.format import without_symmetry
from tests import reference
from tests.checks import Case, Sparse, numbers, symmetric

DTYPES = reference.CASTS
INDEX_TYPES = DTYPES[1:9]
MAPPED = 0.25  # the share of programs that have blocks and diagonals
LONGEST_DIAGONAL = 3000  # a tensor may have as many as it is long, each stored in full
WIDTHS = [7, 8, 9, 15, 16, 17, 31, 33, 64, 67]
# Sizes at which the work passes the threshold for threads, while a dense grid of all indices still fits.
LARGE = [(230, 240), (40, 700), (25_000, 3), (150, 160, 9), (36, 38, 40), (400, 70, 17), (18, 19, 20, 21)]


def random_case(seed):
    return draw_case(random.Random(seed))


def draw_case(chance):
    """Draws again until NumPy gives the program a meaning, and each implicit sum has one reading."""
    while True:
        try:
            with warnings.catch_warnings(action="error"):
                case = _Drawing(chance).case()
                case.expected()
            if has_one_reading(case.text):
                return case
        except (TypeError, ValueError, ArithmeticError, Warning):
            continue


def has_one_reading(text):
    return not any(other_reading(s.value, s.value.free - s.target.free) for s in parse(text))


class _Drawing:
    def __init__(self, chance):
        self.chance, self.pick = chance, chance.choice
        self.rng = np.random.default_rng(chance.getrandbits(32))
        self.is_large = self.maybe(0.25)
        self.is_algebra = self.maybe(0.4)  # sums of products, on which the planner has the most to choose
        self.has_extremes = self.maybe(0.25)
        self.has_subscripts = self.maybe(0.35)  # index arrays, boundaries, conditions, scatters and topk
        self.scattered = {}
        self.dtypes = chance.sample(DTYPES, self.pick([1, 2, 3])) if self.maybe(0.4) else [self.pick(DTYPES[9:11])]
        self.block = self.pick([2, 3, 4]) if self.maybe(MAPPED) else 0
        self.sizes = dict(zip("ijkl", self.index_sizes()))
        self.operands, self.shapes, self.names = {}, {}, (f"{a}{n or ''}" for n in range(9) for a in "ABCDEFGH")

    def maybe(self, probability):
        return self.chance.random() < probability

    def index_sizes(self):
        if self.is_large:
            sizes = list(self.pick(LARGE))
            sizes[1] = sizes[0] if sizes[0] < 300 and self.maybe(0.5) else sizes[1]
        else:
            common = self.chance.randint(2, 6)
            sizes = [self.pick([common, common, self.chance.randint(1, 7)]) for _ in range(self.pick([2, 3, 3, 4]))]
            sizes[0] = self.pick(WIDTHS) if self.maybe(0.3) else 0 if self.maybe(0.07) else sizes[0]
        return self.chance.sample(sizes, len(sizes))

    def case(self):
        results = list(self.pick(["R", "R", "R", "TR", "TR", "TUR"]))
        text = "\n".join(self.statement(name) for name in results)
        mentioned = re.findall(r"\w+", text)
        sizes = {index: size for index, size in self.sizes.items() if index in mentioned}
        case = Case(
            text,
            self.operands,
            {"formats": {}},
            sizes | self.scattered,
            threads=(1, 2, 3, 5) if self.is_large else (None,),
        )
        self.choose_options(case, results)
        return case

    def choose_options(self, case, results):
        options, shape = case.options, self.shapes["R"]
        terms = case.expected()["R"].value.numbers
        dtype = terms.dtype.name
        if self.maybe(0.12):
            head, _, value = case.text.rpartition(" = ")
            case.text, case.out = f"{head} {self.pick(['+=', '+=', '-='])} {value}", "R"
            start = self.tensor(shape, dtype) if shape else numbers(self.rng, (), dtype)
            if isinstance(start, Sparse) and not np.array_equal(terms, terms.T.real):  # which a triangle would refuse
                start.format = without_symmetry(start.format)
            self.operands["R"] = start
        elif shape and self.maybe(0.65):
            options["formats"]["R"] = self.format(shape)
            if self.maybe(0.15):
                options["fills"] = {"R": self.fill(dtype)}
        if results[1:] and not case.out and self.maybe(0.4):
            options["outputs"] = self.chance.sample(["T", "R"], 2)
            options["formats"]["T"] = self.format(self.shapes["T"])
        elif self.maybe(0.15):
            options["prune"] = True
        if self.maybe(0.15):
            options["portable"] = True
        if (indices := [index for index in case.sizes if index in self.sizes]) and self.maybe(0.15):
            options["order"] = ",".join(self.chance.sample(indices, len(indices)))

    def statement(self, name):
        indices = list(self.sizes)
        kept = self.chance.sample(indices, min(self.pick([0, 1, 1, 2, 2, 2, 3]), len(indices)))
        value = self.expression(self.pick([1, 2, 2, 3]), indices, kept)
        if kept and self.has_subscripts and self.maybe(0.35):
            return self.scatter(name, kept, value)
        if kept and not self.is_large and self.maybe(0.05):
            kept.insert(self.chance.randint(0, len(kept)), kept[0])
        self.shapes[name] = tuple(self.sizes[index] for index in kept)
        return f"{name}({','.join(kept)}) = {value}" if kept else f"{name} = {value}"

    def scatter(self, name, kept, value):
        if self.maybe(0.3):
            return self.in_order(name, kept, value)
        landing = self.chance.sample(kept, self.chance.randint(1, len(kept)))
        forms, shape = zip(*(self.computed(i, kept) if i in landing else (i, self.sizes[i]) for i in kept))
        self.shapes[name] = self.scattered[name] = shape
        if self.maybe(0.3):
            value = f"{self.pick(['max', 'min', 'sum'])}({', '.join(landing)}, {value})"
        return f"{name}({','.join(forms)}) = {value}"

    def in_order(self, name, kept, value):
        """A target that is spread out or flattened, so that no values meet."""
        forms = [(index, self.sizes[index]) for index in kept]
        for index in reversed(kept[1:]):
            if self.maybe(0.5):
                (upper, rows), (lower, columns) = forms[(at := kept.index(index)) - 1 : at + 1]
                sizes = "*".join(f"{one}.size" for one in dict.fromkeys(re.findall(r"\b[ijkl]\b", lower)))
                forms[at - 1 : at + 1] = [(f"{upper}*{sizes}+{lower}", rows * columns)]
        forms = [self.pick([(f, n), (f, n), (f"{f}+3", n + 3), (f"2*({f})+1", 2 * n + 1)]) for f, n in forms]
        forms = [(f"{n - 1}-({f})", n) if n and self.maybe(0.2) else (f, n) for f, n in forms]
        self.shapes[name] = tuple(size for _, size in forms)
        if any(form not in kept for form, _ in forms):
            self.scattered[name] = self.shapes[name]
        return f"{name}({','.join(form for form, _ in forms)}) = {value}"

    def computed(self, index, indices):
        """A subscript that is not affine, and a size of mode that it stays within."""
        size, other, few = self.sizes[index], self.pick(indices), self.pick([1, 3, 6, max(self.sizes[index], 1)])
        choices = [(f"({index}+{n}) % {index}.size", size) for n in (1, -2)]
        choices += [(f"{index}//2", size // 2 + 1), (f"{index} % 3", 3), (f"minimum({index}+1, {few - 1})", few)]
        is_pair = other != index and size * self.sizes[other] < 3000
        choices += [(f"{index}*{other}.size+{other}", size * self.sizes[other])] if is_pair else []
        if self.maybe(0.45):
            return self.pick(choices)
        own, name = [index, other] if is_pair and self.maybe(0.25) else [index], f"p{len(self.operands)}"
        dtype = self.pick([t for t in INDEX_TYPES if np.iinfo(t).max >= few])
        array = self.rng.integers(few, size=[self.sizes[i] for i in own], dtype=dtype)
        self.operands[name] = Sparse(array, array > 0, self.format(array.shape)) if self.maybe(0.1) else array
        return f"{name}({','.join(own)})", few

    def condition(self, values):
        i, j, relation = self.pick(values), self.pick(values), self.pick(["<", "<=", ">", ">=", "==", "!="])
        return f"({self.pick([i, f'{i}+1', f'2*{i}', f'abs({i}-{j})', f'{i}//2'])} {relation} {self.pick([j, j, '2'])})"

    def expression(self, depth, indices, values):
        """`values` are the indices that may stand outside a subscript."""

        def inner():
            return self.expression(depth - self.pick([1, 1, 2]), indices, values)

        def side():
            return self.constant(values) if self.maybe(0.15) else inner()

        if depth <= 0:
            access = self.access(indices)
            return f"stored({access})" if not self.is_algebra and self.maybe(0.06) else access
        if self.has_subscripts and values and self.maybe(0.15):
            return self.pick(["({} * {})", "where({}, {}, 0)"]).format(self.condition(values), inner())
        if self.has_subscripts and not self.is_large and self.maybe(0.12):  # of exact values, whose ties are certain
            body = f" {self.pick('*+')} ".join(self.access(indices, is_new=True) for _ in range(self.pick([1, 2])))
            return f"topk({self.pick(indices)}, {self.pick([0, 1, 2, 2, 3, 9])}, {body})"
        kind = self.pick("***+" if self.is_algebra else "***++/pcuubwrrr%t")
        if kind == "r":
            name = self.pick([*reference.REDUCTIONS, "sum", "sum", "max", "min"])
            bound = self.chance.sample(indices, 1 if name.startswith("arg") else self.pick([1, 1, 2]))
            return f"{name}({', '.join(bound)}, {self.expression(depth - 1, indices, values + bound)})"
        if kind == "u":
            return f"{self.pick([*reference.UNARY, '-', '-'])}({inner()})"
        if kind == "t":
            return f"{self.pick(DTYPES)}({inner()})"
        if kind == "w":
            return f"where({inner()}, {side()}, {side()})"
        if kind == "p":
            return f"({inner()} ** {self.pick(['2', '3', '0', '0.5', '-1.0', None]) or inner()})"
        left, right = self.chance.sample([inner(), side()], 2)
        if kind == "b":
            return f"{self.pick(reference.BINARY)}({left}, {right})"
        symbols = {"+": "++-", "c": ["<", "<=", ">", ">=", "==", "!="], "%": ["//", *"%&|^"]}
        symbol = self.pick(symbols.get(kind, kind))
        return f"({left} {symbol} {right})"

    def constant(self, values):
        if self.maybe(0.25):
            self.operands[name := next(self.names)] = self.pick([2, 0, 1.5, -0.5, 3])
            return name
        if values and self.maybe(0.1):
            return f"{self.pick(values)}.size"
        return self.pick(["0", "1", "2", "3", "0.5", "(-1.5)", *values, *["inf", "nan"] * self.has_extremes])

    def access(self, indices, is_new=False):
        known = [name for name in self.shapes if name in "TU"] * 4 + list(self.shapes)
        if known and not is_new and self.maybe(0.6 if "T" in self.shapes else 0.2):
            name = self.pick(known)
            forms = []
            for size in self.shapes[name]:
                forms.append(self.subscript_within(size, [i for i in indices if i not in forms or self.maybe(0.2)]))
        else:
            chosen = self.chance.sample(indices, min(self.pick([0, *[1] * 6, *[2] * 12, 3, 3, 3, 4]), len(indices)))
            if chosen and not self.is_large and self.maybe(0.06):
                chosen.insert(self.chance.randint(0, len(chosen)), self.pick(chosen))
            subscripts = [self.new_subscript(index, indices) for index in chosen]
            name, forms = next(self.names), [form for form, _ in subscripts]
            self.shapes[name] = shape = tuple(size for _, size in subscripts)
            self.operands[name] = self.tensor(shape, self.pick(self.dtypes))
            if forms and self.has_subscripts and self.maybe(0.2):
                shifted = (form + self.pick(["", "-1", "+2", f"-3*{self.pick(indices)}"]) for form in forms)
                return f"padded({name}({','.join(shifted)}))"
        return f"{name}({','.join(forms)})" if forms else name

    def new_subscript(self, index, indices):
        """A subscript, and a size of mode that it stays within."""
        size, other, slack = self.sizes[index], self.pick(indices), self.pick([0, 0, 1, 2])
        if self.has_subscripts and self.maybe(0.25):
            return self.computed(index, indices)
        if not self.maybe(0.1) or not size:
            return index, size
        choices = [(f"{index}+2", size + 2), (f"2*{index}+1", 2 * size), (f"{size - 1}-{index}", size), ("1", 2)]
        if other != index and 0 < self.sizes[other] < 1000:
            reach = self.sizes[other] - 1
            choices += [(f"{index}+{other}", size + reach), (f"{index}-{other}+{reach}", size + reach)]
        form, least = self.pick(choices)
        return form, least + slack

    def subscript_within(self, size, indices):
        exact = [index for index in indices if self.sizes[index] == size]
        if exact and self.maybe(0.92):
            return self.pick(exact)
        shifted = [f"{i}+{size - self.sizes[i]}" for i in indices if 0 < self.sizes[i] < size]
        return self.pick([*shifted, *shifted, str(self.chance.randrange(size))])

    def tensor(self, shape, dtype):
        values = numbers(self.rng, shape, dtype)
        if self.has_extremes and values.dtype.kind in "iuf":
            is_float = values.dtype.kind == "f"
            extremes = [np.inf, -np.inf, np.nan, -0.0] if is_float else [np.iinfo(dtype).min, np.iinfo(dtype).max]
            rare = self.rng.random(shape) < min(0.1, 20 / max(values.size, 1))
            values = np.where(rare, self.rng.choice(np.array(extremes, dtype), shape), values)
        if not shape or self.maybe(0.3):
            return values.copy(self.pick("CCCF"))
        density = self.pick([0.6, 0.6, 0.3, 0.02] if self.is_large else [0.0, 0.15, 0.4, 0.4, 0.4, 0.7, 0.7, 1.0])
        stored = self.rng.random(shape) < density
        for mode in range(len(shape)) if self.maybe(0.4) else ():  # whole slices are empty
            stored &= (self.rng.random(shape[mode]) < 0.75).reshape([-1] + [1] * (len(shape) - mode - 1))
        fill = self.fill(dtype) if self.maybe(0.03 if self.is_algebra else 0.2) else 0
        operand = Sparse(values, stored, self.format(shape), fill)
        is_square = len(shape) == 2 and shape[0] == shape[1]
        return symmetric(operand, self.pick(["symmetric", "hermitian"])) if is_square and self.maybe(0.25) else operand

    def fill(self, dtype):
        return self.pick(
            {"b": [True], "u": [1, 2], "f": [1, -2, np.inf, np.inf, -np.inf, np.nan]}.get(dtype[0], [1, -2])
        )

    def letters(self, count):
        letters = ""
        for _ in range(count):
            letters += self.pick("cqqqqds" if letters.endswith(("u", "c")) else "dddssssuu")
        return letters

    def map(self, order):
        """Mostly with the program's one size of block, so that formats line up."""
        side, names = self.block if self.maybe(0.85) else self.pick([1, 2, 5]), list("abcde"[:order])
        if order == 2 and self.maybe(0.7):
            tiles = f"(a,b) -> (a//{side}: d, b-a: s, a%{side}: d)"
            return self.pick([f"bsr{side}x{self.block}", f"bsr{side}x{self.block}", "dia", tiles])
        axes = []
        for n, name in enumerate(names):
            ways = [[name], [f"{name}//{side}", f"{name}%{side}"], [f"{name}//{side}", f"{name}%{side}"]]
            ways += [[f"{name}-{names[n - 1]}"], [f"{names[n - 1]}-{name}"], [name, f"{name}//2"]] if n else []
            axes += self.pick(ways)
        axes = self.chance.sample(axes, len(axes)) if self.maybe(0.4) else sorted(axes, key=lambda axis: "%" in axis)
        return f"({','.join(names)}) -> ({', '.join(map('{}: {}'.format, axes, self.letters(len(axes))))})"

    def format(self, shape):
        if shape and self.block and self.maybe(0.6):
            spelling = self.map(len(shape))
            has_diagonals = spelling == "dia" or "-" in spelling.partition("->")[2]
            if not has_diagonals or max(shape) <= LONGEST_DIAGONAL:
                return tcgen.Format(spelling)
        letters = self.letters(len(shape))
        modes = self.pick(list(itertools.permutations(range(len(shape))))) if self.maybe(0.35) else ()
        spelling = letters + ":" * bool(modes) + ",".join(map(str, modes))
        if not self.maybe(0.2):
            return tcgen.Format(spelling)
        needs = np.prod(shape), max(shape, default=0)
        return tcgen.Format(spelling, *(self.pick([t for t in INDEX_TYPES if np.iinfo(t).max >= n]) for n in needs))
