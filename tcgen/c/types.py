"""The types of C expressions, as far as the tree tells them."""

from tcgen.c.nodes import Binary, Call, Cast, Const, Expr, Load, Logical, MultiplyAdd, Select, Unary, Var

BOOL, INDEX = "bool", "int64_t"
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# The kind of each type of number, as NumPy has them, and its bytes.
NUMBERS = {
    **{f"int{8 * size}_t": ("i", size) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}_t": ("u", size) for size in (1, 2, 4, 8)},
    "float": ("f", 4),
    "double": ("f", 8),
    "float _Complex": ("c", 8),
    "double _Complex": ("c", 16),
}


def kind_of(type_name: str) -> str:
    """b, i, u, f or c; or a question mark for what is no number."""
    return "b" if type_name == BOOL else NUMBERS.get(type_name, ("?", 0))[0]


def bytes_of(type_name: str) -> int:
    return NUMBERS[type_name][1]


def suffix_of(type_name: str) -> str:
    return f"{kind_of(type_name)}{8 * bytes_of(type_name)}"


def part_of(type_name: str) -> str:
    """The type of a complex number's parts. Any other type is its own."""
    return type_name.removesuffix(" _Complex")


def type_of(expr: Expr) -> str:
    """Empty for a whole number, which takes the type of what it meets, and for what support code gives."""
    known = vars(expr)  # kept with the node, since to hash it would take as long as to find this again
    if "_type" not in known:
        known["_type"] = _derived_type(expr)
    found: str = known["_type"]
    return found


def _derived_type(expr: Expr) -> str:
    match expr:
        case Var(_, found) | Cast(found):
            return found
        case Load(Var() as array):
            return array.element
        case Const("true" | "false") | Logical() | Unary("!"):
            return BOOL
        case Const(text) if text in ("NAN", "INFINITY") or (text[0].isdigit() and not text.isdigit()):
            return "double" if text[-1].isdigit() else "float"
        case Binary(operator) if operator in COMPARISONS:
            return BOOL
        case Binary(_, left, right):
            found = common_type(left, right)
            return INDEX if kind_of(found) in "biu" else found
        case Select(_, chosen, other):
            return common_type(chosen, other)
        case Unary("-", operand) | MultiplyAdd(_, _, operand):
            return type_of(operand)
        case Call() if expr.operation:
            return expr.operation.result
    return ""


def common_type(*exprs: Expr) -> str:
    def rank(type_name: str) -> tuple[int, int]:
        return "?buifc".index(kind_of(type_name).replace("u", "i")), NUMBERS.get(type_name, ("", 0))[1]

    return max(map(type_of, exprs), key=rank)
