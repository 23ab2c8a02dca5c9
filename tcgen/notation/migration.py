"""The text in a kernel that an earlier release stored, as today's text of the same meaning."""

from tcgen.notation.nodes import Access, Expr, Symbol, transformed
from tcgen.notation.parser import Statement, parse, tokens_of
from tcgen.notation.printer import show
from tcgen.notation.sums import other_reading, with_sums

# Every other name was a tensor's then, whatever it has come to mean since.
_CALLED_IN_VERSION_1 = {
    "abs", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "floor", "ceil", "sign", "copysign",
    "maximum", "minimum", "where", "conj", "real", "imag", "isnan", "logical_and", "logical_or", "logical_xor",
    "logical_not", "stored", "sum", "prod", "max", "min", "any", "all", "argmin", "argmax",
}  # fmt: skip
_TAKEN_IN_VERSION_2 = {
    "tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "arctan2", "hypot", "exp2", "log2", "log10", "rint", "trunc",
    "erfc", "expit", "lgamma", "logaddexp", "isinf", "isfinite", "padded", "topk", "bool", "int8", "int16", "int32",
    "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64", "complex64", "complex128",
}  # fmt: skip


def from_version_1(text: str) -> str:
    """In version 1 either kind of bracket followed any name, and a sum with two readings stood outside."""
    text = _with_brackets_by_role(text)
    statements = parse(text)
    if any(other_reading(s.value, s.value.free - s.target.free) for s in statements):
        return "\n".join(map(_with_sums_written, statements))
    return text


def _with_brackets_by_role(text: str) -> str:
    characters, closings, before = list(text), [], ""
    for token in tokens_of(text):
        if token.text in ("(", "["):
            is_square = before in _TAKEN_IN_VERSION_2 or (token.text == "[" and before not in _CALLED_IN_VERSION_1)
            characters[token.at], closing = "[]" if is_square else "()"
            closings.append(closing)
        elif token.text in (")", "]") and closings:
            characters[token.at] = closings.pop()
        if token.text != "\n" or not closings:  # within brackets a line goes on
            before = token.text
    return "".join(characters)


def _with_sums_written(statement: Statement) -> str:
    def with_brackets(node: Expr) -> Expr:
        """A scalar that shares its name with an index needs them."""
        is_bare = isinstance(node, Access) and show(node) == node.tensor.name and node.tensor.name in indices
        return Access(Symbol(f"{show(node)}[]", ()), ()) if is_bare else node

    value = with_sums(statement.value, statement.value.free - statement.target.free)
    indices = {index.name for index in statement.target.free} | {i.name for r in value.reductions for i in r.indices}
    sign = "+=" if statement.update else "="
    return f"{show(statement.target)} {sign} {show(transformed(value, with_brackets))}"
